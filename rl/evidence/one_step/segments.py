"""Who gains: a few segments, which the training rows choose and the held-out ones measure."""

import numpy as np

from rl.data.costs import as_costs
from rl.data.summaries import Interval, Segment
from rl.evidence.base import TAIL
from rl.evidence.one_step.groups import groups_by
from rl.evidence.one_step.scores import Scores, Spread
from rl.evidence.one_step.weighting import WeightedRows
from rl.ops.bellman import COSTS, REWARD

MAX_SEGMENTS, LEAST_SHARE, LEAST_ROWS = 4, 0.1, 30
MAX_ACTIONS = 12


def segments_of(rows: WeightedRows, seen: WeightedRows, spread: Spread) -> list[Segment]:
    """Each has the action that the model expects most from, against the cheapest constant one."""
    from sklearn.tree import DecisionTreeRegressor  # scikit-learn is slow to import

    task = rows.batch.task
    usual, *_ = seen.best_constants()
    gains = np.column_stack(
        [seen.own(seen.cautious, seen.always(a))[:, REWARD] for a in range(len(task.actions))]
    )
    gains -= gains[:, [usual]]
    others = [
        a for a in np.argsort(-gains.clip(0).sum(axis=0), kind="stable").tolist() if a != usual
    ]
    if not (others := others[:MAX_ACTIONS]):
        return []
    least = max(LEAST_SHARE, min(0.5, LEAST_ROWS / len(rows)))
    tree = DecisionTreeRegressor(
        max_leaf_nodes=MAX_SEGMENTS, min_samples_leaf=least, random_state=0
    )
    found, gains = [], gains[:, others] / (gains.std() or 1)
    for group in groups_by(tree, task.layout, seen.batch.observation, gains):
        if (inside := group.holds(rows.batch.observation)).sum() < 2:
            continue
        action = others[gains[group.holds(seen.batch.observation)].mean(axis=0).argmax()]
        own = rows.take(np.flatnonzero(inside))
        gap = Scores.gap(own.scores(own.always(action)), own.scores(own.always(usual)))
        gain, half = float(gap.mean[REWARD]), spread.half_width(gap.values[:, REWARD], gap, TAIL)
        share, label = float(rows.batch.sampling.mean(inside)), task.actions.label
        interval = Interval(gain, gain - half, gain + half)
        found.append(
            Segment(
                str(group), share, label(action), label(usual), interval, as_costs(gap.mean[COSTS])
            )
        )
    return sorted(found, key=lambda segment: -segment.gain.mean)
