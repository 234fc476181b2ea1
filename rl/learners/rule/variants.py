"""The variants of a user's rule: the space of its parameters, and the family that plays some."""

import json
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from inspect import Parameter
from itertools import compress
from math import prod
from typing import Any

import numpy as np

from rl.data.extras import ENV, INFO
from rl.data.plain import to_plain
from rl.data.rows import observations_from
from rl.data.task import Task
from rl.data.transitions import Transitions, thinned
from rl.data.words import listed
from rl.errors import InputError, suggestion
from rl.families.base import Situation
from rl.families.rules.family import RuleFamily
from rl.families.rules.parameters import stored
from rl.families.rules.signatures import arguments_of
from rl.learners.rule.meddling import Changes
from rl.learners.source import SHOWN_STEPS
from rl.learners.tuning.space import Listed, Range, Space
from rl.rollouts.logged import chosen_in_logged_states
from rl.rollouts.players import FamilyPlayer, at_setting
from rl.rollouts.runner import Runner
from rl.types import Array

WIDE = 10  # whole numbers do as well as any in a range so wide
# A stored policy knows its rule by so many observations, with at most so many numbers in all.
EXAMPLES = 200
EXAMPLE_NUMBERS = 50_000
INFO_CHARACTERS = 4000  # of JSON, for each of them
MEMORY_TRIAL_STEPS = 2000
MEMORY_TRIAL_SETTINGS = 3

Episodes = list[list[Any]]  # of `RuleFamily.examples_in`


def space_of(
    rule: Any, ranges: Mapping[str, tuple[float, ...]], grid: Mapping[str, tuple[Any, ...]]
) -> Space:
    """The parameters to tune. It refuses any that the rule lacks, and any that lack a value."""
    arguments = arguments_of(rule, [*ranges, *grid])
    named = {p.name: p for p in arguments if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    axes: dict[str, Range | Listed] = {name: Listed(values) for name, values in grid.items()}
    axes |= {name: _range(low, high, named.get(name)) for name, (low, high) in ranges.items()}
    takes_any_keyword = any(p.kind == p.VAR_KEYWORD for p in arguments)
    if not takes_any_keyword and (unknown := axes.keys() - named.keys()):
        raise InputError(
            f"The rule has no keyword argument '{min(unknown)}' to tune."
            f"{suggestion(min(unknown), named)} It has {listed(named) or 'none'}."
        )
    if unset := [name for name, p in named.items() if p.default is p.empty and name not in axes]:
        raise InputError(
            f"The rule is given only the observation, `info` and `env`, and it also needs "
            f"{listed(unset)}. Give each a default, or values to try, as in "
            f"rule.grid={{{unset[0]}:[1,2]}}."
        )

    # What the rule takes through **keywords has a default only if a partial gives it one.
    defaults = rule.keywords if isinstance(rule, partial) else {}
    defaults = defaults | {name: p.default for name, p in named.items()}
    given = {name: values[0] for name, values in grid.items() if len(values) == 1}
    axes = dict(sorted(axes.items()))
    for name in axes.keys() - given.keys():
        default = defaults.get(name, Parameter.empty)
        if default is Parameter.empty:
            return Space(axes, None)
        if isinstance(default, np.generic):
            default = default.item()
        if _can_be_shown(default, axes[name]):
            given[name] = stored(default)
    return Space(axes, dict(sorted(given.items())))


def _can_be_shown(default: Any, axis: Range | Listed) -> bool:
    """Whether a default can be stored as a value. Any other is left to the rule to fill in."""
    if isinstance(default, int | float | str):
        return True
    try:
        return isinstance(axis, Listed) and stored(default) in axis.values
    except TypeError:
        return False


def _range(low: float, high: float, declared: Parameter | None) -> Range:
    """Of whole numbers if its annotation says so, or if it is wide and written in them."""
    default = declared.default if declared else None
    is_annotated = declared is not None and declared.annotation in (int, "int")
    looks_whole = all(type(each) is int for each in (low, high, default)) and high - low >= WIDE
    return Range(low, high, is_annotated or looks_whole)


def checked_on_logs(family: RuleFamily, logs: Transitions) -> RuleFamily:
    """The family, without a memory if the logs show none. It refuses a state that is shared."""
    task = family.task
    if not task.feature_function:
        family.check_shares_no_state(observations_from(task.layout, logs.observation[:EXAMPLES]))
    if family.has_memory and not _remembers(family, thinned(logs, MEMORY_TRIAL_STEPS)):
        return replace(family, has_memory=False)
    return family


def _remembers(family: RuleFamily, batch: Transitions) -> bool:
    """Whether it ever acts in these episodes otherwise than if each step were the first."""
    first_steps = replace(batch, episode=np.arange(len(batch)), step=0 * batch.step)
    for setting in family.knobs[:MEMORY_TRIAL_SETTINGS].tolist():
        strategy = partial(at_setting, family, setting)
        in_turn = chosen_in_logged_states(strategy, batch)
        if (in_turn != chosen_in_logged_states(strategy, first_steps)).any():
            return True
    return False


def first_episode(family: RuleFamily, runner: Runner, seed: int) -> tuple[Transitions, Episodes]:
    """One episode, which shows most faults of a rule at once."""
    family.check_suits(runner.first_env())
    return watched_episodes(family, runner, 1, seed)


def watched_episodes(
    family: RuleFamily, runner: Runner, episodes: int, seed: int
) -> tuple[Transitions, Episodes]:
    """Episodes at random settings, and what the rule saw. It refuses a state that is shared."""
    changes = Changes() if episodes == 1 else None  # a replay of many would take too many steps
    # A worker might be unable to send back an `info`, an environment or a raw observation.
    stays_here = bool(changes or family.needs or family.task.feature_function)
    strategy = partial(_Watched, family, changes)
    batch, notes = runner.play_noted(lambda _: strategy, episodes, seed, stays_here)
    seen = [episode for chunk in notes for episode in chunk]
    if changes:
        changes.check_harmless(batch, runner, seed)
    if ENV not in family.needs:  # `_Watched` has checked one that needs a running environment
        family.check_shares_no_state(seen[0][:EXAMPLES])
    return batch, seen


def with_played_examples(family: RuleFamily, seen: Episodes) -> RuleFamily:
    """The family, with some of these observations to know its rule by."""
    count = _example_count(family.task)
    if family.has_memory:
        first_two = seen[:2]
        length = max(1, count // len(first_two))
        kept = [episode[:length] for episode in first_two]
    else:
        examples = [example for episode in seen for example in episode]
        stride = -(-len(examples) // count)
        kept = [examples[::stride]]
    if INFO in family.needs:
        kept = [[each | {INFO: _storable(each[INFO])} for each in episode] for episode in kept]
    return family.with_examples(kept)


def _storable(info: Mapping[str, Any]) -> dict[str, Any]:
    """Its plain entries, or as many of the smallest as there is room for."""
    sizes = {}
    for key, value in info.items():
        if not (isinstance(value, np.ndarray) and value.size > INFO_CHARACTERS):
            with suppress(TypeError):
                sizes[key] = len(json.dumps(to_plain([key, value])))
    keys = sorted(sizes, key=sizes.__getitem__)
    fitting = set(compress(keys, np.cumsum([sizes[key] for key in keys]) <= INFO_CHARACTERS))
    return {key: value for key, value in info.items() if key in fitting}


def with_logged_examples(
    family: RuleFamily, logs: Transitions, rng: np.random.Generator
) -> RuleFamily:
    """The same from logs. A table is mixed column by column, so that no person's row is stored."""
    layout = logs.task.layout
    rows = logs.observation[: _example_count(logs.task)]
    if layout.names:
        ends = np.cumsum([part.columns for part in layout.parts])[:-1]
        rows = np.hstack([rng.permutation(part) for part in np.split(rows, ends, axis=1)])
    return family.with_examples([observations_from(layout, rows)])


def _example_count(task: Task) -> int:
    numbers = sum(prod(part.shape) for part in task.layout.parts)
    return int(np.clip(EXAMPLE_NUMBERS // numbers, 1, EXAMPLES))


class _Watched(FamilyPlayer):
    """A player that keeps each episode's first observations."""

    def __init__(
        self, family: RuleFamily, changes: Changes | None, episodes: int, rng: np.random.Generator
    ) -> None:
        super().__init__(family, rng, rng.choice(family.knobs, episodes))
        self._family = family
        self._changes = changes
        self._seen: Episodes = [[] for _ in range(episodes)]
        self._steps_kept = SHOWN_STEPS * _example_count(family.task) // EXAMPLES
        self._all_seen = self._seen  # `keep` drops the episodes that end

    def _act(self, now: Situation) -> tuple[Array, Array]:
        family = self._family
        if now.step < self._steps_kept:
            for episode, example in zip(self._seen, family.examples_in(now), strict=True):
                episode.append(example)
        if ENV not in family.needs:
            return super()._act(now)
        # An environment cannot be kept for later, so the checks are made while it runs.
        examples = family.examples_in(now)
        with self._changes.watching(examples[0][ENV]) if self._changes else nullcontext():
            chosen = super()._act(now)
        if now.step in (0, (family.task.horizon or 0) // 2):
            family.check_shares_no_state(examples[:1])
        return chosen

    def keep(self, running: Array, cost: Array) -> None:
        super().keep(running, cost)
        self._seen = list(compress(self._seen, running))

    def notes(self) -> Episodes:
        return self._all_seen
