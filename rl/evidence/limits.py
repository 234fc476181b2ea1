"""The wrapper through which evidence meets a limit on each episode.

It turns the plain cost into the derived one. Without a limit, each function changes nothing.
"""

import numpy as np

from rl.data.context import Context
from rl.data.costs import Costs, as_costs
from rl.data.model import FiniteModel
from rl.data.risk import Risk
from rl.data.summaries import Reference
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.envs.base import Environment
from rl.evidence.exact import Solver, corners_of
from rl.families.totals import Levels, check_never_negative
from rl.ops.bellman import COST, REWARD
from rl.rollouts.checks import check_max_cost
from rl.types import Array, Columns

MOST_CORNERS = 60  # of the optimum; the largest faces are split first, so the rest add little


def derived(task: Task, totals: Array) -> Array:
    """The cost that a budget bounds, of episodes with these plain totals."""
    return task.risk.of(totals) if task.risk else totals


def derived_totals(task: Task, batch: Transitions, totals: Columns) -> Columns:
    """Played episodes' totals, with the derived cost as `cost` and the plain one beside it."""
    if not task.risk:
        return totals
    check_never_negative(batch.cost)
    check_max_cost(batch.task, total := totals["cost"])
    costs = dict.fromkeys(("cost", "cost_undiscounted"), task.risk.of(total))
    return totals | costs | {"total_cost": total}


def as_limited(own: Task, like: Task) -> Task:
    """A simulator's `own` task, under the limit that another has."""
    return own.under(like.risk or Risk())


def reference_for(
    task: Task, env: Environment, budgets: list[Costs], context: Context
) -> Reference | None:
    """The best frontier, where a model gives it or one is published for the plain cost."""
    if not (model := env.model()):
        return env.reference() if context.discounts == (1, 1) and not task.risk else None
    solver = Solver(model, *context.discounts)
    found = limited_frontier(solver, task.risk) if task.risk else solver.corners_for(budgets)
    return found and Reference("optimum", tuple(map(as_costs, found[0])), tuple(found[1].tolist()))


def derived_step_costs(task: Task, before: Array, cost: Array) -> tuple[Array, Array]:
    """The derived costs of steps with these plain ones, and the totals so far that they lead to."""
    if not task.risk:
        return cost, before
    after = before + cost.clip(0)
    return task.risk.of(after) - task.risk.of(before), after


def shown_total(task: Task, total: Array) -> Array:
    """[n, 2] inputs for the [n, 1] costs so far: the room that is left, and whether any is."""
    if not task.risk:
        return np.zeros((len(total), 0), np.float32)
    room = (1 - total / (task.risk.limit or 1)).clip(0)
    return np.hstack([room, total > task.risk.threshold], dtype=np.float32)


def limited_frontier(solver: Solver, risk: Risk, safest: bool = True) -> tuple[Array, Array] | None:
    """The optimum's corners under a limit, or None where the model cannot give them exactly.

    Past the limit it plays for the least cost or, without `safest`, however it likes.
    """
    model, levels = solver.model, _whole_levels(solver.model, risk)
    if not (levels and model.branches):
        return None
    (probability, following, cost), passed = model.branches, levels.passed
    position, charged = levels.after(np.arange(passed + 1), cost[..., None])
    after, states = (following[..., None], position.astype(int)), np.arange(len(model.start))

    def greedy(multiplier: Array) -> Array:
        values, to_come = np.zeros((len(states), passed + 1, 2)), np.zeros(len(states))
        for step in reversed(range(model.horizon)):
            q = np.einsum("sab,sablv->salv", probability, values[after])
            q[..., REWARD] += solver.gamma**step * model.reward[..., None]
            q[..., COST] += np.einsum("sab,sabl->sal", probability, charged)
            worth = q @ np.append(1, -multiplier)
            plain = model.cost[..., 0] + model.transition @ to_come
            to_come = plain.min(axis=1)
            if safest:
                worth[plain > to_come[:, None] + 1e-9 * plain.max(), passed] = -np.inf
            values = q[states[:, None], worth.argmax(axis=1), np.arange(passed + 1)]
        return model.start @ values[:, 0]

    return corners_of(greedy, np.array([np.abs(model.reward).max(), charged.max()]), MOST_CORNERS)


def _whole_levels(model: FiniteModel, risk: Risk) -> Levels | None:
    if not model.branches:
        return None
    levels = Levels.of(risk, model.branches.cost)
    position = levels.after(np.arange(levels.passed), model.branches.cost[..., None])[0]
    return None if (position % 1).any() else levels
