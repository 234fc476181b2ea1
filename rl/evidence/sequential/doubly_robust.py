"""A policy's totals from logs, by bias-corrected matching (Abadie and Imbens, 2011) at each step.

Wherever the policy would go, the nearest logged steps that took its action stand in for it. The
family's own Q-values, if it has them, correct for how those steps differ from that state. Without
that correction matching blurs, and with it the estimate flatters a policy that was chosen by the
same Q-values. So the estimate lies halfway, and half the gap counts as doubt.

The estimate is a weighted sum of logged outcomes. Its doubt follows from those weights, and so from
the episodes that act as the policy would. Where earlier steps predict those outcomes, the weights
are balanced to the policy's own past, and the whole of what that changes counts as doubt too.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from rl.data.transitions import Transitions
from rl.evidence.choices import LoggedChoices
from rl.evidence.margins import Estimate
from rl.evidence.sequential.coordinates import Coordinates
from rl.evidence.sequential.history import DECAYS, History
from rl.evidence.sequential.neighbours import Groups, Points
from rl.families.q_values import Choice
from rl.models.features import blocks
from rl.ops.clusters import error_of_sum
from rl.types import Array

# A cost's doubt takes reward from the dial, so the past moves it only beyond so many errors.
COST_THRESHOLD = 2.0


class _Link(NamedTuple):
    """From states, each with several alternatives, to the logged steps that stand in for them."""

    predicted: Array  # [states, alternatives, 1 + costs]: the Q-values of their choices
    corrections: sparse.csr_array  # [states * alternatives, unknowns]
    pairs: sparse.csr_array  # [states * alternatives, pairs]: each state and action's probability
    stratum: Array  # of each pair
    gaps: Array  # [pairs, coordinates]: how far each lies from its matches

    def imbalance(self, visits: Array) -> float:
        """How far these visits lie to one side of their matches, summed over times and actions."""
        shares = visits @ self.pairs
        sums = [np.bincount(self.stratum, shares * gap) for gap in self.gaps.T]
        return float(np.abs(sums).max(axis=0).sum())


class MatchedModel:
    """The chain in which each logged step leads on to the steps that match its next state.

    Its unknowns are the mean errors of the Q-values in each group of steps, for each head.
    """

    def __init__(
        self, choices: LoggedChoices, training: Transitions, with_history: bool = True
    ) -> None:
        """The `training` episodes say which states are alike."""
        batch, self._critic = choices.batch, choices.critic
        self.choices, self._heads = choices, choices.heads
        self._actions, self._endless = len(batch.task.actions), batch.task.continuing
        both = np.concatenate([batch.observation, batch.next_observation]) + 0  # no -0.0
        as_bytes = np.ascontiguousarray(both).view(f"V{both[0].nbytes}").ravel()
        self._state, self._next_state = np.split(np.unique(as_bytes, return_inverse=True)[1], 2)
        self._coordinates = Coordinates.fitted(training, choices.features)

        heads = np.arange(self._heads)
        taken = batch.action[:, None] * self._heads + heads
        own = Choice(taken, taken, np.zeros(taken.shape, np.float32))
        self._q, steps, _ = self._look(batch.observation, batch.step, self._state, own)
        self._spread = np.maximum(steps.place.std(axis=0), 1e-12)
        self._spread[: self._coordinates.width] = 1  # only the networks' outputs need scaling
        self._groups = groups = Groups(steps := self._scaled(steps), bool(self._critic))
        self._history = History(batch, groups, steps.place) if with_history else None
        self._averaging = groups.averaging

        self._on = on = np.flatnonzero(~batch.ended)
        following = Choice(*(column[on] for column in choices.following))
        self._onward = self._link(
            batch.next_observation[on], batch.step[on] + 1, self._next_state[on], following
        )
        by_head = sparse.kron(self._averaging[:, on], sparse.eye_array(self._heads), "csr")
        self._chain = by_head @ self._onward.corrections
        times = np.flatnonzero(np.diff(groups.stratum // self._actions, prepend=-1, append=-1))
        self._times = [slice(a * self._heads, b * self._heads) for a, b in pairwise(times)]

    def estimates(self, starts: Choice, gamma: float, gamma_c: float) -> list[Estimate]:
        """The reward and each cost of the policies that begin their episodes with `starts`."""
        batch, first = self.choices.batch, self.choices.first
        entering = self._link(first.observation, first.step, self._state[batch.step == 0], starts)
        found = []
        for i, signal in enumerate(self.choices.signals):
            discount = gamma_c if i else gamma
            solve = _Solver(self._chain * discount, self._order(-1))
            each = [self._totals(i, signal, discount, entering, solve, trust) for trust in (0, 1)]
            totals, errors = (np.mean(both, axis=0) for both in zip(*each, strict=True))
            shift, error, *doubts = self._doubts(
                entering, totals, self._noise(errors), discount, COST_THRESHOLD * bool(i)
            )
            half_gap = (totals - each[0][0]).mean(axis=0)
            mean = (totals.mean(axis=0) + shift).clip(0 if signal.min() >= 0 else -np.inf)
            found.append(Estimate(mean, np.linalg.norm([error, half_gap, shift], axis=0), *doubts))
        return found

    def _totals(
        self, i: int, signal: Array, discount: float, entering: _Link, solve: "_Solver", trust: int
    ) -> tuple[Array, Array]:
        """Each episode's estimate and each step's error, with the Q-values or without."""
        onward, errors = self._onward, signal - trust * self._q[..., i].astype(float)
        errors[self._on] += discount * trust * onward.predicted[..., i]
        by_group = solve(self._averaging @ errors)
        errors[self._on] += discount * (onward.corrections @ by_group).reshape(-1, self._heads)
        predicted = trust * entering.predicted[..., i]
        return predicted + (entering.corrections @ by_group).reshape(predicted.shape), errors

    def _noise(self, errors: Array) -> Array:
        """What is left of each step's error beside the mean of its group."""
        own, sizes = self._groups.of_step, self._groups.sizes
        unbiased = np.sqrt(sizes / np.maximum(sizes - 1, 1))
        return (errors - (self._averaging @ errors)[own]) * unbiased[own, None]

    def _doubts(
        self, entering: _Link, totals: Array, noise: Array, discount: float, threshold: float
    ) -> Array:
        """What the policy's own past adds to its mean, and the other fields of an `Estimate`."""
        batch, (episodes, count), found = self.choices.batch, totals.shape, []
        history = self._history if self._history and self._history.predicts(noise) else None
        visits, *decaying = (
            _Solver((self._chain.T * (discount * decay)).tocsr(), self._order(1))
            for decay in (1, *DECAYS * bool(history))
        )
        dead_ends = 1 - self._onward.corrections.sum(axis=1)
        unit, first_units = (
            batch.episode if batch.unit is None else batch.unit,
            self.choices.first.unit,
        )
        # An incident that was not seen may befall all the episodes of a unit.
        together = 1 if first_units is None else np.bincount(first_units)[first_units].mean()
        for k in range(count):
            first = (np.arange(totals.size) % count == k) / episodes
            start = first @ entering.corrections
            weights = self._averaging.T @ visits(start).reshape(-1, self._heads)
            change = np.zeros_like(weights)
            if history:
                change = history.balancing(
                    weights, discount * self._past(weights, history, decaying)
                )
                moves = np.bincount(unit, (change * noise).sum(axis=1))
                change *= max(0, 1 - threshold**2 * (moves @ moves) / max(moves.sum() ** 2, 1e-300))
            influence = np.bincount(unit, ((weights + change) * noise).sum(axis=1))
            error = np.hypot(
                np.linalg.norm(influence), error_of_sum(totals[:, k], first_units) / episodes
            )
            each = weights.sum(axis=1)
            weight = (each**3).sum() / (each**2).sum() if each.any() else 1.0
            later = discount * weights[self._on].ravel()
            lost = 1 - start.sum() + later @ dead_ends
            imbalance = (entering.imbalance(first) + self._onward.imbalance(later)) / (
                1 + later.sum()
            )
            surprise = np.abs(noise[weights > 1e-3 * weight]).max(initial=0)
            shift, uncovered = (change * noise).sum(), np.clip(lost, 0, 1).round(6)
            found.append((shift, error, together * weight, surprise, uncovered, imbalance))
        return np.array(found).T

    def _past(self, weights: Array, history: History, decaying: list["_Solver"]) -> Array:
        """[actions, heads, sums]: the running sums along the policy's own way, over its visits."""
        (used,) = np.nonzero(onward := weights[self._on].ravel())
        terms = onward[used, None] * history.terms[self._on[used // self._heads]]
        arriving = self._onward.corrections[used].T @ terms
        carried = np.column_stack([solve(each) for solve in decaying for each in arriving.T])
        sums = np.zeros((self._actions, self._heads, carried.shape[1]))
        np.add.at(sums, self._groups.stratum % self._actions, carried.reshape(-1, *sums.shape[1:]))
        return sums

    def _order(self, direction: int) -> list[slice] | None:
        return None if self._endless else self._times[::direction]

    def _link(self, rows: Array, step: Array, state: Array, choice: Choice) -> _Link:
        size, unknowns = choice.low.size, len(self._groups) * self._heads
        if not size:
            nothing = sparse.csr_array((0, unknowns)), sparse.csr_array((0, 0))
            return _Link(self._zeros(choice), *nothing, step, np.empty((0, 1)))
        predicted, points, number = self._look(rows, step, state, choice)
        matches = self._groups.matches(points := self._scaled(points))
        link = sparse.csr_array((size, unknowns))
        pairs = sparse.csr_array((size, len(points.state)))
        for point, probability in (choice.low, 1 - choice.p_high), (choice.high, choice.p_high):
            if not probability.any():
                continue
            action, head = np.divmod(point, self._heads)
            pair = np.take_along_axis(number, action, axis=1).ravel()
            chosen = sparse.csr_array((probability.ravel(), pair, np.arange(size + 1)), pairs.shape)
            found = chosen @ matches
            columns = found.indices * self._heads + head.ravel().repeat(np.diff(found.indptr))
            link += sparse.csr_array((found.data, columns, found.indptr), link.shape)
            pairs += chosen
        gaps = points.place * matches.sum(axis=1)[:, None] - matches @ self._groups.place
        return _Link(predicted, link, pairs, points.stratum, gaps)

    def _look(
        self, rows: Array, step: Array, state: Array, choice: Choice
    ) -> tuple[Array, Points, Array]:
        """The choices' Q-values, the state-action pairs that they use, and each pair's number."""
        critic, features = self._critic, self.choices.features
        used = np.zeros((len(rows), self._actions), bool)
        for point in choice.low, choice.high:
            np.put_along_axis(used, point // self._heads, True, axis=1)
        predicted, places = self._zeros(choice), []
        for at in blocks(len(rows), max(2 * self._actions * self._heads, features.width)):
            inputs, (row, action) = features(rows[at], step[at]), np.nonzero(used[at])
            place = [self._coordinates(inputs, row, action)]
            if critic:
                q = critic.values(rows[at], step[at])
                predicted[at] = Choice(*(column[at] for column in choice)).expected(q)
                place.append(q[row, action].mean(axis=1))
                if critic.support:
                    place.append(special.softmax(critic.support.network(inputs), 1)[row, action])
            places.append(np.column_stack(place))
        row, action = np.nonzero(used)
        stratum = step[row] * (not self._endless) * self._actions + action
        number = np.cumsum(used).reshape(used.shape) - 1
        return predicted, Points(stratum, state[row], np.concatenate(places)), number

    def _zeros(self, choice: Choice) -> Array:
        return np.zeros((*choice.low.shape, 1 + self.choices.batch.task.cost_count), np.float32)

    def _scaled(self, points: Points) -> Points:
        return Points(points.stratum, points.state, points.place / self._spread)


class _Solver:
    """Solves x = b + matrix @ x: by substitution in the given order, or else by iteration."""

    def __init__(self, matrix: sparse.csr_array, order: list[slice] | None) -> None:
        self._pieces = [(at, matrix[at]) for at in order or ()]
        self._system = None if order else sparse.eye_array(matrix.shape[0]) - matrix

    def __call__(self, b: Array) -> Array:
        x = b.ravel().copy()
        if self._system is not None:
            return sparse.linalg.lgmres(self._system, x, rtol=1e-8)[0]
        for at, rows in self._pieces:
            x[at] += rows @ x
        return x
