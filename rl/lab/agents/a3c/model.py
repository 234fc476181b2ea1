"""The networks as one flat vector, which every worker reads and updates without a lock."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from math import prod
from multiprocessing import RawArray
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from rl.data.files import nested, under
from rl.data.task import Task
from rl.lab.agents.a3c.settings import A3cSettings
from rl.lab.agents.scales import Scales
from rl.models.controllers import NetworkController
from rl.models.network import Network, initial_weights
from rl.types import Array

SPREAD = "log_spread"  # of a Gaussian action, whatever the state


class SharedModel:
    """Weights in shared memory: the copy that a worker receives has the same `arrays`."""

    def __init__(
        self, settings: A3cSettings, task: Task, scales: Scales, rng: np.random.Generator
    ) -> None:
        self.task = task
        self.scales = scales
        tuning = settings.tuning
        actions = len(task.actions)
        body = scales.features.shape_for(settings.hidden, 1, settings.activation, settings.memory)
        # The first network's leading outputs are the actor's, and the last one's last is the value.
        widths = [actions + 1] if settings.shared_body else [actions, 1]
        self.shapes = [replace(body, outputs=width) for width in widths]
        weights = {SPREAD: np.full(actions, np.log(tuning.initial_std), np.float32)}
        for i, shape in enumerate(self.shapes):
            weights |= nested(str(i), initial_weights(shape, rng, tuning.last_layer_gain))
        self._layout = {name: array.shape for name, array in weights.items()}
        size = sum(map(prod, self._layout.values()))
        count = settings.optimizers
        self._sizes = {"weights": (size,), "moments": (count, 2, size), "adam_steps": (count,)}
        self._buffers = {name: RawArray("f", prod(shape)) for name, shape in self._sizes.items()}
        self._counts = RawArray("q", 2 * settings.workers)
        self.arrays["weights"][:] = np.concatenate(list(weights.values()), axis=None)

    def __getstate__(self) -> dict[str, Any]:
        """Only multiprocessing's own pickler hands shared memory to a new process."""
        state = {name: value for name, value in vars(self).items() if name != "arrays"}
        shared = {name: state.pop(name) for name in ("_buffers", "_counts")}
        return state | {"shared": bytes(ForkingPickler.dumps(shared))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(ForkingPickler.loads(state.pop("shared")) | state)

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """Views of the shared `weights`, Adam's `moments` and `adam_steps`."""
        return {
            name: np.ctypeslib.as_array(buffer).reshape(self._sizes[name])
            for name, buffer in self._buffers.items()
        }

    @property
    def counts(self) -> Array:
        """[2, workers]: each one's steps and updates. Only that worker writes its own."""
        return np.frombuffer(memoryview(self._counts), np.int64).reshape(2, -1)

    def named(self, flat: Array) -> dict[str, Array]:
        """Views of a vector like the weights."""
        pieces = np.split(flat, np.cumsum([prod(shape) for shape in self._layout.values()])[:-1])
        return {
            n: p.reshape(shape) for (n, shape), p in zip(self._layout.items(), pieces, strict=True)
        }

    def networks(self, weights: Mapping[str, Array]) -> list[Network]:
        """The actor and the critic, or the one network that is both."""
        return [Network(shape, under(str(i), weights)) for i, shape in enumerate(self.shapes)]

    def controller(self) -> NetworkController:
        """The deterministic policy that takes the likeliest action."""
        networks = self.networks(self.named(self.arrays["weights"].copy()))
        actions = self.task.actions
        value = self.scales.scale * np.eye(self.shapes[-1].outputs)[:, -1:]
        return NetworkController(
            self.scales.features,
            networks[0].outputs_only(np.arange(len(actions))),
            "clipped" if actions.continuous else "greedy",
            critic=networks[-1].combined(value),
        )
