"""A replay buffer of whole episodes, and n-step returns from it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.types import Array

KEPT_WHEN_FULL = 0.9  # moving rows is slow, so make room for many episodes at once


class Returns(NamedTuple):
    signals: Array  # [n, 1 + costs]: the discounted reward and costs of the steps taken
    discount: Array  # on what follows them; 0 after an end
    last: Array  # the row of the last step taken


def n_step_returns(
    batch: Transitions, rows: Array, steps: int, gamma: float, most: Array | None = None
) -> Returns:
    """The returns over `steps` steps from each row, or its own `most`, or to its episode's end."""
    ahead = rows[:, None] + np.arange(steps)
    within = np.minimum(ahead, len(batch) - 1)
    taken = (ahead == within) & (batch.episode[within] == batch.episode[rows, None])
    if most is not None:
        taken &= np.arange(steps) < most[:, None]
    weights, count = taken * gamma ** np.arange(steps), taken.sum(axis=1)
    signals = [(weights * signal[within]).sum(axis=1) for signal in (batch.reward, *batch.cost.T)]
    last = rows + count - 1
    return Returns(np.column_stack(signals), gamma**count * ~batch.ended[last], last)


class ReplayBuffer:
    def __init__(self, task: Task, capacity: int) -> None:
        self._task, self._capacity, self._size = task, capacity, 0
        self._columns: dict[str, Array] = {}

    def __len__(self) -> int:
        return self._size

    @property
    def batch(self) -> Transitions:
        """A view, which holds until the next `add`."""
        return Transitions(self._task, **{k: c[: self._size] for k, c in self._columns.items()})

    @property
    def count(self) -> int:
        """How many episodes it holds."""
        return int(self._columns["episode"][self._size - 1]) + 1 if self._size else 0

    def episodes_in(self, steps: float) -> int:
        """How many episodes of the mean length so far make up so many steps."""
        return max(1, int(steps * self.count / max(1, len(self))))

    def add(self, episodes: Transitions) -> None:
        if self._size and self._size + len(episodes) > self._capacity:
            self._forget(self._size + len(episodes) - int(KEPT_WHEN_FULL * self._capacity))
        first, end = self.count, self._size + len(episodes)
        for name, values in episodes.columns().items():
            column = self._columns.get(name, values[:0])
            if len(column) < end:
                room = max(end, min(2 * end, self._capacity)) - self._size
                spare = np.empty_like(values, shape=(room, *values.shape[1:]))
                column = self._columns[name] = np.concatenate([column[: self._size], spare])
            column[self._size : end] = values + first if name == "episode" else values
        self._size = end

    def episodes(self, numbers: Array) -> Transitions:
        """The episodes with these numbers, which may repeat, in this order and numbered anew."""
        batch = self.batch
        starts = batch.episode.searchsorted(numbers)
        lengths = batch.episode.searchsorted(numbers, side="right") - starts
        rows = np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)
        return replace(batch.take(rows), episode=np.repeat(np.arange(len(numbers)), lengths))

    def state(self) -> dict[str, Array]:
        return self.batch.columns() if self._size else {}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._size = 0
        if state:
            self.add(Transitions(self._task, **state))

    def _forget(self, rows: int) -> None:
        """At least this many of the oldest rows, in whole episodes."""
        episode = self.batch.episode
        gone = episode[min(rows, self._size) - 1] + 1
        start = int(np.searchsorted(episode, gone))
        self._size -= start
        for column in self._columns.values():
            column[: self._size] = column[start : start + self._size]
        self._columns["episode"][: self._size] -= gone
