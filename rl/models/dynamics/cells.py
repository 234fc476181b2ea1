"""A model in which a like step of the logs stands in for each imagined one.

Regression trees say which steps are alike. Every imagined observation is one that was logged, so
this suits walls, flags, derived columns and states that repeat. It needs dense logs.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from rl.data.transitions import Transitions
from rl.models.dynamics.inputs import StepInputs
from rl.models.dynamics.steps import Luck, Moment, Outcome, is_at_horizon
from rl.models.features import fit_features
from rl.types import Array

if TYPE_CHECKING:
    from sklearn.tree import DecisionTreeRegressor

# Set by hand on logs of corridors and slot filling.
LEAST_STEPS = (4, 2, 8)  # in a cell
MOST_STEPS = 60_000
MOST_FLOATS = 2**25  # of their inputs
MOST_TARGETS = 12  # directions of the next observation that a tree tells apart
MOST_INPUTS = 16  # that a tree tries at each split


class Cells(NamedTuple):
    """A tree, and the logged steps in each of its leaves."""

    tree: "DecisionTreeRegressor"
    steps: Array  # sorted by leaf
    ends: Array  # of their weights, laid end to end
    firsts: Array  # [nodes + 1]: where each leaf's weights begin

    @classmethod
    def grown(
        cls,
        inputs: Array,
        targets: Array,
        steps: Array,
        weights: Array,
        least: int,
        rng: np.random.Generator,
    ) -> Self:
        """Uneven weights need larger cells, or a cell would not hold the steps that balance it."""
        from sklearn.tree import DecisionTreeRegressor  # it is slow to import

        unevenness = np.square(weights).mean() / weights.mean() ** 2
        tree = DecisionTreeRegressor(
            min_samples_leaf=round(least * unevenness**2),
            max_features=max(MOST_INPUTS, inputs.shape[1] // MOST_INPUTS),
            random_state=int(rng.integers(2**31)),
        )
        leaf = tree.fit(inputs, targets).apply(inputs)
        order = np.argsort(leaf, kind="stable")
        totals = np.bincount(leaf + 1, weights, tree.tree_.node_count + 1)
        return cls(tree, steps[order], np.cumsum(weights[order]), np.cumsum(totals))

    def lenders(self, inputs: Array, rng: np.random.Generator) -> Array:
        """[n]: a step from the cell of each of [n, inputs]."""
        leaf = self.tree.apply(inputs, check_input=False)
        place = self.ends.searchsorted(rng.uniform(self.firsts[leaf], self.firsts[leaf + 1]))
        return np.asarray(self.steps.take(place, mode="clip"))


@dataclass(frozen=True)
class CellModel:
    """It has trees of their own for the horizon, where nothing follows.

    Where the logs lack an action in some state, a tree for each action lends a step of another
    state, and one tree for all lends a step of another action. Refits do each in turn, and with
    cells of several sizes, so that they differ where any of this matters.
    """

    has_history = False
    members = 1

    batch: Transitions
    inputs: StepInputs
    is_by_action: bool
    cells: dict[tuple[int, bool], Cells]  # by action, and by whether it is for the horizon

    @classmethod
    def fit(
        cls, batch: Transitions, rng: np.random.Generator, weights: Array, refit: int = 0
    ) -> Self:
        """Steps are lent by their [n] weights."""
        inputs = StepInputs(batch.task, fit_features(batch))
        is_by_action = refit % 2 == 0 and not batch.task.actions.continuous
        least = LEAST_STEPS[refit // 2 % len(LEAST_STEPS)]
        weights = weights if weights.any() else np.ones(len(batch))
        most = min(MOST_STEPS, MOST_FLOATS // inputs.features.width)
        steps = rng.permutation(np.flatnonzero(weights))[:most]
        drawn = batch.take(steps)
        seen, targets = inputs.of_steps(drawn), _targets(drawn, inputs, rng)
        actions = drawn.action if is_by_action else np.zeros(len(drawn), int)
        is_last = is_at_horizon(batch, drawn.step)
        signals = targets[:, : 1 + batch.task.cost_count]
        cells = {}
        for action in np.unique(actions).tolist():
            for at_horizon, wanted in (True, signals), (False, targets):
                if (own := (actions == action) & (at_horizon | ~is_last)).any():
                    lent = steps[own], weights[steps[own]], least
                    cells[action, at_horizon] = Cells.grown(seen[own], wanted[own], *lent, rng)
        return cls(batch, inputs, is_by_action, cells)

    def draw(self, moment: Moment, luck: Luck) -> Outcome:
        batch = self.batch
        inputs = np.ascontiguousarray(moment.inputs, np.float32)
        is_last = is_at_horizon(batch, moment.step)
        strata = is_last + (2 * moment.action if self.is_by_action else 0)
        lenders = np.empty(len(strata), int)
        for stratum in np.unique(strata).tolist():
            own = np.flatnonzero(strata == stratum)
            action, at_horizon = divmod(stratum, 2)
            # For an action that was never logged any cell is as good, since none is right.
            keys = (action, bool(at_horizon)), (action, True), *self.cells
            cells = next(self.cells[key] for key in keys if key in self.cells)
            lenders[own] = cells.lenders(inputs[own], luck.rng)
        rows = batch.next_observation[lenders].astype(np.float32)
        signals = np.column_stack([batch.reward[lenders], batch.cost[lenders]])
        if batch.task.prices:
            signals[:, 1] = np.take(batch.task.prices, moment.action)
        ended = batch.ended[lenders] & ~is_last
        features = self.inputs.features(rows, moment.step + 1)
        return Outcome(rows, features, signals, signals, ended, batch.next_allowed[lenders])


def _targets(batch: Transitions, inputs: StepInputs, rng: np.random.Generator) -> Array:
    """[n, targets], of unit size: the outcome, and the main directions of the next observation."""
    following = inputs.of_next_observations(batch) * ~batch.ended[:, None]
    if following.shape[1] > MOST_TARGETS:
        from sklearn.decomposition import PCA

        count = min(MOST_TARGETS, len(following))
        following = PCA(count, random_state=int(rng.integers(2**31))).fit_transform(following)
    outcomes = np.column_stack([batch.signals, batch.ended])
    spread = outcomes.std(axis=0)
    return np.hstack([outcomes / np.where(spread > 0, spread, 1), following])
