"""Double DQN with replay, a target network and returns over several steps.

It learns its policy's reward and cost side by side. With a source to transfer from,
Q is a mixture of its own and the source's, by the weight that `rl.learners.gate` learns.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rl.data.files import nested, under
from rl.kinds import Array
from rl.learners.base import Problem
from rl.learners.interaction import Interaction
from rl.learners.online import Trainee, World
from rl.learners.regression import Regression, Training
from rl.learners.replay import Replay, returns
from rl.learners.replaying import QLearning
from rl.nets.controllers import greedy
from rl.nets.joining import mixed, rescaled
from rl.nets.network import Network
from rl.nets.q_function import QFunction
from rl.nets.q_training import Descent
from rl.ops.bellman import COST, REWARD
from rl.policy.families import MultiplierFamily, ValueFamily

REUSE = 2  # a target costs more than a gradient step on it
UNLIMITED = np.finfo(np.float32).max * np.array([[-1, -1], [1, 1]], np.float32)


@dataclass(frozen=True)
class Dqn(QLearning):
    transfers = True

    def trainee(self, world: World) -> Trainee:
        return Interaction(self, world, lambda problem: DoubleQ(self, problem))


class DoubleQ:
    def __init__(self, settings: Dqn, problem: Problem) -> None:
        self._settings, self._task, self.features = settings, problem.batch.task, problem.features
        descent = Descent("adamw", 0.0, "mse", problem.device)
        training = Training(
            settings.hidden, settings.activation, descent, settings.batch_size, None
        )
        self._model = Regression(problem, 1, training, np.random.default_rng(problem.seed))
        self._own = self._target = self._model.q_function().network
        self._source: Network | None = None
        self.gate, self.loss, self.updates = 0.0, np.nan, 0

    def lean_on(self, source: ValueFamily) -> None:
        network = source.q_functions[0].network
        self._source = rescaled(network, source.features.scaler, self.features.scaler)

    def family(self, gate: float) -> ValueFamily:
        network = mixed(self._own, self._source, gate) if self._source and gate else self._own
        q = QFunction(network, self._model.baseline, UNLIMITED)
        return MultiplierFamily(
            self._task, self.features, (q,), np.array(self._settings.multipliers)
        )

    def learn(
        self, replay: Replay, updates: int, rate: float, reliance: float, rng: np.random.Generator
    ) -> None:
        """`reliance` is the source's weight in the targets."""
        every = self._settings.target_every
        while updates:
            count = min(updates, every - self.updates % every)
            self._descend(replay, np.full(count, rate), reliance, rng)
            self.updates, updates = self.updates + count, updates - count
            if self.updates % every == 0:
                self._target = self._own

    def _descend(
        self, replay: Replay, rates: Array, reliance: float, rng: np.random.Generator
    ) -> None:
        settings, batch = self._settings, replay.batch
        size = max(REUSE, len(rates)) * settings.batch_size // REUSE
        rows, each = rng.integers(len(batch), size=size), np.arange(size)
        signals, discount, last = returns(batch, rows, settings.return_steps, settings.discount)
        inputs, action = (
            self.features(batch.observation[rows], batch.step[rows]),
            batch.action[rows],
        )
        following = self.features(batch.next_observation[last], batch.step[last] + 1)

        own, lagged = (net(following).reshape(size, -1, 2) for net in (self._own, self._target))
        if self._source and reliance:
            theirs = self._source(following).reshape(own.shape)
            own, lagged = (q + reliance * (theirs - q) for q in (own, lagged))
        # The learning network picks the action, and the target network values it.
        worth = own[..., REWARD] - settings.multiplier * own[..., COST]
        best = greedy(worth, batch.next_allowed[last])
        targets = signals + discount[:, None] * lagged[each, best]
        wanted = (targets / self._model.scale).astype(np.float32)
        self.loss = self._model.descend(inputs, action, wanted, rates, rng)
        self._own = self._model.q_function().network

    def state(self) -> dict[str, Array]:
        numbers = np.array([self.gate, self.loss, self.updates])
        state = nested("model", self._model.state()) | nested("target", self._target.weights)
        return state | {"scale": self._model.scale, "numbers": numbers}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._model.restore(under("model", state))
        self._model.scale = state["scale"]
        self._own = self._model.q_function().network
        self._target = Network(self._own.shape, under("target", state))
        self.gate, self.loss, updates = state["numbers"].tolist()
        self.updates = int(updates)
