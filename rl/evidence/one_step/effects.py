"""Whether each action works at all: its mean effect, on the rows that can show it."""

from collections.abc import Iterator

import numpy as np

from rl.data.summaries import Effect, Interval
from rl.evidence.base import TAIL
from rl.evidence.one_step.scores import Scores, Spread
from rl.evidence.one_step.weighting import WeightedRows
from rl.ops.bellman import REWARD

MAX_ACTIONS = 12  # with more, the effects that stood out would mostly be luck
LEAST_ROWS = 20


def effects_of(rows: WeightedRows, seen: WeightedRows, spread: Spread) -> Iterator[Effect]:
    """Each action against the cheapest. The `seen` rows say which that is."""
    actions = rows.batch.task.actions
    if len(actions) > MAX_ACTIONS:
        return
    cheapest = int(seen.constant_means[:, 1:].sum(axis=1).argmin())
    is_tried = rows.models.supported(rows.probabilities) & rows.batch.allowed
    baseline = rows.always(cheapest)
    for action in range(len(actions)):
        overlap = is_tried[:, action] & is_tried[:, cheapest]
        if action == cheapest or overlap.sum() < LEAST_ROWS:
            continue
        gap = Scores.gap(rows.scores(np.where(overlap, action, baseline)), rows.scores(baseline))
        share = float(rows.batch.sampling.mean(overlap))
        gain = float(gap.mean[REWARD]) / share
        # The share is an estimate too, and this is the influence of each row on the ratio.
        influence = gap.values[:, REWARD] - gain * overlap
        half = spread.half_width(influence, gap, TAIL) / share
        interval = Interval(gain, gain - half, gain + half)
        yield Effect(actions.label(action), actions.label(cheapest), share, interval)
