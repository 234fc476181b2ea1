"""The few coordinates by which logged states are compared.

Nearness means little in many dimensions. Matching must balance what predicts the outcomes and the
logged action, so those predictions come first, and the observations' main axes settle the rest.
"""

from dataclasses import dataclass

import numpy as np

from rl.data.transitions import Transitions
from rl.models.features import CLOCK_INPUTS, Features
from rl.types import Array

AXES = 8
AXES_SPREAD = 0.3  # together, where a sure prediction has 1; set by hand
ROWS_USED, WORK = 20_000, 2**31


@dataclass(frozen=True)
class Coordinates:
    axes: Array  # [inputs, axes]
    predictors: Array  # [inputs, actions, predictions]

    @classmethod
    def fitted(cls, batch: Transitions, features: Features) -> "Coordinates":
        actions, width = len(batch.task.actions), features.width
        rows = np.s_[:: -(-len(batch) // min(ROWS_USED, WORK // width**2 + AXES))]
        x = features(batch.observation[rows], batch.step[rows])[:, :-CLOCK_INPUTS].astype(float)
        left, sizes, axes = np.linalg.svd(x - x.mean(axis=0), full_matrices=False)
        rank = max(1, np.count_nonzero(sizes > 1e-4 * sizes[0]))
        left, sizes, axes = left[:, :rank], np.maximum(sizes[:rank], 1e-12), axes[:rank]

        def predictor(y: Array, within: Array) -> Array:
            """Least squares, at unit spread if it does far better than luck, or else at none."""
            y = y - (np.bincount(within, y) / np.maximum(np.bincount(within), 1))[within]
            fit, (n, d) = left.T @ y, left.shape
            explained, by_luck = fit @ fit, (d + 2 * (2 * d) ** 0.5) * y.var()
            if explained <= by_luck + 1e-18:
                return np.zeros(x.shape[1])
            return axes.T @ (fit / sizes) * ((1 - by_luck / explained) * n / explained) ** 0.5

        action, step = batch.action[rows], batch.step[rows]
        signals = batch.signals.T
        to_come = [predictor(own[rows], step) for own in batch.to_come(batch.signals).T]
        predictors = []
        for a in range(actions):
            taken = (action == a).astype(float)
            now = [predictor(taken * signal[rows], taken.astype(int)) for signal in signals]
            predictors.append([predictor(taken, step), *now, *to_come])
        spread = (np.square(sizes[:AXES]).sum() / len(x)) ** 0.5
        main = axes[:AXES].T * (AXES_SPREAD / spread if spread > 1e-9 else 0)
        return cls(main, np.array(predictors).transpose(2, 0, 1))

    @property
    def width(self) -> int:
        return int(self.axes.shape[1] + self.predictors.shape[2])

    def __call__(self, inputs: Array, row: Array, action: Array) -> Array:
        """[pairs, coordinates], for the pairs of a row of network inputs and an action."""
        x = inputs[:, :-CLOCK_INPUTS]
        return np.hstack([(x @ self.axes)[row], np.tensordot(x, self.predictors, 1)[row, action]])
