"""Planning for each kind of table that a user may give, and handing it back with the plan."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rl.data.sums import ends_in_sums
from rl.data.task import Task
from rl.data.words import folded
from rl.deploy.plans.blocks import Block, FrameBlock, SheetBlock
from rl.deploy.plans.planning import Planning, making_room, rows_in_a_block
from rl.errors import InputError
from rl.logs.formats import frames
from rl.logs.formats.blocks import in_blocks
from rl.logs.formats.cells import Cells
from rl.logs.formats.sheets import Sheet, as_type, common_type
from rl.logs.formats.total_row import without_sums
from rl.logs.source import Logs
from rl.types import Array

FeatureFunction = Callable[[Any], Any] | None


def planned_frame(
    table: Any, task: Task, planning: Planning, mask: Any, feature_function: FeatureFunction
) -> Any:
    """A table that a program holds, with the plan's columns."""
    is_pandas = isinstance(table, pd.DataFrame) or not frames.is_frame(table)
    whole = pd.DataFrame(table) if is_pandas else frames.as_arrow(table)
    if not len(whole):
        raise InputError("The table has no rows.")

    def rows_between(start: int, end: int) -> pd.DataFrame:
        if is_pandas:
            return whole.iloc[start:end]
        rows = whole[start:end].to_pandas(ignore_metadata=True, integer_object_nulls=True)
        return rows.set_axis(range(start, end))

    def numbers() -> Iterator[Array]:
        for _, column in rows_between(0, len(whole)).items():
            if column.dtype.kind in "iuf":
                yield column.to_numpy(float, na_value=np.nan)

    last = rows_between(len(whole) - 1, len(whole))
    has_sums = ends_in_sums([last.index[0], *last.iloc[0]], numbers())
    count = len(whole) - has_sums
    if mask is not None and np.shape(mask)[:1] != (count,):
        raise InputError(f"The mask must have the shape {count, len(task.actions)}.")
    size = _block_size(task, [*last, *last.index.names])
    ends = [*range(0, max(1, count // size) * size, size), count]
    is_named = bool(task.layout.names) and not isinstance(table, np.ndarray)
    blocks = (
        FrameBlock(task.layout, rows_between(*each), is_named, feature_function)
        for each in pairwise(ends)
    )
    plans = [plan.columns for plan in planning.plans(blocks, mask)]
    added = {name: np.concatenate([plan[name] for plan in plans]) for name in plans[0]}
    planning.notes += ["The last row is a Total of the others, and gets no action."] * has_sums
    renamed = making_room(list(last), task)
    if not is_pandas:
        return frames.as_kind_of(table, frames.with_columns(whole, renamed, added))
    columns = pd.DataFrame(added).reindex(range(len(whole)))
    return whole.rename(columns=renamed).assign(**{n: each.array for n, each in columns.items()})


class StoredTable:
    """A file, a folder or a query's rows, which are read twice: to plan, and to add the plan."""

    def __init__(self, logs: Logs, task: Task) -> None:
        if function := task.feature_function:
            raise InputError(f"This policy sees rows through {function}, so plan a DataFrame.")
        if not (task.layout.names and logs.is_table()):
            raise InputError("This takes a table, and a policy that learned from one.")
        self._logs = replace(logs, observations=task.layout.names)
        self._task = task
        self._types: dict[str, set[Any]] = {}
        self.warnings: dict[str, None] = {}
        self.separator, self.decimal = ",", "."  # of a text file

    def planned(self, planning: Planning, mask: Any = None) -> Iterator[Any]:
        """Arrow tables of one schema, with the cells as they were written and the plan's own."""
        plans = planning.plans(self._blocks(), mask)
        for plan, sheet in zip(plans, self._sheets(), strict=True):
            own = {} if sheet.row_labels is None else {"": sheet.row_labels}
            for key, types in self._types.items():
                own[sheet.names[key]] = as_type(sheet.columns[key], common_type(types))
            renamed = making_room(list(own), self._task)
            yield frames.with_columns(pa.table(own), renamed, plan.columns)

    def _sheets(self) -> Iterator[Sheet]:
        size = _block_size(self._task, list(next(self._logs.pieces()).names))
        blocks = in_blocks(self._logs.pieces(), size)
        for number, sheet in enumerate(blocks):
            is_whole = not number and len(sheet.rows) != size
            yield without_sums(sheet, self._logs.decimal) if is_whole else sheet

    def _blocks(self) -> Iterator[Block]:
        for sheet in self._sheets():
            cells = Cells(sheet, self._logs.decimal)
            yield SheetBlock(self._task.layout, cells)
            self.warnings |= dict.fromkeys([*sheet.warnings, *cells.warnings])
            self.separator = sheet.delimiter.strip() or ","
            self.decimal = "," if sheet.delimiter == ";" and cells.mark != "." else "."
            for key, column in sheet.columns.items():
                is_filled = column.null_count < len(column)
                self._types.setdefault(key, set()).update([column.type] * is_filled)


def _block_size(task: Task, names: list[Any]) -> int:
    has_units = bool(task.unit_key) and folded(task.unit_key) in map(folded, names)
    return rows_in_a_block(task, has_units)
