"""How `miql` learns."""

import numpy as np
import torch

from rl.data.files import nested, under
from rl.learners.base import Fit, Problem
from rl.learners.continuous.networks import ActorAndCritics, Minibatch
from rl.learners.continuous.settings import MiqlSettings
from rl.nets.critics import Critics
from rl.nets.schedule import decay
from rl.nets.training import check_loss
from rl.ops.seeds import stream
from rl.progress import Progress

ROUND = 200  # updates
GREATEST_WEIGHT = 100.0


def train(settings: MiqlSettings, problem: Problem) -> Fit:
    batch, rng = problem.batch, stream(problem.seed, "weights")
    nets = ActorAndCritics(settings, batch.task, problem.features, problem.device, rng)
    values = Critics((problem.features.width + 1, *settings.hidden, 2), 1, problem.device, rng)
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
        losses.append(check_loss(loss.item()))
        nets.find_trade_off(batch, rng)
        if problem.checkpoints.due():
            state = nets.state() | nested("values", values.state()) | {"losses": np.array(losses)}
            problem.checkpoints.save("miql", state)
        progress.advance(len(rounds[i]))
    family, count = nets.family(), len(losses)
    curves = {"network": np.full(count, "miql"), "iteration": np.arange(1.0, count + 1)}
    curves |= {"updates": np.cumsum([len(each) * 1.0 for each in rounds]), "loss": np.array(losses)}
    curves |= dict.fromkeys(("start_reward", "start_cost"), np.full(count, np.nan))
    return Fit(family, curves, {"multipliers": family.multipliers.tolist()})


def _update(
    settings: MiqlSettings, nets: ActorAndCritics, values: Critics, batch: Minibatch, rate: float
) -> torch.Tensor:
    taken = torch.cat([batch.state, batch.action], dim=1)
    gaps = nets.critics.target(taken) - values(batch.state)[0]
    advantage = (gaps.detach() * batch.weights).sum(dim=1, keepdim=True)
    leaning = torch.where(advantage > 0, settings.expectile, 1 - settings.expectile)
    values.trainer.step((leaning * gaps**2).mean(), rate)

    estimates = nets.critics(taken)
    targets = torch.addcmul(batch.signals, batch.discount, values.first(batch.following))
    loss = torch.nn.functional.mse_loss(estimates, targets.expand_as(estimates))
    nets.critics.learn(loss, rate, settings.tau)

    weight = (
        (settings.sharpness * advantage / (advantage.std() + 1e-8)).exp().clamp(max=GREATEST_WEIGHT)
    )
    misses = (nets.policy(batch.state)[0].tanh() - batch.action) ** 2
    nets.actor.step((weight * misses).mean() / weight.mean(), rate)
    return loss
