"""Learning what the logging policy did, so that learners keep to the actions that it tried."""

from collections.abc import Mapping
from dataclasses import replace
from math import log
from typing import Any

import numpy as np

from rl.learners.problem import Problem
from rl.models.features import blocks
from rl.models.network import Network, forward, initial_weights
from rl.models.schedule import decay, minibatches
from rl.models.support import Support
from rl.models.training import OptimizerSettings, trainer_for
from rl.ops.seeds import stream
from rl.types import Array

# Set by hand on scripted logs of corridors and slot filling.
HIDDEN, UPDATES, BATCH_SIZE, LEARNING_RATE, WEIGHT_DECAY = (64, 64), 3000, 256, 1e-2, 0.02


def fit_support(problem: Problem, least_ratio: float) -> Support:
    """An action is supported where it is at least `least_ratio` as likely as the most usual."""
    batch, features = problem.batch, problem.features
    shape = features.shape_for(HIDDEN, len(batch.task.actions), "silu")

    def train() -> dict[str, Array]:
        from rl.models.torch_trainer import LOSSES, TORCH

        def loss(weights: Mapping[str, Any], inputs: Any, action: Any) -> Any:
            return LOSSES["cross_entropy"](forward(shape, weights, inputs, TORCH), action)

        rng = stream(problem.seed, "support")
        rows = batch.take(problem.draw(np.arange(len(batch)), UPDATES * BATCH_SIZE, 0, rng))
        descent = OptimizerSettings(weight_decay=WEIGHT_DECAY, device=problem.device)
        trainer = trainer_for(initial_weights(shape, rng), descent)
        batches = minibatches(len(rows), min(UPDATES, len(rows)), BATCH_SIZE, rng)
        data = features(rows.observation, rows.step), rows.action
        trainer.descend(loss, data, batches, LEARNING_RATE * decay(len(batches)))
        return trainer.arrays()

    return Support(Network(shape, problem.checkpoints.once("support", train)), -log(least_ratio))


def cautious(problem: Problem, support: Support, caution: float) -> Problem:
    """The problem with only supported actions allowed, and with a penalty on unusual ones.

    Each supported step may be fine while a run of them leads to states that the logs never show,
    where values are guesses. The penalty settles close calls the way the logs went. An action that
    is e times rarer than the usual one pays `caution` of the returns' spread, over a mean episode.
    """
    batch, features = problem.batch, problem.features
    now, following = np.empty((2, *batch.allowed.shape), bool)
    rarity = np.empty(len(batch))
    for at in blocks(len(batch), 8 * max(features.width, *HIDDEN)):
        step = batch.step[at]
        inputs = features(batch.observation[at], step)
        now[at], odds = support(inputs, batch.allowed[at]), support.network(inputs)
        rarity[at] = odds.max(axis=1) - odds[np.arange(len(odds)), batch.action[at]]
        inputs = features(batch.next_observation[at], step + 1)
        following[at] = support(inputs, batch.next_allowed[at])
    spread = batch.totals(batch.reward, problem.gamma).std()
    penalty = caution * spread / batch.totals(np.ones(len(batch)), problem.gamma).mean()
    reward = batch.reward - penalty * np.minimum(rarity, support.margin)
    return replace(
        problem, batch=replace(batch, reward=reward, allowed=now, next_allowed=following)
    )
