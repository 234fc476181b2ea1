"""Whether an environment's episodes leave each other alone, as every bound assumes.

It plays the same seeds and actions one episode at a time and then side by side, and compares. So
brief a trial cannot show a slow change or a slight difference. Where the environment's own
attributes hint at one, it also plays an aged instance, or more new ones.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain, count, islice, zip_longest
from time import monotonic
from typing import Any, Literal

import numpy as np

from rl.data.task import Task
from rl.envs.gym_instance import Instance
from rl.errors import InputError
from rl.types import Array

Independence = Literal["independent", "shares state", "remembers", "varies", "unknown"]
Look = Callable[[list[Instance], Any], tuple[Array, Array]]
Trace = list[tuple[Any, ...]]

# The trial is brief, since a simulator's steps may be dear.
SIDE_BY_SIDE, LEAST_STEPS, LONGEST = 3, 90, 200
AGEINGS, SECONDS_TO_AGE = (100, 400, 1500, 8000), 2.0  # resets before each further trial
MORE_INSTANCES, STEPS_TO_AGE = 4, 2500  # the steps are played before each further trial too


def independence(task: Task, new: Callable[[], Instance], look: Look, brief: bool) -> Independence:
    """If `brief`, all the further trials share the steps of one, so that four is the most."""

    def play(instances: list[Instance], first: int) -> list[Trace]:
        episodes = [_episode(task, each, first + i, look) for i, each in enumerate(instances)]
        traces: list[Trace] = [[] for _ in episodes]
        for steps in zip_longest(*episodes):
            for trace, step in zip(traces, steps, strict=True):
                trace += [step] if step else []
        return traces

    def alone(instance: Instance) -> list[Trace]:
        traces: list[Trace] = []
        while len(traces) % SIDE_BY_SIDE or sum(len(t) - 1 for t in traces) < LEAST_STEPS:
            traces += play([instance], len(traces))
        return traces

    def repeats(instance: Instance, first: list[Trace]) -> bool:
        if not brief:
            return alone(instance) == first
        steps = LEAST_STEPS + SIDE_BY_SIDE * min(task.horizon or LONGEST, LONGEST)
        again = (_episode(task, instance, seed, look) for seed in count())
        pairs = zip(
            *((s for e in each for s in islice(e, 1, None)) for each in (first, again)),
            strict=False,
        )
        return all(a == b for a, b in islice(pairs, steps // (len(AGEINGS) + MORE_INSTANCES + 1)))

    def use(instance: Instance) -> Iterator[object]:
        steps = (step for seed in count() for step in _episode(task, instance, seed, look))
        return islice(steps, 0 if brief else STEPS_TO_AGE)

    def twice() -> tuple[list[Trace], list[Trace], bytes, bool]:
        """Two trials of one instance, its numbers at first, and whether age changes it."""
        with _opened(new, 1) as (instance,):
            young, first = _numbers_after_reset(instance), alone(instance)
            lingers, second = _numbers_after_reset(instance) != young, alone(instance)
            may_age = lingers and first == second
            return (
                first,
                second,
                young,
                may_age and not all(repeats(e, first) for e in _aged(instance, use)),
            )

    def differs(first: list[Trace], numbers: bytes | None) -> bool:
        """Whether a new instance plays otherwise. One with the same `numbers` is not played."""
        with _opened(new, 1) as (instance,):
            return _numbers_after_reset(instance) != numbers and not repeats(instance, first)

    with _global_generators_kept():
        first, second, numbers, ages = twice()
        if ages or first != second:
            return "remembers" if ages or twice()[:2] == (first, second) else "unknown"
        if any(differs(first, numbers) for _ in range(MORE_INSTANCES)):
            return "varies"
        # It worked alone, so a failure here comes from the company.
        with suppress(InputError), _opened(new, SIDE_BY_SIDE) as instances:
            seeds = range(0, len(first), SIDE_BY_SIDE)
            if [trace for seed in seeds for trace in play(instances, seed)] == first:
                return "independent"
        return "varies" if differs(first, None) else "shares state"


def _aged(instance: Instance, use: Callable[[Instance], Iterator[object]]) -> Iterator[Instance]:
    """The instance after more and more use and resets, for as long as those take little time."""
    deadline = monotonic() + SECONDS_TO_AGE
    for resets in AGEINGS:
        for _ in chain(use(instance), map(instance.reset, range(resets))):
            if monotonic() > deadline:
                break
        yield instance
        if monotonic() > deadline:
            return


def _numbers_after_reset(instance: Instance) -> bytes:
    """The numbers among the environment's attributes, as one seed leaves them."""
    _seed_global_generators(np.random.default_rng(0))
    instance.reset(0)
    return b"".join(_numbers_in(getattr(instance.env, "unwrapped", instance.env), 3))


def _numbers_in(value: Any, depth: int) -> Iterator[bytes]:
    if isinstance(value, int | float | np.number | np.ndarray):
        yield np.ravel(value)[:1000].tobytes()
    elif depth and not callable(value):
        inner = value if isinstance(value, list | tuple | dict) else getattr(value, "__dict__", ())
        for each in islice(inner.values() if isinstance(inner, dict) else inner, 100):
            yield from _numbers_in(each, depth - 1)


def _episode(task: Task, instance: Instance, seed: int, look: Look) -> Iterator[tuple[Any, ...]]:
    """Drawing from the global generators disturbs nobody, so each call finds them seeded."""
    rng = np.random.default_rng(seed)
    _seed_global_generators(rng)
    instance.reset(seed)
    rows, allowed = look([instance], [False])
    yield (rows.tobytes(),)
    for _ in range(min(task.horizon or LONGEST, LONGEST)):
        (action,) = task.actions.each(task.actions.at_random(allowed, rng))
        _seed_global_generators(rng)
        outcome = instance.step(action)
        rows, allowed = look([instance], [over := any(outcome[2:])])
        yield (rows.tobytes(), *outcome)
        if over:
            return


def _seed_global_generators(rng: np.random.Generator) -> None:
    random.seed(seed := int(rng.integers(2**32)))
    np.random.seed(seed)


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def _opened(new: Callable[[], Instance], copies: int) -> Iterator[list[Instance]]:
    with ExitStack() as stack:
        yield [stack.enter_context(closing(new())) for _ in range(copies)]
