"""The policies that `uplift` learns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rl.data.files import nested, under
from rl.data.task import Task
from rl.nets.features import blocks
from rl.nets.tabular.ensemble import Ensemble
from rl.nets.tabular.inputs import Encoding
from rl.ops.bellman import COSTS, REWARD
from rl.policy.families.base import Family, Outcomes, multiplier_label
from rl.types import Array


@dataclass(frozen=True)
class LoggingPolicy:
    chances: Ensemble
    support: float  # an action's least chance, relative to its share of the rows
    as_stated: bool  # the logs state their chances, and those passed a check

    @property
    def least(self) -> Array:
        return self.support * self.chances.shares


@dataclass(frozen=True)
class UpliftFamily(Family):
    """Setting k takes the action of greatest reward - multipliers[k] * cost. They fall to 0.

    Where the logs hardly try an action, it counts as earning the least and costing the most.
    """

    kind = "uplift"

    encoding: Encoding
    rewards: Ensemble
    costs: tuple[Ensemble, ...]
    logging: LoggingPolicy
    tried: Array  # [actions]: whether the logs take each often enough to judge it
    multipliers: Array

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.multipliers))

    def label(self, setting: int) -> str:
        named = self.is_cheapest(setting)
        return "the cheapest action" if named else multiplier_label(self.multipliers[setting])

    def is_cheapest(self, setting: int) -> bool:
        return self.multipliers.ndim == 1 and bool(self.multipliers[setting] >= self.prohibitive)

    @property
    def worst(self) -> Array:
        """[actions, 2]: the reward and the cost that stand for an action that is not supported."""
        reward = self.rewards.limits.min() - 1e-6 * (np.ptp(self.rewards.limits) or 1)
        columns = [np.full(len(self.tried), reward)]
        for low, high in (each.limits for each in self.costs):
            # An action that was often taken and never had a cost is believed to be free everywhere.
            fixed = bool(self.task.prices) | (self.tried & (low == high))
            columns.append(np.where(fixed, high, high.max()))
        return np.column_stack(columns)

    @property
    def prohibitive(self) -> float:
        """A multiplier at which no reward makes up for a higher cost."""
        gaps = np.diff(np.unique(self.costs[0].limits))
        return float(1e3 * (np.ptp(self.rewards.limits) or 1) / (gaps.min() if len(gaps) else 1))

    def predicted(self, rows: Array) -> tuple[Array, Array]:
        """[n, actions, 2] from the models, and the logging policy's [n, actions] chances."""
        width = max(len(self.tried), rows.shape[1] + self.encoding.flags.shape[1])
        outcomes, chances = (
            np.empty((len(rows), len(self.tried), 1 + len(self.costs))),
            np.empty((len(rows), len(self.tried))),
        )
        for at in blocks(len(rows), 8 * width):
            inputs = self.encoding(rows[at])
            for signal, ensemble in enumerate((self.rewards, *self.costs)):
                outcomes[at, :, signal] = ensemble(inputs)
            chances[at] = self.logging.chances(inputs)
        return outcomes, chances

    def cautious(self, outcomes: Array, chances: Array) -> Array:
        supported = self.tried & (chances >= self.logging.least)
        return np.where(supported[..., None], outcomes, self.worst)

    def outcomes(self, rows: Array) -> Outcomes:
        predicted, chances = self.predicted(rows)
        return Outcomes(predicted, self.cautious(predicted, chances))

    def choice(self, outcomes: Array, allowed: Array | bool, knob: Array | int) -> Array:
        # Counting from the least cost keeps a huge multiplier from rounding the rewards away.
        costs = outcomes[..., COSTS] - outcomes[..., COSTS].min(axis=1, keepdims=True)
        prices = self.multipliers[knob].reshape(-1, 1, len(self.costs))
        penalised = outcomes[..., REWARD] - (prices * costs).sum(axis=2)
        return np.where(allowed, penalised, -np.inf).argmax(axis=1)

    def act(
        self,
        rows: Array,
        step: int,
        allowed: Array,
        knob: Array,
        memory: Array,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        return self.choice(self.outcomes(rows).cautious, allowed, knob), knob

    def expected(self, rows: Array, step: int, allowed: Array, knob: Array) -> Array:
        predicted, cautious = self.outcomes(rows)
        return predicted[np.arange(len(rows)), self.choice(cautious, allowed, knob)]

    @property
    def _ensembles(self) -> dict[str, Ensemble]:
        every = self.rewards, *self.costs, self.logging.chances
        return dict(zip(_ensemble_names(self.task), every, strict=True))

    def description(self) -> dict[str, Any]:
        links = {name: ensemble.links for name, ensemble in self._ensembles.items()}
        return {
            "links": links,
            "support": self.logging.support,
            "as_stated": self.logging.as_stated,
        }

    def arrays(self) -> dict[str, Array]:
        arrays = {"tried": self.tried, "multipliers": self.multipliers}
        for name, ensemble in self._ensembles.items():
            arrays |= nested(name, ensemble.arrays())
        return arrays | nested("encoding", self.encoding._asdict())

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        rewards, *costs, chances = (
            Ensemble.load(description["links"][name], under(name, arrays))
            for name in _ensemble_names(task)
        )
        logging = LoggingPolicy(chances, description["support"], description["as_stated"])
        encoding = Encoding(**under("encoding", arrays))
        own = arrays["tried"], arrays["multipliers"]
        return cls(task, encoding, rewards, tuple(costs), logging, *own)


def _ensemble_names(task: Task) -> list[str]:
    return ["rewards", *(f"costs{i or ''}" for i in range(task.cost_count)), "chances"]
