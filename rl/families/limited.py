"""Any family's policies, under a limit on each episode's total cost."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rl.data.files import nested, under
from rl.data.task import Task
from rl.families.base import KINDS, Family, Situation
from rl.families.totals import Levels, layout_with_total, with_total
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

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        now, total = self._split(now)
        passed, action, following = (
            self._passed(total),
            self.task.actions.blank(len(knob)),
            knob.copy(),
        )
        if (at := ~passed).any():
            seen, own = self._for_within(now.take(at), total[at], knob[at])
            action[at], after = self.within.act(seen, own, rng)
            following[at] = np.where(self._is_capped(knob[at]), knob[at], after)
        if (at := passed).any():
            action[at] = self.safest.act(now.take(at), self.safest.knobs[[0] * at.sum()], rng)[0]
        return action, following

    def expected(self, now: Situation, knob: Array) -> Array:
        now, total = self._split(now)
        seen, own = self._for_within(now, total, knob)
        if (at := self._passed(total)).any() and not self.task.actions.continuous:
            (action,) = self.safest.actions_at(now.take(at), [0])
            seen = seen._replace(allowed=seen.allowed.copy())
            seen.allowed[at] = action[:, None] == np.arange(now.allowed.shape[1])
        values = self.within.expected(seen, own)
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

    def _split(self, now: Situation) -> tuple[Situation, Array]:
        """The plain situation and the totals. Rows without a total are at an episode's start."""
        at, rows = self.task.layout.measured, now.rows
        if rows.shape[1] == at + len(self.task.layout.counts):
            return now, np.zeros(len(rows))
        return now._replace(rows=np.delete(rows, at, 1).astype(np.float32)), rows[:, at]

    def _for_within(self, now: Situation, total: Array, knob: Array) -> tuple[Situation, Array]:
        """The situation and the knobs that `within` is given."""
        rows, step, allowed = now[:3]
        level = self.levels.position(total).round().astype(int)
        if (capped := self._is_capped(knob)).any():
            later = max(0, (self.task.horizon or 0) - step - 1) * self.prices.min()
            fits = allowed & ~self._passed(total[:, None] + self.prices + later)
            allowed = np.where((capped & fits.any(axis=1))[:, None], fits, allowed)
            own = self.within.knobs[np.where(capped, CAPPED - knob, 0).astype(int)]
            knob = np.where(capped, own, knob)
        rows = with_total(self.task.layout, rows, self.levels.inputs[level])
        return now._replace(rows=rows, allowed=allowed), knob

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
