"""What every learner returns: a family of policies, in which a knob selects one.

Calibration measures each of a family's `knobs`, and maps budgets to mixtures of them. A family
needs only `kind`, `knobs`, `act`, `arrays` and `load`. The other methods have defaults.

Arrays have a row for each episode: `rows` are flattened observations, `allowed` is
[episodes, actions], and `knob` is [episodes]. All the episodes are at the same `step`. Where a task
has several costs, each pair of (reward, cost) below has one more entry for each further cost.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rl.data.task import Task
from rl.nets.network import Network
from rl.ops.linear_program import best_within
from rl.ops.mixture import best_mixture, drawn
from rl.types import Array

# Every class that names a `kind` is entered here, which is how a stored family finds its class.
KINDS: dict[str, type["Family"]] = {}


def multiplier_label(multiplier: Array) -> str:
    each = ", ".join(f"{price:.3g}" for price in np.ravel(multiplier))
    return f"λ = ({each})" if np.size(multiplier) > 1 else f"λ = {each}"


class Outcomes(NamedTuple):
    """Each action's (reward, cost) in a task of one step. Both are [rows, actions, 2]."""

    predicted: Array
    cautious: Array  # the same, but an action that the data hardly tries there looks its worst


@dataclass(frozen=True)
class Family(ABC):
    kind: ClassVar[str]  # its name in family.json

    task: Task

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            owner = KINDS.get(cls.kind)
            if owner and owner.__module__.startswith("rl."):
                raise TypeError(f"the kind '{cls.kind}' belongs to {owner.__name__}")
            KINDS[cls.kind] = cls

    @property
    @abstractmethod
    def knobs(self) -> Array:
        """The knob values that calibration measures. A `setting` is an index into them."""

    @abstractmethod
    def act(
        self,
        rows: Array,
        step: int,
        allowed: Array,
        knob: Array,
        memory: Array,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        """Each episode's action, and its knob for the next step. It may update `memory`."""

    @abstractmethod
    def arrays(self) -> dict[str, Array]:
        """What is stored in weights.safetensors."""

    @classmethod
    @abstractmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """The family whose `description` and `arrays` were stored."""

    def description(self) -> dict[str, Any]:
        """What is stored in family.json, beside the kind and the task."""
        return {}

    def label(self, setting: int) -> str:
        return f"knob = {self.knobs[setting]:.3g}"

    def accepts(self, knob: Array) -> bool:
        """Whether `act` can be given these knobs."""
        return bool(np.isin(knob, self.knobs).all())

    def blank_memory(self, episodes: int) -> Array:
        """A recurrent policy's state before the first step."""
        return np.zeros((episodes, 0), np.float32)

    def expected(self, rows: Array, step: int, allowed: Array, knob: Array) -> Array:
        """[episodes, 2]: the (reward, cost) that it predicts from here on, or NaN for either."""
        return np.full((len(rows), 1 + self.task.cost_count), np.nan)

    @property
    def predicts_cost(self) -> bool:
        """Whether `expected` gives both totals. Only then can it plan within a new budget."""
        return False

    def knob_for(
        self, rows: Array, step: int, allowed: Array, budget: Array, rng: np.random.Generator
    ) -> Array:
        """A knob that keeps to `budget` from here on, by its own estimate."""
        each = [self.expected(rows, step, allowed, np.full(len(rows), k)) for k in self.knobs]
        if self.task.cost_count > 1:
            chances = np.zeros((len(rows), len(each)))
            for row, points, limits in zip(chances, np.swapaxes(each, 0, 1), budget, strict=True):
                known = np.isfinite(points).all(axis=1)
                row[known] = best_within(points[known], limits).weights
            return self.knobs[drawn(chances, rng.random(len(rows)))]
        reward, cost = np.transpose(each).copy()
        cost[np.isnan(reward + cost)] = np.inf
        low, high, p_high = best_mixture(cost, np.where(cost < np.inf, reward, 0), budget)
        return self.knobs[np.where(rng.random(len(rows)) < p_high, high, low)]

    @property
    def tracks_total(self) -> bool:
        """Whether its rows must hold what each episode has cost so far, as `with_total` adds it."""
        return False

    def never_costs(self, setting: int) -> bool:
        """Whether the setting is sure to cost nothing, so that it needs no evidence for that."""
        return False

    def outcomes(self, rows: Array) -> Outcomes | None:
        """For a task of one step, if the family has a model of it. `allocate` plans by these."""
        return None

    def network(self, setting: int) -> tuple[Network, Callable[[Array, Array], Array]] | None:
        """A setting's network if it has one, and the function from (rows, steps) to its inputs."""
        return None

    def narrowed(self, knob: Array) -> tuple["Family", Array]:
        """A family that plays only these knobs and so computes less, with the knobs renumbered."""
        return self, knob

    def signature(self) -> list[Array]:
        """Arrays that tell it from other families, so that a saved actor finds its own policy."""
        return [array for _, array in sorted(self.arrays().items())]
