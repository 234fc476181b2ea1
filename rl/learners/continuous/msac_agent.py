"""How `msac` acts and learns."""

from collections.abc import Mapping
from math import e, exp, log, pi

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions
from rl.errors import check_loss
from rl.families.base import Family
from rl.learners.continuous.networks import ActorAndCritics, Minibatch, state_action
from rl.learners.continuous.settings import MsacSettings, MsacTuning
from rl.learners.goal import Point
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.online.stepping import Stepper
from rl.models.features import Features, Scaler, fit_features
from rl.models.mlp import Mlp
from rl.ops.seeds import stream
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


class MsacAgent(Agent):
    """It plays a round of steps, and then takes that round's updates."""

    def __init__(self, settings: MsacSettings, problem: OnlineProblem) -> None:
        self._settings = settings
        self._tuning = settings.tuning
        self._problem = problem
        self._task = problem.simulator.task
        self._stepper = Stepper(problem.simulator, problem.seed, settings.capacity)
        self._networks: ActorAndCritics | None = None  # the warm-up sets their scales
        self._steps = 0
        self._updates = 0
        self._log_temperature = log(self._tuning.initial_temperature)
        self._position = 0.0  # of the episode under way
        self._loss = np.nan
        if problem.start:
            self.load_parameters(problem.start)
        self._stepper.reset()

    def train_until(self, until: int) -> None:
        settings = self._settings
        round_steps = self._tuning.round_steps
        while self._steps < until:
            round_number, first = divmod(self._steps, round_steps)
            self._play(round_number, first, min(round_steps, first + until - self._steps))
            is_warm = self._networks or self._steps >= min(settings.warmup, settings.steps // 2)
            round_is_over = self._steps % round_steps == 0 or self._steps == settings.steps
            if is_warm and round_is_over:
                self._learn(round_number)

    def _play(self, round_number: int, first: int, end: int) -> None:
        """Steps `first` to `end` of a round. It draws for all, so that a stop changes nothing."""
        stepper = self._stepper
        networks = self._networks
        rng = stream(self._problem.seed, "play", round_number)
        size = self._tuning.round_steps, len(self._task.actions)
        noises = rng.normal(size=size)
        random_actions = rng.uniform(-1, 1, size)
        shares = rng.random(self._tuning.round_steps)
        positions = networks.positions(shares) if networks else np.zeros(len(shares))
        actor = networks.actor.network() if networks else None
        for i in range(first, end):
            if networks and actor:
                time = np.array([stepper.time])
                state = networks.states(stepper.rows, time, np.array([self._position]))
                action, _ = sample_action(actor(state)[0], noises[i], self._tuning)
            else:
                action = random_actions[i]
            if stepper.step(action.astype(np.float32)).over:
                stepper.reset()
                self._position = float(positions[i])
        self._steps += end - first

    def _learn(self, round_number: int) -> None:
        tuning = self._tuning
        replay = self._stepper.replayed()
        rng = stream(self._problem.seed, "learn", round_number)
        is_first = self._networks is None
        networks = self._networks or self._build_networks(fit_features(replay))
        if is_first or round_number % tuning.rounds_between_surveys == 0:
            networks.measure_sizes(replay)
            networks.find_trade_off(replay, rng)
        per_round = tuning.round_steps * self._settings.updates_per_step
        updates = int((round_number + 1) * per_round) - int(round_number * per_round)
        if not updates:
            return
        learning_rate = self._learning_rate()
        for minibatch in networks.minibatches(replay, updates, rng):
            loss = self._update(networks, minibatch, learning_rate)
        self._loss = check_loss(loss)

    def _learning_rate(self) -> float:
        remaining = 1 - self._steps / self._settings.steps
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

    def batch(self) -> Transitions:
        return self._stepper.batch()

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
        counts = np.array([self._steps, self._updates, self._position, self._loss])
        return nested("stepper", self._stepper.state()) | {"counts": counts}

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        self._stepper.restore(under("stepper", saved))
        steps, updates, self._position, self._loss = saved["counts"].tolist()
        self._steps = int(steps)
        self._updates = int(updates)
