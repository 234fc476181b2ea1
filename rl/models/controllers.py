"""A controller is one deterministic policy from an online learner, with no estimate of its cost."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from rl.data.files import nested, under
from rl.data.task import Task
from rl.models.features import Features
from rl.models.network import Architecture, Network
from rl.types import Array

# How outputs become an action: the best allowed one, or numbers brought within -1 to 1.
Output = Literal["greedy", "clipped", "squashed"]

INPUT_CLIP = 10.0  # in standard deviations; Stable-Baselines3's default for normalised inputs


def masked_argmax(values: Array, allowed: Array) -> Array:
    """[n]: the allowed action of greatest value, where both arguments are [n, actions]."""
    return np.where(allowed, values, -np.inf).argmax(axis=1)


@dataclass(frozen=True)
class NetworkController:
    """A policy that is an actor network, or is greedy for a Q-network."""

    features: Features
    actor: Network
    output: Output = "greedy"
    limit: float | None = None  # on a continuous output, before it is squashed
    critic: Network | None = None  # without one, the actor's outputs are action values
    normalisation: Array | None = None  # [2, inputs]: each one's mean and standard deviation

    def inputs(self, rows: Array, step: Array) -> Array:
        """[n, columns] rows at [n] steps to the networks' [n, inputs]."""
        inputs = self.features(rows, step)
        if self.normalisation is None:
            return inputs
        mean, deviation = self.normalisation
        return np.clip((inputs - mean) / deviation, -INPUT_CLIP, INPUT_CLIP).astype(np.float32)

    def blank_memory(self, episodes: int) -> Array:
        """[episodes, width]: the memory at the start of an episode."""
        return self.actor.blank_memory(episodes)

    def act(self, rows: Array, step: Array, allowed: Array, memory: Array | None = None) -> Array:
        """[n] or [n, parts] actions, for n rows, steps and masks. It updates `memory` in place."""
        outputs = self.actor(self.inputs(rows, step), memory)
        if self.output == "greedy":
            return masked_argmax(outputs, allowed)
        if self.limit:
            outputs = np.clip(outputs, -self.limit, self.limit)
        return np.tanh(outputs) if self.output == "squashed" else np.clip(outputs, -1, 1)

    def value(self, rows: Array, step: Array, allowed: Array) -> Array:
        """[n]: its estimate of the penalised return, from a blank memory."""
        inputs = self.inputs(rows, step)
        if self.critic is None:
            return np.where(allowed, self.actor(inputs), -np.inf).max(axis=1)
        if self.critic.shape.inputs > inputs.shape[1]:
            inputs = np.hstack([inputs, self.act(rows, step, allowed)])
        return self.critic(inputs)[:, 0]

    def network(self) -> tuple[Network, Callable[[Array, Array], Array]]:
        """The actor, and the function that gives its inputs."""
        return self.actor, self.inputs

    def description(self) -> "_NetworkDescription":
        """What loading needs, beside the arrays."""
        critic = self.critic.shape if self.critic else None
        return _NetworkDescription(
            self.features.steps, self.actor.shape, self.output, self.limit, critic
        )

    def arrays(self) -> dict[str, Array]:
        """What is stored of it, beside its `description`."""
        arrays = nested("actor", self.actor.weights)
        arrays |= nested("critic", self.critic.weights if self.critic else {})
        if self.normalisation is not None:
            arrays["normalisation"] = self.normalisation
        return arrays | self.features.arrays()


@dataclass(frozen=True)
class _NetworkDescription:
    steps: int
    actor: Architecture
    output: Output
    limit: float | None
    critic: Architecture | None

    def load(self, task: Task, arrays: Mapping[str, Array]) -> NetworkController:
        return NetworkController(
            Features.load(task, arrays, self.steps),
            Network(self.actor, under("actor", arrays)),
            self.output,
            self.limit,
            Network(self.critic, under("critic", arrays)) if self.critic else None,
            arrays.get("normalisation"),
        )


@dataclass(frozen=True)
class TableController:
    """A table of action values. Those of a state that training never reached are all 0."""

    states: Array  # rows
    q: Array  # [states, times, actions]; time t has t steps to follow, and the last any more
    horizon: int

    @cached_property
    def _numbers(self) -> dict[bytes, int]:
        return {row.tobytes(): i for i, row in enumerate(self.states)}

    def action_values(self, rows: Array, step: Array) -> Array:
        """[n, actions], for [n, columns] rows at [n] steps."""
        state = np.array([self._numbers.get(row.tobytes(), -1) for row in rows])
        time = np.clip(self.horizon - 1 - step, 0, self.q.shape[1] - 1)
        return np.where(state[:, None] < 0, 0, self.q[state, time])

    def blank_memory(self, episodes: int) -> Array:
        """[episodes, width]: the memory at the start of an episode."""
        return np.zeros((episodes, 0), np.float32)

    def act(self, rows: Array, step: Array, allowed: Array, memory: Array | None = None) -> Array:
        """[n] or [n, parts] actions, for n rows, steps and masks. It updates `memory` in place."""
        return masked_argmax(self.action_values(rows, step), allowed)

    def value(self, rows: Array, step: Array, allowed: Array) -> Array:
        """[n]: its estimate of the penalised return."""
        return np.where(allowed, self.action_values(rows, step), -np.inf).max(axis=1)

    def network(self) -> None:
        """A table has none."""
        return None

    def description(self) -> "_TableDescription":
        """What loading needs, beside the arrays."""
        return _TableDescription(self.horizon)

    def arrays(self) -> dict[str, Array]:
        """What is stored of it, beside its `description`."""
        return {"states": self.states, "q": self.q}


@dataclass(frozen=True)
class _TableDescription:
    horizon: int

    def load(self, task: Task, arrays: Mapping[str, Array]) -> TableController:
        return TableController(arrays["states"], arrays["q"], self.horizon)


Controller = NetworkController | TableController
Description = _NetworkDescription | _TableDescription
