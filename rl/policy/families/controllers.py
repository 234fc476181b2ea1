"""The policies that most online learners learn: a separate controller for each multiplier."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from rl.data.files import nested, under
from rl.data.task import Task
from rl.errors import InputError
from rl.nets.controllers import Controller, Description, NetworkController
from rl.nets.network import Network
from rl.ops.bellman import REWARD
from rl.policy.families.base import Family
from rl.policy.families.multiplier import MultiplierFamily
from rl.types import Array


@dataclass(frozen=True)
class ControllerFamily(Family):
    """Controller k maximises reward - multipliers[k] * cost. The knob is its number."""

    kind = "controllers"

    multipliers: Array
    controllers: tuple[Controller, ...]

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.multipliers))

    def label(self, setting: int) -> str:
        return f"λ = {self.multipliers[setting]:.3g}"

    def blank_memory(self, episodes: int) -> Array:
        return self.controllers[0].blank_memory(episodes)

    def act(
        self,
        rows: Array,
        step: int,
        allowed: Array,
        knob: Array,
        memory: Array,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        continuous, steps = self.task.actions.continuous, np.full(len(rows), step)
        actions = np.empty(allowed.shape, np.float32) if continuous else np.empty(len(rows), int)
        for k in set(knob.tolist()):
            own = knob == k
            state = memory[own]
            actions[own] = self.controllers[k].act(rows[own], steps[own], allowed[own], state)
            memory[own] = state
        return actions, knob

    def expected(self, rows: Array, step: int, allowed: Array, knob: Array) -> Array:
        """A critic predicts one number, the penalised return, which stands in for the reward."""
        values, steps = np.full((len(rows), 2), np.nan), np.full(len(rows), step)
        for k in set(knob.tolist()):
            own = knob == k
            values[own, REWARD] = self.controllers[k].value(rows[own], steps[own], allowed[own])
        return values

    def network(self, setting: int) -> tuple[Network, Callable[[Array, Array], Array]] | None:
        return self.controllers[setting].network()

    def signature(self) -> list[Array]:
        return [array for each in self.controllers for _, array in sorted(each.arrays().items())]

    def description(self) -> dict[str, Any]:
        return {"controllers": [controller.description() for controller in self.controllers]}

    def arrays(self) -> dict[str, Array]:
        arrays = {"multipliers": self.multipliers}
        for i, controller in enumerate(self.controllers):
            arrays |= nested(f"controller{i}", controller.arrays())
        return arrays

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        described = TypeAdapter(list[Description]).validate_python(description["controllers"])
        controllers = (
            d.load(task, under(f"controller{i}", arrays)) for i, d in enumerate(described)
        )
        return cls(task, arrays["multipliers"], tuple(controllers))


def joined(families: Sequence[Family]) -> Family:
    """One family from those that an online learner trained apart, one for each multiplier."""
    if len(families) == 1:
        return families[0]
    parts = sorted(map(_as_controllers, families), key=lambda part: part.multipliers[0])
    multipliers = np.concatenate([part.multipliers for part in parts])
    controllers = tuple(controller for part in parts for controller in part.controllers)
    return ControllerFamily(parts[0].task, multipliers, controllers)


def _as_controllers(family: Family) -> ControllerFamily:
    match family:
        case ControllerFamily():
            return family
        case MultiplierFamily(q_functions=(q,)):
            actions, (multiplier,) = len(family.task.actions), family.multipliers
            penalised = q.network.combined(np.kron(np.eye(actions), [[1], [-multiplier]]))
            controller = NetworkController(family.features, penalised)
            return ControllerFamily(family.task, family.multipliers, (controller,))
    raise InputError(f"Policies of the kind '{family.kind}' take only one of learner.multipliers.")
