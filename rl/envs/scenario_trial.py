"""Whether an environment takes its scenarios, and keeps one from affecting another."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count, islice
from numbers import Real

import numpy as np

from rl.data.findings import Fault, Finding, Findings
from rl.data.generators import seed_global_generators
from rl.data.object_graph import State, changed
from rl.data.replays import is_same
from rl.envs.base import Simulator
from rl.envs.scenarios import KEYS, Entry, Scenarios
from rl.errors import InputError
from rl.ops.process_state import seeded_global_generators
from rl.types import Array

log = logging.getLogger(__name__)

MOST_STARTED = 32  # entries of each list, at even spaces, beside those that stand out
MOST_BUILT_IF_BRIEF = 10  # likewise, of the constructor's arguments
MOST_ODD = 8  # entries that stand out
COMPARED_STEPS = 4  # of a scenario, alone and in company
COMPARED_PLAYS = 5
COMPARING_SHARE = 0.2  # of the steps for the whole examination
LONGEST = 200  # steps, of two scenarios that start alike
REMEDIES = {
    KEYS[0]: "Check their keys against the constructor's parameters.",
    KEYS[1]: "Read them in reset(seed, options), or check their keys against those that it reads.",
}


@dataclass(frozen=True)
class ScenarioTrial:
    """It starts some of the scenarios, so that one that is refused stops the run at once."""

    simulator: Simulator
    scenarios: Scenarios
    plain: Findings  # of the first scenario alone
    brief: bool
    compared_steps: int

    def findings(self) -> list[Finding]:
        """The faults that show only between scenarios."""
        with seeded_global_generators(0):
            alone = list(self._trace([0], self.compared_steps))
            for scenario in _with_nan(self.scenarios):  # it may start well, and fail at a step
                list(self._trace([scenario], self.compared_steps if self.brief else LONGEST))
            by_arguments, by_options = _tried(self.scenarios, self.brief)
            self._check_takes(KEYS[1], by_options)
            if len(by_options) > 1 and self._has_changed(alone, [0]):
                return [Finding(Fault.REMEMBERS, ("the options of an earlier reset",))]
            self._check_takes(KEYS[0], by_arguments)
            last = by_arguments[-1] + by_options[-1]
            if not self.plain.plays_alone and self._has_changed(alone, [0, last]):
                return [Finding(Fault.SHARES_STATE)]
            return []

    def _has_changed(self, alone: list[Array], company: list[int]) -> bool:
        if not self.plain.can_be_replayed:
            return False
        with suppress(InputError):
            return not is_same(alone, self._trace(company, self.compared_steps))
        # The failure comes from the company only if the newcomer works alone.
        for newcomer in company[1:]:
            list(self._trace([newcomer], self.compared_steps))
        return True

    def _check_takes(self, key: str, scenarios: list[int]) -> None:
        """Start each of these, and refuse them if that makes no difference."""
        if len(scenarios) == 1:
            return
        starts = [self._start([scenario])[0] for scenario in scenarios]
        if not all(is_same([starts[0]], [start]) for start in starts):
            return
        # Those that start alike may still differ later, as in their costs.
        differs_inside = self._differ_inside(scenarios)
        if differs_inside and self.brief:
            return
        first = list(self._at_length(scenarios[0]))
        others = {scenarios[-1], scenarios[len(scenarios) // 2]}
        if not all(is_same(first, self._at_length(each)) for each in others):
            return
        names = " and ".join(self.scenarios.name(each) for each in (scenarios[0], scenarios[-1]))
        if differs_inside:
            log.warning(
                "warning: The scenarios %s played alike under the same random actions. If the "
                "environment ignores %s, the certificate holds only for its default. %s",
                *(names, key, REMEDIES[key]),
            )
            return
        raise InputError(
            f"The environment ignores {key}: {names} leave it in the same state, and play the same "
            f"episode. {REMEDIES[key]}"
        )

    def _at_length(self, scenario: int) -> Iterator[Array]:
        """One episode after another, since a short one may well miss a difference in a chance."""
        episodes = (self._trace([scenario], LONGEST, seed) for seed in count())
        return islice(chain.from_iterable(episodes), LONGEST)

    def _differ_inside(self, scenarios: list[int]) -> bool:
        """Whether their states differ, beyond the counters that any reset moves."""
        before = self._state_of(scenarios[0])
        state = self._state_of(scenarios[0])
        counters = set(changed(before, state))
        return any(set(changed(state, self._state_of(each))) - counters for each in scenarios[1:])

    def _state_of(self, scenario: int) -> State:
        self._start([scenario])
        return self.simulator.state()

    def _start(self, scenarios: list[int], seed: int = 0) -> tuple[Array, Array]:
        seed_global_generators(seed)
        self.simulator.choose_scenarios(np.array(scenarios))
        return self.simulator.reset(len(scenarios), np.random.default_rng(seed))

    def _trace(self, scenarios: list[int], steps: int, seed: int = 0) -> Iterator[Array]:
        """What the first of these episodes meets, while all take the same random actions."""
        rows, allowed = self._start(scenarios, seed)
        yield rows[0]
        for time in range(steps):
            luck = seed * LONGEST + time + 1
            actions = np.concatenate([self._action(row, luck) for row in allowed])
            seed_global_generators(luck)
            step = self.simulator.step(actions)
            yield np.concatenate([step.observation[0], step.reward[:1], step.cost[0]])
            if step.over[0]:
                return
            allowed = step.allowed[~step.over]

    def _action(self, allowed: Array, luck: int) -> Array:
        return self.simulator.task.actions.at_random(allowed[None], np.random.default_rng(luck))


def steps_to_compare(most_steps: float) -> tuple[int, int]:
    """The steps of each of the trial's plays, and of all, out of so many for an examination."""
    each = int(min(COMPARED_STEPS, COMPARING_SHARE * most_steps / COMPARED_PLAYS))
    return each, each * COMPARED_PLAYS


def start_scenarios(simulator: Simulator) -> None:
    """Start those of any scenarios that a trial would, so that they read their files."""
    if simulator.scenarios is None:
        return
    by_arguments, by_options = _tried(simulator.scenarios, brief=False)
    with seeded_global_generators(0):
        for scenario in sorted({*by_arguments, *by_options}):
            simulator.choose_scenarios(np.array([scenario]))
            simulator.reset(1, np.random.default_rng(0))


def _tried(scenarios: Scenarios, brief: bool) -> tuple[list[int], list[int]]:
    """Scenarios that differ only in their arguments, and some that differ only in their options."""
    stride = len(scenarios.options)
    built = _worth_starting(scenarios.arguments, MOST_BUILT_IF_BRIEF if brief else MOST_STARTED)
    return [stride * place for place in built], _worth_starting(scenarios.options, MOST_STARTED)


def _with_nan(scenarios: Scenarios) -> Iterator[int]:
    """The first of each list that holds a NaN, as a table's empty cell gives."""
    for entries, stride in (scenarios.arguments, len(scenarios.options)), (scenarios.options, 1):
        for place, entry in enumerate(entries):
            if any(isinstance(x, float | np.floating) and np.isnan(x) for x in entry.values()):
                yield stride * place
                break


def _worth_starting(entries: Sequence[Entry], most_spaced: int) -> list[int]:
    """Places at even spaces, and those of the entries that are the likeliest to be refused.

    Those have keys or types that no earlier one has, or the least or the greatest of some number.
    """
    spaced = np.linspace(0, len(entries) - 1, most_spaced).round().astype(int).tolist()
    forms: dict[frozenset[tuple[str, type]], int] = {}
    numbers: dict[str, list[tuple[Real, int]]] = {}
    for place, entry in enumerate(entries):
        forms.setdefault(frozenset((key, type(value)) for key, value in entry.items()), place)
        for key, value in entry.items():
            if isinstance(value, Real):
                numbers.setdefault(key, []).append((value, place))
    ends = [end(values)[1] for values in numbers.values() for end in (min, max)]
    odd = [place for place in dict.fromkeys([*forms.values(), *ends]) if place not in spaced]
    return sorted({*spaced, *odd[:MOST_ODD]})
