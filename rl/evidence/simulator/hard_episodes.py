"""A trial of the dial's start, where a rare, large cost may have hidden from the pilot.

If the start would certify nothing, the other settings replay its dearest episodes. Those few tell
which are safer better than many ordinary ones would. All of this comes before the last round, so
none of it enters a bound.
"""

from dataclasses import replace

import numpy as np

from rl.evidence.bounds import gaffke_bound
from rl.evidence.simulator.few_episodes import CLEAN_MARGIN, Candidates, Plan, shared_out
from rl.evidence.simulator.samples import Samples
from rl.ops.bellman import COST, REWARD
from rl.types import Array

TRIAL = "pilot of the start"

# Set by hand on the benchmark `promise`, with seeds from 1000.
LARGE_COST = 10.0  # times the largest budget
TRIAL_SHARE = 0.15  # of the last round's episodes
LEAST_TRIAL = 6
REPLAY_SHARE = 0.08
MOST_HARD_EPISODES = 3
SAFE_BOUND = 0.7  # of the largest budget; a start that is heading for more gives way
WANTED_MARGIN = 0.25  # of that budget, for the new start
START_SHARES = (0.5, 0.85)  # the least and the most of the episodes that it gets for that


def with_tried_start(samples: Samples, candidates: Candidates, plan: Plan, alpha: float) -> Plan:
    """The plan after any such trial, with the episodes that the trial leaves."""
    episodes = int(plan.sizes.sum())
    trial_size = int(TRIAL_SHARE * episodes)
    if trial_size < LEAST_TRIAL or not _may_hide_cost(samples, candidates, plan):
        return plan
    (start,) = plan.safest
    (budget,) = np.max(candidates.budgets, axis=0)
    means = _means_so_far(samples, candidates)
    (trial,) = samples.draw(TRIAL, np.array([start]), np.array([trial_size]), len(plan.corners))
    costs = trial[:, COST]
    kept = plan._replace(sizes=shared_out(episodes - trial_size, plan.sizes))

    # The bound that the last round would give, if it went just as the trial has.
    (size,) = kept.sizes[kept.corners == start]
    foreseen = gaffke_bound(np.resize(costs, max(size, len(costs))), _worst(samples, start), alpha)
    may_be_safer = np.flatnonzero(means[:, COST] < costs.mean())
    rivals = may_be_safer[may_be_safer != start]
    affordable = (samples.max_steps - samples.steps) / (samples.task.horizon or 1)
    room = int(REPLAY_SHARE * min(episodes, affordable))
    if foreseen <= SAFE_BOUND * budget or costs.max() <= 0 or not (room and len(rivals)):
        return kept

    rivals = _spread_by_reward(rivals, means, room)
    count = min(MOST_HARD_EPISODES, room // len(rivals), np.count_nonzero(costs > 0))
    hard = np.argsort(-costs, kind="stable")[:count]
    replayed = samples.replay(TRIAL, rivals, hard)[..., COST]
    as_the_start_would = costs.mean() * replayed.sum(axis=1) / costs[hard].sum()
    means[rivals, COST] = np.maximum(means[rivals, COST], as_the_start_would)
    means[start, COST] = costs.mean()
    left = episodes - trial_size - replayed.size
    return _replanned(samples, candidates, plan, np.append(rivals, start), means, left)


def _may_hide_cost(samples: Samples, candidates: Candidates, plan: Plan) -> bool:
    """Whether episodes that are too rare to have shown could take all of the largest budget."""
    applies = candidates.budgets and samples.task.cost_count == 1 and samples.play_round
    if not applies or samples.units.is_sample or candidates.never_costs.any():
        return False
    (budget,) = np.max(candidates.budgets, axis=0)
    worst = max(np.max(samples.worst_seen), samples.costs().max(initial=0))
    piloted = len(samples.totals[plan.safest[0]])
    return bool(budget > 0 and worst > max(LARGE_COST, piloted / CLEAN_MARGIN) * budget)


def _means_so_far(samples: Samples, candidates: Candidates) -> Array:
    """[settings, 2], from the pilot or else from training. They are NaN where neither knows."""
    means = np.full((samples.settings, samples.signals), np.nan)
    if candidates.estimates is not None:
        means[:] = candidates.estimates
    for setting, totals in enumerate(samples.totals):
        if len(totals):
            means[setting] = totals[:, : samples.signals].mean(axis=0)
    return means


def _worst(samples: Samples, setting: int) -> float:
    """The greatest cost that its bound would allow for."""
    return float(samples.allowed_for(np.array([setting]))[0, 0])


def _spread_by_reward(settings: Array, means: Array, most: int) -> Array:
    """Up to so many, from the poorest to the richest, since safety usually has a price."""
    by_reward = settings[np.argsort(means[settings, REWARD], kind="stable")]
    return by_reward[np.unique(np.linspace(0, len(settings) - 1, most).round().astype(int))]


def _replanned(
    samples: Samples, candidates: Candidates, plan: Plan, tried: Array, means: Array, episodes: int
) -> Plan:
    """The safest of the `tried` settings, and one that is richer. An incumbent keeps its place."""
    has_incumbent = candidates.incumbent in plan.corners
    most = 1 if has_incumbent and len(plan.corners) <= 2 else 2
    needy = replace(candidates, incumbent=None, is_needy=True)
    corners, (start,) = needy.best_of(tried, means[tried], most)
    if has_incumbent:
        corners = np.union1d(corners, plan.corners[plan.corners == candidates.incumbent])
    (budget,) = np.max(candidates.budgets, axis=0)
    wanted = CLEAN_MARGIN * _worst(samples, plan.safest[0]) / (WANTED_MARGIN * budget)
    share = np.clip(wanted / episodes, *START_SHARES)
    parts = np.where(corners == start, share, (1 - share) / max(1, len(corners) - 1))
    return Plan(corners, shared_out(episodes, parts), [start])
