"""How `miql` learns."""

from math import log

import numpy as np

from rl.data.costs import plain
from rl.data.files import nested, under
from rl.errors import check_loss
from rl.learners.base import Fit
from rl.learners.continuous.networks import SIGNALS, ActorAndCritics, Minibatch, state_action
from rl.learners.continuous.settings import MiqlSettings
from rl.learners.problem import Problem
from rl.models.mlp import Mlp
from rl.models.schedule import decay
from rl.models.training import make_mlp
from rl.ops.seeds import stream
from rl.progress import Progress
from rl.types import Array

MIN_LOG_WEIGHT = -30  # keeps the weights clear of slow subnormal numbers


def value_gradient(gaps: Array, advantage: Array, expectile: float) -> Array:
    """[n, 2]: the gradient of the expectile loss by the state values.

    The loss is the mean over the rows of weight * sum(gaps²) / 2, where the [n, 2] gaps are Q - V.
    The weight is `expectile` where the [n, 1] advantage is positive, and otherwise 1 - that.
    """
    weight = np.where(advantage > 0, expectile, 1 - expectile)
    return -weight * gaps / len(gaps)


def actor_gradient(
    outputs: Array, logged_action: Array, advantage: Array, settings: MiqlSettings
) -> Array:
    """The gradient of the actor's loss by its [n, 2 * parts] outputs. Deviations are not used.

    The loss is half of the squared distance to the [n, parts] logged actions, in a mean whose
    weights grow exponentially with the [n, 1] advantage.
    """
    parts = logged_action.shape[1]
    log_weight = settings.sharpness * advantage / (advantage.std() + 1e-8)
    weight = np.exp(log_weight.clip(MIN_LOG_WEIGHT, log(settings.tuning.max_weight)))
    action = np.tanh(outputs[:, :parts])
    gradient = np.zeros_like(outputs)
    gradient[:, :parts] = weight / weight.sum() * (action - logged_action) * (1 - action**2)
    return gradient


def _update(
    networks: ActorAndCritics,
    value_network: Mlp,
    batch: Minibatch,
    learning_rate: float,
    settings: MiqlSettings,
) -> float:
    """One step of the state values, the actor and the critics, whose loss it returns."""
    inputs = state_action(batch.state, batch.action)
    values = value_network.forward(batch.state)
    gaps = networks.critics.target_values(inputs) - values.outputs
    advantage = (gaps * batch.signal_weights).sum(axis=1, keepdims=True)
    value_network.backward(values, value_gradient(gaps, advantage, settings.expectile))
    value_network.step(learning_rate)

    forward_pass = networks.actor.forward(batch.state)
    gradient = actor_gradient(forward_pass.outputs, batch.action, advantage, settings)
    networks.actor.backward(forward_pass, gradient)
    networks.actor.step(learning_rate)

    targets = batch.returns + batch.discount * value_network(batch.next_state)
    return networks.critics.update(inputs, targets, learning_rate, settings.tau)


def train(settings: MiqlSettings, problem: Problem) -> Fit:
    """Train in rounds. Each has its own seed, so a checkpoint between two resumes exactly."""
    batch = problem.batch
    features = problem.features
    rng = stream(problem.seed, "weights")
    networks = ActorAndCritics(settings, batch.task, features, problem.device, rng)
    value_widths = (features.width + 1, *settings.hidden, SIGNALS)
    value_network = make_mlp(value_widths, problem.device, rng, layer_norm=True)
    networks.measure_sizes(batch)
    losses = []
    if saved := problem.checkpoints.load("miql"):
        networks.restore(saved)
        value_network.restore(under("values", saved))
        losses = saved["losses"].tolist()
    round_updates = settings.tuning.round_updates
    all_rates = settings.learning_rate * decay(settings.updates)
    rounds = np.split(all_rates, range(round_updates, settings.updates, round_updates))
    progress = Progress("updates", settings.updates)
    progress.skip(len(losses) * round_updates)
    for i in range(len(losses), len(rounds)):
        rng = stream(problem.seed, "miql", i)
        rates = rounds[i].tolist()
        minibatches = networks.minibatches(batch, len(rates), rng)
        for minibatch, rate in zip(minibatches, rates, strict=True):
            loss = _update(networks, value_network, minibatch, rate, settings)
        losses.append(check_loss(loss))
        networks.find_trade_off(batch, rng)
        if problem.checkpoints.due():
            state = networks.state() | nested("values", value_network.state())
            problem.checkpoints.save("miql", state | {"losses": np.array(losses)})
        progress.advance(len(rates))
    family = networks.family()
    return Fit(family, _curves(rounds, losses), {"multipliers": plain(family.multipliers)})


def _curves(rounds: list[Array], losses: list[float]) -> dict[str, Array]:
    count = len(rounds)
    return {
        "network": np.full(count, "miql"),
        "iteration": np.arange(1.0, count + 1),
        "updates": np.cumsum([len(rates) for rates in rounds], dtype=float),
        "loss": np.array(losses),
        "start_reward": np.full(count, np.nan),
        "start_cost": np.full(count, np.nan),
    }
