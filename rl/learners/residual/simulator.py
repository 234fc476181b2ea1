"""The simulator in which a corrector learns: the incumbent acts, and it changes that action."""

import numpy as np

from rl.envs.base import Simulator, Step
from rl.envs.wrappers import SimulatorWrapper
from rl.families.base import Family
from rl.families.corrected import Scales, task_of_corrections
from rl.rollouts.players import at_setting
from rl.types import Array


class CorrectedSimulator(SimulatorWrapper):
    """The simulator of `task_of_corrections`, around one setting of the incumbent."""

    def __init__(self, incumbent: Family, setting: int, scales: Scales, inner: Simulator) -> None:
        super().__init__(inner)
        self.task = task_of_corrections(inner.task)
        self._incumbent = incumbent
        self._setting = setting
        self._scales = scales

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        rows, allowed = self.inner.reset(episodes, rng)
        self._player = at_setting(self._incumbent, self._setting, episodes, rng.spawn(1)[0])
        self._player.watch(self.inner)
        self._advice = self._player.choose(rows, allowed)
        return self._scales.observed(self.inner.task, rows, self._advice), allowed

    def step(self, actions: Array) -> Step:
        after = self.inner.step(self._scales.corrected(self._advice, actions))
        running = ~after.over
        self._player.keep(running, after.cost)
        advice = self._advice.copy()  # an episode that is over shows its last
        if running.any():
            advice[running] = self._player.choose(
                after.observation[running], after.allowed[running]
            )
        self._advice = advice[running]
        observation = self._scales.observed(self.inner.task, after.observation, advice)
        return after._replace(observation=observation)
