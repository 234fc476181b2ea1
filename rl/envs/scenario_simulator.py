"""A simulator whose episodes each play one of several scenarios."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from rl.data.extras import Extras
from rl.data.findings import Fault, Finding, Findings
from rl.data.object_graph import State
from rl.envs.base import Simulator, SoloStep, Step
from rl.envs.reuse import Stock
from rl.envs.scenario_trial import ScenarioTrial, steps_to_compare
from rl.envs.scenarios import Entry, Scenarios
from rl.errors import InputError
from rl.types import Array

MOST_KEPT = 64  # sets of arguments whose instances one process keeps

# From the constructor's arguments, and the options of a reset that is given none, to a simulator.
Opener = Callable[[Entry, Entry, Stock], Simulator]


@dataclass
class _Group:
    """The running episodes that share the constructor's arguments, and so a simulator."""

    simulator: Simulator
    scenarios: Array
    rows: Array  # their places among all running episodes


class ScenarioSimulator(Simulator):
    """It keeps a plain simulator for each set of arguments, which it builds at its first use.

    Episodes play the scenarios for training, unless `choose_scenarios` names others.
    """

    scenarios: Scenarios
    seeds_each_episode = True

    def __init__(
        self,
        scenarios: Scenarios,
        open_plain: Opener,
        stock: Stock,
        stock_of: Callable[[int], Stock],
    ) -> None:
        """`stock` keeps the findings of the whole list, and `stock_of` gives those of instances."""
        self.scenarios = scenarios
        self._open_plain = open_plain
        self._stock = stock
        self._stock_of = stock_of
        self._kept: dict[int, Simulator] = {}  # by place of the arguments, the oldest first
        self._stocks: dict[int, Stock] = {}  # likewise
        self._findings = stock.findings
        self._chosen: Array | None = None
        self._only: int | None = None
        self._seeds: Sequence[int] = ()
        self._groups: list[_Group] = []
        self._closed_failures = 0
        self._first = self._simulator_of(0)  # that of the first episode
        self.task = self._first.task

    @cached_property
    def capacity(self) -> int:  # type: ignore[override]
        return 1 if self.shares_state else self._first.capacity

    @property
    def has_failed(self) -> bool:  # type: ignore[override]
        return self._first.has_failed

    @property
    def failures(self) -> int:  # type: ignore[override]
        return self._closed_failures + sum(each.failures for each in self._kept.values())

    def examine(
        self, brief: bool = True, known: Findings | None = None, most_steps: float = inf
    ) -> Findings:
        """The first scenario has the usual trial, and then the scenarios are compared."""
        if self._findings is None:
            self._adopt(known or self._stock.findings or self._trial(brief, most_steps))
            self._stock.findings = self._findings
        assert self._findings
        return self._findings

    def assign(self, numbers: range, seeds: Sequence[int]) -> None:
        self._seeds = seeds

    def choose_scenarios(self, scenarios: Array) -> None:
        self._chosen = scenarios

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        series, *seeds = rng.integers(2**32, size=1 + episodes).tolist()
        if len(self._seeds) == episodes:
            seeds = list(self._seeds)
        scenarios = self._chosen
        if self._only is not None:
            scenarios = np.full(episodes, self._only)
        elif scenarios is None:
            scenarios = self.scenarios.for_training(series, range(episodes))
        self._seeds = ()
        self._chosen = None
        places = scenarios // len(self.scenarios.options)
        in_play = list(dict.fromkeys(places.tolist()))
        self._make_room_for(in_play)
        self._groups = []
        starts = []
        for place in in_play:
            rows = np.flatnonzero(places == place)
            group = _Group(self._simulator_of(scenarios[rows[0]]), scenarios[rows], rows)
            group.simulator.choose_options([self._options_of(each) for each in group.scenarios])
            group.simulator.assign(range(len(rows)), [seeds[row] for row in rows])
            with self._blaming(group.scenarios):
                starts.append(group.simulator.reset(len(rows), rng))
            self._groups.append(group)
        self._first = self._groups[0].simulator
        observations, allowed = self._joined(starts)
        return observations, allowed

    def step(self, actions: Array) -> Step:
        parts = []
        for group in self._groups:
            with self._blaming(group.scenarios):
                parts.append(group.simulator.step(actions[group.rows]))
        step = Step(*self._joined(parts))
        if step.over.any():
            self._drop(step.over)
        return step

    def step_one(self, action: Any) -> SoloStep:
        with self._blaming(self._groups[0].scenarios):
            return self._first.step_one(action)

    def state(self) -> State:
        return self._first.state()

    def first_env(self) -> Any:
        return self._first.first_env()

    def time_a_build(self) -> float:
        return self._first.time_a_build()

    def use_a_new_instance(self) -> None:
        """An instance has one set of arguments, so all later episodes play the chosen scenario."""
        self._only = 0 if self._chosen is None else int(self._chosen[0])
        self._make_room_for([self.scenarios.places(self._only)[0]])
        self._first = self._simulator_of(self._only)
        self._first.use_a_new_instance()

    def seed_only(self, episodes: float) -> None:
        self._first.seed_only(episodes)

    def extras(self) -> list[Extras] | None:
        return self._in_order([group.simulator.extras() for group in self._groups])

    def observations(self) -> list[Any] | None:
        return self._in_order([group.simulator.observations() for group in self._groups])

    def goal_rewards(self, achieved: Array, desired: Array) -> Array:
        return self._first.goal_rewards(achieved, desired)

    def info(self) -> Mapping[str, Array]:
        infos = [(group.rows, group.simulator.info()) for group in self._groups]
        running = sum(len(rows) for rows, _ in infos)
        columns: dict[str, Array] = {}
        for rows, info in infos:
            for key, values in info.items():
                columns.setdefault(key, np.full(running, None, object))[rows] = values
        return columns

    def frame(self) -> Array | str | None:
        return self._first.frame()

    def close(self) -> None:
        for place in list(self._kept):
            self._close(place, for_good=len(self.scenarios.arguments) > MOST_KEPT)

    def _trial(self, brief: bool, most_steps: float) -> Findings:
        compared_steps, steps_taken = steps_to_compare(most_steps)
        with self._blaming([0]):
            plain = self._simulator_of(0).examine(brief, None, most_steps - steps_taken)
        self._adopt(plain)
        between = ScenarioTrial(self, self.scenarios, plain, brief, compared_steps).findings()
        # One scenario may well be one episode, since the others give the variety.
        found = [each for each in plain.each if each.fault != Fault.ONE_EPISODE] + between
        if self.scenarios.is_too_few:
            found.append(Finding(Fault.TOO_FEW_SCENARIOS))
        return Findings(tuple(found))

    def _adopt(self, findings: Findings) -> None:
        earlier = self._findings
        self._findings = findings
        for place, simulator in self._kept.items():
            simulator.examine(known=findings)
            self._stocks[place].findings = findings
        if earlier and earlier.allows_reuse and not findings.allows_reuse:
            # Starting one scenario has changed the instances of another.
            for place in list(self._kept):
                self._close(place, for_good=True)
            self._first = self._simulator_of(0)

    def _simulator_of(self, scenario: int) -> Simulator:
        place, _ = self.scenarios.places(scenario)
        if place not in self._kept:
            self._kept[place] = self._open(scenario)
        return self._kept[place]

    def _open(self, scenario: int) -> Simulator:
        place, _ = self.scenarios.places(scenario)
        stock = self._stocks[place] = self._stock_of(place)
        stock.findings = self._findings or stock.findings
        with self._blaming([scenario]):
            arguments = self.scenarios.arguments[place]
            simulator = self._open_plain(arguments, self._options_of(scenario), stock)
        if hasattr(self, "task") and (part := self._difference(simulator)):
            simulator.close()
            raise InputError(
                f"The scenarios {self.scenarios.name(0)} and {self.scenarios.name(scenario)} "
                f"differ in their {part}. One policy plays them all, so give them the same "
                "spaces and horizon, as by padding, or fit each kind apart."
            )
        return simulator

    def _difference(self, other: Simulator) -> str | None:
        if self.task.mask_key != other.task.mask_key:
            return "action masks"
        return self.task.difference(other.task)

    def _make_room_for(self, in_play: list[int]) -> None:
        is_alone = self._findings is not None and self._findings.has(Fault.SHARES_STATE)
        most_idle = 0 if is_alone else max(0, MOST_KEPT - len(in_play))
        idle = [place for place in self._kept if place not in in_play]
        # The order of play is a cycle, in which the newest is the last to be needed again.
        for place in idle[most_idle:]:
            self._close(place, for_good=True)

    def _close(self, place: int, for_good: bool) -> None:
        """Unless it is `for_good`, the run keeps the instances for its later stages."""
        simulator = self._kept.pop(place)
        stock = self._stocks.pop(place)
        self._closed_failures += simulator.failures
        simulator.close()
        if for_good:
            stock.close()

    def _options_of(self, scenario: int) -> Entry:
        return self.scenarios.options[self.scenarios.places(scenario)[1]]

    def _drop(self, over: Array) -> None:
        """Forget the episodes that are over, and move the others up."""
        new_rows = np.cumsum(~over) - 1
        for group in self._groups:
            goes_on = ~over[group.rows]
            group.scenarios = group.scenarios[goes_on]
            group.rows = new_rows[group.rows[goes_on]]
        self._groups = [group for group in self._groups if len(group.rows)]

    def _joined(self, parts: Sequence[Sequence[Array]]) -> Sequence[Array]:
        """The groups' columns, with a row for each running episode."""
        if len(parts) == 1:
            return parts[0]
        order = self._order()
        return [np.concatenate(column)[order] for column in zip(*parts, strict=True)]

    def _in_order(self, parts: Sequence[Sequence[Any] | None]) -> list[Any]:
        """The groups' lists, with an item for each running episode."""
        items = [item for part in parts for item in part or ()]
        return [items[place] for place in self._order()] if items else []

    def _order(self) -> Array:
        return np.concatenate([group.rows for group in self._groups]).argsort()

    @contextmanager
    def _blaming(self, scenarios: Any) -> Iterator[None]:
        """Say in which scenario an error arose."""
        try:
            yield
        except InputError as error:
            given = getattr(error, "reset_options", None)
            suspects = [each for each in scenarios if self._options_of(each) is given] or scenarios
            if len(set(suspects)) == 1:
                error.args = (f"In scenario {self.scenarios.name(suspects[0])}: {error}",)
            raise
