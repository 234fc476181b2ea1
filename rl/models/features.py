"""From observation rows and the clock to a network's inputs, on a scale learned from the data."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rl.data.files import nested, under
from rl.data.observations import Layout
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.models.network import Activation, Architecture, Network, kernels
from rl.types import Array

CLOCK_INPUTS = 3
SILENCING = 1e18  # a spread that leaves nothing of an input, so that no policy drifts with the date
FLOATS_AT_ONCE = 2**21  # 8 MB


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices that bound the memory of work done on `width` numbers per row."""
    size = max(1, FLOATS_AT_ONCE // width)
    return (slice(at, at + size) for at in range(0, rows, size))


@dataclass(frozen=True)
class Scaler:
    """Expands rows, and brings every input to about unit size."""

    layout: Layout
    centre: Array
    spread: Array

    def __call__(self, rows: Array) -> Array:
        """[n, columns] rows to [n, inputs]."""
        inputs = self.layout.expand(rows)
        inputs -= self.centre
        inputs /= self.spread
        return inputs

    def arrays(self) -> dict[str, Array]:
        """What is stored of it."""
        return {"centre": self.centre, "spread": self.spread}


def fit_scaler(batch: Transitions) -> Scaler:
    """Standardise by the mean and the deviation of a sample of the batch's observations."""
    layout = batch.task.layout
    stride = max(1, len(batch) * max(1, layout.measured) // (4 * FLOATS_AT_ONCE))
    sample = np.concatenate([batch.observation[::stride], batch.next_observation[::stride]])
    sample = sample[:, : layout.measured].astype(np.float64)
    centre = sample.mean(axis=0)
    spread = sample.std(axis=0)
    # A rare flag or a nearly still pixel would become huge if scaled by its own spread.
    spread[np.isin(sample, (0, 1)).all(axis=0)] = 1
    start = 0
    for count, size in layout.images:
        pixels = slice(start, start + count * size)
        spread[pixels] = np.ptp(sample[:, pixels]) / 2
        start = pixels.stop
    constant = np.ptp(sample, axis=0) == 0
    spread[constant] = np.maximum(spread, np.abs(centre))[constant]
    spread[spread == 0] = 1
    spread[batch.time_stamps] = SILENCING
    one_hots = (0, layout.inputs - layout.measured)
    centre = np.pad(centre, one_hots)
    spread = np.pad(spread, one_hots, constant_values=1)
    return Scaler(layout, centre.astype(np.float32), spread.astype(np.float32))


@dataclass(frozen=True)
class Features:
    """A network's inputs: the scaled or encoded observation, and then the clock."""

    scaler: Scaler
    steps: int  # how many times the clock tells apart; 1 for a task without one
    encoder: Network | None = None  # the autoencoder's, for `features=latent`

    @property
    def width(self) -> int:
        """The number of inputs."""
        state = self.encoder.shape.outputs if self.encoder else self.scaler.layout.inputs
        return state + CLOCK_INPUTS

    @property
    def images(self) -> tuple[tuple[int, int], ...]:
        """The leading inputs that are images, as in `Architecture`."""
        return () if self.encoder else self.scaler.layout.images

    def shape_for(
        self, hidden: tuple[int, ...], outputs: int, activation: Activation, memory: int = 0
    ) -> Architecture:
        """The shape of a network that takes these inputs."""
        return Architecture(self.width, hidden, outputs, activation, self.images, memory)

    def arrays(self) -> dict[str, Array]:
        """What is stored of it."""
        encoder = nested("encoder", self.encoder.weights if self.encoder else {})
        return nested("scaler", self.scaler.arrays()) | encoder

    @classmethod
    def load(
        cls, task: Task, arrays: Mapping[str, Array], steps: int, shape: Architecture | None = None
    ) -> Self:
        """The inverse of `arrays`. `shape` is that of any encoder."""
        encoder = Network(shape, under("encoder", arrays)) if shape else None
        return cls(Scaler(task.layout, **under("scaler", arrays)), steps, encoder)

    def time(self, step: Array) -> Array:
        """[n] steps of an episode, as rows of the clock."""
        return np.minimum(step, self.steps - 1)

    def __call__(self, rows: Array, step: Array) -> Array:
        """[n, columns] rows at [n] steps to [n, width] inputs."""
        time = self.time(step)
        if self.encoder:
            return np.hstack([self.encoder(self.scaler(rows)), self.clock[time]])
        return kernels().scaled(rows, *self.packed, time)

    @cached_property
    def clock(self) -> Array:
        """[steps, 3]. Values change fastest just before the horizon, so two inputs show that."""
        left = np.arange(self.steps, dtype=np.float32)[::-1]
        return np.column_stack([1.5 - 3 * left / self.steps, np.exp(-left), np.exp(-left / 3)])

    @cached_property
    def packed(self) -> tuple[Array, ...]:
        """What the compiled loop takes."""
        scaler = self.scaler
        return np.array(scaler.layout.counts, np.int64), scaler.centre, scaler.spread, self.clock


def clock_steps(batch: Transitions) -> int:
    """How many time steps the clock of this batch must tell apart."""
    return 1 if batch.task.continuing else batch.task.horizon or batch.longest


def plain_features(task: Task) -> Features:
    """For a learner that has no data yet. Only images of bytes are scaled, to run from 0 to 1."""
    layout = task.layout
    sizes = [255 if p.kind == "image" and p.is_bytes else 1 for p in layout.parts]
    spread = np.repeat(sizes, [sum(p.counts) or p.columns for p in layout.parts])
    scaler = Scaler(layout, np.zeros(layout.inputs, np.float32), spread.astype(np.float32))
    return Features(scaler, 1 if task.continuing else task.horizon or 1)


def fit_features(batch: Transitions) -> Features:
    """Features that are scaled to this batch."""
    return Features(fit_scaler(batch), clock_steps(batch))
