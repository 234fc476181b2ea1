"""What to log next, where a policy goes beyond the logs."""

import numpy as np

from rl.data.summaries import Gap
from rl.data.transitions import Transitions
from rl.evidence.sequential.imagined import Steps
from rl.types import Array

MOST_ACTIONS = 3
COVERED = 0.8  # the share of the unknown steps that the actions and the range are meant to hold


def gap_of(unknown: Steps, logs: Transitions, episodes: int) -> Gap:
    """Those steps' actions, and the column in which they lie furthest from the logged ones."""
    if not len(unknown.step):
        return Gap(episodes)
    actions, layout = logs.task.actions, logs.task.layout
    names: tuple[str, ...] = ()
    logged = logs.observation
    if not actions.continuous:
        counts = np.bincount(unknown.action)
        order = np.argsort(-counts, kind="stable")
        enough = np.searchsorted(np.cumsum(counts[order]), COVERED * counts.sum()) + 1
        usual = order[: min(enough, MOST_ACTIONS)]
        names = tuple(map(actions.label, usual.tolist()))
        if (is_taken := np.isin(logs.action, usual)).any():
            logged = logged[is_taken]
    numbers = [part for part in layout.parts if part.kind == "numbers" and not part.dates]
    places = [(part, i) for part in numbers for i in range(int(np.prod(part.shape)))]
    if not places:
        return Gap(episodes, names)
    wanted, seen = (layout.pieces(rows) for rows in (unknown.observation, logged))
    part, i = max(places, key=lambda at: _distance(wanted[at[0]][:, at[1]], seen[at[0]][:, at[1]]))
    tail = (1 - COVERED) / 2
    # A model may imagine values that cannot be, so the advice stops at those that were logged.
    known = layout.pieces(logs.observation)[part][:, i]
    ends = np.quantile(wanted[part][:, i], [tail, 1 - tail]).clip(known.min(), known.max())
    ends += part.offsets[i] if part.offsets else 0
    return Gap(episodes, names, part.column_names[i], float(ends[0]), float(ends[1]))


def _distance(values: Array, usual: Array) -> float:
    """The largest gap between the two cumulative distributions."""
    at = np.quantile(values, np.linspace(0, 1, 21))
    below = [np.searchsorted(np.sort(each), at, "right") / len(each) for each in (values, usual)]
    return float(np.abs(below[0] - below[1]).max())
