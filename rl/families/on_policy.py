"""The policies that `mppo` learns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from rl.data.actions import Actions
from rl.data.files import adapter, nested, under
from rl.data.task import Task
from rl.families.base import ByMultiplier, Family, Situation
from rl.families.networks import NetworkWithInputs
from rl.models.controllers import masked_argmax
from rl.models.features import Features
from rl.models.network import Architecture, Network
from rl.types import Array

FREQUENCIES = 1, 2, 4, 8  # of the clock, in cycles per episode
LAST_STRETCH = 25  # steps


@dataclass(frozen=True)
class WaveFeatures(Features):
    """Features for long episodes. The arcsinh tames large numbers, and waves tell times apart."""

    @property
    def width(self) -> int:
        return int(self.scaler.layout.inputs + self.clock.shape[1])

    def __call__(self, rows: Array, step: Array) -> Array:
        return super().__call__(tamed(rows, self.scaler.layout.measured), step)

    @cached_property
    def clock(self) -> Array:
        left = np.arange(self.steps)[::-1, None]
        phases = 2 * np.pi * left / self.steps * FREQUENCIES
        more = np.exp(-left / LAST_STRETCH), np.sin(phases), np.cos(phases)
        return np.hstack([Features(self.scaler, self.steps).clock, *more], dtype=np.float32)


def tamed(rows: Array, measured: int) -> Array:
    """The rows with the arcsinh of their first columns, those that are no categories."""
    rows = rows.astype(np.float32)
    rows[:, :measured] = np.arcsinh(rows[:, :measured])
    return rows


def output_places(actions: Actions) -> tuple[int, list[slice]]:
    """How many of an actor's first outputs are amounts, and where each choice's logits lie."""
    options = actions.options if actions.continuous else np.array([len(actions)])
    amounts = int(np.sum(options == 0))
    ends = np.cumsum([amounts, *options[options > 0]]).tolist()
    return amounts, list(map(slice, ends, ends[1:]))


def best_actions(actions: Actions, outputs: Array, allowed: Array) -> Array:
    """The amounts that an actor's outputs name, and the likeliest option of each choice."""
    if not actions.continuous:
        return masked_argmax(outputs, allowed)
    amounts, choices = output_places(actions)
    numbers = actions.blank(len(outputs))
    numbers[:, actions.options == 0] = outputs[:, :amounts].clip(-1, 1)
    for i, at in zip(np.flatnonzero(actions.options), choices, strict=True):
        numbers[:, i] = (2 * outputs[:, at].argmax(axis=1) + 1) / actions.options[i] - 1
    return numbers


@dataclass(frozen=True)
class OnPolicyFamily(ByMultiplier, Family):
    """One actor for any kind of action. Setting k gives it `conditions[k]` as its last inputs."""

    kind = "on_policy"
    predicts_cost = True

    features: WaveFeatures
    actor: Network
    critic: Network  # the totals to come, less `baseline` and in units of `scales`
    conditions: Array  # [settings, costs]
    multipliers: Array  # what each condition stands for, in the task's own units
    baseline: Array  # [steps, 1 + costs]
    scales: Array  # [settings, 1 + costs]
    means: Array = field(default_factory=lambda: np.zeros(0))  # the same, if a model has any

    def inputs(self, rows: Array, step: Array, knob: Array | int) -> Array:
        """[n, inputs]: the features of rows, [n, width], and then their knobs' conditions."""
        conditions = np.broadcast_to(self.conditions[knob], (len(rows), self.conditions.shape[1]))
        return np.hstack([self.features(rows, step), conditions])

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        outputs = self.actor(self.inputs(now.rows, now.steps, knob))
        return best_actions(self.task.actions, outputs, now.allowed), knob

    def expected(self, now: Situation, knob: Array) -> Array:
        """[episodes, 1 + costs]: the critic's totals, in the task's units."""
        values = self.critic(self.inputs(now.rows, now.steps, knob))
        return (values + self.baseline[self.features.time(now.steps)]) * self.scales[knob]

    def network(self, setting: int) -> NetworkWithInputs:
        """The actor, with this setting's conditions among its inputs."""
        return self.actor, partial(self.inputs, knob=setting)

    def description(self) -> dict[str, Any]:
        shapes = {"actor": self.actor.shape, "critic": self.critic.shape}
        return {"steps": self.features.steps} | shapes

    def arrays(self) -> dict[str, Array]:
        arrays = nested("actor", self.actor.weights) | nested("critic", self.critic.weights)
        arrays |= {"means": self.means} if len(self.means) else {}
        return arrays | self.features.arrays() | {name: getattr(self, name) for name in TABLES}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        actor, critic = (
            Network(adapter(Architecture).validate_python(description[n]), under(n, arrays))
            for n in ("actor", "critic")
        )
        features = WaveFeatures.load(task, arrays, description["steps"])
        tables = {name: arrays[name] for name in (*TABLES, "means") if name in arrays}
        return cls(task, features, actor, critic, **tables)


TABLES = "conditions", "multipliers", "baseline", "scales"
