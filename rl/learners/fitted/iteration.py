"""Fitted Q-iteration (Ernst et al., 2005), which `bftq`, `mftq` and `ftq` share.

    repeat:
        next_values = backup(Q(s', ·))
        targets = (reward, cost) + discount * next_values
        regress Q(s, a) on the targets

Q has several heads, each with a reward part and a cost part. The learners differ only in their
`backup`: how each head chooses among the actions of the next state.

With no discount, errors add up over a long horizon, and values can run away. So estimates are
clamped to the possible returns, and advantage learning (Baird, 1999) widens each action's gap to
the best one. sampling.py and expected_targets.py do more where observations repeat.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from math import ceil, log
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Ge, Le, MaxLen

from rl.data.files import nested, under
from rl.learners.base import BatchLearner
from rl.learners.declarations import FROM_A_BATCH, Takes
from rl.learners.fitted.expected_targets import ExpectedTargets
from rl.learners.fitted.sampling import row_sampler
from rl.learners.fitted.targets import Backup, bellman_sample, start_values
from rl.learners.problem import Problem
from rl.learners.regression import Regression, RegressionSettings
from rl.models.network import Activation
from rl.models.q_function import QFunction
from rl.models.schedule import decay
from rl.models.training import OptimizerSettings
from rl.ops.seeds import stream
from rl.progress import Progress
from rl.types import Array, Count, NonNegative, Positive, Width

MIN_UPDATES_PER_ITERATION = 10  # so that a long horizon still lets each iteration learn
REUSE = 2  # a target costs more than a gradient step on it, so each is used at least this often
# Rough figures for one laptop core. The choice of weight decay holds eight models at once.
BYTES_PER_WEIGHT, FLOPS = 200, 2e10
SHORT_HORIZON, MOST_GAP_SHARE = 10, 0.88  # set by hand on Taxi and FrozenLake
MIDDLE_HORIZON = 24  # set by hand on battery trading
SMOOTH_DECAY, MOST_SHARPNESS = 0.035, 3.2  # set by hand on resource gathering
CURVES = ("iteration", "updates", "loss", "start_reward", "start_cost")

Heads = Annotated[int, Ge(3), Le(201)]


@dataclass(frozen=True)
class FittedQ(BatchLearner):
    """The settings that `bftq`, `mftq` and `ftq` share. Any left at None come from the data.

    The defaults were set by hand on corridors, slot filling and the random finite tasks.
    """

    takes = FROM_A_BATCH | Takes.TRANSFER | Takes.LATENT

    hidden: Annotated[tuple[Width, ...], MaxLen(16)] = (64, 64, 64)
    activation: Activation = "silu"
    optimizer: Literal["adamw", "adam", "rmsprop", "sgd"] = "adamw"
    learning_rate: Positive = 3e-3  # held, then decayed to zero over the last iterations
    weight_decay: NonNegative | None = None
    loss: Literal["mse", "huber"] = "mse"  # huber underestimates rare, large costs
    batch_size: Annotated[int, Ge(1), Le(65_536)] = 256
    updates: Count = 12_000  # gradient steps per network, shared among the iterations
    iterations: Count | None = None
    heads: Heads = 21  # how many multipliers or budgets to choose for a cost, where none are listed
    cost_clamp: tuple[float, float] | None = None  # the range of cost estimates
    # Advantage learning: the share of an action's gap to the best one that its target loses.
    gap_share: Annotated[float, Ge(0), Le(0.95)] | None = None

    def __post_init__(self) -> None:
        if self.cost_clamp and self.cost_clamp[0] > self.cost_clamp[1]:
            raise ValueError("cost_clamp must be [least, greatest], in that order")

    @abstractmethod
    def backups(self, family: Any, problem: Problem) -> list[Backup]:
        """The backup of each network in a family that this learner fitted, to train it further."""

    def gap_share_for(self, problem: Problem) -> float:
        """It slows each change of the best action, which only a long horizon has iterations for."""
        steps = effective_horizon(problem)
        if self.gap_share is not None and steps > 1:
            return self.gap_share
        share = float(np.clip(1.1 * (1 - SHORT_HORIZON / steps), 0, MOST_GAP_SHARE))
        if problem.batch.task.logged or problem.states:
            return share
        # Where states do not repeat, wide gaps leave large multipliers stuck on doing nothing.
        return min(share, max(0.5, 1 - MIDDLE_HORIZON / steps))

    def network_name(self, index: int, count: int) -> str:
        """It labels a network's curve and checkpoint, and seeds its training."""
        return self.name

    def bytes_needed(self, actions: int) -> float:
        activations = 12 * self.batch_size * (sum(self.hidden) + self._outputs(actions))
        return BYTES_PER_WEIGHT * self._weights(actions) + activations

    def seconds_needed(self, actions: int) -> float:
        return 3 * self.updates * self.batch_size * 6 * self._weights(actions) / FLOPS

    def _outputs(self, actions: int) -> int:
        return 2 * self.heads * (actions + 1)

    def _weights(self, actions: int) -> int:
        widths = 64, *self.hidden, self._outputs(actions)
        return sum(a * b for a, b in pairwise(widths))

    def regression(self, weight_decay: float, device: str) -> RegressionSettings:
        # Data that needs little decay is clean enough for features that tell close states apart.
        sharpness = min(MOST_SHARPNESS, max(1, SMOOTH_DECAY / (weight_decay or 1e-9)))
        if self.optimizer != "adamw" and self.weight_decay is None:
            # The others add decay to the gradient, where it acts about this much more strongly.
            weight_decay /= 3000
        descent = OptimizerSettings(self.optimizer, weight_decay, self.loss, device)
        return RegressionSettings(
            self.hidden, self.activation, descent, self.batch_size, self.cost_clamp, sharpness
        )


class Iterated(NamedTuple):
    q: QFunction
    curves: Array  # [iterations, len(CURVES)]


def effective_horizon(problem: Problem) -> int:
    """Values travel one step back per iteration, so a fit needs at least this many."""
    discount = max(problem.gamma, problem.gamma_c)
    if discount == 1:
        return problem.features.steps if problem.features.steps > 1 else problem.batch.longest
    reach = ceil(log(0.01) / log(discount))
    return reach if problem.batch.task.continuing else min(reach, problem.features.steps)


def steps_to_plan(problem: Problem) -> int:
    """Those of an episode or, for an endless task, those that matter under the discount."""
    return effective_horizon(problem) if problem.batch.task.continuing else problem.features.steps


def iterate_each(
    settings: FittedQ,
    problem: Problem,
    backups: Sequence[Backup],
    heads: int,
    weight_decay: float,
    starts: Sequence[QFunction] = (),
) -> tuple[tuple[QFunction, ...], dict[str, Array]]:
    """A network of `heads` heads for each backup, and all their training curves as a table."""
    names = [settings.network_name(k, len(backups)) for k in range(len(backups))]
    fits = [
        iterate(name, settings, problem, heads, backup, weight_decay, start)
        for name, backup, start in zip_longest(names, backups, starts)
    ]
    networks, curves = zip(*fits, strict=True)
    table = dict(zip(CURVES, np.concatenate(curves).T, strict=True))
    return networks, {"network": np.repeat(names, list(map(len, curves)))} | table


def iterate(
    name: str,
    settings: FittedQ,
    problem: Problem,
    heads: int,
    backup: Backup,
    weight_decay: float,
    start: QFunction | None = None,
) -> Iterated:
    """Train one network, from `start` if given. It resumes from the checkpoint called `name`."""
    steps = effective_horizon(problem)
    # Iterations beyond `steps` let the network settle. Their number was set by hand.
    iterations = settings.iterations or steps + 5 + min(steps // 2, 50)
    updates = max(MIN_UPDATES_PER_ITERATION, settings.updates // iterations)
    rates = settings.learning_rate * decay(iterations * updates).reshape(iterations, updates)
    training = settings.regression(weight_decay, problem.device)
    model = Regression(problem, heads, training, stream(problem.seed, name))
    if start:
        model.start_from(start)
    curves = []
    if saved := problem.checkpoints.load(name):
        model.restore(under("model", saved))
        curves = saved["curves"].tolist()
    progress = Progress(f"{name}, iteration", iterations)
    progress.skip(len(curves))
    draw, iteration = row_sampler(problem), _iteration(problem, backup)
    for i in range(len(curves), iterations):
        rng = stream(problem.seed, name, i)
        rows = draw(updates * settings.batch_size // REUSE, heads, rng)
        loss = iteration(model, rows, rates[i, 0] / settings.learning_rate, rates[i], rng)
        first = start_values(problem, model.q_function(), backup)
        curves.append([i + 1, (i + 1) * updates, loss, *first.mean(axis=0)[:2]])
        if problem.checkpoints.due() or i == iterations - 1:
            state = nested("model", model.state()) | {"curves": np.array(curves)}
            problem.checkpoints.save(name, state)
        progress.advance()
    return Iterated(model.q_function(), np.array(curves))


def _iteration(problem: Problem, backup: Backup) -> Callable[..., float]:
    """One iteration on some rows, which returns its loss. On a GPU it keeps to tensors."""

    states = problem.sufficient_states
    expected = ExpectedTargets(problem, states, backup) if states else None

    def on_host(
        model: Regression, rows: Array, share: float, rates: Array, rng: np.random.Generator
    ) -> float:
        q = model.q_function()
        sample = (
            expected.sample(q, rows, rng) if expected else bellman_sample(problem, q, backup, rows)
        )
        model.recentre(sample, share)
        return model.fit(sample, rates, rng)

    if problem.device == "cpu" or expected:
        return on_host
    from rl.learners.fitted.on_device import OnDevice

    return OnDevice(problem, backup).iteration
