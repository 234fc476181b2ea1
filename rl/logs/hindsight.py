"""Signs that a column was filled in after the decision, going by its values."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import special

from rl.data.transitions import Transitions
from rl.data.words import MISSING, folded
from rl.logs.column_names import IDLE_ACTIONS, is_named
from rl.ops.balance import excess_of_actions
from rl.ops.clusters import p_value_of_groups
from rl.types import Array

LEAST_ROWS, NAMES_CHECKED = 30, 10
BY_CHANCE = 15  # a coincidence must be as unlikely as e to the minus this
FALSE_ALARM_RATE = 1e-3
NEARLY_EQUAL, MUCH_OF_AN_OUTCOME = 0.95, 0.3  # a correlation and a share of rows, set by hand
COMMON_OUTCOME = 0.9  # of the rows. That a group never has a rarer one is no surprise.
TERMS_CHECKED, ROWS_OF_A_TERM = 100, 5
ROUNDING, LASTING = 0.01, 0.5  # in standard deviations, and a correlation between steps


class Column(NamedTuple):
    """A column of any kind, as what can be said of each row."""

    name: str
    is_set: Array  # it holds something, and not a gap or a zero
    marks: Array  # [rows, marks]: it has a common name or word, or lies in a part of its range
    numbers: Array | None = None
    is_present: Array | None = None  # for numbers: it is no gap, though it may be a zero

    @classmethod
    def of_numbers(cls, name: str, values: Array, is_date: bool = False) -> "Column":
        present = ~np.isnan(values)
        if is_date or not present.any():
            return cls(name, present, present[:, None])
        numbers = np.nan_to_num(values).astype(float)
        above = [values > cut for cut in np.nanquantile(values, [0.1, 0.5, 0.9])]
        return cls(name, numbers != 0, np.column_stack([present, *above]), numbers, present)

    @classmethod
    def of_names(cls, name: str, codes: Array, gaps: Array) -> "Column":
        common = np.argsort(-np.bincount(codes), kind="stable")[:NAMES_CHECKED]
        marks = np.column_stack([codes[:, None] == common, codes != common[0]])
        return cls(name, ~gaps, marks)

    @staticmethod
    def gaps_among(labels: Sequence[str]) -> Array:
        return np.array([folded(label) in MISSING for label in labels])

    def take(self, rows: Array) -> "Column":
        numbers = None if self.numbers is None else self.numbers[rows]
        is_present = None if self.is_present is None else self.is_present[rows]
        return Column(self.name, self.is_set[rows], self.marks[rows], numbers, is_present)

    @property
    def variables(self) -> Array:
        """[rows, variables]: all that can be correlated with something."""
        numbers = [] if self.numbers is None else [self.numbers]
        return np.column_stack([*numbers, self.is_set, self.marks]).astype(float)


def follows_outcomes(column: Column, rows: Transitions, with_costs: bool = True) -> bool:
    """Whether it nearly equals an outcome, is set only where one is, or is set wherever one is."""
    if len(rows) < LEAST_ROWS:
        return False
    rewards = _rewards(rows)
    costs = list(rows.cost.T) if with_costs and not rows.task.is_priced else []
    for signal in *rewards, *costs:
        if column.numbers is not None and _correlations(column.numbers, signal) > NEARLY_EQUAL:
            return True
        if _lies_within(column.is_set, signal != 0, rows):
            return True
        if with_costs and _lies_within(signal != 0, column.is_set, rows):
            return True
    is_present = column.is_set if column.is_present is None else column.is_present
    for reward in rewards:
        sides = reward != 0, reward == 0
        if any(_lies_within(is_present, side, rows, COMMON_OUTCOME) for side in sides):
            return True
        # The rarer side of an outcome may be its zero, as failures or departures are.
        event = reward != 0 if np.mean(reward != 0) <= 0.5 else reward == 0
        marks = np.column_stack([column.is_set, column.marks])
        covers = marks[event].sum(axis=0) >= MUCH_OF_AN_OUTCOME * event.sum()
        if any(_lies_within(mark, event, rows) for mark in marks.T[covers]):
            return True
        if (_correlations(marks, reward) > NEARLY_EQUAL).any():
            return True
    return False


def parts_of_the_reward(columns: Sequence[Column], rows: Transitions) -> set[str]:
    """The columns that add up or multiply to the reward, whichever action was taken."""
    numeric = {each.name: each.numbers for each in columns if each.numbers is not None}
    names = list(numeric)[: min(TERMS_CHECKED, len(rows) // LEAST_ROWS)]
    if len(names) < 2 or rows.outcomes is not None:
        return set()
    values = np.column_stack([numeric[name] for name in names])
    for total in rows.reward, rows.reward + rows.cost.sum(axis=1):
        is_term = _terms_of(total, values)
        if not is_term.any():
            is_positive = total > 0
            logarithms = np.log(np.where(values > 0, values, 1)[is_positive])
            is_term = _terms_of(np.log(total[is_positive]), logarithms)
        if is_term.any():
            return set(compress(names, is_term))
    return set()


def _terms_of(total: Array, values: Array) -> Array:
    """Which columns are needed in a weighted sum that gives the total, if one does."""
    nothing = np.zeros(values.shape[1], bool)
    if len(np.unique(total)) < LEAST_ROWS or len(total) < ROWS_OF_A_TERM * values.shape[1]:
        return nothing
    scores = (values - values.mean(axis=0)) / values.std(axis=0).clip(1e-12)
    target = (total - total.mean(dtype=float)) / total.std()
    weights = np.linalg.lstsq(scores, target)[0]
    return np.abs(weights) > ROUNDING if (target - scores @ weights).std() < ROUNDING else nothing


def follows_its_own_step(column: Column, rows: Transitions) -> bool:
    """In episodes: whether it nearly equals a reward that comes of the same step's action.

    A state may also fix the reward. But that reward lasts, or comes of the action before.
    """
    later = np.flatnonzero(rows.step[1:] > 0) + 1
    if len(later) < LEAST_ROWS or rows.action.ndim > 1:
        return False
    if not (_correlations(column.variables, rows.reward) > NEARLY_EQUAL).any():
        return False
    reward = rows.reward[later]
    of_own = p_value_of_groups(rows.action[later], reward)
    of_earlier = p_value_of_groups(rows.action[later - 1], reward)
    lasts = _correlations(rows.reward[later - 1], reward) > LASTING
    return bool(of_own < FALSE_ALARM_RATE * of_earlier**2 and not lasts)


def predicts_outcomes(column: Column, rows: Transitions) -> bool:
    variables = column.variables
    needed = -special.ndtri(FALSE_ALARM_RATE / 2 / variables.shape[1])
    strongest = max(_correlations(variables, reward).max() for reward in _rewards(rows))
    return bool(strongest * len(rows) ** 0.5 > needed)


def follows_an_action(column: Column, rows: Transitions) -> bool:
    """Whether it is set under some actions, and never under the cheapest."""
    if (idle := idle_action(rows)) is None:
        return False
    could_idle = rows.allowed[:, idle]
    return _lies_within(column.is_set & could_idle, rows.action != idle, rows, 1.0)


def differs_between_arms(column: Column, rows: Transitions, columns: int) -> bool:
    """What was known before a random decision is alike in all its arms, once they are weighted."""
    if rows.propensity is None or len(rows) < LEAST_ROWS:
        return False
    variables = column.variables
    level = FALSE_ALARM_RATE / columns / variables.shape[1]
    if rows.task.propensities == "randomised" and not rows.is_stratified and rows.weight is None:
        return any(p_value_of_groups(rows.action, each) < level for each in variables.T)

    def excess(mark: Array) -> float:
        assert rows.propensity is not None
        return excess_of_actions(1 * mark, rows.action, rows.propensity, rows.weight)

    needed = -special.ndtri(level / 2 / len(rows.task.actions))
    are_plausible = excess(np.zeros(len(rows), bool)) < needed
    return are_plausible and any(excess(mark) > needed for mark in (column.is_set, *column.marks.T))


def idle_action(rows: Transitions) -> int | None:
    """The action that costs least or, where several do, the one that is named as doing nothing."""
    counts = np.bincount(rows.action)
    costs = np.bincount(rows.action, rows.cost.sum(axis=1)) / counts.clip(1)
    cheapest = np.flatnonzero((counts > 0) & np.isclose(costs, costs[counts > 0].min())).tolist()
    if len(cheapest) > 1:
        cheapest = [
            each for each in cheapest if is_named(IDLE_ACTIONS, rows.task.actions.label(each))
        ]
    return cheapest[0] if cheapest else None


def _rewards(rows: Transitions) -> list[Array]:
    return [rows.reward] if rows.outcomes is None else list(rows.outcomes.T)


def _correlations(variables: Array, signal: Array) -> Array:
    """The size of each one's correlation with the signal, which is 0 for a constant."""
    centred = variables - variables.mean(axis=0)
    deviations = signal - signal.mean()
    scale = np.linalg.norm(centred, axis=0) * np.linalg.norm(deviations)
    varies = (np.ptp(1.0 * variables, axis=0) > 0) & (np.ptp(signal) > 0)
    return np.asarray(np.abs(deviations @ centred) / np.where(varies, scale, np.inf))


def _lies_within(inner: Array, outer: Array, rows: Transitions, widest: float = 0.5) -> bool:
    """Whether all the inner rows are outer ones, beyond chance."""
    if not (outer[inner].all() and 0 < outer.mean() <= widest):
        return False
    count = inner.sum() if rows.unit is None else len(np.unique(rows.unit[inner]))
    return bool(-count * np.log(outer.mean()) > BY_CHANCE)
