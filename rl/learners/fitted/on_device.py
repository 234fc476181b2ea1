"""Bellman iterations on tensors. The data is sent once, and targets never leave the device."""

from collections.abc import Callable

import numpy as np
import torch

from rl.learners.fitted.targets import Backup, backed_up
from rl.learners.problem import Problem
from rl.learners.regression import Regression, thinning
from rl.models.features import blocks
from rl.models.network import forward
from rl.models.q_function import QFunction
from rl.models.torch_trainer import TORCH, pick_device
from rl.ops import bellman
from rl.types import Array

FLOATS_AT_ONCE = 2**25  # the greedy mixture compares every point with every budget
NOW = 0
NEXT = 1


class OnDevice:
    """A problem's transitions as tensors, on its device."""

    def __init__(self, problem: Problem, backup: Backup) -> None:
        batch = problem.batch
        features = problem.features
        self._problem = problem
        self._backup = backup
        self._device = pick_device(problem.device)
        # The inputs and the times have a first axis for NOW and NEXT.
        self._inputs = torch.empty(
            (2, len(batch), features.width), dtype=torch.float32, device=self._device
        )
        for block in blocks(len(batch), features.width):
            for when, rows in (NOW, batch.observation), (NEXT, batch.next_observation):
                inputs = features(rows[block], batch.step[block] + when)
                self._inputs[when, block] = self._tensor(inputs)
        self._time = self._tensor(features.time(batch.step + np.array([[NOW], [NEXT]])))
        self._action = self._tensor(batch.action)
        self._allowed = self._tensor(batch.allowed)
        self._next_allowed = self._tensor(batch.next_allowed)
        self._outcomes = self._tensor(problem.outcomes(slice(None)).astype(np.float32))

    def iteration(
        self,
        model: Regression,
        rows: Array,
        baseline_rate: float,
        rates: Array,
        rng: np.random.Generator,
    ) -> float:
        """Regress the model on its own targets for these rows, and return the loss."""
        q = model.q_function()
        index = self._tensor(rows)
        targets = self.targets(q, rows)

        some = thinning(len(rows))
        taken = self._of_action(self._unclamped(q)(NOW, index[some]), index[some])
        time = self._problem.features.time(self._problem.batch.step[rows[some]])
        model.shift(time, (targets[some] - taken).cpu().numpy(), baseline_rate)

        baseline = self._tensor(model.baseline)[self._time[NOW, index]]
        scaled = (targets - baseline) / self._tensor(model.scale)
        return model.descend(self._inputs[NOW, index], self._action[index], scaled, rates, rng)

    def targets(self, q: QFunction, rows: Array) -> torch.Tensor:
        """[rows, heads, 1 + costs]: the same Bellman targets as `bellman_sample` gives."""
        unclamped = self._unclamped(q)
        limits = self._tensor(q.limits)
        size = max(1, FLOATS_AT_ONCE // (q.network.shape.outputs * q.heads))
        pieces = []
        for block in np.split(rows, range(size, len(rows), size)):
            index = self._tensor(block)
            step = self._problem.batch.step[block]
            next_q = unclamped(NEXT, index).clamp(*limits)
            next_values = self._backup(next_q, self._next_allowed[index], step + 1)
            targets = backed_up(self._problem, self._outcomes[index], next_values)
            if self._backup.penalties is not None:
                estimates = unclamped(NOW, index).clamp(*limits)
                best = self._backup(estimates, self._allowed[index], step)
                taken = self._of_action(estimates, index)
                targets -= bellman.gap_losses(best, taken, self._tensor(self._backup.penalties))
            pieces.append(targets)
        return torch.cat(pieces)

    def _unclamped(self, q: QFunction) -> Callable[[int, torch.Tensor], torch.Tensor]:
        """A function from NOW or NEXT, and rows, to [rows, actions, heads, 1 + costs] Q-values."""
        weights = {name: self._tensor(array) for name, array in q.network.weights.items()}
        baseline = self._tensor(q.baseline)

        def values(when: int, index: torch.Tensor) -> torch.Tensor:
            outputs = forward(q.network.shape, weights, self._inputs[when, index], TORCH)
            outputs = outputs.view(len(index), -1, q.heads, q.signals)
            return outputs + baseline[self._time[when, index], None]

        return values

    def _of_action(self, estimates: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
        return estimates[torch.arange(len(index), device=self._device), self._action[index]]

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.tensor(array, device=self._device)
