"""Recording what networks hold at each step of a policy's episodes, with a label from `info`."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from rl.envs.base import Simulator
from rl.kinds import Array
from rl.nets.autoencoder import Autoencoder
from rl.nets.controllers import NetworkController
from rl.nets.network import NUMPY, Network, initial_weights, last_hidden
from rl.ops.seeds import derive, stream
from rl.policy.players import Player, Strategy
from rl.policy.rollout import roll_out
from rl.policy.team import Family, Team

MAX_CLASSES = 10
MAX_FLOATS = 50_000_000  # for each network; fewer episodes are recorded where they would pass it


@dataclass(frozen=True)
class Tap:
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


def taps_of(
    family: Family, setting: int, autoencoder: Autoencoder | None, seed: int
) -> dict[str, Tap]:
    """The network behind a setting, the same one untrained, and the autoencoder's code."""
    if not isinstance(family, Team):
        last = len(family.q_functions) - 1  # only `ftq` has several: one for each setting
        tap = Tap(family.q_functions[min(setting, last)].network, family.features)
    elif isinstance(controller := family.controllers[setting], NetworkController):
        tap = Tap(controller.actor, controller.inputs)
    else:
        return {}
    weights = initial_weights(tap.network.shape, stream(seed, "untrained"))
    taps = {"policy": tap, "untrained": replace(tap, network=replace(tap.network, weights=weights))}
    if autoencoder:
        taps["autoencoder"] = Tap(autoencoder.encoder, lambda x, _: autoencoder.scaler(x), True)
    return taps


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
    taps: Mapping[str, Tap]
    key: str  # of the label, in `info`
    steps: int  # from each episode's start

    def record(self, strategy: Strategy, episodes: int, seed: int) -> Recording:
        shapes = [tap.network.shape for tap in self.taps.values()]
        width = max(max(2 * s.memory, *(s.hidden or [s.inputs])) for s in shapes)
        episodes = min(episodes, max(1, MAX_FLOATS // (width * self.steps)))
        notes: list[dict[str, Array]] = []
        for first in range(0, episodes, size := self.simulator.capacity):
            noting = partial(_Noting, self, strategy, notes, first)
            roll_out(self.simulator, noting, min(size, episodes - first), derive(seed, first))
        columns = {name: np.concatenate([note[name] for note in notes]) for name in notes[0]}
        known = np.array([value is not None and value == value for value in columns["label"]])
        episode, step, label = (columns.pop(name)[known] for name in ("episode", "step", "label"))
        return Recording(episode, step, classes(label), {k: v[known] for k, v in columns.items()})


class _Noting:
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
        self._running, self._step = first + np.arange(episodes), 0
        self._memories = {k: tap.network.blank_memory(episodes) for k, tap in recorder.taps.items()}

    def choose(self, rows: Array, allowed: Array) -> Array:
        recorder, step = self._recorder, np.full(len(rows), self._step)
        if self._step < recorder.steps:
            label = recorder.simulator.info().get(recorder.key, np.full(len(rows), None))
            states = {k: tap(rows, step, self._memories[k]) for k, tap in recorder.taps.items()}
            about = {"episode": self._running, "step": step, "label": label.astype(object)}
            self._notes.append(about | states)
        self._step += 1
        return self._player.choose(rows, allowed)

    def keep(self, running: Array) -> None:
        self._player.keep(running)
        self._running = self._running[running]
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
