"""The held-out rows' scores, made to stand for all the rows of a large table. See further.py."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl.evidence.one_step.scores import Scores
from rl.models.tabular.models import Tallies
from rl.ops.clusters import Sampling
from rl.types import Array


@dataclass(frozen=True)
class Pool:
    tallies: Tallies
    of_each_action: Array  # [held-out rows, actions, 1 + costs]: their scores
    sampling: Sampling

    def with_further_rows(self, scores: Scores, action: Array) -> Scores:
        """The scores of the policy that takes these actions."""
        cell, (cells, actions, _) = self.tallies.cell, self.tallies.scores.shape
        taken = np.bincount(cell * actions + action, self._weight, cells * actions)
        shares = taken.reshape(cells, actions) / np.bincount(cell, self._weight)[:, None]
        stand_in = np.einsum("na,nas->ns", shares[cell], self.of_each_action)
        further = np.einsum("ca,cas->s", shares, self.tallies.scores)
        # A row counts for as much as its stand-in's actions may differ from its own.
        rarity = np.maximum(self._share, 1 - shares[cell, action])
        values = scores.values - stand_in + self._over_all_rows(stand_in, further)
        return scores._replace(values=values, leverage=scores.leverage * rarity)

    def as_logged(self, scores: Scores) -> Scores:
        values = self._over_all_rows(scores.values, self.tallies.logged)
        return scores._replace(values=values, leverage=scores.leverage * self._share)

    def _over_all_rows(self, values: Array, further_sums: Array) -> Array:
        """The values, moved and shrunk to have the mean of all rows, and its standard error."""
        own, (_, further_weight, _) = self.sampling.mean(values), self.tallies.sizes
        total = self._weight.sum()
        mean = (own * total + further_sums) / (total + further_weight)
        return np.asarray(mean + (values - own) * self._share**0.5)

    @cached_property
    def _weight(self) -> Array:
        weight = self.sampling.weight
        return np.ones(len(self.tallies.cell)) if weight is None else weight

    @property
    def _share(self) -> float:
        """That of the held-out rows, among all those of the evidence."""
        return float(len(self.tallies.cell) / self.tallies.sizes[2])
