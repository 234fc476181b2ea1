"""What every learner returns: a family of policies, in which a knob selects one.

Calibration measures each of a family's `knobs`, and maps budgets to mixtures of them. A family
whose fields are arrays needs only `kind`, `knobs` and `act`. The other methods have defaults.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rl.data.task import Task
from rl.models.controllers import Controller
from rl.models.network import Network
from rl.ops.linear_program import best_mixtures
from rl.ops.mixture import drawn
from rl.types import Array

# Every class that names a `kind` is entered here, which is how a stored family finds its class.
KINDS: dict[str, type["Family"]] = {}


class Situation(NamedTuple):
    """What a policy sees of some episodes, which are all at the same step. Each has a row."""

    rows: Array  # flattened observations
    step: int
    allowed: Array  # [episodes, actions]
    memory: Array | None = None  # a recurrent policy's, which acting updates; by default, blank
    observations: Sequence[Any] | None = None  # as the user has them, where a rule may play

    @property
    def steps(self) -> Array:
        return np.full(len(self.rows), self.step)

    def take(self, episodes: Array) -> "Situation":
        memory = None if self.memory is None else self.memory[episodes]
        own = self.observations
        own = own and [own[i] for i in np.arange(len(own))[episodes].tolist()]
        return Situation(self.rows[episodes], self.step, self.allowed[episodes], memory, own)


class ByMultiplier:
    """The knobs of a family whose setting k maximises reward - multipliers[k] @ costs."""

    multipliers: Array

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.multipliers))

    def label(self, setting: int) -> str:
        each = ", ".join(f"{value:.3g}" for value in np.ravel(self.multipliers[setting]))
        return f"λ = ({each})" if ", " in each else f"λ = {each}"


class Outcomes(NamedTuple):
    """Each action's reward and costs in a task of one step, as [rows, actions, 1 + costs]."""

    predicted: Array
    cautious: Array  # the same, but an action that the data hardly tries there looks its worst


@dataclass(frozen=True)
class Family(ABC):
    kind: ClassVar[str]  # its name in family.json
    has_q_values: ClassVar[bool] = False  # see `with_q_values`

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
    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each episode's action, and its knob for the next step."""

    def arrays(self) -> dict[str, Array]:
        """What is stored in weights.safetensors. By default, every field but the task."""
        return {each.name: getattr(self, each.name) for each in fields(self)[1:]}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """The family whose `description` and `arrays` were stored."""
        return cls(task, **arrays)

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

    def memory_as_plain(self, memory: Array) -> list[Any]:
        """For the JSON of a saved actor."""
        return list(memory.tolist())

    def memory_from_plain(self, plain: list[Any], knob: Array) -> Array:
        return np.array(plain, np.float32).reshape(self.blank_memory(len(knob)).shape)

    @property
    def rule_name(self) -> str | None:
        """The user's rule that some of its settings play, if any do."""
        return None

    @property
    def own_setting(self) -> int | None:
        """The one that plays that rule as the user has it."""
        return None

    def with_rule(self, rule: Any) -> "Family":
        """The family with the code of that rule, which is never stored."""
        return self

    def parameters_of(self, setting: int) -> dict[str, Any] | None:
        """The rule's parameters, for a setting that plays it."""
        return None

    def expected(self, now: Situation, knob: Array) -> Array:
        """[episodes, 1 + costs]: the reward and costs predicted from here on, or else NaN."""
        return np.full((len(knob), 1 + self.task.cost_count), np.nan)

    @property
    def predicts_cost(self) -> bool:
        """Whether `expected` gives both totals. Only then can it plan within a new budget."""
        return False

    def outlook(self, now: Situation) -> Array:
        """[episodes, settings, 1 + costs]: what `expected` gives for every setting."""
        return np.stack([self.expected(now, np.full(len(now.rows), k)) for k in self.knobs], axis=1)

    def knob_for(self, now: Situation, budget: Array, rng: np.random.Generator) -> Array:
        """A knob that keeps to `budget` from here on, by the family's own estimate."""
        points, each = self.outlook(now), np.arange(len(budget))
        richest_first = np.argsort(-points[..., 0], axis=1)
        weights = best_mixtures(points, budget).weights[each[:, None], richest_first]
        return self.knobs[richest_first[each, drawn(weights, rng.random(len(each)))]]

    def actions_at(self, now: Situation, settings: Sequence[int]) -> Array:
        """[settings, episodes]: one draw of each setting's action, as if it had just begun."""
        each = (self.narrowed(np.full(len(now.rows), self.knobs[k])) for k in settings)
        rng = np.random.default_rng(now.step)
        return np.array([own.act(now, knob, rng)[0] for own, knob in each])

    @property
    def tracks_total(self) -> bool:
        """Whether its rows must hold what each episode has cost so far, as `with_total` adds it."""
        return False

    def never_costs(self, setting: int) -> bool:
        """Whether the setting is sure to cost nothing, so that it needs no evidence for that."""
        return False

    def takes_cheapest(self, setting: int) -> bool:
        """Whether the setting takes a cheapest allowed action by construction, given prices."""
        return False

    @property
    def parts(self) -> list["Family"]:
        """The families whose settings, in turn, make up this one's."""
        return [self]

    def learner_of(self, setting: int) -> str | None:
        """The name of the learner behind a setting, where several were pooled."""
        return None

    def keeping(self, settings: Iterable[int]) -> tuple["Family", dict[int, int]]:
        """The family less the parts that own none of these settings, and their new numbers."""
        return self, {k: k for k in settings}

    def as_controllers(self) -> list[tuple[Array, Controller]]:
        """Each multiplier with a controller of its own, if an online learner can join them."""
        return []

    @property
    def has_outcomes(self) -> bool:
        """Whether it gives `outcomes`."""
        return self.has_q_values

    @property
    def plans_from_all_rows(self) -> bool:
        """Whether `outcomes` come from the evidence's own models of the whole log."""
        return False

    @property
    def has_seen_all_rows(self) -> bool:
        """Whether it also acts by those, so that on the log their folds must stand in for it."""
        return False

    def outcomes(self, rows: Array) -> Outcomes | None:
        """Each action's outcome in a task of one step, if it is modelled. `allocate` needs it."""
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
