"""How `miql` learns."""

from math import log

import numpy as np

from rl.data.costs import plain
from rl.data.files import nested, under
from rl.errors import check_loss
from rl.learners.base import Fit
from rl.learners.continuous.networks import ActorAndCritics, Minibatch
from rl.learners.continuous.settings import MiqlSettings
from rl.learners.problem import Problem
from rl.models.critics import critic_trainer, relu_network
from rl.models.schedule import decay
from rl.models.training import Trainer
from rl.ops.seeds import stream
from rl.progress import Progress

ROUND = 200  # updates
GREATEST_WEIGHT = 100.0


def train(settings: MiqlSettings, problem: Problem) -> Fit:
    batch, rng = problem.batch, stream(problem.seed, "weights")
    features, device = problem.features, problem.device
    nets = ActorAndCritics(settings, batch.task, features, device, rng)
    values = critic_trainer(relu_network((features.width + 1, *settings.hidden, 2), rng), device)
    nets.measure_sizes(batch)
    losses = []
    if saved := problem.checkpoints.load("miql"):
        nets.restore(saved)
        values.restore(under("values", saved))
        losses = saved["losses"].tolist()
    rates = settings.learning_rate * decay(settings.updates)
    rounds = np.split(rates, range(ROUND, len(rates), ROUND))
    progress = Progress("updates", settings.updates)
    progress.skip(len(losses) * ROUND)
    for i in range(len(losses), len(rounds)):
        rng = stream(problem.seed, "miql", i)
        for minibatch, rate in zip(
            nets.minibatches(batch, len(rounds[i]), rng), rounds[i], strict=True
        ):
            loss = _update(settings, nets, values, minibatch, float(rate))
        losses.append(check_loss(loss))
        nets.find_trade_off(batch, rng)
        if problem.checkpoints.due():
            state = nets.state() | nested("values", values.state()) | {"losses": np.array(losses)}
            problem.checkpoints.save("miql", state)
        progress.advance(len(rounds[i]))
    family, count = nets.family(), len(losses)
    curves = {"network": np.full(count, "miql"), "iteration": np.arange(1.0, count + 1)}
    curves |= {"updates": np.cumsum([len(each) * 1.0 for each in rounds]), "loss": np.array(losses)}
    curves |= dict.fromkeys(("start_reward", "start_cost"), np.full(count, np.nan))
    return Fit(family, curves, {"multipliers": plain(family.multipliers)})


def _update(
    settings: MiqlSettings, nets: ActorAndCritics, values: Trainer, batch: Minibatch, rate: float
) -> float:
    taken, trace = np.concatenate([batch.state, batch.action], axis=1), values.trace(batch.state)
    gaps = nets.critics.target(taken) - trace.outputs
    advantage = (gaps * batch.weights).sum(axis=1, keepdims=True)
    leaning = np.where(advantage > 0, settings.expectile, 1 - settings.expectile)
    values.learn(trace, -leaning * gaps / len(gaps), rate)

    trace, parts = nets.actor.trace(batch.state), batch.action.shape[1]
    exponent = settings.sharpness * advantage / (advantage.std() + 1e-8)
    weight = np.exp(exponent.clip(-30, log(GREATEST_WEIGHT)))
    action = np.tanh(trace.outputs[:, :parts])
    error = np.zeros_like(trace.outputs)  # of the weighted squared error; deviations are not used
    error[:, :parts] = weight / weight.sum() * (action - batch.action) * (1 - action**2)
    nets.actor.learn(trace, error, rate)

    targets = batch.signals + batch.discount * values(batch.following)
    return nets.critics.learn(taken, targets, rate, settings.tau)
