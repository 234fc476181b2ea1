"""Double DQN (van Hasselt et al., 2016) with n-step returns.

    repeat:
        play a few ε-greedy episodes, and add them to the replay buffer
        regress Q(s, a) on n-step returns + discount * Q_target(s', argmax Q(s', ·))

Q has a reward part and a cost part, and is greedy for reward - multiplier * cost. In transfer, it
is mixed with a source task's Q. `drqn` shares the settings and the loop, and learns differently.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le, MaxLen

from rl.data.files import nested, under
from rl.data.summaries import SELECTION
from rl.data.transitions import Transitions
from rl.families.base import Family
from rl.families.multiplier import MultiplierFamily
from rl.lab.transfer.online import OnlineTransfer
from rl.lab.transfer.selection import SourceLibrary
from rl.learners.declarations import Takes
from rl.learners.goal import Point
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.online.base import OnlineLearner
from rl.learners.online.replay import ReplayBuffer, n_step_returns
from rl.learners.problem import Problem
from rl.learners.regression import Regression, RegressionSettings
from rl.learners.saved import Identity
from rl.models.controllers import masked_argmax
from rl.models.features import Features, Scaler, fit_features
from rl.models.joining import mixed
from rl.models.network import Activation, Network
from rl.models.q_function import QFunction
from rl.models.schedule import linear_schedule
from rl.models.training import OptimizerSettings
from rl.ops.bellman import COST, REWARD
from rl.ops.seeds import derive, stream
from rl.rollouts.players import FamilyPlayer, RandomPlayer, Strategy, with_noise
from rl.rollouts.runner import Runner
from rl.types import Array, Columns, Count, Positive, Probability, Width

UNLIMITED = np.finfo(np.float32).max * np.array([[-1, -1], [1, 1]], np.float32)

UpdateRate = Annotated[float, Ge(0.001), Le(100)]


@dataclass(frozen=True)
class DqnTuning:
    """The numbers of `dqn` that are not users' keys. All were set by hand on CartPole."""

    # These two trade a little sample efficiency for speed.
    round_updates: int = 8  # a round plays enough episodes side by side for about so many updates
    target_reuse: int = 2  # a target takes longer to compute than a gradient step on it
    min_rounds: int = 100  # a short run has smaller rounds, so that it has this many


@dataclass(frozen=True)
class Dqn(OnlineLearner):
    """The defaults were set by hand on CartPole."""

    tuning: ClassVar[DqnTuning] = DqnTuning()
    takes = OnlineLearner.takes | Takes.TRANSFER
    architecture: ClassVar[tuple[str, ...]] = ("hidden", "activation")

    hidden: Annotated[tuple[Width, ...], MaxLen(16)] = (64, 64)
    activation: Activation = "silu"
    learning_rate: Positive = 2e-3  # held, then decayed to zero over the second half
    batch_size: Annotated[int, Ge(1), Le(65_536)] = 128  # steps
    return_steps: Annotated[int, Ge(1), Le(100)] = 5  # the n of n-step returns
    updates_per_step: UpdateRate = 0.5
    target_every: Annotated[int, Ge(1), Le(100_000)] = 64  # updates between target networks
    capacity: Count = 200_000  # of the replay buffer, in steps
    warmup: Count = 1000  # steps before the first update
    final_epsilon: Probability = 0.03
    exploration_share: Probability = 0.2  # of the steps, over which ε falls from 1

    def agent(self, problem: OnlineProblem) -> Agent:
        return DqnAgent(self, problem)

    def with_sources(self, library: SourceLibrary) -> "Dqn":
        """The learner that transfers from these."""
        return TransferringDqn(**vars(self), library=library)

    def rows_kept(self) -> int:
        return min(self.steps, self.capacity)

    def seconds_needed(self, actions: int) -> float:
        weights = sum(self.hidden) * max(self.hidden, default=64)
        return self.steps * (5e-4 + self.updates_per_step * self.batch_size * weights / 1e9)


@dataclass(frozen=True)
class TransferringDqn(Dqn):
    """A `dqn` that chooses among sources while it trains."""

    library: SourceLibrary = field(kw_only=True)

    def agent(self, problem: OnlineProblem) -> Agent:
        return DqnAgent(self, problem, self.library)

    def identity(self) -> Identity:
        return super().identity()._replace(learner=Dqn.__name__)


class ReplayAgent(Agent):
    """The loop. Each round has its own seeds, so a checkpoint between rounds resumes exactly."""

    def __init__(self, settings: Dqn, problem: OnlineProblem) -> None:
        self._settings = settings
        self._problem = problem
        self._task = problem.simulator.task
        self._replay = ReplayBuffer(self._task, settings.capacity)
        self._rounds = 0
        self._steps = 0
        self._updates = 0
        self._loss = np.nan
        self._pending: Transitions | None = None

    def train_until(self, until: int) -> None:
        settings = self._settings
        problem = self._problem
        warmup = min(settings.warmup, settings.steps // 2)
        while self._steps < until:
            seed = derive(problem.seed, "episode", self._rounds)
            if not self._pending:
                strategy, episodes = self._explorer()
                self._pending = Runner.on(problem.simulator).play_batch(strategy, episodes, seed)
            whole = self._pending
            played = whole.take(np.s_[: settings.steps - self._steps])
            if self._steps + len(played) > until:
                return  # the round waits, so that no point of the curve has seen more steps
            self._replay.add(played)
            self._steps += len(played)
            self._pending = None
            self._after_round(played, len(played) == len(whole))
            if self._steps >= warmup:
                updates = int((self._steps - warmup) * settings.updates_per_step)
                rate = settings.learning_rate * min(1, 2 * (1 - self._steps / settings.steps))
                self._learn(updates, rate, stream(problem.seed, "learning", self._rounds))
            self._rounds += 1

    @abstractmethod
    def _explorer(self) -> tuple[Strategy, int]:
        """The policy that plays the next round, and its number of episodes."""

    @abstractmethod
    def _after_round(self, played: Transitions, whole: bool) -> None:
        """The round is in the buffer. It is not `whole` if the end of training cut it."""

    @abstractmethod
    def _learn(self, updates: int, rate: float, rng: np.random.Generator) -> None:
        """Take gradient steps until there have been `updates` in all."""

    def _epsilon_greedy(self, family: Family, exploration: float) -> Strategy:
        epsilon = self._settings.final_epsilon
        if not self._problem.start:
            epsilon += (1 - epsilon) * exploration
        return with_noise(partial(_greedy_player, family), self._task.actions, epsilon)

    @property
    def _exploration(self) -> float:
        """The schedule of ε, from 1 down to 0."""
        return linear_schedule(
            1, 0, self._steps, self._settings.exploration_share * self._settings.steps
        )

    @property
    def _round_size(self) -> int:
        settings = self._settings
        steps = settings.tuning.round_updates / settings.updates_per_step
        steps = min(steps, settings.steps / settings.tuning.min_rounds)
        episodes = min(self._replay.episodes_in(steps), self._problem.simulator.capacity)
        if self._problem.max_steps and self._task.horizon:  # only one may outlast the training
            return min(episodes, 1 + (settings.steps - self._steps) // self._task.horizon)
        return episodes

    def training_metrics(self) -> Point:
        return {"updates": self._updates, "loss": self._loss if self._updates else np.nan}

    def batch(self) -> Transitions:
        return self._replay.batch

    def training_state(self) -> dict[str, Array]:
        counts = np.array([self._rounds, self._steps])
        return nested("replay", self._replay.state()) | {"counts": counts}

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        self._replay.restore(under("replay", saved))
        self._rounds, self._steps = saved["counts"].tolist()


class DqnAgent(ReplayAgent):
    def __init__(
        self, settings: Dqn, problem: OnlineProblem, library: SourceLibrary | None = None
    ) -> None:
        super().__init__(settings, problem)
        self._features: Features | None = None  # the first episodes set the scales, in `_build`
        self._transfer = library and OnlineTransfer(
            library, self._task, settings.steps, settings.discount
        )
        self._source: Network | None = None
        self._source_weight = 0.0
        if problem.start:
            self.load_parameters(
                {**problem.start, "choices": np.array(0), "agent.numbers": np.zeros(3)}
            )

    def _build(self, batch: Transitions, features: Features | None = None) -> Features:
        settings = self._settings
        seed = derive(self._problem.seed, "weights")
        features = features or fit_features(batch)
        self._features = features
        optimizer = OptimizerSettings("adamw", 0.0, "mse", self._problem.device)
        problem = Problem(batch, features, seed, settings.discount, settings.discount)
        network = settings.hidden, settings.activation
        training = RegressionSettings(*network, optimizer, settings.batch_size, None)
        self._model = Regression(problem, 1, training, np.random.default_rng(seed))
        self._online = self._model.q_function().network
        self._target = self._online
        return features

    def _explorer(self) -> tuple[Strategy, int]:
        episodes = 1 if self._transfer else self._round_size  # the gate weighs each episode
        if not self._features:
            return RandomPlayer, episodes
        if self._transfer and self._transfer.sources_turn(self._steps):
            return self._epsilon_greedy(self._greedy_family(source_weight=1), 0), episodes
        exploration = self._exploration if self._updates else 1
        return self._epsilon_greedy(self._greedy_family(source_weight=0), exploration), episodes

    def _learn(self, updates: int, rate: float, rng: np.random.Generator) -> None:
        features = self._features or self._build(self._replay.batch)
        every = self._settings.target_every
        while self._updates < updates:
            count = min(updates - self._updates, every - self._updates % every)
            self._update(features, np.full(count, rate), rng)
            self._updates += count
            if self._updates % every == 0:
                self._target = self._online

    def _update(self, features: Features, rates: Array, rng: np.random.Generator) -> None:
        """One gradient step for each of `rates`, on a fresh sample of the buffer."""
        settings = self._settings
        batch = self._replay.batch
        reuse = settings.tuning.target_reuse
        size = max(reuse, len(rates)) * settings.batch_size // reuse
        rows = rng.integers(len(batch), size=size)
        returns, discount, last = n_step_returns(
            batch, rows, settings.return_steps, settings.discount
        )
        next_inputs = features(batch.next_observation[last], batch.step[last] + 1)
        online = self._online(next_inputs).reshape(size, -1, 2)
        target = self._target(next_inputs).reshape(size, -1, 2)
        # The source's share of the targets fades with ε, or the agent could never surpass it.
        if self._source and (share := self._source_weight * self._exploration):
            source = self._source(next_inputs).reshape(online.shape)
            online = online + share * (source - online)
            target = target + share * (source - target)

        # The online network picks the next action, and the target network values it.
        penalised = online[..., REWARD] - settings.multiplier * online[..., COST]
        best = masked_argmax(penalised, batch.next_allowed[last])
        targets = returns + discount[:, None] * target[np.arange(size), best]

        inputs = features(batch.observation[rows], batch.step[rows])
        scaled = (targets / self._model.scale).astype(np.float32)
        self._loss = self._model.descend(inputs, batch.action[rows], scaled, rates, rng)
        self._online = self._model.q_function().network

    def _after_round(self, played: Transitions, whole: bool) -> None:
        if not (transfer := self._transfer):
            return
        if whole:
            signal = played.penalised(self._settings.multiplier)
            total = float(played.totals(signal, self._problem.gamma)[0])
            transfer.gate.record(
                transfer.sources_turn(self._steps - len(played)), total, len(played)
            )
        if transfer.choose(self._replay.batch, self._steps):
            features = self._features or self._build(self._replay.batch)
            self._source = transfer.network(len(transfer.errors), features.scaler)
        if self._source:
            self._source_weight = transfer.gate.weight

    def family(self) -> Family | None:
        return self._greedy_family(self._source_weight) if self._features else None

    def _greedy_family(self, source_weight: float) -> Family:
        assert self._features
        network = self._online
        if self._source and source_weight:
            network = mixed(network, self._source, source_weight)
        q = QFunction(network, self._model.baseline, UNLIMITED)
        multipliers = self._settings.multipliers
        return MultiplierFamily(self._task, self._features, (q,), np.array([multipliers]))

    # What follows is for reports and checkpoints.

    def training_metrics(self) -> Point:
        gate = self._source_weight if self._transfer else np.nan
        return super().training_metrics() | {"gate": gate}

    def tables(self) -> dict[str, Columns]:
        return {SELECTION: self._transfer.table()} if self._transfer else {}

    def parameters(self) -> dict[str, Array]:
        if not self._features:
            return {}
        networks = nested("model", self._model.state()) | nested("target", self._target.weights)
        numbers = np.array([self._source_weight, self._loss, self._updates])
        arrays = nested("agent", networks | {"scale": self._model.scale, "numbers": numbers})
        choices = len(self._transfer.errors) if self._transfer else 0
        counts = {"clock": np.array(self._features.steps), "choices": np.array(choices)}
        return arrays | self._features.arrays() | counts

    def load_parameters(self, parameters: Mapping[str, Array]) -> None:
        scaler = Scaler(self._task.layout, **under("scaler", parameters))
        agent = under("agent", parameters)
        # Any episode will do, since the scales that it suggests are replaced.
        if len(self._replay):
            sample = self._replay.batch
        else:
            sample = Runner.on(self._problem.eval_simulator).play_batch(RandomPlayer, 1, 0)
        self._build(sample, Features(scaler, int(parameters["clock"])))
        self._model.restore(under("model", agent))
        self._model.scale = agent["scale"]
        self._online = self._model.q_function().network
        self._target = Network(self._online.shape, under("target", agent))
        self._source_weight, self._loss, updates = agent["numbers"].tolist()
        self._updates = int(updates)
        choices = int(parameters["choices"])
        self._source = (
            self._transfer.network(choices, scaler) if self._transfer and choices else None
        )

    def training_state(self) -> dict[str, Array]:
        return super().training_state() | (self._transfer.state() if self._transfer else {})

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        super().load_training_state(saved)
        if self._transfer:
            self._transfer.restore(saved)


def _greedy_player(family: Family, episodes: int, rng: np.random.Generator) -> FamilyPlayer:
    return FamilyPlayer(family, rng, np.zeros(episodes, int))
