"""Any family's policies, under a limit on each episode's total cost."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rl.data.files import nested, under
from rl.data.task import Task
from rl.policy.families.base import KINDS, Family
from rl.policy.totals import Levels, layout_with_total, with_total
from rl.types import Array

CAPPED = -(10**15)  # the knob of capped setting k is CAPPED - k, which no other family uses


@dataclass(frozen=True)
class LimitedFamily(Family):
    """`within` plays until the limit is passed, and sees the total. From then on `safest` plays.

    With `prices`, each setting has a capped twin. That one takes an action only if the cheapest
    actions could then finish the episode within the limit.
    """

    kind = "limited"

    within: Family
    safest: Family
    totals: Array  # those that `within` tells apart
    prices: Array  # empty if there is no cap

    @cached_property
    def levels(self) -> Levels:
        assert self.task.risk
        return Levels(self.task.risk, self.totals)

    @cached_property
    def knobs(self) -> Array:
        own = self.within.knobs
        return np.append(own, CAPPED - np.arange(len(own) if len(self.prices) else 0))

    @property
    def tracks_total(self) -> bool:
        return True

    @property
    def predicts_cost(self) -> bool:
        return self.within.predicts_cost

    def label(self, setting: int) -> str:
        capped, own = divmod(setting, len(self.within.knobs))
        return self.within.label(own) + ", capped" * capped

    def never_costs(self, setting: int) -> bool:
        """An environment's own mask might forbid every action that the cap allows."""
        return setting >= len(self.within.knobs) and not self.task.mask_key

    def accepts(self, knob: Array) -> bool:
        return self.within.accepts(knob[~np.isin(knob, self.knobs)])

    def act(
        self,
        rows: Array,
        step: int,
        allowed: Array,
        knob: Array,
        memory: Array,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        rows, total = self._split(rows)
        passed, action, following = self._passed(total), np.empty(len(rows), int), knob.copy()
        if (at := ~passed).any():
            seen, own, mask = self._for_within(rows[at], total[at], step, allowed[at], knob[at])
            action[at], after = self.within.act(seen, step, mask, own, memory[at], rng)
            following[at] = np.where(self._is_capped(knob[at]), knob[at], after)
        if (at := passed).any():
            only = np.full(at.sum(), self.safest.knobs[0])
            action[at] = self.safest.act(rows[at], step, allowed[at], only, memory[at], rng)[0]
        return action, following

    def expected(self, rows: Array, step: int, allowed: Array, knob: Array) -> Array:
        rows, total = self._split(rows)
        seen, own, mask = self._for_within(rows, total, step, allowed, knob)
        if (at := self._passed(total)).any():
            n, rng = int(at.sum()), np.random.default_rng(0)
            only, memory = np.full(n, self.safest.knobs[0]), self.blank_memory(n)
            action = self.safest.act(rows[at], step, allowed[at], only, memory, rng)[0]
            mask = mask.copy()
            mask[at] = action[:, None] == np.arange(mask.shape[1])
        values = self.within.expected(seen, step, mask, own)
        # What was learned without the cap says nothing of the reward under it.
        return np.where((self._is_capped(knob) & ~at)[:, None], (np.nan, 0), values)

    def narrowed(self, knob: Array) -> tuple[Family, Array]:
        if self._is_capped(knob).any():
            return self, knob
        within, knob = self.within.narrowed(knob)
        return replace(self, within=within), knob

    def _passed(self, total: Array) -> Array:
        return total > self.levels.risk.threshold

    def _is_capped(self, knob: Array) -> Array:
        return (knob <= CAPPED) & (knob > 2 * CAPPED)

    def _split(self, rows: Array) -> tuple[Array, Array]:
        """The observations and the totals. Rows without a total are at an episode's start."""
        layout = self.task.layout
        if rows.shape[1] == layout.measured + len(layout.counts):
            return rows, np.zeros(len(rows))
        return np.delete(rows, layout.measured, 1).astype(np.float32), rows[:, layout.measured]

    def _for_within(
        self, rows: Array, total: Array, step: int, allowed: Array, knob: Array
    ) -> tuple[Array, Array, Array]:
        """Its rows, its knobs and its allowed actions."""
        level = self.levels.position(total).round().astype(int)
        if (capped := self._is_capped(knob)).any():
            later = max(0, (self.task.horizon or 0) - step - 1) * self.prices.min()
            fits = allowed & ~self._passed(total[:, None] + self.prices + later)
            allowed = np.where((capped & fits.any(axis=1))[:, None], fits, allowed)
            own = self.within.knobs[np.where(capped, CAPPED - knob, 0).astype(int)]
            knob = np.where(capped, own, knob)
        return with_total(self.task.layout, rows, self.levels.inputs[level]), knob, allowed

    def description(self) -> dict[str, Any]:
        parts = {"within": self.within, "safest": self.safest}
        return {name: {"kind": each.kind} | each.description() for name, each in parts.items()}

    def arrays(self) -> dict[str, Array]:
        arrays = nested("within", self.within.arrays()) | nested("safest", self.safest.arrays())
        return arrays | {"totals": self.totals, "prices": self.prices}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        tasks = {"within": replace(task, layout=layout_with_total(task.layout)), "safest": task}
        within, safest = (
            KINDS[description[name]["kind"]].load(own, description[name], under(name, arrays))
            for name, own in tasks.items()
        )
        return cls(task, within, safest, arrays["totals"], arrays["prices"])
