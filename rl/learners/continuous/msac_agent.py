"""How `msac` acts and learns."""

from collections.abc import Callable, Mapping
from functools import partial
from math import ceil, e, exp, log, pi
from typing import NamedTuple

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.errors import check_loss
from rl.families.base import Family
from rl.learners.continuous.networks import ActorAndCritics, Minibatch, state_action
from rl.learners.continuous.positions import condition_at
from rl.learners.continuous.settings import MsacSettings, MsacTuning
from rl.learners.goal import Point
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.online.replay import ReplayBuffer
from rl.models.features import Features, Scaler, fit_features
from rl.models.mlp import Mlp
from rl.models.network import Network
from rl.ops.seeds import derive, stream
from rl.rollouts.players import Player, Strategy, at_random
from rl.types import Array

NORMAL_ENTROPY = 0.5 * log(2 * pi * e)  # of a standard normal


def sample_action(outputs: Array, noise: Array, tuning: MsacTuning) -> tuple[Array, Array]:
    """From the actor's [..., 2 * parts] outputs, an action, and its log deviation before the tanh.

    Those and the standard normal `noise` are [..., parts].
    """
    parts = noise.shape[-1]
    low, high = tuning.log_std_range
    log_std = np.minimum(np.maximum(outputs[..., parts:], low), high)
    action = np.tanh(outputs[..., :parts] + np.exp(log_std) * noise)
    return action, log_std


def critic_targets(networks: ActorAndCritics, batch: Minibatch, tuning: MsacTuning) -> Array:
    """[n, 2]: the reward and the cost to come. They leave out the entropy."""
    next_action, _ = sample_action(networks.actor(batch.next_state), batch.next_noise, tuning)
    next_values = networks.critics.target_values(state_action(batch.next_state, next_action))
    return batch.returns + batch.discount * next_values


def actor_gradient(
    outputs: Array, critic: Mlp, batch: Minibatch, temperature: float, tuning: MsacTuning
) -> tuple[Array, float]:
    """The gradient of the actor's loss by its [n, 2 * parts] outputs, and a part's mean entropy.

    The loss is -mean(penalised value + temperature * entropy), where the entropy is the sum over
    the parts of log_std + log(1 - action²), and a constant.
    """
    parts = batch.action.shape[1]
    action, log_std = sample_action(outputs, batch.noise, tuning)
    tanh_slope = 1 - action**2
    values = critic.forward(state_action(batch.state, action))
    value_by_action = critic.input_gradient(values, batch.signal_weights)[:, -parts:]
    mean_grad = 2 * temperature * action - value_by_action * tanh_slope
    log_std_grad = mean_grad * np.exp(log_std) * batch.noise - temperature
    log_std_grad *= log_std == outputs[:, parts:]  # none where it was clipped
    gradient = np.concatenate([mean_grad, log_std_grad], axis=1) / len(outputs)
    entropy = NORMAL_ENTROPY + float((log_std + np.log(tanh_slope + 1e-6)).mean())
    return gradient, entropy


class FrozenActor(NamedTuple):
    """The actor as it is during one round."""

    features: Features
    network: Network
    tuning: MsacTuning


class _Explorer(Player):
    """A player that draws the actions of each episode under its own position."""

    def __init__(
        self, actor: FrozenActor, positions: Array, episodes: int, rng: np.random.Generator
    ) -> None:
        self._actor = actor
        self._conditions = condition_at(positions, actor.tuning)[:, None]
        self._rng = rng
        self._step = 0

    def choose(self, rows: Array, allowed: Array) -> Array:
        actor = self._actor
        features = actor.features(rows, np.full(len(rows), self._step))
        outputs = actor.network(np.hstack([features, self._conditions], dtype=np.float32))
        actions, _ = sample_action(outputs, self._rng.normal(size=allowed.shape), actor.tuning)
        self._step += 1
        return actions.astype(np.float32)

    def keep(self, running: Array, cost: Array) -> None:
        self._conditions = self._conditions[running]


class MsacAgent(Agent):
    """It plays a round of whole episodes, which workers can share, and then takes their updates."""

    def __init__(self, settings: MsacSettings, problem: OnlineProblem) -> None:
        self._settings = settings
        self._tuning = settings.tuning
        self._problem = problem
        self._task = problem.runner.task
        self._total_steps = settings.steps
        self._replay = ReplayBuffer(self._task, settings.capacity)
        self._networks: ActorAndCritics | None = None  # the warm-up sets their scales
        self._episodes = 0
        self._steps = 0
        self._updates = 0
        self._log_temperature = log(self._tuning.initial_temperature)
        self._loss = np.nan
        if problem.start:
            self.load_parameters(problem.start)

    def train_until(self, until: int) -> None:
        block_steps = self._tuning.block_steps
        while self._steps < until and (episodes := self._round_size()):
            first_step = self._steps if self._networks else self._warmup_steps
            self._play(episodes)
            is_over = not self._round_size()
            end = ceil(self._steps / block_steps) if is_over else self._steps // block_steps
            if self._networks:
                self._learn(range(first_step // block_steps, end))
            elif self._steps >= first_step or is_over:
                self._learn(range(max(0, min(first_step // block_steps, end - 1)), end))

    def end_at(self, steps: int) -> None:
        self._total_steps = steps

    @property
    def _warmup_steps(self) -> int:
        return min(self._settings.warmup, self._total_steps // 2)

    def _round_size(self) -> int:
        """Only episodes that could run to the horizon within the steps are begun."""
        tuning = self._tuning
        if not self._episodes:
            length = float(self._task.horizon or self._total_steps)
        else:
            length = self._steps / self._episodes
        steps = max(tuning.block_steps, self._total_steps / tuning.rounds)
        if not self._networks:
            steps = self._warmup_steps - self._steps
        wanted = max(self._settings.round_episodes, round(steps / length))
        room = (self._total_steps - self._steps) // (self._task.horizon or length)
        least = 0 if self._episodes else 1
        return int(min(self._problem.runner.evened(wanted), max(room, least)))

    def _play(self, episodes: int) -> None:
        seed = derive(self._problem.seed, "play", self._episodes)
        batch, _ = self._problem.runner.play_noted(self._explorers(episodes, seed), episodes, seed)
        self._replay.add(batch)
        self._episodes += episodes
        self._steps += len(batch)

    def _explorers(self, episodes: int, seed: int) -> Callable[[slice], Strategy]:
        """The strategy for any slice of a round's episodes."""
        networks = self._networks
        if networks is None:
            return lambda _: at_random(self._task.actions)
        actor = FrozenActor(networks.features, networks.actor.network(), self._tuning)
        positions = networks.positions(stream(seed, "positions").random(episodes))
        return lambda part: partial(_Explorer, actor, positions[part])

    def _learn(self, blocks: range) -> None:
        """Take the updates that these blocks of played steps have earned."""
        tuning = self._tuning
        replay = self._replay.batch
        networks = self._networks
        if networks is None:
            networks = self._build_networks(fit_features(replay))
            self._survey(networks, stream(self._problem.seed, "first survey"))
        per_block = tuning.block_steps * self._settings.updates_per_step
        for block in blocks:
            rng = stream(self._problem.seed, "learn", block)
            if block % tuning.blocks_between_surveys == 0:
                self._survey(networks, rng)
            updates = int((block + 1) * per_block) - int(block * per_block)
            if not updates:
                continue
            learning_rate = self._learning_rate(block * tuning.block_steps)
            for minibatch in networks.minibatches(replay, updates, rng):
                loss = self._update(networks, minibatch, learning_rate)
            self._loss = check_loss(loss)

    def _survey(self, networks: ActorAndCritics, rng: np.random.Generator) -> None:
        networks.measure_sizes(self._replay.batch)
        networks.find_trade_off(self._replay.batch, rng)

    def _learning_rate(self, steps: int) -> float:
        remaining = max(0, 1 - steps / self._total_steps)
        return self._settings.learning_rate * min(1, remaining / self._tuning.decay_share)

    def _update(self, networks: ActorAndCritics, batch: Minibatch, learning_rate: float) -> float:
        """One step of the critics, whose loss it returns, and when it is due one of the actor."""
        tuning = self._tuning
        inputs = state_action(batch.state, batch.action)
        targets = critic_targets(networks, batch, tuning)
        critic_loss = networks.critics.update(inputs, targets, learning_rate, self._settings.tau)
        self._updates += 1
        if self._updates % tuning.policy_delay == 0:
            self._update_actor(networks, batch, learning_rate)
        return critic_loss

    def _update_actor(
        self, networks: ActorAndCritics, batch: Minibatch, learning_rate: float
    ) -> None:
        """One step of the actor, and one of the temperature, which steers its entropy."""
        tuning = self._tuning
        forward_pass = networks.actor.forward(batch.state)
        temperature = exp(self._log_temperature)
        critic = networks.critics.online[0]
        gradient, entropy = actor_gradient(forward_pass.outputs, critic, batch, temperature, tuning)
        networks.actor.backward(forward_pass, gradient)
        networks.actor.step(learning_rate)
        shortfall = min(max(tuning.target_entropy - entropy, -1), 1)
        self._log_temperature += tuning.temperature_rate * shortfall

    def _build_networks(self, features: Features) -> ActorAndCritics:
        rng = stream(self._problem.seed, "weights")
        device = self._problem.device
        self._networks = ActorAndCritics(self._settings, self._task, features, device, rng)
        return self._networks

    def family(self) -> Family | None:
        return self._networks.family() if self._networks else None

    def training_metrics(self) -> Point:
        return {"updates": self._updates, "loss": self._loss}

    def played(self) -> tuple[int, int]:
        return self._episodes, self._steps

    def batch(self) -> Transitions:
        return concatenate([self._replay.batch])

    def parameters(self) -> dict[str, Array]:
        if not self._networks:
            return {}
        features = self._networks.features
        parameters = self._networks.state() | nested("scaler", features.scaler.arrays())
        parameters["clock"] = np.array(features.steps)
        parameters["temperature"] = np.array(self._log_temperature)
        return parameters

    def load_parameters(self, parameters: Mapping[str, Array]) -> None:
        scaler = Scaler(self._task.layout, **under("scaler", parameters))
        networks = self._build_networks(Features(scaler, int(parameters["clock"])))
        networks.restore(parameters)
        self._log_temperature = float(parameters["temperature"])

    def training_state(self) -> dict[str, Array]:
        counts = np.array([self._episodes, self._steps, self._updates, self._loss])
        return nested("replay", self._replay.state()) | {"counts": counts}

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        self._replay.restore(under("replay", saved))
        *counts, self._loss = saved["counts"].tolist()
        self._episodes, self._steps, self._updates = map(int, counts)
