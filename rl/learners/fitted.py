"""Fitted-Q iteration, shared by the learners that differ only in how they value the next state."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from math import ceil, log
from typing import Annotated, Literal, NamedTuple

import numpy as np
from annotated_types import Ge, Le, MaxLen

from rl.data.files import nested, under
from rl.kinds import Array, Count, NonNegative, Positive, Width
from rl.learners.base import Learner, Problem
from rl.learners.regression import Regression, Sample, Training
from rl.nets.features import blocks
from rl.nets.network import Activation
from rl.nets.q_function import QFunction
from rl.nets.q_training import Descent
from rl.nets.schedule import decay
from rl.ops import bellman
from rl.ops.seeds import stream
from rl.ops.threads import each
from rl.progress import Progress

# From (q, allowed, time) at the next states, each head's values there: [n, heads, 2].
NextValues = Callable[[Array, Array, Array], Array]

MIN_UPDATES_PER_ITERATION = 10
REUSE = 2  # a target costs more than a gradient step on it, so each is used at least this often
BYTES_PER_WEIGHT, FLOPS = 200, 2e10  # the choice of weight decay holds eight models at once
CURVES = ("iteration", "updates", "loss", "start_reward", "start_cost")

Heads = Annotated[int, Ge(3), Le(201)]


@dataclass(frozen=True)
class Fitted(Learner):
    """Settings left at None are chosen from the data."""

    hidden: Annotated[tuple[Width, ...], MaxLen(16)] = (64, 64, 64)
    activation: Activation = "silu"
    optimizer: Literal["adamw", "adam", "rmsprop", "sgd"] = "adamw"
    learning_rate: Positive = 3e-3  # held, then decayed to zero over the last iterations
    weight_decay: NonNegative | None = None
    loss: Literal["mse", "huber"] = "mse"  # huber underestimates rare, large costs
    batch_size: Annotated[int, Ge(1), Le(65_536)] = 256
    updates: Count = 12_000  # gradient steps per network, shared among the iterations
    iterations: Count | None = None
    heads: Heads = 21  # how many multipliers or budgets to choose, where none are listed
    cost_clamp: tuple[float, float] | None = None  # the range of cost estimates

    def __post_init__(self) -> None:
        if self.cost_clamp and self.cost_clamp[0] > self.cost_clamp[1]:
            raise ValueError("cost_clamp must be [least, greatest], in that order")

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

    def training(self, weight_decay: float, device: str) -> Training:
        if self.optimizer != "adamw" and self.weight_decay is None:
            # The others add decay to the gradient, where it acts about this much more strongly.
            weight_decay /= 3000
        descent = Descent(self.optimizer, weight_decay, self.loss, device)
        return Training(self.hidden, self.activation, descent, self.batch_size, self.cost_clamp)


class Iterated(NamedTuple):
    q: QFunction
    curves: Array  # [iterations, len(CURVES)]


def steps_that_matter(problem: Problem) -> int:
    """Values travel one step back per iteration, so a fit needs at least this many."""
    discount = max(problem.gamma, problem.gamma_c)
    if discount == 1:
        return problem.features.steps if problem.features.steps > 1 else problem.batch.longest
    reach = ceil(log(0.01) / log(discount))
    return reach if problem.batch.task.continuing else min(reach, problem.features.steps)


def iterate(
    name: str,
    settings: Fitted,
    problem: Problem,
    heads: int,
    next_values: NextValues,
    weight_decay: float,
    start: QFunction | None = None,
) -> Iterated:
    """Alternate Bellman targets with regression. It resumes from the checkpoint `name`."""
    steps = steps_that_matter(problem)
    iterations = settings.iterations or steps + 5 + min(steps // 2, 50)
    updates = max(MIN_UPDATES_PER_ITERATION, settings.updates // iterations)
    rates = settings.learning_rate * decay(iterations * updates).reshape(iterations, updates)
    model = Regression(
        problem, heads, settings.training(weight_decay, problem.device), stream(problem.seed, name)
    )
    if start:
        model.start_from(start)
    curves = []
    if saved := problem.checkpoints.load(name):
        model.restore(under("model", saved))
        curves = saved["curves"].tolist()
    progress = Progress(f"{name}, iteration", iterations)
    progress.skip(len(curves))
    usable, iteration = np.flatnonzero(problem.usable), _iteration(problem, next_values)
    for i in range(len(curves), iterations):
        rng = stream(problem.seed, name, i)
        rows = problem.draw(usable, updates * settings.batch_size // REUSE, heads, rng)
        loss = iteration(model, rows, rates[i, 0] / settings.learning_rate, rates[i], rng)
        first = start_values(problem, model.q_function(), next_values)
        curves.append([i + 1, (i + 1) * updates, loss, *first.mean(axis=0)])
        if problem.checkpoints.due() or i == iterations - 1:
            state = nested("model", model.state()) | {"curves": np.array(curves)}
            problem.checkpoints.save(name, state)
        progress.advance()
    return Iterated(model.q_function(), np.array(curves))


def _iteration(problem: Problem, next_values: NextValues) -> Callable[..., float]:
    def on_host(
        model: Regression, rows: Array, share: float, rates: Array, rng: np.random.Generator
    ) -> float:
        sample = bellman_sample(problem, model.q_function(), next_values, rows)
        model.recentre(sample, share)
        return model.fit(sample, rates, rng)

    if problem.device == "cpu":
        return on_host
    from rl.learners.on_device import OnDevice

    return OnDevice(problem, next_values).iteration


def bellman_sample(problem: Problem, q: QFunction, next_values: NextValues, rows: Array) -> Sample:
    batch, features = problem.batch.take(rows), problem.features
    following = values_at(
        problem, q, next_values, batch.next_observation, batch.next_allowed, batch.step + 1
    )
    reward, cost, ended = problem.outcomes(rows).T
    targets = bellman.targets(reward, cost, ended, following, problem.gamma, problem.gamma_c)
    inputs = features(batch.observation, batch.step)
    return Sample(inputs, features.time(batch.step), batch.action, targets)


def values_at(
    problem: Problem,
    q: QFunction,
    next_values: NextValues,
    rows: Array,
    allowed: Array,
    step: Array,
) -> Array:
    features = problem.features
    values = np.empty((len(rows), q.heads, 2), np.float32)

    def fill(at: slice) -> None:
        estimates = q(features(rows[at], step[at]), features.time(step[at]))
        values[at] = next_values(estimates, allowed[at], step[at])

    each(fill, blocks(len(rows), 8 * max(features.width, q.network.shape.outputs)))
    return values


def start_values(problem: Problem, q: QFunction, next_values: NextValues) -> Array:
    """Each head's (reward, cost), [heads, 2], averaged over first states."""
    batch, first = problem.batch, problem.first_rows
    values = values_at(
        problem, q, next_values, batch.observation[first], batch.allowed[first], batch.step[first]
    )
    return values.mean(axis=0, dtype=np.float64)


def curve_table(networks: dict[str, Iterated]) -> dict[str, Array]:
    stacked = np.concatenate([fit.curves for fit in networks.values()])
    names = np.repeat(list(networks), [len(fit.curves) for fit in networks.values()])
    return {"network": names} | dict(zip(CURVES, stacked.T, strict=True))
