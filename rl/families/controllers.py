"""The policies that most online learners learn: a separate controller for each multiplier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from rl.data.files import adapter, nested, under
from rl.data.task import Task
from rl.errors import InputError
from rl.families.base import ByMultiplier, Family, Situation
from rl.families.networks import NetworkWithInputs
from rl.families.protocols import offered
from rl.models.controllers import Controller, Description
from rl.ops.bellman import REWARD
from rl.types import Array


@runtime_checkable
class HasControllers(Protocol):
    """A family that can be joined with others that were trained for other multipliers."""

    def as_controllers(self) -> list[tuple[Array, Controller]]:
        """Each multiplier, [costs], with a controller that plays it."""


@dataclass(frozen=True)
class ControllerFamily(ByMultiplier, Family):
    """Controller k maximises reward - multipliers[k] * cost. The knob is its number."""

    kind = "controllers"
    predicts_cost = False

    multipliers: Array
    controllers: tuple[Controller, ...]

    def blank_memory(self, episodes: int) -> Array:
        return self.controllers[0].blank_memory(episodes)

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        actions = self.task.actions.blank(len(knob))
        for setting in set(knob.tolist()):
            episodes = knob == setting
            share = now.take(episodes)
            controller = self.controllers[setting]
            actions[episodes] = controller.act(share.rows, share.steps, share.allowed, share.memory)
            if now.memory is not None:
                now.memory[episodes] = share.memory
        return actions, knob

    def expected(self, now: Situation, knob: Array) -> Array:
        """A critic predicts one number, the penalised return, which stands in for the reward."""
        values = np.full((len(knob), 2), np.nan)
        for setting in set(knob.tolist()):
            episodes = knob == setting
            share = now.take(episodes)
            controller = self.controllers[setting]
            values[episodes, REWARD] = controller.value(share.rows, share.steps, share.allowed)
        return values

    def network(self, setting: int) -> NetworkWithInputs | None:
        """The network of the setting's controller, unless that is a table."""
        return self.controllers[setting].network()

    def as_controllers(self) -> list[tuple[Array, Controller]]:
        """Each multiplier, [costs], with its controller."""
        return list(zip(self.multipliers, self.controllers, strict=True))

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
    pairs: list[tuple[Array, Controller]] = []
    for family in families:
        joinable = offered(family, HasControllers)
        if not joinable:
            raise InputError(
                f"Policies of the kind '{family.kind}' take only one of learner.multipliers."
            )
        pairs += joinable.as_controllers()
    pairs.sort(key=lambda pair: pair[0].tolist())
    multipliers, controllers = zip(*pairs, strict=True)
    return ControllerFamily(families[0].task, np.array(multipliers), controllers)
