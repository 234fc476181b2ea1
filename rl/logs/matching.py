"""Logs in the terms of a task that a policy learned, whatever numbering the reader gave them."""

from dataclasses import replace

import numpy as np

from rl.data.observations import Layout
from rl.data.task import Actions, Task
from rl.data.transitions import Transitions
from rl.data.words import folded, listed
from rl.errors import InputError
from rl.kinds import Array


class Unseen(InputError):
    """The logs hold an action or a category that the task never had."""


def in_terms_of(task: Task, batch: Transitions) -> Transitions:
    theirs = batch.task
    now, following = (
        _rows(task.layout, theirs.layout, rows)
        for rows in (batch.observation, batch.next_observation)
    )
    action = _actions(task.actions, theirs.actions)[batch.action]
    if (action < 0).any():
        name = theirs.actions.label(int(batch.action[action.argmin()]))
        raise Unseen(f"The logs take the action {name}, which the policy does not know.")
    allowed = np.broadcast_to(True, (len(batch), len(task.actions)))
    columns = {"observation": now, "next_observation": following, "action": action}
    return replace(batch, task=task, allowed=allowed, next_allowed=allowed, **columns)


def _actions(ours: Actions, theirs: Actions) -> Array:
    """For each of their actions, our number for it, or -1."""

    def spelt(actions: Actions) -> list[str]:
        return [folded(value) for value in actions.decode(np.arange(len(actions))).tolist()]

    known = {folded(name): i for i, name in enumerate(ours.names)}
    known |= {name: i for i, name in enumerate(spelt(ours))}
    return np.array([known.get(name, -1) for name in spelt(theirs)])


def _rows(ours: Layout, theirs: Layout, rows: Array) -> Array:
    if not theirs.names:
        if (ours.measured, ours.counts) != (theirs.measured, theirs.counts):
            raise InputError(
                f"The policy sees {ours.measured} numbers and {len(ours.counts)} categories. The "
                "logs' observations are of another shape, so they are not from its task."
            )
        return rows
    columns = {
        str(part.path[0]): np.array(part.labels)[values] if part.labels else values
        for part, values in theirs.split(rows).items()
    }
    if ours.names:
        for part in ours.parts:
            given = next(
                (c for name, c in columns.items() if folded(name) == folded(part.path[0])), ()
            )
            known = set(map(folded, part.labels))
            if part.labels and (new := set(map(folded, np.unique(given).tolist())) - known):
                raise Unseen(f"{part.path[0]} holds names that training never saw: {listed(new)}.")
        return ours.flatten(columns, len(rows))
    return _by_position(ours, np.column_stack([columns[name] for name in theirs.names]), theirs)


def _by_position(ours: Layout, cells: Array, theirs: Layout) -> Array:
    """A simulator's observation has no names, so the table's columns must be in its order."""
    widths = [part.columns for part in ours.parts]
    if ours.images or cells.shape[1] != sum(widths) or cells.dtype.kind not in "biuf":
        raise InputError(
            f"The policy sees {sum(widths)} numbers, and the logs have the columns "
            f"{listed(theirs.names)}. List that many, in order, in env.observations=[...]."
        )
    pieces = np.split(cells, np.cumsum(widths)[:-1], axis=1)
    rows = [part.rows(piece) for part, piece in zip(ours.parts, pieces, strict=True)]
    return np.hstack(rows).astype(np.float32)
