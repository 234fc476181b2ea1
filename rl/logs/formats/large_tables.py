"""One decision per row, at any size: a sample to learn from, and the other rows in blocks."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from rl.data.observations import Layout
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.data.words import folded
from rl.envs.base import LoggedData
from rl.logs.formats.blocks import Draw
from rl.logs.formats.cells import Cells
from rl.logs.formats.logged_actions import read_actions
from rl.logs.formats.observed import rows_in, taking_new_names
from rl.logs.formats.roles import roles_in
from rl.logs.formats.sheets import Sheet
from rl.logs.formats.tables import cells_to_read, read_decisions, with_numbered_actions
from rl.logs.matching import action_numbers
from rl.logs.settings import ReadOptions
from rl.types import Array

Pieces = Callable[[], Iterator[Sheet]]


def with_further_rows(
    sample: LoggedData, draw: Draw, pieces: Pieces, options: ReadOptions
) -> LoggedData:
    """The sample of a large table, which can stream the other rows if those may be evidence."""
    batch = sample.batch
    counts = f"The table has {draw.rows:,} rows, and a random {len(batch):,} are learned from"
    if obstacle := _obstacle(batch, draw, options):
        warning = f"{counts} and judged by. The others are not used, since {obstacle}"
        return sample._replace(warnings=(*sample.warnings, warning))
    note = f"{counts} or held out. All the others are evidence too."
    further = partial(_further_rows, batch.task, draw, pieces, options)
    return sample._replace(notes=[*sample.notes, note], further=further)


def _obstacle(sample: Transitions, draw: Draw, options: ReadOptions) -> str | None:
    if sample.task.actions.continuous:
        return "the actions are continuous."
    if sample.unit is not None and not draw.unit_key:
        if options.unit_key:
            return "its units are so large that more rows of the same ones would show little."
        return "they may share units with those. To use them, name the column in env.unit_key."
    if sample.is_stratified:
        return "the trial's shares differ between its parts. Give a column of propensities."
    return None


def _further_rows(
    task: Task, draw: Draw, pieces: Pieces, options: ReadOptions
) -> Iterator[Transitions]:
    for block in draw.others(pieces()):
        if len(block.rows) and (batch := _in_terms_of(task, block, options)):
            yield batch


def _in_terms_of(task: Task, block: Sheet, options: ReadOptions) -> Transitions | None:
    """A block's rows, without the checks that the sample has had.

    An action that is too rare to be in the sample is one that no policy takes, so its rows go.
    """
    options = with_numbered_actions(block, options)
    roles = roles_in(block, options, "")
    cells = cells_to_read(block, roles, options)
    categories = set(map(folded, options.categories))
    if task.actions.values and isinstance(task.actions.values[0], str) and not options.outcomes:
        categories.add(roles["action"])
    logged = read_actions(cells, roles, categories, options, task)
    action = action_numbers(task.actions, logged.actions)[logged.action]
    if not (is_known := action >= 0).all():
        known = cells.sheet.filtered(is_known)
        return _in_terms_of(task, known, options) if is_known.any() else None
    logged = logged._replace(actions=task.actions, action=action)
    if task.propensities != "logged":
        options = replace(options, propensity="estimated")
    inputs = set(map(folded, task.layout.names))
    decisions, _ = read_decisions(cells, roles, logged, options, task, inputs)
    count, allowed = len(action), decisions.pop("allowed")
    if allowed is None:
        allowed = np.broadcast_to(True, (count, len(task.actions)))
    if options.weights:  # they count beside the sample's, even where they are all alike here
        decisions["weight"] = cells.numbers(roles["weight"])
    rows = _rows(task.layout, cells)
    return Transitions(
        task,
        episode=np.arange(count),
        step=np.zeros(count, int),
        observation=rows,
        allowed=allowed,
        next_observation=rows,
        next_allowed=allowed,
        ended=np.ones(count, bool),
        adjustment=_rows(task.adjustment, cells) if task.adjustment.parts else None,
        **decisions | {"cost": decisions["cost"].reshape(count, -1)},
    )


def _rows(layout: Layout, cells: Cells) -> Array:
    with warnings.catch_warnings(action="ignore"):  # of gaps, which the sample may have lacked
        return rows_in(taking_new_names(layout), cells)
