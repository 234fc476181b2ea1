"""Proximal policy optimisation (Schulman et al., 2017), for every multiplier at once.

    repeat:
        play whole episodes, each under its own multipliers λ, which the networks see
        estimate the advantage of the reward and of each cost, by GAE
        take clipped steps on (reward's advantage - λ · costs' advantages), standardised by λ

The discount rises as training goes on. The critic also learns the plain totals to come, which is
what the policy predicts. The actor's steps start small while the critic learns, and its entropy
bonus revives an action that has died out. Without these, a policy that must spend before it earns
can settle on doing nothing. Given an incumbent, the actor first imitates it, more and more in the
states of its own play (DAgger).
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.errors import check_loss
from rl.families.base import Family
from rl.families.on_policy import OnPolicyFamily, WaveFeatures, output_places, tamed
from rl.learners.goal import Point
from rl.learners.mppo.imitation import Teacher
from rl.learners.mppo.networks import ActorCritic, ActorLoss
from rl.learners.mppo.objective import FORBIDDEN_LOGIT, Minibatch, Objective
from rl.learners.mppo.playing import Actor, Lesson, Round, play_round, random_round
from rl.learners.mppo.positions import Positions
from rl.learners.mppo.settings import MppoSettings
from rl.learners.mppo.statistics import Statistics, mean_of_siblings
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.problem import Problem
from rl.learners.regression import usual_multiplier
from rl.models.features import SILENCING, Scaler, clock_steps, fit_scaler
from rl.models.network import Architecture, Network, initial_weights
from rl.ops.seeds import derive, stream
from rl.rollouts.runner import Runner
from rl.types import Array


class MppoAgent(Agent):
    """An actor and a critic that see the multipliers, and train on one round at a time."""

    _statistics: Statistics  # the first round sets these three
    _objective: Objective
    _networks: ActorCritic

    def __init__(
        self, settings: MppoSettings, problem: OnlineProblem, imitates: bool = True
    ) -> None:
        assert settings.steps
        self._imitates = imitates
        self._settings = settings
        self._tuning = settings.tuning
        self._problem = problem
        self._task = problem.runner.task
        self._total_steps = settings.steps
        self._positions = Positions.first(self._task.cost_count, self._tuning)
        self._recent_rounds: list[Transitions] = []
        self._has_networks = False
        self._rounds = 0
        self._episodes = 0
        self._steps = 0
        self._updates = 0
        self._loss = np.nan
        self._mean_length = float(self._task.horizon or settings.round_steps)
        if problem.start:
            self.load_parameters(problem.start)

    @property
    def _progress(self) -> float:
        """The share of the run that is done."""
        return self._steps / self._total_steps

    def train_until(self, until: int) -> None:
        self.train_in(self._problem.runner, until)

    def train_in(self, runner: Runner, until: int, siblings: int = 1) -> None:
        """`train_until`, in any simulator of the same task.

        There, each run of so many `siblings` among a round's episodes must meet the same luck.
        """
        while self._steps < until and (episodes := self._round_size(runner)):
            rng = stream(self._problem.seed, "round", self._rounds)
            seed = derive(self._problem.seed, self._rounds)
            if self._has_networks:
                positions = self._positions.drawn(-(-episodes // siblings), rng)
                positions = positions.repeat(siblings, axis=0)[:episodes]
                conditions = positions / self._tuning.position_unit
                lesson = self._lesson(positions)
                played = play_round(runner, self._actor(), conditions, seed, lesson)
                self._learn(played, positions, siblings, rng)
                batch = played.batch
            else:
                batch = random_round(runner, episodes, seed)
                self._initialise(batch, rng)
            self._record_round(batch)

    def end_at(self, steps: int) -> None:
        self._total_steps = steps

    def _round_size(self, runner: Runner) -> int:
        """Only episodes that could run to the horizon within the steps are begun."""
        tuning = self._tuning
        steps = min(self._settings.round_steps, self._total_steps / tuning.min_rounds)
        wanted = np.clip(round(steps / self._mean_length), *tuning.round_episodes_range)
        room = (self._total_steps - self._steps) // (self._task.horizon or self._mean_length)
        least = 0 if self._has_networks else 1
        return int(min(runner.evened(int(wanted)), max(room, least)))

    def _lesson(self, positions: Array) -> Lesson | None:
        """What to imitate at [episodes, costs] positions, while imitation lasts."""
        tuning = self._tuning
        incumbent = self._problem.incumbent
        imitation_steps = min(tuning.imitation_steps, tuning.imitation_share * self._total_steps)
        remaining = 1 - self._steps / imitation_steps
        is_over = remaining <= 0 and self._updates > 0
        if not (incumbent and self._imitates) or self._problem.start or is_over:
            return None
        teacher = Teacher(incumbent, self._statistics.usual)
        return Lesson(incumbent, teacher.settings(positions), remaining**2)

    def _learn(
        self, played: Round, positions: Array, siblings: int, rng: np.random.Generator
    ) -> None:
        """Train on a round that was played at [episodes, costs] positions."""
        tuning = self._tuning
        batch = played.batch
        signals, signal_weights = self._signals(batch, positions)
        advantages, value_targets = self._advantages_and_targets(played, signals)
        penalised_advantage = (advantages * signal_weights).sum(axis=1)
        if siblings > 1:
            penalised_advantage -= mean_of_siblings(penalised_advantage, batch, siblings)
        advantage = self._standardised(penalised_advantage, batch, positions)
        self._train_epochs(self._training_data(played, advantage, value_targets), played, rng)
        if self._progress > tuning.positions_fixed_share:
            self._positions.adapt(len(batch) / self._total_steps, self._problem.budgets)
        if self._progress < tuning.input_scaling_share and not self._problem.start:
            self._statistics.update_inputs(self._scaler_for(batch), tuning.statistics_rate)

    def _signals(self, batch: Transitions, positions: Array) -> tuple[Array, Array]:
        """What the critic learns, and the weight of each in the advantage. Both are [n, signals].

        A cost falls as its multiplier rises, so the critic learns it times the root of that.
        """
        roots = np.exp(positions / 2)[batch.episode]
        signals = np.column_stack([batch.reward, batch.cost * roots])
        weights = np.column_stack([np.ones(len(batch)), -self._statistics.usual * roots])
        return signals, weights

    def _discounts(self) -> Array:
        """[signals]. A short horizon gives quiet advantages early on, and a long one little bias.

        It must span the episode where that has an outcome: an early end, or a limit to keep.
        """
        tuning = self._tuning
        ends_early = self._mean_length < tuning.early_end_share * (self._task.horizon or np.inf)
        has_outcome = ends_early or self._task.risk
        share = 1 if has_outcome else tuning.effective_horizon_share
        first = tuning.first_effective_horizon
        last = max(tuning.min_last_effective_horizon, share * self._mean_length)
        effective_horizon = first * (last / first) ** min(1, 2 * self._progress)
        discount = self._settings.discount or 1 - 1 / effective_horizon
        return np.minimum(discount, self._users_discounts)

    @property
    def _users_discounts(self) -> Array:
        """[signals]: of the reward, and then of each cost."""
        return np.array([self._problem.gamma, *[self._problem.gamma_c] * self._task.cost_count])

    def _advantages_and_targets(self, played: Round, signals: Array) -> tuple[Array, Array]:
        """GAE's [n, signals] advantages, and the critic's [n, outputs] targets in its units.

        The critic's last outputs are the plain totals, which have the user's discounts and λ = 1.
        """
        batch = played.batch
        statistics = self._statistics
        signal_count = signals.shape[1]
        discounts = np.append(self._discounts(), self._users_discounts)
        lambdas = np.ones(len(discounts))
        lambdas[:signal_count] = self._settings.gae_lambda

        critic = self._networks.critic.network()
        time = self._features.time(batch.step)
        values = statistics.denormalised(critic(played.inputs), time)
        next_values = np.roll(values, -1, axis=0)
        final_time = self._features.time(time[batch.last] + 1)
        next_values[batch.last] = statistics.denormalised(critic(played.final_inputs), final_time)
        td_errors = np.hstack([signals, signals]) - values
        td_errors += discounts * next_values * ~batch.ended[:, None]
        advantages = batch.to_come(td_errors, discounts * lambdas)

        returns = advantages + values
        rate = max(self._tuning.statistics_rate, 1 / (1 + self._updates))
        statistics.update_returns(returns, time, batch.episodes, rate)
        return advantages[:, :signal_count], statistics.normalised(returns, time)

    def _standardised(self, advantage: Array, batch: Transitions, positions: Array) -> Array:
        """[n] advantages over their usual size at each position, which this round also updates."""
        mean_squares = batch.totals(advantage**2) / batch.totals(np.ones(len(batch)))
        self._positions.note(positions, batch.totals(batch.cost), mean_squares)
        size = self._positions.usual_advantage(positions)[batch.episode]
        warmup = min(1, self._progress / self._tuning.actor_warmup_share) ** 3
        advantage = advantage * (warmup / np.where(size > 0, size, np.inf))
        return advantage - advantage.mean()

    def _training_data(self, played: Round, advantage: Array, value_targets: Array) -> Minibatch:
        """The whole round."""

        def by_output(values: Array) -> Array:
            return np.ascontiguousarray(values.T, np.float32)

        drawn = by_output(played.outputs)
        logit_mask = np.zeros_like(drawn)
        if self._task.mask_key and not self._task.actions.continuous:
            logit_mask[~played.batch.allowed.T] = FORBIDDEN_LOGIT
        taken = self._objective.taken(drawn, logit_mask)
        unknown = np.zeros(0)
        data = Minibatch(logit_mask, taken, by_output(advantage), by_output(value_targets), unknown)
        policy = self._objective.policy_terms(by_output(played.means), self._networks.log_std, data)
        return data._replace(old_log_probability=policy.log_probability)

    def _train_epochs(self, data: Minibatch, played: Round, rng: np.random.Generator) -> None:
        settings, objective = self._settings, self._objective
        learning_rate = settings.learning_rate * (1 - self._progress)
        entropy_bonus = settings.entropy_bonus * (1 - self._progress)
        minibatch_count = max(1, round(len(played.batch) / settings.batch_size))
        epochs = settings.n_epochs
        actor_loss: ActorLoss = partial(objective.ppo_gradient, entropy_bonus=entropy_bonus)
        if played.is_lesson:
            epochs *= self._tuning.imitation_epochs_factor
            actor_loss = objective.imitation_gradient
        for _ in range(epochs):
            for steps in np.array_split(rng.permutation(len(played.batch)), minibatch_count):
                inputs, batch = played.inputs.take(steps, axis=0), data.take(steps)
                loss = self._networks.update(objective, actor_loss, inputs, batch, learning_rate)
                self._updates += 1
        self._loss = check_loss(loss)

    def _initialise(self, batch: Transitions, rng: np.random.Generator) -> None:
        """Take the statistics from a round of random actions, and build the networks."""
        steps = clock_steps(batch)
        usual = usual_multiplier(Problem(batch, WaveFeatures(fit_scaler(batch), steps), 0))
        largest = np.abs(batch.signals).max(axis=0)
        scale = np.tile(np.where(largest > 0, largest, 1), 2)  # the signals, and their plain totals
        baseline = np.zeros((steps, len(scale)))
        scaler = self._scaler_for(batch)
        self._statistics = Statistics(scaler.centre, scaler.spread, usual, baseline, scale)
        self._build_networks(rng)
        if incumbent := self._problem.incumbent:
            teacher = Teacher(incumbent, usual)
            self._positions.start_from(teacher.costs, self._problem.budgets, rng)

    def _build_networks(self, rng: np.random.Generator) -> None:
        tuning = self._tuning
        hidden = self._settings.hidden
        inputs = self._features.width + self._task.cost_count
        amounts, choices = output_places(self._task.actions)
        actor_outputs = choices[-1].stop if choices else amounts
        actor_shape = Architecture(inputs, hidden, actor_outputs, "silu")
        critic_shape = Architecture(inputs, hidden, len(self._statistics.scale), "silu")
        totals = 1 + self._task.cost_count
        self._objective = Objective(self._settings, amounts, choices, totals)
        actor, critic = (
            Network(shape, initial_weights(shape, rng, tuning.last_layer_gain))
            for shape in (actor_shape, critic_shape)
        )
        log_std = np.full(amounts, tuning.initial_log_std)
        self._networks = ActorCritic(actor, critic, log_std, self._problem.device)
        self._has_networks = True

    def _scaler_for(self, batch: Transitions) -> Scaler:
        rows = tamed(batch.observation, batch.task.layout.measured)
        scaler = fit_scaler(replace(batch, observation=rows, next_observation=rows))
        scaler.spread[batch.time_stamps] = SILENCING
        return scaler

    @property
    def _features(self) -> WaveFeatures:
        statistics = self._statistics
        scaler = Scaler(self._task.layout, statistics.centre, statistics.spread)
        return WaveFeatures(scaler, len(statistics.baseline))

    def _actor(self) -> Actor:
        network, std = self._networks.actor.network(), np.exp(self._networks.log_std)
        return Actor(self._task.actions, self._features, network, std)

    def _record_round(self, batch: Transitions) -> None:
        self._rounds += 1
        self._episodes += batch.episodes
        self._steps += len(batch)
        rate = max(self._tuning.length_rate, 1 / self._rounds)
        self._mean_length += rate * (len(batch) / batch.episodes - self._mean_length)
        self._recent_rounds.append(batch)
        while sum(map(len, self._recent_rounds[1:])) >= self._settings.rows_kept():
            del self._recent_rounds[0]

    def family(self) -> Family | None:
        return self.family_at(self.calibrated_positions()) if self._has_networks else None

    def calibrated_positions(self) -> Array:
        """[settings, costs], from the boldest to the safest."""
        return self._positions.settings(self._settings.heads)

    def family_at(self, positions: Array) -> OnPolicyFamily:
        statistics = self._statistics
        totals = np.arange(1 + self._task.cost_count, len(statistics.scale))
        # The critic learned each cost times the root of its multiplier, and the reward as it is.
        roots = np.exp(np.insert(positions, 0, 0, axis=1) / 2)
        return OnPolicyFamily(
            self._task,
            self._features,
            actor=self._networks.actor.network(),
            critic=self._networks.critic.network().outputs_only(totals),
            conditions=(positions / self._tuning.position_unit).astype(np.float32),
            multipliers=statistics.usual * np.exp(positions),
            baseline=statistics.baseline[:, totals] / statistics.scale[totals],
            scales=statistics.scale[totals] / roots,
        )

    def training_metrics(self) -> Point:
        return {"updates": self._updates, "loss": self._loss}

    def played(self) -> tuple[int, int]:
        return self._episodes, self._steps

    def batch(self) -> Transitions:
        return concatenate(self._recent_rounds)

    def parameters(self) -> dict[str, Array]:
        if not self._has_networks:
            return {}
        parameters = nested("trainer", self._networks.state())
        parameters |= nested("known", self._statistics.arrays())
        parameters |= nested("positions", self._positions.arrays())
        return parameters

    def load_parameters(self, parameters: Mapping[str, Array]) -> None:
        self._statistics = Statistics.load(under("known", parameters))
        self._positions = Positions.load(under("positions", parameters), self._tuning)
        self._build_networks(np.random.default_rng(0))
        self._networks.restore(under("trainer", parameters))

    def training_state(self) -> dict[str, Array]:
        counts = [self._rounds, self._episodes, self._steps, self._updates]
        state = {
            "counts": np.array([*counts, self._mean_length, self._loss]),
            "rounds": np.array([len(batch) for batch in self._recent_rounds], int),
        }
        if self._recent_rounds:
            state |= nested("latest", self.batch().columns())
        return state

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        *counts, self._mean_length, self._loss = saved["counts"].tolist()
        self._rounds, self._episodes, self._steps, self._updates = map(int, counts)
        ends = np.cumsum(saved["rounds"])
        if len(ends):
            recent = Transitions(self._task, **under("latest", saved))
            rows_of_rounds = np.split(np.arange(ends[-1]), ends[:-1])
            self._recent_rounds = [recent.whole_episodes(rows) for rows in rows_of_rounds]
