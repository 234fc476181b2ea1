"""Whether an episode's earlier steps predict what follows, beyond the observation.

Matching lets a logged step stand in for one of the policy's, though their pasts differ. Where the
past matters, the policy would be credited with what only the logged actions had prepared. A
regression among like steps then reweights them, so that their pasts average the policy's own.
"""

import numpy as np
from scipy import special

from rl.data.transitions import Transitions
from rl.evidence.sequential.neighbours import Groups
from rl.types import Array

FALSE_ALARM_RATE = 1e-4
# These were set by hand on scripted logs of slot filling and corridors.
DECAYS = 0.7, 0.98  # of the running sums that describe a past
MOST_ACTIONS, RIDGE, STEPS_PER_SUM = 16, 0.02, 10


class History:
    """Each logged step's past, as running sums of its episode's earlier actions and outcomes."""

    def __init__(self, batch: Transitions, groups: Groups, place: Array) -> None:
        """`place` holds each step's coordinates for matching."""
        usual = np.argsort(-np.bincount(batch.action))[:MOST_ACTIONS]
        terms = np.hstack([batch.action[:, None] == usual, batch.signals])
        terms = terms[:, np.ptp(terms, axis=0) > 0]
        # [steps, terms]: what each step adds to the sums
        self.terms = ((terms - terms.mean(axis=0)) / terms.std(axis=0)).astype(np.float32)
        added, decays = np.tile(self.terms, len(DECAYS)), np.repeat(DECAYS, terms.shape[1])
        self._sums, rows, last = np.zeros_like(added), np.flatnonzero(batch.step == 0), batch.last
        while len(rows := rows[~last[rows]] + 1):
            self._sums[rows] = decays * self._sums[rows - 1] + added[rows - 1]
        sums, place = (x - (groups.averaging @ x)[groups.of_step] for x in (self._sums, place))
        # By action: its steps, what their coordinates leave of the sums, and the inverse for a fit.
        self._parts: dict[int, tuple[Array, Array, Array]] = {}
        for action in np.flatnonzero(np.bincount(batch.action) > STEPS_PER_SUM * len(decays)):
            x = place[at := np.flatnonzero(batch.action == action)]
            new = sums[at] - x @ np.linalg.lstsq(x.T @ x, x.T @ sums[at], rcond=1e-8)[0]
            inverse = np.linalg.inv(new.T @ new + RIDGE * len(at) * np.eye(len(decays)))
            self._parts[int(action)] = at, new.astype(np.float32), inverse

    def predicts(self, noise: Array) -> bool:
        """Whether it explains more of the [steps, heads] than luck would, by a score test."""
        for at, new, inverse in self._parts.values() if self.terms.size else ():
            own = noise[at] - noise[at].mean(axis=0)
            moments = new.T @ own
            explained = (moments * (inverse @ moments)).sum(axis=0)
            # Rare outcomes make some steps far noisier than others, so each counts for its own.
            usual = ((new @ inverse) * new).sum(axis=1) @ np.square(own)
            score = len(inverse) * explained / np.maximum(usual, 1e-300)
            tests = score.size * len(self._parts)
            if special.chdtrc(len(inverse), score.max()) * tests < FALSE_ALARM_RATE:
                return True
        return False

    def balancing(self, weights: Array, wanted: Array) -> Array:
        """What to add to [steps, heads] of weights, for the `wanted` [actions, heads, sums]."""
        change = np.zeros_like(weights)
        for action, (at, new, inverse) in self._parts.items():
            change[at] = new @ (inverse @ (wanted[action].T - self._sums[at].T @ weights[at]))
        return change
