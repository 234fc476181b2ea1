"""Recording what networks hold at each step of a policy's episodes, with a label from `info`."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from rl.envs.base import Simulator
from rl.families.base import Family
from rl.families.networks import network_of
from rl.models.autoencoder import Autoencoder
from rl.models.network import NUMPY, Network, initial_weights, last_hidden
from rl.ops.seeds import derive, stream
from rl.rollouts.players import Observer, Player, Strategy
from rl.rollouts.runner import Runner
from rl.types import Array

MAX_CLASSES = 10
MAX_FLOATS = 50_000_000  # for each network; fewer episodes are recorded where they would pass it


@dataclass(frozen=True)
class StateReader:
    """Reads a network's memory or, where it has none, its last hidden layer or its `code`."""

    network: Network
    inputs: Callable[[Array, Array], Array]  # from observation rows and steps
    code: bool = False

    def __call__(self, rows: Array, step: Array, memory: Array) -> Array:
        network, x = self.network, self.inputs(rows, step)
        if not (self.code or network.shape.memory):
            return last_hidden(network.shape, network.weights, x, NUMPY)
        outputs = network(x, memory)
        return outputs if self.code else memory.copy()


def state_readers(
    family: Family, setting: int, autoencoder: Autoencoder | None, seed: int
) -> dict[str, StateReader]:
    """The network behind a setting, the same one untrained, and the autoencoder's code."""
    if not (found := network_of(family, setting)):
        return {}
    reader = StateReader(*found)
    weights = initial_weights(reader.network.shape, stream(seed, "untrained"))
    readers = {
        "policy": reader,
        "untrained": replace(reader, network=replace(reader.network, weights=weights)),
    }
    if autoencoder:
        readers["autoencoder"] = StateReader(
            autoencoder.encoder, lambda x, _: autoencoder.scaler(x), True
        )
    return readers


@dataclass(frozen=True)
class Recording:
    """A row for each step that had a label."""

    episode: Array
    step: Array
    label: Array
    states: dict[str, Array]  # by network


@dataclass(frozen=True)
class Recorder:
    simulator: Simulator
    readers: Mapping[str, StateReader]
    key: str  # of the label, in `info`
    steps: int  # from each episode's start

    def record(self, strategy: Strategy, episodes: int, seed: int) -> Recording:
        shapes = [reader.network.shape for reader in self.readers.values()]
        width = max(max(2 * s.memory, *(s.hidden or [s.inputs])) for s in shapes)
        episodes = min(episodes, max(1, MAX_FLOATS // (width * self.steps)))
        notes: list[dict[str, Array]] = []
        for first in range(0, episodes, size := self.simulator.capacity):
            recording = partial(_RecordingPlayer, self, strategy, notes, first)
            Runner.on(self.simulator).play_batch(
                recording, min(size, episodes - first), derive(seed, first)
            )
        columns = {name: np.concatenate([note[name] for note in notes]) for name in notes[0]}
        known = np.array([value is not None and value == value for value in columns["label"]])
        episode, step, label = (columns.pop(name)[known] for name in ("episode", "step", "label"))
        return Recording(episode, step, classes(label), {k: v[known] for k, v in columns.items()})


class _RecordingPlayer:
    def __init__(
        self,
        recorder: Recorder,
        strategy: Strategy,
        notes: list[dict[str, Array]],
        first: int,
        episodes: int,
        rng: np.random.Generator,
    ) -> None:
        self._recorder, self._notes = recorder, notes
        self._player: Player = strategy(episodes, rng)
        self._episode, self._step = first + np.arange(episodes), 0
        self._memories = {
            k: reader.network.blank_memory(episodes) for k, reader in recorder.readers.items()
        }

    def watch(self, observer: Observer) -> None:
        self._player.watch(observer)

    def choose(self, rows: Array, allowed: Array) -> Array:
        recorder, step = self._recorder, np.full(len(rows), self._step)
        if self._step < recorder.steps:
            label = recorder.simulator.info().get(recorder.key, np.full(len(rows), None))
            states = {
                k: reader(rows, step, self._memories[k]) for k, reader in recorder.readers.items()
            }
            about = {"episode": self._episode, "step": step, "label": label.astype(object)}
            self._notes.append(about | states)
        self._step += 1
        return self._player.choose(rows, allowed)

    def keep(self, running: Array, cost: Array) -> None:
        self._player.keep(running, cost)
        self._episode = self._episode[running]
        self._memories = {name: memory[running] for name, memory in self._memories.items()}


def classes(labels: Array) -> Array:
    """Names for a few classes: many numbers become quartiles, and rare words become `other`."""
    words = np.array([str(label) for label in labels], object)
    if len(counts := Counter(words)) <= MAX_CLASSES:
        return words
    if any(isinstance(label, str) for label in labels):
        usual = [word for word, _ in counts.most_common(MAX_CLASSES - 1)]
        return np.where(np.isin(words, usual), words, "other")
    numbers = labels.astype(float)
    cuts = np.unique(np.quantile(numbers, [0.25, 0.5, 0.75], method="lower"))
    inner = [f"{low:.4g} to {high:.4g}" for low, high in pairwise(cuts)]
    names = np.array([f"up to {cuts[0]:.4g}", *inner, f"over {cuts[-1]:.4g}"], object)
    return names[cuts.searchsorted(numbers)]
