"""What every learner returns: a family of policies, in which a knob selects one.

Calibration measures each of a family's `knobs`, and maps budgets to mixtures of them. A family
whose fields are arrays needs only `kind`, `knobs` and `act`. Whatever it can do beyond acting is an
optional protocol, in the file of that topic, beside plain functions that take any family.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from rl.data.extras import Extras
from rl.data.task import Task
from rl.errors import InputError
from rl.types import Array

# Every class that names a `kind` is entered here, which is how a stored family finds its class.
KINDS: dict[str, type["Family"]] = {}


class Situation(NamedTuple):
    """What a policy sees of some episodes, which are all at the same step. Each has a row."""

    rows: Array  # [episodes, width]: flattened observations
    step: int
    allowed: Array  # [episodes, actions]
    memory: Array | None = None  # [episodes, size], which acting updates; by default, blank
    observations: Sequence[Any] | None = None  # as the user has them, for the user's code
    total: Array | None = None  # [episodes]: the cost so far, under a limit; by default, 0
    extras: Sequence[Extras] | None = None  # each one's `info` and `env`, for code that needs them

    @property
    def steps(self) -> Array:
        """[episodes]: the step, for each row."""
        return np.full(len(self.rows), self.step)

    def take(self, episodes: Array) -> "Situation":
        """A copy for some of the episodes, which a mask or their numbers select."""
        memory = None if self.memory is None else self.memory[episodes]
        total = None if self.total is None else self.total[episodes]
        observations = _some_of(self.observations, episodes)
        extras = _some_of(self.extras, episodes)
        rows = self.rows[episodes]
        allowed = self.allowed[episodes]
        return Situation(rows, self.step, allowed, memory, observations, total, extras)


def _some_of(values: Sequence[Any] | None, episodes: Array) -> Sequence[Any] | None:
    if not values:
        return values
    return [values[i] for i in np.arange(len(values))[episodes].tolist()]


@dataclass(frozen=True)
class Family(ABC):
    """Policies for one task: how they act, and how they are stored."""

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
        """[settings]: the knob values that calibration measures. A `setting` indexes them."""

    @abstractmethod
    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each episode's action and its knob for the next step, from its knob, [episodes]."""

    def actions_at(self, now: Situation, settings: Sequence[int]) -> Array:
        """[settings, episodes]: one draw of each setting's action, as if it had just begun."""
        rng = np.random.default_rng(now.step)
        actions = []
        for setting in settings:
            family, knob = self.narrowed(np.full(len(now.rows), self.knobs[setting]))
            action, _ = family.act(now, knob, rng)
            actions.append(action)
        return np.array(actions)

    def narrowed(self, knob: Array) -> tuple["Family", Array]:
        """A family that plays only these knobs and so computes less, with the knobs renumbered."""
        return self, knob

    def accepts(self, knob: Array) -> bool:
        """Whether `act` can be given these knobs."""
        return bool(np.isin(knob, self.knobs).all())

    def blank_memory(self, episodes: int) -> Array:
        """[episodes, size]: a recurrent policy's state before the first step."""
        return np.zeros((episodes, 0), np.float32)

    def label(self, setting: int) -> str:
        """The setting's name in reports."""
        return f"knob = {self.knobs[setting]:.3g}"

    def arrays(self) -> dict[str, Array]:
        """What is stored in weights.safetensors. By default, every field but the task."""
        return {each.name: getattr(self, each.name) for each in fields(self)[1:]}

    def description(self) -> dict[str, Any]:
        """What is stored in family.json, beside the kind and the task."""
        return {}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        """The family whose `description` and `arrays` were stored."""
        return cls(task, **arrays)


def described(family: Family, **beside: Any) -> dict[str, Any]:
    """A family's stored description, with its kind and with other fields that it may not use."""
    ours = {"kind": family.kind} | beside
    description = family.description()
    for name in sorted(ours.keys() & description.keys()):
        if description[name] != ours[name]:
            raise InputError(
                f"{type(family).__name__}.description() has the key '{name}', which budgeted-rl "
                "stores beside it. Give yours another name."
            )
    return ours | description


class ByMultiplier:
    """The knobs of a family whose setting k maximises reward - multipliers[k] @ costs."""

    multipliers: Array  # [settings, costs]

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.multipliers))

    def label(self, setting: int) -> str:
        values = [f"{value:.3g}" for value in np.ravel(self.multipliers[setting])]
        return f"λ = ({', '.join(values)})" if len(values) > 1 else f"λ = {values[0]}"
