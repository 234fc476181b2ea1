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
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from annotated_types import Ge, Le, MaxLen

from rl.data.files import nested, under
from rl.learners.base import BatchLearner
from rl.learners.declarations import FROM_A_BATCH, Takes
from rl.learners.fitted.expected_targets import ExpectedTargets
from rl.learners.fitted.sampling import row_sampler
from rl.learners.fitted.targets import Backup, bellman_sample, start_values
from rl.learners.fitted.tuning import FittedTuning
from rl.learners.problem import Problem
from rl.learners.regression import Regression, RegressionSettings
from rl.models.network import Activation
from rl.models.q_function import QFunction
from rl.models.schedule import decay
from rl.models.training import OptimizerSettings
from rl.ops.seeds import stream
from rl.progress import Progress
from rl.types import Array, Count, NonNegative, Positive, Width

# Rough figures for one laptop core. The choice of weight decay holds eight models at once.
BYTES_PER_WEIGHT = 200
FLOPS = 3.5e10
UPDATE_SECONDS = 1e-4  # however small the network is
CURVES = ("iteration", "updates", "loss", "start_reward", "start_cost")

Heads = Annotated[int, Ge(3), Le(201)]


@dataclass(frozen=True)
class FittedQ(BatchLearner):
    """The settings that `bftq`, `mftq` and `ftq` share. Any left at None come from the data.

    The defaults were set by hand on corridors, slot filling and the random finite tasks.
    """

    takes = FROM_A_BATCH | Takes.TRANSFER | Takes.LATENT
    tuning: ClassVar[FittedTuning] = FittedTuning()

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

    def iterations_for(self, problem: Problem) -> int:
        """One for each step of the horizon, and some more for the network to settle."""
        return self._iterations_over(effective_horizon(problem))

    def _iterations_over(self, steps: int) -> int:
        further = min(steps // 2, self.tuning.most_further_iterations)
        return self.iterations or steps + self.tuning.least_extra_iterations + further

    def gap_share_for(self, problem: Problem) -> float:
        """The share of advantage learning.

        It slows each change of the best action, which only a long horizon has iterations for.
        """
        tuning = self.tuning
        steps = effective_horizon(problem)
        if self.gap_share is not None and steps > 1:
            return self.gap_share
        share = tuning.gap_scale * (1 - tuning.gap_short_horizon / steps)
        share = float(np.clip(share, 0, tuning.most_gap_share))
        if problem.batch.task.logged or problem.states:
            return share
        # Where states do not repeat, wide gaps leave large multipliers stuck on doing nothing.
        return min(share, max(tuning.gap_middle_share, 1 - tuning.gap_middle_horizon / steps))

    def network_name(self, index: int, count: int) -> str:
        """The name that labels a network's curve and checkpoint, and seeds its training."""
        return self.name

    def bytes_needed(self, actions: int) -> float:
        activations = 12 * self.batch_size * (sum(self.hidden) + self._outputs(actions))
        return BYTES_PER_WEIGHT * self._weights(actions) + activations

    def seconds_needed(self, actions: int) -> float:
        return self.seconds_with(self.updates, actions, horizon=1)

    def seconds_with(self, updates: int, actions: int, horizon: int) -> float:
        """A rough estimate of the time of a fit with so many updates, and of its pilot."""
        least = self.tuning.least_updates * self._iterations_over(horizon)
        taken = max(least, updates) + max(least, updates / self.tuning.pilot_shorter_by)
        return taken * (UPDATE_SECONDS + self.batch_size * 6 * self._weights(actions) / FLOPS)

    def _outputs(self, actions: int) -> int:
        return 2 * self.heads * (actions + 1)

    def _weights(self, actions: int) -> int:
        widths = 64, *self.hidden, self._outputs(actions)
        return sum(a * b for a, b in pairwise(widths))

    def regression(self, weight_decay: float, device: str) -> RegressionSettings:
        """The settings of each iteration's regression."""
        tuning = self.tuning
        # Data that needs little decay is clean enough for features that tell close states apart.
        sharpness = tuning.smooth_decay / (weight_decay or 1e-9)
        sharpness = min(tuning.most_sharpness, max(1, sharpness))
        if self.optimizer != "adamw" and self.weight_decay is None:
            weight_decay /= tuning.coupled_decay_factor
        descent = OptimizerSettings(self.optimizer, weight_decay, self.loss, device)
        return RegressionSettings(
            self.hidden, self.activation, descent, self.batch_size, self.cost_clamp, sharpness
        )


class Iterated(NamedTuple):
    """A trained network, and how its training went."""

    q: QFunction
    curves: Array  # [iterations, len(CURVES)]


def effective_horizon(problem: Problem) -> int:
    """The steps over which a decision matters. Values travel back one of them per iteration."""
    discount = max(problem.gamma, problem.gamma_c)
    if discount == 1:
        return problem.features.steps if problem.features.steps > 1 else problem.batch.longest
    reach = ceil(log(0.01) / log(discount))
    return reach if problem.batch.task.continuing else min(reach, problem.features.steps)


def steps_to_plan(problem: Problem) -> int:
    """The steps of an episode or, for an endless task, those that matter under the discount."""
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
    curves = np.concatenate([fit.curves for fit in fits])
    table = {"network": np.repeat(names, [len(fit.curves) for fit in fits])}
    table |= dict(zip(CURVES, curves.T, strict=True))
    return tuple(fit.q for fit in fits), table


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
    tuning = settings.tuning
    iterations = settings.iterations_for(problem)
    updates = max(tuning.least_updates, settings.updates // iterations)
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
    draw_rows = row_sampler(problem, tuning)
    iteration = _iteration(problem, backup, tuning)
    for i in range(len(curves), iterations):
        rng = stream(problem.seed, name, i)
        rows = draw_rows(updates * settings.batch_size // tuning.target_reuse, heads, rng)
        baseline_rate = rates[i, 0] / settings.learning_rate
        loss = iteration(model, rows, baseline_rate, rates[i], rng)
        start_reward, start_cost = start_values(problem, model.q_function(), backup).mean(0)[:2]
        curves.append([i + 1, (i + 1) * updates, loss, start_reward, start_cost])
        if problem.checkpoints.due() or i == iterations - 1:
            state = nested("model", model.state()) | {"curves": np.array(curves)}
            problem.checkpoints.save(name, state)
        progress.advance()
    return Iterated(model.q_function(), np.array(curves))


def _iteration(problem: Problem, backup: Backup, tuning: FittedTuning) -> Callable[..., float]:
    """One iteration on some rows, which returns its loss. On a GPU it keeps to tensors."""
    states = problem.sufficient_states
    if problem.device != "cpu" and not states:
        from rl.learners.fitted.on_device import OnDevice

        return OnDevice(problem, backup).iteration
    expected = ExpectedTargets(problem, states, backup, tuning.retimed_share) if states else None

    def on_host(
        model: Regression, rows: Array, baseline_rate: float, rates: Array, rng: np.random.Generator
    ) -> float:
        q = model.q_function()
        if expected:
            sample = expected.sample(q, rows, rng)
        else:
            sample = bellman_sample(problem, q, backup, rows)
        model.recentre(sample, baseline_rate)
        return model.fit(sample, rates, rng)

    return on_host
