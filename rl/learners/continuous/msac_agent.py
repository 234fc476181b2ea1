"""How `msac` acts and learns."""

from collections.abc import Mapping
from math import exp, log

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions
from rl.errors import check_loss
from rl.families.base import Family
from rl.learners.continuous.networks import ActorAndCritics, Minibatch
from rl.learners.continuous.settings import MsacSettings, condition_at
from rl.learners.online.agent import Agent, OnlineProblem, Point
from rl.learners.online.stepping import Stepper
from rl.models.features import Features, Scaler, fit_features
from rl.models.training import Trainer
from rl.ops.seeds import stream
from rl.types import Array

# These were set by hand on Pendulum and SafetyBallCircle.
ROUND, ROUNDS_BETWEEN_SURVEYS = 32, 32  # a round is so many steps, and then their updates
FIRST_TEMPERATURE, TEMPERATURE_RATE = 0.1, 2e-3
LEAST_LOG, GREATEST_LOG = -5.0, 1.0  # of the deviation of an action
LAST_RATE = 0.1  # over the last third of the steps, the learning rate falls to this share


class MsacAgent(Agent):
    def __init__(self, settings: MsacSettings, problem: OnlineProblem) -> None:
        self._settings, self._problem, self._task = settings, problem, problem.simulator.task
        self._stepper = Stepper(problem.simulator, problem.seed, settings.capacity)
        self._nets: ActorAndCritics | None = None
        self._steps = self._updates = 0
        self._log_temperature, self._position, self._loss = log(FIRST_TEMPERATURE), 0.0, np.nan
        if problem.start:
            self.load_parameters(problem.start)
        self._stepper.reset()

    def train_until(self, until: int) -> None:
        settings = self._settings
        while self._steps < until:
            number, first = divmod(self._steps, ROUND)
            self._play(number, first, min(ROUND, first + until - self._steps))
            warm = self._nets or self._steps >= min(settings.warmup, settings.steps // 2)
            if warm and (self._steps % ROUND == 0 or self._steps == settings.steps):
                self._learn(number)

    def _play(self, number: int, first: int, end: int) -> None:
        stepper, nets, rng = self._stepper, self._nets, stream(self._problem.seed, "play", number)
        size = ROUND, len(self._task.actions)
        noises, randoms, shares = rng.normal(size=size), rng.uniform(-1, 1, size), rng.random(ROUND)
        actor = nets.actor_network() if nets else None
        for i in range(first, end):
            action = randoms[i]
            if nets and actor:
                inputs = nets.features(stepper.rows, np.array([stepper.time]))
                outputs = actor(np.append(inputs, condition_at(self._position))[None])[0]
                action = drawn(outputs, noises[i])[0]
            if stepper.step(action.astype(np.float32)).over:
                stepper.reset()
                self._position = float(nets.positions(shares[i])) if nets else 0.0
        self._steps += end - first

    def _learn(self, number: int) -> None:
        settings, batch = self._settings, self._stepper.replayed()
        rng, is_new = stream(self._problem.seed, "learn", number), not self._nets
        nets = self._nets = self._nets or self._built(fit_features(batch))
        if is_new or number % ROUNDS_BETWEEN_SURVEYS == 0:
            nets.measure_sizes(batch)
            nets.find_trade_off(batch, rng)
        due = ROUND * settings.updates_per_step
        count = int((number + 1) * due) - int(number * due)
        rate = settings.learning_rate * np.clip(3 - 3 * self._steps / settings.steps, LAST_RATE, 1)
        for minibatch in nets.minibatches(batch, count, rng) if count else ():
            loss = self._update(nets, minibatch, float(rate))
        self._loss = check_loss(loss) if count else self._loss

    def _update(self, nets: ActorAndCritics, batch: Minibatch, rate: float) -> float:
        parts = batch.action.shape[1]
        action = drawn(nets.actor(batch.following), batch.noise[:, :parts])[0]
        later = nets.critics.target(np.concatenate([batch.following, action], axis=1))
        taken = np.concatenate([batch.state, batch.action], axis=1)
        targets = batch.signals + batch.discount * later
        loss = nets.critics.learn(taken, targets, rate, self._settings.tau)
        self._updates += 1
        if self._updates % 2 == 0:
            trace, temperature = nets.actor.trace(batch.state), exp(self._log_temperature)
            error, entropy = actor_error(nets.critics.first, batch, trace.outputs, temperature)
            nets.actor.learn(trace, error, rate)
            # The temperature steers the entropy of each part of the action towards -1.
            self._log_temperature += TEMPERATURE_RATE * min(max(-1 - entropy, -1), 1)
        return loss

    def _built(self, features: Features) -> ActorAndCritics:
        rng = stream(self._problem.seed, "weights")
        return ActorAndCritics(self._settings, self._task, features, self._problem.device, rng)

    def family(self) -> Family | None:
        return self._nets.family() if self._nets else None

    def training_metrics(self) -> Point:
        return {"updates": self._updates, "loss": self._loss}

    def batch(self) -> Transitions:
        return self._stepper.batch()

    def parameters(self) -> dict[str, Array]:
        if not (nets := self._nets):
            return {}
        own = {
            "clock": np.array(nets.features.steps),
            "temperature": np.array(self._log_temperature),
        }
        return nets.state() | nested("scaler", nets.features.scaler.arrays()) | own

    def load_parameters(self, parameters: Mapping[str, Array]) -> None:
        scaler = Scaler(self._task.layout, **under("scaler", parameters))
        self._nets = self._built(Features(scaler, int(parameters["clock"])))
        self._nets.restore(parameters)
        self._log_temperature = float(parameters["temperature"])

    def training_state(self) -> dict[str, Array]:
        counts = np.array([self._steps, self._updates, self._position, self._loss])
        return nested("stepper", self._stepper.state()) | {"counts": counts}

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        self._stepper.restore(under("stepper", saved))
        steps, updates, self._position, self._loss = saved["counts"].tolist()
        self._steps, self._updates = int(steps), int(updates)


def drawn(outputs: Array, noise: Array) -> tuple[Array, Array]:
    """An action from the actor's outputs, and the log of its deviation before the tanh."""
    parts = noise.shape[-1]
    log_deviation = np.minimum(np.maximum(outputs[..., parts:], LEAST_LOG), GREATEST_LOG)
    return np.tanh(outputs[..., :parts] + np.exp(log_deviation) * noise), log_deviation


def actor_error(
    critic: Trainer, batch: Minibatch, outputs: Array, temperature: float
) -> tuple[Array, float]:
    """The gradient of -mean(value + temperature * entropy) by the actor's outputs.

    It also returns the mean entropy of one part of the action.
    """
    parts = batch.action.shape[1]
    action, log_deviation = drawn(outputs, noise := batch.noise[:, parts:])
    trace, slope = critic.trace(np.concatenate([batch.state, action], axis=1)), 1 - action**2
    by_action = critic.input_gradient(trace, batch.weights)[:, -parts:]
    by_mean = 2 * temperature * action - by_action * slope
    by_deviation = by_mean * np.exp(log_deviation) * noise - temperature
    by_deviation *= log_deviation == outputs[:, parts:]  # none where it was clipped
    entropy = float((log_deviation + np.log(slope + 1e-6)).mean()) + 0.5 * log(2 * np.pi * np.e)
    return np.concatenate([by_mean, by_deviation], axis=1) / len(outputs), entropy
