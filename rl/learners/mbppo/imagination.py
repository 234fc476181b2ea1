"""A learned model as a batched simulator, whose episodes each replay a real one's luck."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rl.data.transitions import Transitions
from rl.envs.base import Environment, Simulator, Step
from rl.models.dynamics.inputs import blank_history, extended
from rl.models.dynamics.steps import Luck, Moment, StepModel
from rl.types import Array

LONGER_THAN_SEEN = 2  # without a horizon, episodes are cut at so many times the longest real one


@dataclass(frozen=True)
class Imagination(Environment):
    """An episode takes its start, its exogenous columns and its noise from one real episode."""

    dynamics: StepModel
    replayed: Transitions | None = None  # in turn; by default, the model's own at random
    member: int | None = None  # by default, each batch of episodes draws one
    is_expected: bool = False  # rewards and costs have no noise, which would only slow learning
    siblings: int = 1  # so many episodes in a row replay the same real one
    steps: int | None = None  # at which an endless task is cut; by default, its horizon
    # From the [n, inputs] of steps to [n, 1 + costs], which is added to their reward and costs.
    charge: Callable[[Array], Array] | None = None

    def open(self, render: bool = False) -> Simulator:
        return ImaginedSimulator(self)


class ImaginedSimulator(Simulator):
    capacity = 1024  # keeps a network's layers in the processor's cache
    is_model = True

    def __init__(self, env: Imagination) -> None:
        self._env = env
        self._model = model = env.dynamics
        self.task = model.batch.task
        self._real = real = env.replayed or model.batch
        self._first_rows = np.flatnonzero(real.step == 0)
        self._following_rows = _following_rows(real)
        self._constant = np.flatnonzero((real.observation == real.next_observation).all(axis=0))
        self._last_step = env.steps or self.task.horizon or LONGER_THAN_SEEN * model.batch.longest
        self._first_number = 0

    def assign(self, numbers: range, seeds: Sequence[int]) -> None:
        self._first_number = numbers.start

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        env, model = self._env, self._model
        numbers = self._first_number + np.arange(episodes)
        if env.replayed is None:
            group = numbers // env.siblings - numbers[0] // env.siblings
            self._real_rows = rng.choice(self._first_rows, group[-1] + 1)[group]
        else:
            self._real_rows = self._first_rows[numbers % len(self._first_rows)]
        # A real episode's own noise keeps any link between it and the exogenous columns.
        noisy_rows = self._real_rows
        if env.replayed is not None:
            noisy_rows = rng.choice(np.flatnonzero(model.batch.step == 0), episodes)
        member = int(rng.integers(model.members)) if env.member is None else env.member
        self._luck = Luck(member, noisy_rows, rng)
        self._step = 0
        self._rows = self._real.observation[self._real_rows].astype(np.float32)
        self._features = model.inputs.features(self._rows, np.zeros(episodes, int))
        width = self._features.shape[1] + len(self.task.actions)
        self._history = blank_history(episodes, width * model.has_history)
        return self._rows, self._real.allowed[self._real_rows]

    def step(self, actions: Array) -> Step:
        model, luck = self._model, self._luck
        now = np.concatenate([self._features, model.inputs.of_actions(actions)], axis=1)
        replayed = self._real.next_observation[self._real_rows].astype(np.float32, copy=False)
        if len(self._constant):  # they stay, though the replay may have moved to another episode
            replayed[:, self._constant] = self._rows[:, self._constant]
        inputs = np.concatenate([now, self._history], axis=1) if model.has_history else now
        moment = Moment(self._rows, np.full(len(now), self._step), actions, inputs, replayed)
        outcome = model.draw(moment, luck)
        self._step += 1

        is_last = self._step == self._last_step
        ends_all = is_last and self._step == self.task.horizon and not self.task.continuing
        over = outcome.ended | is_last
        running = ~over if over.any() else slice(None)
        if model.has_history:
            self._history = extended(self._history, now)
        self._history = self._history[running]
        self._rows = outcome.rows[running]
        self._features = outcome.features[running]
        self._real_rows = self._following_rows[self._real_rows[running]]
        self._luck = Luck(luck.member, (luck.rows[running] + 1) % len(model.batch), luck.rng)

        signals = outcome.expected_signals if self._env.is_expected else outcome.signals
        if self._env.charge:
            signals = signals + self._env.charge(now)
        ended = outcome.ended | ends_all
        return Step(outcome.rows, outcome.allowed, signals[:, 0], signals[:, 1:], ended, over)


def _following_rows(real: Transitions) -> Array:
    """[n]: the row to replay after each. One that ended leads into the next episode that went on.

    Where none did, it repeats or, in an endless task, leads to the next episode's start.
    """
    rows = np.arange(len(real))
    following = (rows + 1) % len(real)
    by_step = np.split(np.argsort(real.step, kind="stable"), np.cumsum(np.bincount(real.step)))
    is_last = real.last
    for own, later in pairwise(by_step):
        last = own[is_last[own]]
        if len(later):
            following[last] = later[later.searchsorted(last) % len(later)]
        elif not real.task.continuing:
            following[last] = last
    return following
