"""An actor and critics that take the multiplier's position as an input."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rl.data.files import nested, under
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.families.conditioned import ConditionedFamily
from rl.learners.continuous.positions import (
    GRID,
    condition_at,
    multiplier_at,
    shares_of_trade_off,
    signal_sizes,
)
from rl.learners.continuous.settings import ConditionedSettings
from rl.learners.online.replay import n_step_returns
from rl.models.critics import Critics
from rl.models.features import Features
from rl.models.training import make_mlp
from rl.ops.bellman import COST, REWARD
from rl.types import Array

SIGNALS = 2  # the reward and the cost


class Minibatch(NamedTuple):
    """Replayed steps, each under its position."""

    state: Array  # [n, features + 1]: the features, and then the condition
    action: Array  # [n, parts]
    returns: Array  # [n, 2]: the n-step reward and cost, in units of their sizes
    discount: Array  # [n, 1]: on what follows them
    next_state: Array  # [n, features + 1]
    signal_weights: Array  # [n, 2]: in the penalised value, which they keep near unit size
    noise: Array  # [n, parts]: standard normal, for drawing an action in `state`
    next_noise: Array  # [n, parts]: and in `next_state`


def state_action(state: Array, action: Array) -> Array:
    """[n, features + 1 + parts]: a critic's inputs."""
    return np.concatenate([state, action], axis=1)


class ActorAndCritics:
    """The actor gives the means of the action before a tanh, and then their log deviations.

    The critics give the reward and the cost to come.
    """

    def __init__(
        self,
        settings: ConditionedSettings,
        task: Task,
        features: Features,
        device: str,
        rng: np.random.Generator,
    ) -> None:
        self.settings = settings
        self.tuning = settings.tuning
        self.task = task
        self.features = features
        state_width = features.width + 1
        parts = len(task.actions)
        self.actor = make_mlp((state_width, *settings.hidden, 2 * parts), device, rng)
        critic_widths = (state_width + parts, *settings.hidden, SIGNALS)
        self.critics = Critics(critic_widths, self.tuning.critics, device, rng)
        self.sizes = np.ones(SIGNALS)
        self.shares = GRID.copy()  # of training, below each position of the grid

    def positions(self, shares: Array) -> Array:
        """[n] shares that are spread evenly give positions that crowd where the trade-off lies."""
        if self.task.is_free:
            return np.zeros(len(shares))
        return np.interp(shares, self.shares, GRID)

    def states(self, rows: Array, step: Array, position: Array) -> Array:
        """[n, features + 1]: the actor's inputs for n observations, time steps and positions."""
        condition = condition_at(position, self.tuning)
        return np.hstack([self.features(rows, step), condition[:, None]], dtype=np.float32)

    def minibatches(
        self, batch: Transitions, count: int, rng: np.random.Generator
    ) -> list[Minibatch]:
        """So many draws of steps. Each gets a fresh position, whichever it was played under."""
        settings = self.settings
        size = count * settings.batch_size
        rows = rng.integers(len(batch), size=size)
        position = self.positions(rng.random(size))
        on_policy_steps = self._on_policy_steps(batch, rows, position)
        returns, discount, last = n_step_returns(
            batch, rows, settings.return_steps, settings.discount, on_policy_steps
        )
        multiplier = multiplier_at(position, self.tuning)
        signal_weights = np.column_stack([np.ones(size), -multiplier])
        signal_weights /= 1 + multiplier[:, None] / self.tuning.large_multiplier
        noises = rng.standard_normal((size, 2 * len(self.task.actions)), np.float32)
        next_noise, noise = np.hsplit(noises, 2)
        whole = Minibatch(
            state=self.states(batch.observation[rows], batch.step[rows], position),
            action=batch.action[rows],
            returns=returns / self.sizes,
            discount=discount[:, None],
            next_state=self.states(batch.next_observation[last], batch.step[last] + 1, position),
            signal_weights=signal_weights,
            noise=noise,
            next_noise=next_noise,
        )
        shape = count, settings.batch_size, -1
        pieces = [column.astype(np.float32).reshape(shape) for column in whole]
        return [Minibatch(*columns) for columns in zip(*pieces, strict=True)]

    def _on_policy_steps(self, batch: Transitions, rows: Array, position: Array) -> Array:
        """[n]. A return stops before an action unlike the actor's, as in Watkins's Q(λ).

        Otherwise a cautious position would be charged for what a bold one went on to do.
        """
        steps = np.ones(len(rows), int)
        going = np.arange(len(rows))
        for ahead in range(1, self.settings.return_steps):
            later = np.minimum(rows[going] + ahead, len(batch) - 1)
            state = self.states(batch.observation[later], batch.step[later], position[going])
            gaps = self._greedy_action(state) - batch.action[later]
            going = going[(gaps**2).mean(axis=1) < self.tuning.max_action_distance**2]
            if not len(going):
                break
            steps[going] += 1
        return steps

    def _greedy_action(self, state: Array) -> Array:
        return np.tanh(self.actor(state)[:, : len(self.task.actions)])

    def measure_sizes(self, batch: Transitions) -> None:
        """Take the units of the reward and the cost from this batch. No value changes."""
        sizes = signal_sizes(batch)
        self.critics.scale_outputs(self.sizes / sizes)
        self.sizes = sizes

    def find_trade_off(self, batch: Transitions, rng: np.random.Generator) -> None:
        """Ask the critics what each position costs, and move training to where that changes."""
        tuning = self.tuning
        rows = np.tile(rng.integers(len(batch), size=tuning.survey_states), len(GRID))
        position = GRID.repeat(tuning.survey_states)
        state = self.states(batch.observation[rows], batch.step[rows], position)
        values = self.critics.target_values(state_action(state, self._greedy_action(state)))
        costs = values[:, COST].reshape(len(GRID), -1).mean(axis=1)
        shares = shares_of_trade_off(costs, tuning.uniform_share)
        self.shares = self.shares + tuning.survey_rate * (shares - self.shares)

    def family(self) -> ConditionedFamily:
        """The greedy policies at `heads` positions, spread as training is."""
        positions = np.unique(self.positions(np.linspace(0, 1, self.settings.heads)))
        multipliers = multiplier_at(positions, self.tuning) * self.sizes[REWARD] / self.sizes[COST]
        conditions = condition_at(positions, self.tuning).astype(np.float32)
        return ConditionedFamily(
            self.task, self.features, self.actor.network(), conditions, multipliers[:, None]
        )

    def state(self) -> dict[str, Array]:
        """All that training changes."""
        state = {"sizes": self.sizes, "shares": self.shares}
        state |= nested("actor", self.actor.state())
        state |= nested("critics", self.critics.state())
        return state

    def restore(self, state: Mapping[str, Array]) -> None:
        """The inverse of `state`."""
        self.sizes = state["sizes"]
        self.shares = state["shares"]
        self.actor.restore(under("actor", state))
        self.critics.restore(under("critics", state))
