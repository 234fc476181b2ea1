"""The simulators in which a learner that interacts meets a limit on each episode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rl.envs.base import Simulator, Step
from rl.envs.wrappers import SimulatorWrapper
from rl.families.base import Family, Situation
from rl.families.incumbents import parameters_of, tuned_means
from rl.families.totals import Levels, check_never_negative, task_with_total
from rl.families.wrappers import Wrapper
from rl.types import Array


class LimitedSimulator(SimulatorWrapper):
    """The simulator of `task_with_total`. Past the limit, `safest` acts in the learner's place."""

    def __init__(self, levels: Levels, safest: Family, inner: Simulator) -> None:
        super().__init__(inner)
        self.task = task_with_total(inner.task, levels.risk)
        self._levels = levels
        self._safest = safest

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        self._rows, self._allowed = self.inner.reset(episodes, rng)
        self._total = np.zeros(episodes)
        self._time = 0
        self._rng = rng.spawn(1)[0]
        self._memory = self._safest.blank_memory(episodes)
        return self._observed(self._rows, self._total), self._allowed

    def step(self, actions: Array) -> Step:
        risk = self._levels.risk
        passed = self._total > risk.threshold
        if passed.any():
            actions = actions.copy()
            actions[passed] = self._safest_actions(passed)
        after = self.inner.step(actions)
        check_never_negative(after.cost)
        total = self._total + after.cost[:, 0]
        derived_cost = risk.of(total) - risk.of(self._total)

        running = ~after.over
        self._rows = after.observation[running]
        self._allowed = after.allowed[running]
        self._total = total[running]
        self._memory = self._memory[running]
        self._time += 1
        observation = self._observed(after.observation, total)
        return after._replace(observation=observation, cost=derived_cost[:, None])

    def _safest_actions(self, passed: Array) -> Array:
        memory = self._memory[passed]
        now = Situation(self._rows[passed], self._time, self._allowed[passed], memory)
        knob = np.full(len(now.rows), self._safest.knobs[0])
        actions, _ = self._safest.act(now, knob, self._rng)
        self._memory[passed] = memory
        return actions

    def _observed(self, rows: Array, total: Array) -> Array:
        return self._levels.observed(self.inner.task.layout, rows, total)


class PenalisedSimulator(SimulatorWrapper):
    """The cost times a multiplier is taken from the reward, and nothing costs any more."""

    def __init__(self, multiplier: float, inner: Simulator) -> None:
        super().__init__(inner)
        self._multiplier = multiplier

    def step(self, actions: Array) -> Step:
        after = self.inner.step(actions)
        reward = after.reward - self._multiplier * after.cost[:, 0]
        return after._replace(reward=reward, cost=np.zeros_like(after.cost))


@dataclass(frozen=True)
class BlindToTotal(Wrapper):
    """A family for the plain task, in the task with the total."""

    plain: Family

    @property
    def inner(self) -> Sequence[Family]:
        return (self.plain,)

    def with_inner(self, families: Sequence[Family]) -> Self:
        return replace(self, plain=families[0])

    def inner_knob(self, index: int, knob: Array) -> Array:
        return knob

    @property
    def knobs(self) -> Array:
        return self.plain.knobs

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        rows = np.delete(now.rows, self.plain.task.layout.measured, axis=1)
        return self.plain.act(now._replace(rows=rows), knob, rng)

    @property
    def means(self) -> Array:
        """[settings, 1 + costs]: the mean totals that tuning measured."""
        return tuned_means(self.plain)

    def parameters_of(self, setting: int) -> dict[str, Any] | None:
        return parameters_of(self.plain, setting)
