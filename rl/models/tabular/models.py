"""Models of one-step logs: each action's reward and costs, and how the logs chose their actions."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from rl.data.files import (
    joined,
    nested,
    read_arrays,
    read_record,
    under,
    write_arrays,
    write_record,
)
from rl.data.task import Task
from rl.models.features import blocks
from rl.models.tabular.ensemble import Ensemble
from rl.models.tabular.inputs import Encoding
from rl.types import Array

MAX_PREDICTIONS = 2**23  # rows times actions, which bounds the memory; more rows are not used
SUPPORT = 0.04  # an action's least probability, relative to its share of the rows; set by hand


def with_prices(outcomes: Array, task: Task, rows: Array) -> Array:
    """[rows, actions, 1 + costs] outcomes, with the task's known prices written into them."""
    if task.is_priced:
        outcomes[..., 1] = task.prices_in(rows)
    return outcomes


@dataclass(frozen=True)
class LoggingPolicy:
    probabilities: Ensemble
    support: float
    as_stated: bool  # the logs state their propensities, and those passed a check

    @property
    def least(self) -> Array:
        return self.support * self.probabilities.shares

    @property
    def depends_on_the_row(self) -> bool:
        return any(len(m.weights) or len(m.forest.leaf) for m in self.probabilities.models)


@dataclass(frozen=True)
class OutcomeModels:
    encoding: Encoding
    rewards: Ensemble
    costs: tuple[Ensemble, ...]
    logging: LoggingPolicy
    tried: Array  # [actions]: whether the logs take each often enough to judge it
    default: int | None = None  # the action for rows on which the logs compare none

    def predicted(self, rows: Array) -> tuple[Array, Array]:
        """[n, actions, 1 + costs] outcomes, and the logging policy's [n, actions] probabilities."""
        width = max(len(self.tried), rows.shape[1] + self.encoding.flags.shape[1])
        outcomes = np.empty((len(rows), len(self.tried), 1 + len(self.costs)))
        probabilities = np.empty(outcomes.shape[:2])
        for at in blocks(len(rows), 8 * width):
            inputs = self.encoding(rows[at])
            for signal, ensemble in enumerate((self.rewards, *self.costs)):
                outcomes[at, :, signal] = ensemble(inputs)
            probabilities[at] = self.logging.probabilities(inputs)
        return outcomes, probabilities

    def outcomes(self, task: Task, rows: Array) -> tuple[Array, Array]:
        """The predicted outcomes and the cautious ones, each with any known prices."""
        predicted, probabilities = self.predicted(rows)
        cautious = self.cautious(predicted, probabilities, task.is_priced)
        return with_prices(predicted, task, rows), with_prices(cautious, task, rows)

    def worst(self, priced: bool) -> Array:
        """[actions, 1 + costs]: the outcomes that stand for an action that is not supported."""
        reward = self.rewards.limits.min() - 1e-6 * (np.ptp(self.rewards.limits) or 1)
        columns = [np.full(len(self.tried), reward)]
        for low, high in (each.limits for each in self.costs):
            # An action that was often taken and never had a cost is believed to be free everywhere.
            columns.append(np.where(priced | (self.tried & (low == high)), high, high.max()))
        return np.column_stack(columns)

    def best_reward(self) -> float:
        """What stands for the default action's, so that no other is preferred to it."""
        return float(self.rewards.limits.max() + 1e-6 * (np.ptp(self.rewards.limits) or 1))

    def supported(self, probabilities: Array) -> Array:
        """[n, actions]: where the logs try each action often enough to judge it."""
        return np.asarray(self.tried & (probabilities >= self.logging.least))

    def cautious(self, outcomes: Array, probabilities: Array, priced: bool) -> Array:
        """The outcomes, with an action at its worst wherever the logs hardly try it."""
        supported = self.supported(probabilities)
        cautious = np.where(supported[..., None], outcomes, self.worst(priced))
        if self.default is not None:
            cautious[supported.sum(axis=1) < 2, self.default, 0] = self.best_reward()
        return cautious

    @property
    def _ensembles(self) -> dict[str, Ensemble]:
        costs = {f"costs{i or ''}": each for i, each in enumerate(self.costs)}
        return {"rewards": self.rewards, **costs, "chances": self.logging.probabilities}

    def description(self) -> dict[str, Any]:
        links = {name: ensemble.links for name, ensemble in self._ensembles.items()}
        logging = self.logging
        about = {"links": links, "support": logging.support, "as_stated": logging.as_stated}
        return about | ({} if self.default is None else {"default": self.default})

    def arrays(self) -> dict[str, Array]:
        arrays = {"tried": self.tried} | nested("encoding", self.encoding._asdict())
        for name, ensemble in self._ensembles.items():
            arrays |= nested(name, ensemble.arrays())
        return arrays

    @classmethod
    def load(cls, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        each = {n: Ensemble.load(own, under(n, arrays)) for n, own in description["links"].items()}
        logging = LoggingPolicy(each["chances"], description["support"], description["as_stated"])
        costs = tuple(each[name] for name in sorted(each) if name.startswith("costs"))
        encoding = Encoding(**under("encoding", arrays))
        default = description.get("default")
        return cls(encoding, each["rewards"], costs, logging, arrays["tried"], default)


class OutOfFold(NamedTuple):
    """For each logged row, what models that did not learn from it predict."""

    outcomes: Array  # [rows, actions, 1 + costs], for the estimates
    probabilities: Array  # the logging policy's
    cautious: Array  # the outcomes again, as a plan would see them


class Tallies(NamedTuple):
    """Weighted sums over the further rows of a large table. See evidence/one_step/further.py."""

    cell: Array  # [held-out rows]
    scores: Array  # [cells, actions, 1 + costs]
    logged: Array  # [1 + costs]
    sizes: Array  # their number, their weight, and how many all the rows of the evidence count for


class LogModels(NamedTuple):
    """All the models of one log. The first two learn from the training rows alone."""

    evidence: OutcomeModels  # they also see the columns for adjustment
    dial: OutcomeModels | None  # None where the plan's may serve, as no exact bound is to be had
    # The next two are None for a large table, where the training rows are enough.
    plan: OutcomeModels | None = None  # they learn from every row
    out_of_fold: OutOfFold | None = None  # for the training rows, and then the held-out ones
    tallies: Tallies | None = None


ROLES = LogModels._fields[:3]


def save_models(folder: Path, models: LogModels) -> None:
    each: dict[str, OutcomeModels] = {r: own for r in ROLES if (own := getattr(models, r))}
    arrays = {role: own.arrays() for role, own in each.items()}
    for name, more in ("rows", models.out_of_fold), ("tallies", models.tallies):
        arrays |= {name: more._asdict()} if more else {}
    write_arrays(folder / "models.safetensors", joined(arrays))
    write_record(folder / "models.json", {role: own.description() for role, own in each.items()})


def load_models(folder: Path) -> LogModels:
    about = read_record(folder / "models.json", dict)
    arrays = read_arrays(folder / "models.safetensors")
    each = {r: OutcomeModels.load(about[r], under(r, arrays)) for r in ROLES if r in about}
    rows, tallies = under("rows", arrays), under("tallies", arrays)
    return LogModels(
        **each,
        out_of_fold=OutOfFold(**rows) if rows else None,
        tallies=Tallies(**tallies) if tallies else None,
    )
