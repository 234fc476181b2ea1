"""A Gymnasium `VectorEnv` as a simulator.

Each of its copies is read as a plain environment, so that costs, masks and checks work alike. All
are reset together, and what a copy does after its episode's end is ignored.
"""

from functools import cached_property
from math import inf
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from rl.data.extras import INFO, Extras
from rl.data.findings import Fault, Findings
from rl.data.object_graph import State
from rl.envs.base import Simulator, SoloStep, Step
from rl.envs.batch import Batch
from rl.envs.batch_trial import BatchTrial
from rl.envs.gym_instance import Instance
from rl.envs.gym_options import GymOptions
from rl.envs.gym_simulator import GymSimulator
from rl.envs.independence import Trial
from rl.envs.reuse import Stock
from rl.envs.user_code import user_errors
from rl.errors import InputError
from rl.ops.process_state import seeded_global_generators
from rl.types import Array


class _Copy:
    """One copy, as an environment that returns what the whole has just done."""

    def __init__(self, batch: Batch) -> None:
        self.action_space = batch.env.single_action_space
        self.observation_space = batch.env.single_observation_space
        self.place = 0
        self._batch = batch
        if batch.has_mask_method:
            self.action_masks = lambda: batch.masks and batch.masks[self.place]

    def reset(self, seed: int | None = None) -> tuple[Any, ...]:
        return self._batch.start_of(self.place)

    def step(self, action: Any) -> tuple[Any, ...]:
        return self._batch.step_of(self.place)


class VectorSimulator(GymSimulator):
    steps_idle_copies = True
    seeds_each_episode = False

    def __init__(self, env: VectorEnv[Any, Any, Any], options: GymOptions, stock: Stock) -> None:
        if options.may_fail:
            raise InputError("A VectorEnv fails as a whole, so leave out env.on_failure.")
        if options.restore or options.rebuild or options.cost_attribute or options.reset_ranges:
            raise InputError(
                "env.restore, env.rebuild, env.reset_ranges and env.cost_attribute are for a "
                "single environment. Give one in place of the VectorEnv."
            )
        options.action_form.is_known = True  # its copies are given their actions together
        self._batch = batch = Batch(env, options)
        self._seeds_left = inf
        with seeded_global_generators(0):
            batch.reset(0)
        super().__init__(_Copy(batch), lambda: _Copy(batch), options, batch.size, False, stock)
        if not batch.has_singles:
            with seeded_global_generators(0):
                BatchTrial(batch, self.task).learn_autoreset()

    @cached_property
    def capacity(self) -> int:  # type: ignore[override]
        findings = self.examine()
        if self._batch.has_singles:
            return 1 if findings.plays_alone else self._copies
        return 1 if findings.has(Fault.SHARES_LUCK) else self._copies

    def _trial(self, brief: bool, most_steps: float) -> Findings:
        if isinstance(core := self._batch.core, AsyncVectorEnv):
            # Its singles live in other processes, so one more is made here to be looked into.
            make = core.env_fns[0]
            single = Trial(
                self.task, lambda: Instance(make(), make, self._options), self._look, brief
            )
            if remembered := single.remembered():
                return Findings((remembered,))
        with seeded_global_generators(0):
            return Findings(tuple(BatchTrial(self._batch, self.task).findings()))

    def _another(self) -> Instance:
        return self._new()

    def _repair(self, findings: Findings) -> None:
        batch = self._batch
        if unseeded := findings.get(Fault.UNSEEDED_GENERATOR):
            state = batch.state()
            batch.generators = [state[name].live for name in unseeded.attributes if name in state]
        if isinstance(batch.core, SyncVectorEnv):
            batch.plays_one_single = findings.has(Fault.SHARES_STATE, Fault.UNREPEATABLE)

    def state(self) -> State:
        return self._batch.state()

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        batch = self._batch
        # Copies may differ, so a few episodes must not always go to the first ones.
        places = [0] if batch.plays_one_single else rng.permutation(batch.size)[:episodes].tolist()
        self._instances += [self._another() for _ in range(episodes - len(self._instances))]
        for each, place in zip(self._instances, places, strict=False):
            each.env.place = place
        self._seeds_left -= 1
        batch.reset(int(rng.integers(2**31)) if self._seeds_left >= 0 else None)
        return super().reset(episodes, rng)

    def step(self, actions: Array) -> Step:
        batch = self._batch
        batch.restart_finished()
        # A copy whose episode is not used must still be given an action that it allows.
        if batch.masks and not self.task.actions.continuous:
            numbers = batch.allowed(self.task.actions).argmax(axis=1)
        else:
            numbers = actions[:1].repeat(batch.size, axis=0)
        numbers[[each.env.place for each in self._running]] = actions
        batch.step(self.task.actions, numbers)
        return super().step(actions)

    def extras(self) -> list[Extras]:
        """No copy is an environment that the user made."""
        return [{INFO: each.info} for each in self._running]

    def step_one(self, action: Any) -> SoloStep:
        return Simulator.step_one(self, action)

    def use_a_new_instance(self) -> None:
        """A batch is never used again, so each simulator has a new one."""

    def seed_only(self, episodes: float) -> None:
        self._seeds_left = episodes

    def close(self) -> None:
        with user_errors("The environment's close"):
            self._batch.env.close()
