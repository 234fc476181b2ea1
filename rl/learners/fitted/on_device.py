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


class OnDevice:
    def __init__(self, problem: Problem, backup: Backup) -> None:
        batch, features = problem.batch, problem.features
        self._problem, self._backup = problem, backup
        self._device = pick_device(problem.device)
        self._inputs = torch.empty(
            (2, len(batch), features.width), dtype=torch.float32, device=self._device
        )
        for at in blocks(len(batch), features.width):
            for later, rows in enumerate((batch.observation, batch.next_observation)):
                self._inputs[later, at] = self._sent(features(rows[at], batch.step[at] + later))
        self._time = self._sent(features.time(batch.step + np.arange(2)[:, None]))
        self._action, self._next_allowed = self._sent(batch.action), self._sent(batch.next_allowed)
        self._allowed = self._sent(batch.allowed)
        self._outcomes = self._sent(problem.outcomes(slice(None)).astype(np.float32))

    def iteration(
        self, model: Regression, rows: Array, share: float, rates: Array, rng: np.random.Generator
    ) -> float:
        q, at = model.q_function(), self._sent(rows)
        targets, some = self.targets(q, rows), thinning(len(rows))
        estimates = self._unclamped(q)(0, at[some])
        taken = estimates[torch.arange(len(estimates), device=self._device), self._action[at[some]]]
        time = self._problem.features.time(self._problem.batch.step[rows[some]])
        model.shift(time, (targets[some] - taken).cpu().numpy(), share)
        wanted = (targets - self._sent(model.baseline)[self._time[0, at]]) / self._sent(model.scale)
        return model.descend(self._inputs[0, at], self._action[at], wanted, rates, rng)

    def targets(self, q: QFunction, rows: Array) -> torch.Tensor:
        problem, unclamped, limits = self._problem, self._unclamped(q), self._sent(q.limits)
        size, pieces = max(1, FLOATS_AT_ONCE // (q.network.shape.outputs * q.heads)), []
        for some in np.split(rows, range(size, len(rows), size)):
            at, step = self._sent(some), problem.batch.step[some] + 1
            following = self._backup(unclamped(1, at).clamp(*limits), self._next_allowed[at], step)
            pieces.append(backed_up(problem, self._outcomes[at], following))
            if (penalties := self._backup.penalties) is not None:
                now = unclamped(0, at).clamp(*limits)
                taken = now[torch.arange(len(now), device=self._device), self._action[at]]
                best = self._backup(now, self._allowed[at], step - 1)
                pieces[-1] -= bellman.gap_losses(best, taken, self._sent(penalties))
        return torch.cat(pieces)

    def _unclamped(self, q: QFunction) -> Callable[[int, torch.Tensor], torch.Tensor]:
        weights = {name: self._sent(array) for name, array in q.network.weights.items()}
        baseline = self._sent(q.baseline)

        def values(later: int, at: torch.Tensor) -> torch.Tensor:
            outputs = forward(q.network.shape, weights, self._inputs[later, at], TORCH)
            outputs = outputs.view(len(at), -1, q.heads, q.signals)
            return outputs + baseline[self._time[later, at], None]

        return values

    def _sent(self, array: Array) -> torch.Tensor:
        return torch.tensor(array, device=self._device)
