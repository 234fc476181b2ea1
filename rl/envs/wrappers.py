"""Simulators that change what another one shows or does."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from rl.data.extras import Extras
from rl.data.findings import Findings
from rl.data.object_graph import State
from rl.envs.base import Environment, Simulator, Step
from rl.errors import InputError
from rl.types import Array


class SimulatorWrapper(Simulator):
    """It passes everything on to `inner`. A subclass overrides `task`, `reset` or `step`."""

    def __init__(self, inner: Simulator) -> None:
        self.inner = inner
        self.task = inner.task
        self.scenarios = inner.scenarios
        self.steps_idle_copies = inner.steps_idle_copies
        self.seeds_each_episode = inner.seeds_each_episode

    @property
    def capacity(self) -> int:  # type: ignore[override]
        return self.inner.capacity

    @property
    def has_failed(self) -> bool:  # type: ignore[override]
        return self.inner.has_failed

    @property
    def failures(self) -> int:  # type: ignore[override]
        return self.inner.failures

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return self.inner.reset(episodes, rng)

    def step(self, actions: Array) -> Step:
        return self.inner.step(actions)

    def assign(self, numbers: range, seeds: Sequence[int]) -> None:
        self.inner.assign(numbers, seeds)

    def choose_scenarios(self, scenarios: Array) -> None:
        self.inner.choose_scenarios(scenarios)

    def examine(
        self, brief: bool = True, known: Findings | None = None, most_steps: float = inf
    ) -> Findings:
        return self.inner.examine(brief, known, most_steps)

    def use_a_new_instance(self) -> None:
        self.inner.use_a_new_instance()

    def state(self) -> State:
        return self.inner.state()

    def first_env(self) -> Any:
        return self.inner.first_env()

    def seed_only(self, episodes: float) -> None:
        self.inner.seed_only(episodes)

    def observations(self) -> list[Any] | None:
        return self.inner.observations()

    def extras(self) -> list[Extras] | None:
        return self.inner.extras()

    def goal_rewards(self, achieved: Array, desired: Array) -> Array:
        return self.inner.goal_rewards(achieved, desired)

    def info(self) -> Mapping[str, Array]:
        return self.inner.info()

    def frame(self) -> Array | str | None:
        return self.inner.frame()

    def close(self) -> None:
        self.inner.close()


class CutShort(SimulatorWrapper):
    """Its episodes are cut after so many steps."""

    def __init__(self, inner: Simulator, steps: int) -> None:
        super().__init__(inner)
        self._most_steps = steps
        self._steps = 0

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        self._steps = 0
        return self.inner.reset(episodes, rng)

    def step(self, actions: Array) -> Step:
        self._steps += 1
        step = self.inner.step(actions)
        return step._replace(over=step.over | (self._steps >= self._most_steps))


@dataclass(frozen=True)
class WrappedEnvironment(Environment):
    """An environment whose simulators are those of `inner`, passed through `wrap`."""

    inner: Environment
    wrap: Callable[[Simulator], Simulator]  # worker processes receive it

    @property
    def batched(self) -> bool:  # type: ignore[override]
        return self.inner.batched

    @property
    def exogenous_columns(self) -> tuple[int | str, ...] | None:
        return self.inner.exogenous_columns

    def open(self, render: bool = False) -> Simulator:
        return self.wrap(self.inner.open(render))

    def check_keeps_the_spaces(self) -> None:
        """Refuse a wrapper under which a policy would learn other observations or actions."""
        with closing(self.inner.open()) as inner:
            task = inner.task
            wrapped = self.wrap(inner)
            if not isinstance(wrapped, Simulator):
                raise InputError("A wrapper must return a Simulator, such as a SimulatorWrapper.")
            rows, _ = wrapped.reset(1, np.random.default_rng(0))
            changed = task.difference(wrapped.task)
        if changed or rows.shape[1:] != (task.layout.width,):
            raise InputError(
                f"The wrapper changes the {changed or 'observations'}. The policy has to run in "
                "the simulator itself, so those must stay as they are."
            )
