"""An actor and critics that take the multiplier's position as an input."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rl.data.files import nested, under
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.families.conditioned import ConditionedFamily
from rl.learners.continuous.settings import (
    POSITIONS,
    ConditionedSettings,
    condition_at,
    multiplier_at,
    shares_of_trade_off,
    signal_sizes,
)
from rl.learners.online.replay import n_step_returns
from rl.models.critics import Critics, relu_network
from rl.models.features import Features
from rl.models.network import Network
from rl.models.training import OptimizerSettings, trainer_for
from rl.types import Array

STATES_SURVEYED = 256
CRITICS = 2
SIMILAR_ACTION = 0.4  # where actions span -1 to 1; set by hand on Pendulum and SafetyBallCircle


class Minibatch(NamedTuple):
    state: Array  # the features, and then the condition
    action: Array
    signals: Array  # the n-step (reward, cost), in units of their sizes
    discount: Array
    following: Array
    weights: Array  # of (reward, cost) in the penalised value; they keep it near unit size
    noise: Array


class ActorAndCritics:
    """The actor gives the means of the action before a tanh, and then their log deviations."""

    def __init__(
        self,
        settings: ConditionedSettings,
        task: Task,
        features: Features,
        device: str,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.task, self.features = settings, task, features
        width, actions = features.width + 1, len(task.actions)
        first = relu_network((width, *settings.hidden, 2 * actions), rng)
        self.actor = trainer_for(first.weights, OptimizerSettings(device=device), first.shape)
        self._actor_shape = first.shape
        self.critics = Critics((width + actions, *settings.hidden, 2), CRITICS, device, rng)
        self.sizes, self.shares = np.ones(2), POSITIONS.copy()

    def positions(self, shares: Array | float) -> Array:
        """Shares that are spread evenly give positions that crowd where the trade-off lies."""
        return np.asarray(np.interp(shares, self.shares, POSITIONS)) * (not self.task.is_free)

    def minibatches(
        self, batch: Transitions, count: int, rng: np.random.Generator
    ) -> list[Minibatch]:
        """Each replayed step gets a fresh position, whichever one it was played under."""
        settings, n = self.settings, count * self.settings.batch_size
        rows, position = rng.integers(len(batch), size=n), self.positions(rng.random(n))
        multiplier, condition = multiplier_at(position), condition_at(position)
        most = self._steps_on_policy(batch, rows, condition)
        signals, discount, last = n_step_returns(
            batch, rows, settings.return_steps, settings.discount, most
        )
        columns = (
            np.column_stack([self.features(batch.observation[rows], batch.step[rows]), condition]),
            batch.action[rows],
            signals / self.sizes,
            discount[:, None],
            np.column_stack(
                [self.features(batch.next_observation[last], batch.step[last] + 1), condition]
            ),
            np.column_stack([np.ones(n), -multiplier]) / (1 + multiplier[:, None] / 4),
            rng.standard_normal((n, 2 * len(self.task.actions)), np.float32),
        )
        parts = (
            each.astype(np.float32).reshape(count, settings.batch_size, -1) for each in columns
        )
        return list(map(Minibatch, *parts))

    def _steps_on_policy(self, batch: Transitions, rows: Array, condition: Array) -> Array:
        """A return stops before an action unlike the actor's own, as in Watkins's Q(λ).

        Otherwise a cautious position would be charged for what a bold one went on to do.
        """
        steps, going = np.ones(len(rows), int), np.arange(len(rows))
        for ahead in range(1, self.settings.return_steps):
            at = np.minimum(rows[going] + ahead, len(batch) - 1)
            features = self.features(batch.observation[at], batch.step[at])
            state = np.column_stack([features, condition[going]])
            gaps = self._greedy_action(state) - batch.action[at]
            going = going[(gaps**2).mean(axis=1) < SIMILAR_ACTION**2]
            if not len(going):
                break
            steps[going] += 1
        return steps

    def _greedy_action(self, state: Array) -> Array:
        return np.tanh(self.actor(state)[:, : len(self.task.actions)])

    def measure_sizes(self, batch: Transitions) -> None:
        sizes = signal_sizes(batch)
        self.critics.rescale(self.sizes / sizes)
        self.sizes = sizes

    def find_trade_off(self, batch: Transitions, rng: np.random.Generator) -> None:
        """Ask the critics what each position costs, from some states of the batch."""
        rows = rng.integers(len(batch), size=STATES_SURVEYED)
        inputs = np.tile(
            self.features(batch.observation[rows], batch.step[rows]), (len(POSITIONS), 1)
        )
        condition = condition_at(POSITIONS).repeat(STATES_SURVEYED)
        state = np.column_stack([inputs, condition])
        costs = self.critics.target(np.hstack([state, self._greedy_action(state)]))[:, 1]
        found = shares_of_trade_off(costs.reshape(len(POSITIONS), -1).mean(axis=1))
        self.shares = (self.shares + found) / 2

    def actor_network(self) -> Network:
        return Network(self._actor_shape, self.actor.arrays())

    def family(self) -> ConditionedFamily:
        positions = np.unique(self.positions(np.linspace(0, 1, self.settings.heads)))
        multipliers = multiplier_at(positions) * self.sizes[0] / self.sizes[1]
        conditions = condition_at(positions).astype(np.float32)
        return ConditionedFamily(
            self.task, self.features, self.actor_network(), conditions, multipliers[:, None]
        )

    def state(self) -> dict[str, Array]:
        state = nested("actor", self.actor.state()) | nested("critics", self.critics.state())
        return state | {"sizes": self.sizes, "shares": self.shares}

    def restore(self, state: Mapping[str, Array]) -> None:
        self.actor.restore(under("actor", state))
        self.critics.restore(under("critics", state))
        self.sizes, self.shares = state["sizes"], state["shares"]
