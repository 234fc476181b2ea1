"""A batch of transitions, and its Parquet form."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from rl.data.files import from_json, reading, replacing, to_json
from rl.data.observations import Layout
from rl.data.task import NO_COLUMNS, Task
from rl.ops.clusters import Sampling
from rl.types import Array

VALUES_AT_ONCE = 2**20
FAIR_SAMPLE = 50  # episodes
REFERENCE_STEPS, REFERENCE_VALUES = 10_000, 2**21  # they keep a policy's folder small


@dataclass(frozen=True)
class Transitions:
    """One row per step, sorted by episode and then by step. Episodes are numbered from 0."""

    task: Task
    episode: Array
    step: Array
    observation: Array  # rows of `task.layout`
    allowed: Array  # [n, actions]
    action: Array
    reward: Array
    cost: Array  # [n, costs]
    next_observation: Array
    next_allowed: Array
    ended: Array  # a true end. An episode that stops without one was cut, and bootstraps.
    propensity: Array | None = None  # the probability that the logged action had, where it is known
    unit: Array | None = None  # the customer or shop, where one has many episodes

    # The rest are for one decision per row.
    weight: Array | None = None  # how many members of the population each row stands for
    dose: Array | None = None  # where the logged amount lies among the actions, as a fraction
    outcomes: Array | None = None  # [n, actions]: every action's reward, where all are known
    outcome_costs: Array | None = None  # and likewise its cost
    adjustment: Array | None = None  # rows of `task.adjustment`, which no policy sees
    # [n, columns]: strata of unused columns, which may have swayed the action or followed from it.
    confounders: Array | None = None

    def __len__(self) -> int:
        return len(self.step)

    @property
    def episodes(self) -> int:
        return int(self.episode[-1]) + 1

    @property
    def longest(self) -> int:
        return int(self.step.max()) + 1

    @property
    def last(self) -> Array:
        """Which rows close an episode, by an end or a cut."""
        return np.append(np.diff(self.episode) != 0, True)

    @property
    def is_stratified(self) -> bool:
        """Whether it is a trial in which an action's probability differs between its parts."""
        if self.task.propensities != "randomised" or self.propensity is None:
            return False
        return len(np.unique(self.action + 0.5 * self.propensity)) > len(np.unique(self.action))

    @property
    def time_stamps(self) -> list[int]:
        """The columns of moments that advance within episodes. In use they lie past the logs."""
        moments = self.task.layout.moments
        return [i for i in moments if (self.observation[:, i] != self.next_observation[:, i]).any()]

    @property
    def signals(self) -> Array:
        """[n, 1 + costs]: the reward, and then each cost."""
        return np.column_stack([self.reward, self.cost])

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.unit, self.weight)

    def adjusted(self) -> "Transitions":
        """The rows as the estimates see them, with any columns for adjustment as observations."""
        if self.adjustment is None:
            return self
        own, more = self.task.layout, self.task.adjustment
        pieces = own.pieces(self.observation) | more.pieces(self.adjustment)
        layout, rows = Layout.joined(pieces, own.names + more.names)
        task = replace(self.task, layout=layout, adjustment=NO_COLUMNS)
        return replace(self, task=task, observation=rows, next_observation=rows, adjustment=None)

    def representative(self, count: int) -> "Transitions":
        """The first rows of a shuffled batch or, if it has weights, so many drawn by those."""
        if self.weight is None:
            return self.take(np.s_[:count])
        count, ends = min(count, len(self)), np.cumsum(self.weight)
        drawn = self.take(np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1]))
        return replace(drawn, episode=np.arange(count), weight=None)

    def penalised(self, multiplier: float) -> Array:
        """The reward less so many times the cost."""
        return self.reward - multiplier * self.cost.sum(axis=1)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.columns().values())

    def columns(self) -> dict[str, Array]:
        every = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "task"}
        return {name: column for name, column in every.items() if column is not None}

    def take(self, rows: Array | slice) -> "Transitions":
        return Transitions(self.task, **{name: c[rows] for name, c in self.columns().items()})

    def whole_episodes(self, rows: Array) -> "Transitions":
        """Like `take`, for rows that are whole episodes. They are numbered from 0 again."""
        taken = self.take(rows)
        return replace(taken, episode=np.cumsum(np.diff(taken.episode, prepend=-1) != 0) - 1)

    def totals(self, signal: Array, discount: float = 1.0) -> Array:
        """The discounted sum of a per-step signal over each episode."""
        if signal.ndim == 2:
            return np.column_stack([self.totals(column, discount) for column in signal.T])
        return np.bincount(self.episode, signal * discount**self.step)

    def to_come(self, signals: Array, discounts: Array | float = 1.0) -> Array:
        """The discounted sums of [n, signals] from each step to the end of its episode."""
        sums, rows = signals.astype(float), np.flatnonzero(self.last)
        while len(rows := rows[self.step[rows] > 0] - 1):
            sums[rows] += discounts * sums[rows + 1]
        return sums

    def held_out(self) -> Array:
        """Which rows belong to every tenth episode, the ones kept back to check a fit."""
        return self.episode % 10 == 9


# It makes one pass over rows that need not fit in memory together, a block at a time.
FurtherRows = Callable[[], Iterator[Transitions]]


def concatenate(batches: Sequence[Transitions]) -> Transitions:
    """Join batches, numbering their episodes on from each other."""
    columns = {
        name: np.concatenate([getattr(batch, name) for batch in batches])
        for name in batches[0].columns()
    }
    firsts = np.cumsum([0, *(batch.episodes for batch in batches[:-1])])
    columns["episode"] += np.repeat(firsts, [len(batch) for batch in batches])
    return Transitions(batches[0].task, **columns)


def thinned(batch: Transitions, steps: int) -> Transitions:
    """About so many steps, as whole episodes spread over the batch, or the starts of long ones."""
    stride = min(-(-len(batch) // steps), max(1, batch.episodes // FAIR_SAMPLE))
    longest = max(2, 3 * steps * stride // batch.episodes)
    return batch.whole_episodes((batch.episode % stride == 0) & (batch.step < longest))


def reference_from(held_out: Transitions) -> Transitions:
    """The sample that is stored with a policy, against which drift is judged."""
    held_out = replace(held_out.representative(len(held_out)), adjustment=None, confounders=None)
    return thinned(
        held_out, min(REFERENCE_STEPS, REFERENCE_VALUES // held_out.observation.shape[1])
    )


def write_transitions(path: Path, batch: Transitions) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = {
        name: pa.FixedSizeListArray.from_arrays(c.ravel(), c.shape[1]) if c.ndim == 2 else c
        for name, c in batch.columns().items()
    }
    table = pa.table(columns, metadata={"task": to_json(batch.task)})
    group = max(1, 4 * VALUES_AT_ONCE // batch.observation.shape[1])
    with replacing(path) as partial:
        pq.write_table(table, partial, group, compression="zstd")


def holds_transitions(path: Path) -> bool:
    """Whether `write_transitions` wrote this file."""
    import pyarrow.parquet as pq

    if path.suffix != ".parquet":
        return False
    with reading(path):
        return b"format_version" in (pq.read_schema(path).metadata or {}).get(b"task", b"")


def read_transitions(path: Path) -> Transitions:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def array(column: "pa.Array") -> Array:
        if pa.types.is_fixed_size_list(column.type):
            return array(column.flatten()).reshape(len(column), -1)
        return np.asarray(column.to_numpy(zero_copy_only=False))

    # A piece at a time, since decoding a column takes several times its own size.
    with reading(path), pq.ParquetFile(path) as file:
        task = from_json(Task, file.schema_arrow.metadata[b"task"], path)
        rows, columns = file.metadata.num_rows, dict[str, Array]()
        for name, kind in zip(file.schema_arrow.names, file.schema_arrow.types, strict=True):
            at, size = 0, max(1, VALUES_AT_ONCE // getattr(kind, "list_size", 1))
            for piece in file.iter_batches(size, columns=[name], use_threads=False):
                values = array(piece.column(0))
                if not at:
                    columns[name] = np.empty((rows, *values.shape[1:]), values.dtype)
                columns[name][at : (at := at + len(values))] = values
        return Transitions(task, **columns | {"cost": columns["cost"].reshape(rows, -1)})
