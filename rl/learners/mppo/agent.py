"""Proximal policy optimisation (Schulman et al., 2017), for every multiplier at once.

    repeat:
        play whole episodes, each under its own multipliers λ, which the networks see
        estimate the advantage of the reward and of each cost, by GAE
        take clipped steps on (reward's advantage - λ · costs' advantages), standardised by λ

The discount rises as training goes on. The critic also learns the plain totals to come, which is
what the policy predicts. Past a limit on each episode, the actor learns to spend the least.
Its steps start small while the critic learns, and its entropy bonus revives an action that has
died out. Without these, a policy that must spend before it earns can settle on doing nothing.
Given a rule, the actor first imitates it, more and more in the states of its own play (DAgger).
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.errors import check_loss
from rl.families.base import Family
from rl.families.on_policy import OnPolicyFamily, WaveFeatures, output_places, tamed
from rl.learners.base import Problem
from rl.learners.mppo.imitation import Teacher
from rl.learners.mppo.objective import Minibatch, Objective
from rl.learners.mppo.playing import Actor, Lesson, Round, View, play_round, random_round
from rl.learners.mppo.positions import Positions
from rl.learners.mppo.settings import MppoSettings
from rl.learners.online.base import Agent, OnlineProblem, Point
from rl.learners.regression import usual_multiplier
from rl.models.features import Scaler, clock_steps, fit_scaler
from rl.models.network import Architecture, Network, initial_weights
from rl.models.torch_defaults import torch_defaults
from rl.models.training import OptimizerSettings, trainer_for
from rl.ops.seeds import derive, stream
from rl.types import Array

# All of these were set by hand on the tasks of benchmarks/long_episodes.py.
LEAST_ROUNDS, EPISODES_IN_A_ROUND = 60, (4, 400)
FIRST_REACH, LEAST_REACH = 40, 100  # the reach is 1 / (1 - discount)
SCALING_ENDS, SCALING_RATE = 0.3, 0.1  # the inputs' scales follow the data for this share of a run
FIRST_LOG_DEVIATION, MAX_NORM = -0.7, 1.0
WARM_UP, RANGE_FROM = 0.06, 0.08  # shares of a run: the actor waits for the critic, then the range
IMITATION_STEPS, IMITATION_SHARE = 80_000, 0.25  # whichever is less
IMITATION_EPOCHS = 3  # times the usual passes
POSITION_UNIT = 2.0  # as an input, where the others have a spread of 1


class MppoAgent(Agent):
    def __init__(self, settings: MppoSettings, problem: OnlineProblem) -> None:
        assert settings.steps
        self._settings, self._problem, self._total = settings, problem, settings.steps
        self._task, self._latest = problem.simulator.task, list[Transitions]()
        self._amounts, self._choices = output_places(self._task.actions)
        self._positions = Positions.first(self._task.cost_count)
        self._rounds = self._episodes = self._steps = self._updates = 0
        self._loss, self._length = np.nan, float(self._task.horizon or settings.round_steps)
        self._known: dict[str, Array] = {}  # the scales, which the first round sets
        if problem.start:
            self.load_parameters(problem.start)

    def train_until(self, until: int) -> None:
        while self._steps < until and (episodes := self._round_size()):
            rng = stream(self._problem.seed, "round", self._rounds)
            simulator, seed = self._problem.simulator, derive(self._problem.seed, self._rounds)
            if self._known:
                positions = self._positions.drawn(episodes, rng)
                lesson = self._lesson(positions)
                played = play_round(
                    simulator, self._actor(), positions / POSITION_UNIT, seed, lesson
                )
                self._learn(played, positions, rng)
                batch = played.batch
            else:
                self._begin(batch := random_round(simulator, episodes, seed), rng)
            self._count(batch)

    def _lesson(self, positions: Array) -> Lesson | None:
        steps = min(IMITATION_STEPS, IMITATION_SHARE * self._total)
        rule, left = self._problem.rule, 1 - self._steps / steps
        if not rule or self._problem.start or (left <= 0 and self._updates):
            return None
        return Lesson(rule, Teacher(rule, self._known["usual"]).settings(positions), left**2)

    def _round_size(self) -> int:
        """Only episodes that could run to the horizon within the steps are begun."""
        steps = min(self._settings.round_steps, self._total / LEAST_ROUNDS)
        wanted = np.clip(round(steps / self._length), *EPISODES_IN_A_ROUND)
        room = (self._total - self._steps) // (self._task.horizon or self._length)
        return int(min(wanted, max(room, not self._known)))

    @torch_defaults()
    def _learn(self, played: Round, positions: Array, rng: np.random.Generator) -> None:
        settings, batch, done = self._settings, played.batch, self._steps / self._total
        signals, weights = self._signals(batch, positions)
        advantages, targets = self._advantages(played, signals, self._discounts(done))
        advantage = (advantages * weights).sum(axis=1)
        passed = self._view.has_passed(batch)
        squares = batch.totals(advantage**2 * ~passed) / batch.totals(1.0 * ~passed)
        self._positions.note(positions, batch.totals(self._view.cost(batch)), squares)
        size = self._positions.usual_advantage(positions)[batch.episode]
        size[passed] = advantage[passed].std() if passed.any() else 0
        advantage *= min(1, done / WARM_UP) ** 3 / np.where(size > 0, size, np.inf)

        logits_off = np.zeros(played.outputs.shape, np.float32)
        if self._task.mask_key and not self._task.actions.continuous:
            logits_off[~batch.allowed] = -1e9
        columns = played.inputs, logits_off, played.outputs, advantage - advantage.mean(), targets
        data = [self._trainer.tensor(np.asarray(each, np.float32)) for each in columns]
        with torch.no_grad():
            data.append(self._objective.likelihood(self._trainer.weights, Minibatch(*data))[0])
        bonus, epochs = settings.entropy_bonus * (1 - done), settings.n_epochs
        loss_on = self._objective.imitating if played.is_lesson else self._objective.improving
        for _ in range(epochs * (IMITATION_EPOCHS if played.is_lesson else 1)):
            order = self._trainer.tensor(rng.permutation(len(batch)))
            for rows in order.tensor_split(max(1, round(len(batch) / settings.batch_size))):
                minibatch = Minibatch(*(each.index_select(0, rows) for each in data))
                loss = loss_on(self._trainer.weights, minibatch, bonus)
                self._trainer.step(loss, settings.learning_rate * (1 - done), MAX_NORM)
                self._updates += 1
        self._loss = check_loss(loss.item())
        if done > RANGE_FROM:
            self._positions.adapt(len(batch) / self._total, self._problem.budgets)
        if done < SCALING_ENDS and not self._problem.start:
            for name, new in self._scaler_for(batch).arrays().items():
                self._known[name] = self._known[name] + SCALING_RATE * (new - self._known[name])

    def _signals(self, batch: Transitions, positions: Array) -> tuple[Array, Array]:
        """[steps, signals]: what the critic learns, and the weight of each in the advantage.

        A cost falls as its multiplier rises, so the critic learns it times the root of that.
        """
        roots = np.exp(positions / 2)[batch.episode]
        signals = np.column_stack([batch.reward, self._view.cost(batch) * roots])
        weights = np.column_stack([np.ones(len(batch)), -self._known["usual"] * roots])
        if not self._view.levels:
            return signals, weights
        passed = self._view.has_passed(batch)[:, None]
        return np.hstack([signals, batch.cost * passed]), np.hstack(
            [weights * ~passed, -1 * passed]
        )

    def _discounts(self, done: float) -> Array:
        """A short reach gives quiet advantages early on, and a long one little bias in the end.

        It must span the episode where that has an outcome: an early end, or a limit to keep.
        """
        has_outcome = self._view.levels or self._length < 0.9 * (self._task.horizon or np.inf)
        last = max(LEAST_REACH, self._length * (1 if has_outcome else 0.25))
        reach = FIRST_REACH * (last / FIRST_REACH) ** min(1, 2 * done)
        return np.minimum(self._settings.discount or 1 - 1 / reach, self._view.discounts)

    def _advantages(self, played: Round, signals: Array, discounts: Array) -> tuple[Array, Array]:
        """Each signal's advantages, and the critic's targets in its own units."""
        batch, known, critic = played.batch, self._known, self._network("critic")
        time, plain = self._features.time(batch.step), self._view.plain
        values, following = (
            critic(inputs) * known["scale"] + known["baseline"][at]
            for inputs, at in (
                (played.inputs, time),
                (played.following, self._features.time(time + 1)),
            )
        )
        discounts = np.append(discounts, np.array(self._view.discounts)[plain])
        lambdas = np.where(
            np.arange(len(discounts)) < signals.shape[1], self._settings.gae_lambda, 1
        )
        surprises = np.hstack([signals, signals[:, plain]]) - values
        surprises += discounts * following * ~batch.ended[:, None]
        advantages = batch.to_come(surprises, discounts * lambdas)
        returns, rate = advantages + values, max(SCALING_RATE, 1 / (1 + self._updates))
        # The time of the episode explains most of a long return, and a table learns that best.
        counts = np.bincount(time, minlength=self._features.steps)[:, None]
        sums = np.zeros_like(known["baseline"])
        np.add.at(sums, time, returns - known["baseline"][time])
        known["baseline"] = known["baseline"] + rate * sums / np.maximum(counts, batch.episodes / 2)
        left = returns - known["baseline"][time]
        spread = np.sqrt(np.square(left).mean(axis=0))
        known["scale"] = known["scale"] + rate * (spread - known["scale"]) * (spread > 0)
        return advantages[:, : signals.shape[1]], left / known["scale"]

    def _begin(self, batch: Transitions, rng: np.random.Generator) -> None:
        """Take the scales from a round of random actions."""
        self._view = View.of(self._problem, batch)
        seen, steps = self._view.seen(batch), clock_steps(batch)
        usual = usual_multiplier(Problem(seen, WaveFeatures(fit_scaler(seen), steps), 0))
        heads = len(self._view.discounts) + len(self._view.plain)
        scale = np.abs(np.hstack([batch.signals, batch.cost])).max(axis=0)
        scale = np.where(scale > 0, scale, 1)[
            np.append(range(len(self._view.discounts)), self._view.plain)
        ]
        self._known = self._scaler_for(batch).arrays() | self._view.arrays()
        self._known |= {
            "usual": usual,
            "baseline": np.zeros((steps, heads)),
            "scale": scale,
        }
        self._build(rng)
        if rule := self._problem.rule:
            self._positions.start_from(Teacher(rule, usual).costs, self._problem.budgets, rng)

    def _build(self, rng: np.random.Generator) -> None:
        inputs, hidden = self._features.width + self._task.cost_count, self._settings.hidden
        outputs = {"actor": max([self._amounts, *(at.stop for at in self._choices)])}
        outputs["critic"] = len(self._known["scale"])
        self._shapes = {
            n: Architecture(inputs, hidden, size, "silu") for n, size in outputs.items()
        }
        self._objective = Objective(
            self._shapes,
            self._amounts,
            self._choices,
            len(self._view.plain),
            self._settings.clip_range,
        )
        weights = {"log_deviation": np.full(self._amounts, FIRST_LOG_DEVIATION, np.float32)}
        for name, shape in self._shapes.items():
            weights |= nested(name, initial_weights(shape, rng, last_gain=0.01))
        self._trainer = trainer_for(weights, OptimizerSettings("adam", device=self._problem.device))

    def _scaler_for(self, batch: Transitions) -> Scaler:
        seen = self._view.seen(batch)
        rows = tamed(seen.observation, seen.task.layout.measured)
        return fit_scaler(replace(seen, observation=rows, next_observation=rows))

    @property
    def _features(self) -> WaveFeatures:
        scaler = Scaler(self._view.task.layout, self._known["centre"], self._known["spread"])
        return WaveFeatures(scaler, len(self._known["baseline"]))

    def _network(self, name: str) -> Network:
        return Network(self._shapes[name], under(name, self._trainer.arrays()))

    def _actor(self) -> Actor:
        deviation = np.exp(self._trainer.arrays()["log_deviation"])
        return Actor(self._view, self._features, self._network("actor"), deviation)

    def _count(self, batch: Transitions) -> None:
        self._rounds, self._episodes = self._rounds + 1, self._episodes + batch.episodes
        self._steps += len(batch)
        self._length += max(0.2, 1 / self._rounds) * (len(batch) / batch.episodes - self._length)
        self._latest.append(batch)
        while sum(map(len, self._latest[1:])) >= self._settings.rows_kept():
            del self._latest[0]

    def family(self) -> Family | None:
        if not self._known:
            return None
        known, positions = self._known, self._positions.settings(self._settings.heads)
        plain = np.arange(len(known["scale"]))[-len(self._view.plain) :]
        scales = known["scale"][plain] / np.exp(np.insert(positions, 0, 0, axis=1) / 2)
        networks = self._network("actor"), self._network("critic").outputs_only(plain)
        knobs = (positions / POSITION_UNIT).astype(np.float32), known["usual"] * np.exp(positions)
        totals = known["baseline"][:, plain] / known["scale"][plain], scales
        family = OnPolicyFamily(self._view.task, self._features, *networks, *knobs, *totals)
        return self._view.wrapped(family)

    def training_metrics(self) -> Point:
        return {"updates": self._updates, "loss": self._loss}

    def played(self) -> tuple[int, int]:
        return self._episodes, self._steps

    def batch(self) -> Transitions:
        return concatenate(self._latest)

    def parameters(self) -> dict[str, Array]:
        if not self._known:
            return {}
        state = nested("trainer", self._trainer.state()) | nested("known", self._known)
        return state | nested("positions", vars(self._positions))

    def load_parameters(self, parameters: Mapping[str, Array]) -> None:
        self._known = under("known", parameters)
        self._view = View.load(self._problem, self._known)
        self._positions = Positions(
            **{k: v.copy() for k, v in under("positions", parameters).items()}
        )
        self._build(np.random.default_rng(0))
        self._trainer.restore(under("trainer", parameters))

    def training_state(self) -> dict[str, Array]:
        counts = [
            self._rounds,
            self._episodes,
            self._steps,
            self._updates,
            self._length,
            self._loss,
        ]
        state = {"counts": np.array(counts), "rounds": np.array(list(map(len, self._latest)), int)}
        return state | nested("latest", self.batch().columns() if self._latest else {})

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        *counts, self._length, self._loss = saved["counts"].tolist()
        self._rounds, self._episodes, self._steps, self._updates = map(int, counts)
        if len(ends := np.cumsum(saved["rounds"])):
            whole = Transitions(self._task, **under("latest", saved))
            self._latest = list(map(whole.whole_episodes, np.split(np.arange(ends[-1]), ends[:-1])))
