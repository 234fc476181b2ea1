"""The policies that most online learners learn: a separate controller for each multiplier."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rl.data.files import adapter, nested, under
from rl.data.task import Task
from rl.errors import InputError
from rl.families.base import ByMultiplier, Family, Situation
from rl.models.controllers import Controller, Description
from rl.models.network import Network
from rl.ops.bellman import REWARD
from rl.types import Array


@dataclass(frozen=True)
class ControllerFamily(ByMultiplier, Family):
    """Controller k maximises reward - multipliers[k] * cost. The knob is its number."""

    kind = "controllers"

    multipliers: Array
    controllers: tuple[Controller, ...]

    def blank_memory(self, episodes: int) -> Array:
        return self.controllers[0].blank_memory(episodes)

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        actions = self.task.actions.blank(len(knob))
        for k in set(knob.tolist()):
            own = now.take(at := knob == k)
            actions[at] = self.controllers[k].act(own.rows, own.steps, own.allowed, own.memory)
            if now.memory is not None:
                now.memory[at] = own.memory
        return actions, knob

    def expected(self, now: Situation, knob: Array) -> Array:
        """A critic predicts one number, the penalised return, which stands in for the reward."""
        values = np.full((len(knob), 2), np.nan)
        for k in set(knob.tolist()):
            own = now.take(at := knob == k)
            values[at, REWARD] = self.controllers[k].value(own.rows, own.steps, own.allowed)
        return values

    def network(self, setting: int) -> tuple[Network, Callable[[Array, Array], Array]] | None:
        return self.controllers[setting].network()

    def as_controllers(self) -> list[tuple[Array, Controller]]:
        return list(zip(self.multipliers, self.controllers, strict=True))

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
        described = adapter(list[Description]).validate_python(description["controllers"])
        controllers = (
            d.load(task, under(f"controller{i}", arrays)) for i, d in enumerate(described)
        )
        return cls(task, arrays["multipliers"], tuple(controllers))


def joined(families: Sequence[Family]) -> Family:
    """One family from those that an online learner trained apart, one for each multiplier."""
    if len(families) == 1:
        return families[0]
    if not all(parts := [family.as_controllers() for family in families]):
        kind = families[0].kind
        raise InputError(f"Policies of the kind '{kind}' take only one of learner.multipliers.")
    pairs = sorted((pair for part in parts for pair in part), key=lambda pair: pair[0].tolist())
    multipliers, controllers = zip(*pairs, strict=True)
    return ControllerFamily(families[0].task, np.array(multipliers), controllers)
