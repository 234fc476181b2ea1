"""One episode after another, a step at a time, for learners that learn between steps."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.envs.base import Simulator, SoloStep, check_length
from rl.learners.online.replay import ReplayBuffer
from rl.ops.seeds import stream
from rl.types import Array


class Stepper:
    """A checkpoint holds an episode's number and actions, and replays them to restore it."""

    def __init__(self, simulator: Simulator, seed: int, capacity: int) -> None:
        self.simulator, self._seed, self._episode = simulator, seed, -1
        self._replay = ReplayBuffer(simulator.task, capacity)
        self._actions: list[Any] = []
        self._steps: list[SoloStep] = []

    @property
    def time(self) -> int:
        return len(self._actions)

    @property
    def has_played(self) -> bool:
        return bool(self.time or len(self._replay))

    def reset(self) -> None:
        if self._actions:
            self._replay.add(self.current())
        self._episode += 1
        self._actions, self._steps = [], []
        self._first = self.simulator.reset(1, stream(self._seed, self._episode))
        self.rows, self.allowed = self._first

    def step(self, action: Any) -> SoloStep:
        check_length(self.time)
        after = self.simulator.step_one(action)
        self._actions.append(action)
        self._steps.append(after)
        self.rows, self.allowed = after.observation, after.allowed
        return after

    def batch(self) -> Transitions:
        """The latest whole episodes or, before there is one, the first so far."""
        return concatenate([self._replay.batch]) if len(self._replay) else self.current()

    def replayed(self) -> Transitions:
        """The same as a view, which holds until the next episode ends."""
        return self._replay.batch if len(self._replay) else self.current()

    def state(self) -> dict[str, Array]:
        now = {"episode": np.array(self._episode), "actions": np.array(self._actions)}
        return nested("replay", self._replay.state()) | now

    def restore(self, state: Mapping[str, Array]) -> None:
        self._replay.restore(under("replay", state))
        self._episode, self._actions = int(state["episode"]) - 1, []
        self.reset()
        for action in state["actions"]:
            if self.step(action).over:  # only where the environment ignores its seed
                return self.reset()

    def current(self, first: int = 0) -> Transitions:
        """The episode under way, from one of its steps on."""
        rows, allowed, reward, cost, ended, _ = zip(*self._steps[first:], strict=True)
        before = self._steps[first - 1] if first else self._first
        seen, masks = np.vstack([before[0], *rows]), np.vstack([before[1], *allowed])
        return Transitions(
            self.simulator.task,
            episode=np.zeros(len(rows), int),
            step=np.arange(first, self.time),
            observation=seen[:-1],
            allowed=masks[:-1],
            action=np.array(self._actions[first:]),
            reward=np.array(reward, float),
            cost=np.array(cost, float)[:, None],
            next_observation=seen[1:],
            next_allowed=masks[1:],
            ended=np.array(ended),
        )
