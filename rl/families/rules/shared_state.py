"""Finding a rule's state outside its own instance, which episodes side by side would share.

All that the rule can reach says whether to look. Only its decisions say whether that matters, so
a counter, a cache or a log is left in peace.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

from rl.data.ageing import put_back
from rl.data.generators import reseed, seed_global_generators
from rl.data.object_graph import State, moved, state_of
from rl.data.replays import Replays, is_same
from rl.data.rows import Row
from rl.errors import InputError
from rl.ops.process_state import seeded_global_generators
from rl.types import Array

Begin = Callable[[], Callable[[Any], Array]]  # it starts an episode, which decides on observations

LEAST_DECISIONS = 24
TRIES_FOR_LUCK = 6
SHIFTS = 1, -1, 30, -30  # of the other episode's observations, as multiples of their size


def refuse_shared_state(
    roots: Mapping[str, Any], begin: Begin, observations: Sequence[Any]
) -> None:
    """Raise an `InputError` that names the first of `shared_state_of`, if there is any."""
    names = shared_state_of(roots, begin, observations)
    if not names:
        return
    variable = re.split(r"[.\[]", names[0])[0].strip()
    place = f"'{variable}'" if names[0].strip() == variable else f"'{variable}' ({names[0]})"
    raise InputError(
        f"The rule keeps a state in {place}, which episodes that run side by side would "
        "share. Give a class instead, with that state in each instance."
    )


def shared_state_of(
    roots: Mapping[str, Any], begin: Begin, observations: Sequence[Any]
) -> tuple[str, ...]:
    """The names of the values through which one episode changes another's decisions."""
    look = partial(state_of, roots)
    generators = [leaf.live for leaf in look().values() if leaf.kind == "generator"]
    episode = list(islice(cycle(observations), max(len(observations), LEAST_DECISIONS)))

    def play(company: Sequence[Any] = ()) -> Iterator[Array]:
        decide = begin()
        decide_other = begin() if company else decide
        for step, observation in enumerate(episode):
            if company:
                decide_other(company[step])
            seed_global_generators(step)
            reseed(generators, step)
            yield decide(observation)

    with seeded_global_generators(0):
        young = look()
        first = list(play())
        used = look()
        iterators = [name for name, leaf in used.items() if leaf.kind == "iterator"]
        if touched := moved(young, used):
            second = list(play())
            replays = Replays(play, look, first, second, (young, used, look()))
        else:
            # The same episode may leave the same state as ever, so a different one begins.
            begin()(episode[0] if isinstance(episode[0], Row) else _shifted(episode[0], 1))
            touched = moved(used, look())
            if not (touched or iterators):
                return ()
            replays = Replays.of(play, look)
        names = replays.causes(1, play, None)
        if not names and not (replays.repeated and _ignores_company(replays, play, episode)):
            suspects = [name for name in touched if name not in replays.trends]
            names = tuple(suspects or iterators or touched)
        _shorten_logs(used)
        return names if names and (iterators or not _is_random(replays)) else ()


def _ignores_company(replays: Replays, play: Callable[..., Any], episode: list[Any]) -> bool:
    """One episode's observations may all be alike, so the other's are also moved far from them."""
    companies = [episode[::-1]]
    if not isinstance(episode[0], Row):  # a table's rows differ enough
        companies += [[_shifted(each, shift) for each in episode] for shift in SHIFTS]
    return all(is_same(replays.first, play(company)) for company in companies)


def _is_random(replays: Replays) -> bool:
    """Whether it decides otherwise even from the same state, by luck that we cannot seed."""
    between = replays.states[1]
    plays = []
    for _ in range(TRIES_FOR_LUCK):
        with put_back(replays.look, between, between):
            plays.append(list(replays.play()))
    return not all(is_same(plays[0], each) for each in plays)


def _shifted(observation: Any, shift: int) -> Any:
    if isinstance(observation, Mapping):
        return {key: _shifted(value, shift) for key, value in observation.items()}
    if type(observation) in (list, tuple):
        return type(observation)(_shifted(value, shift) for value in observation)
    if isinstance(observation, np.ndarray | np.generic) and observation.dtype.kind in "iuf":
        return (observation + shift * (np.abs(observation, dtype=float) + 1)).astype(
            observation.dtype
        )
    is_number = type(observation) in (int, float)
    return observation + shift * (abs(observation) + 1) if is_number else observation


def _shorten_logs(before: State) -> None:
    """The user's logs should not keep the observations that we made up."""
    for leaf in before.values():
        if isinstance(leaf.live, list) and len(leaf.live) > leaf.saved:
            with suppress(TypeError):
                del leaf.live[leaf.saved :]
