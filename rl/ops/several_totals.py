"""The multiple-choice knapsack problem with a total for each cost.

The best plan for one total alone is the answer if it keeps the others. Failing that, the linear
relaxation gives a multiplier for each cost, which settles nearly every row. An integer
program then decides the closest calls, which are known as the core (Balas and Zemel, 1980).
"""

from math import fsum

import numpy as np

from rl.ops.knapsack import within_total
from rl.ops.linear_program import generate_columns
from rl.types import Array

CORE_ROWS, CORE_ACTIONS, MAX_NODES = 400, 8, 200
GOLDEN = (5**0.5 - 1) / 2  # its multiples fill the range from 0 to 1 evenly, in any stretch


def within_totals(
    values: Array, totals: Array, allowed: Array | None = None
) -> tuple[Array, Array]:
    """Each row's action, and by how much the plan passes each total if none was found within them.

    `values` is [rows, actions, 1 + costs]. Earlier rows are the first to join the core.
    """
    rows, costs = np.arange(len(values)), values[..., 1:]
    allowed = np.ones(values.shape[:2], bool) if allowed is None else allowed
    least = costs.min(axis=1, where=allowed[..., None], initial=np.inf, keepdims=True)
    spare = np.maximum(totals - least.sum(axis=0), 0) * (1 + 1e-9) + 1e-12 * np.abs(totals)
    # An action that no plan can afford would only make the others' costs look like rounding.
    usable = allowed & (costs - least <= spare).all(axis=2)
    usable = np.where(usable.any(axis=1, keepdims=True), usable, allowed)
    strain = ((costs - least) / np.maximum(spare, 1e-100)).sum(axis=2)
    safest = np.where(usable, strain, np.inf).argmin(axis=1)
    if not usable.all():
        worse = values[rows, safest] - np.ptp(values[..., 0]) * np.eye(values.shape[2])[0]
        values = np.where(usable[..., None], values, worse[:, None])
    action, excess = _solved(values, totals)
    action = np.where(usable[rows, action], action, safest)
    return _cut_back(values, totals, action, safest) if excess.any() else (action, excess)


def _cut_back(values: Array, totals: Array, action: Array, safest: Array) -> tuple[Array, Array]:
    """The plan with enough rows moved to their safest action, those that lose least first."""
    rows = np.arange(len(values))
    saved = values[rows, action] - values[rows, safest]
    excess = values[rows, action, 1:].sum(axis=0) - totals
    helps = saved[:, 1:] @ np.divide(1, excess, out=np.zeros(len(excess)), where=excess > 0)
    order = np.argsort(np.where(helps > 0, saved[:, 0] / helps.clip(1e-100), np.inf), kind="stable")
    enough = (saved[order, 1:].cumsum(axis=0) >= excess).all(axis=1)
    back = order[: enough.argmax() + 1] if enough.any() else order
    action[back] = safest[back]
    excess = values[rows, action, 1:].sum(axis=0) - totals
    return action, np.where(excess > 1e-12 * np.abs(totals), excess, 0)


def _solved(values: Array, totals: Array) -> tuple[Array, Array]:
    rows = np.arange(len(values))
    most = values[..., 1:].max(axis=1).sum(axis=0)
    if (binding := totals < most).sum() <= 1:
        c = int(binding.argmax())
        action = within_total(values[..., 0], values[..., 1 + c], totals[c])
        if fsum(values[rows, action, 1 + c]) <= totals[c]:
            return action, np.zeros(len(totals))

    def best_actions(multipliers: Array) -> Array:
        return (values @ np.append(1, -multipliers)).argmax(axis=1)

    def best_at(multipliers: Array) -> Array:
        return values[rows, best_actions(multipliers)].sum(axis=0)

    totals = np.minimum(totals, most)
    dear = 1e6 * (np.ptp(values[..., 0]) or 1) / np.maximum(np.ptp(values[..., 1:], (0, 1)), 1e-300)
    known = {tuple(each): best_at(each) for each in (0 * dear, *np.diag(dear), dear)}
    found = generate_columns(best_at, known, totals)
    plans = [best_actions(np.array(p)) for p, w in zip(known, found.weights, strict=True) if w]
    if found.excess.any():
        return plans[0], found.excess
    # Rows that are alike take turns, so that they share the plans in the right proportions.
    turn = np.empty(len(rows))
    turn[np.lexsort((*values[rows, plans[0]].T, *plans))] = rows * GOLDEN % 1
    shares = np.cumsum(found.weights[found.weights > 0])[:-1]
    action = np.array(plans)[np.searchsorted(shares, turn), rows]
    for margin in 0, 1e-5:  # the solver may pass a total by its own tolerance
        action = _with_best_core(values, action, found.shadow_prices, totals, margin)
        excess = (values[rows, action, 1:].sum(axis=0) - totals).clip(0)
        if not (excess := excess * (excess > 1e-12 * np.abs(totals))).any():
            break
    return action, excess


def _with_best_core(
    values: Array, action: Array, multipliers: Array, totals: Array, margin: float
) -> Array:
    """The same actions, if the solver finds nothing."""
    from scipy import optimize, sparse

    worth = values @ np.append(1, -multipliers)
    unit = np.maximum(np.abs(values).max((0, 1)), 1e-300)
    ranked = np.argsort(-worth, axis=1, kind="stable")[:, :CORE_ACTIONS]
    calls = np.ptp(np.take_along_axis(worth, ranked[:, :2], 1), axis=1) / unit[0]
    core = np.argsort(calls.round(7), kind="stable")[:CORE_ROWS]
    options = values[core[:, None], ranked[core]].reshape(-1, values.shape[2]) / unit
    spent = values[np.arange(len(values)), action, 1:]
    left = (totals - spent.sum(axis=0) + spent[core].sum(axis=0)) / unit[1:] - margin
    one_each = sparse.kron(sparse.eye(len(core)), np.ones((1, ranked.shape[1])))
    found = optimize.milp(
        -options[:, 0],
        constraints=[(one_each, 1, 1), (options[:, 1:].T, -np.inf, left)],
        integrality=np.ones(len(options)),
        bounds=(0, 1),
        options={"node_limit": MAX_NODES, "mip_rel_gap": 1e-3},
    )
    if found.x is not None:
        action = action.copy()
        action[core] = ranked[core, found.x.reshape(len(core), -1).argmax(axis=1)]
    return action
