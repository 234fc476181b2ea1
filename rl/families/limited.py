"""Any family's policies, under a limit on each episode's total cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rl.data.files import nested, under
from rl.data.task import Task
from rl.families.base import KINDS, Family, Situation, described
from rl.families.predictions import expected_totals
from rl.families.totals import Levels, layout_with_total
from rl.families.wrappers import Wrapper
from rl.types import Array

CAPPED = -(10**15)  # the knob of capped setting k is CAPPED - k, which no other family uses
WITHIN = 0  # its index in `inner`
SAFEST = 1


@dataclass(frozen=True)
class LimitedFamily(Wrapper):
    """`within` plays until the limit is passed, and sees the total. From then on `safest` plays.

    With `prices`, each setting has a capped twin. That one takes an action only if the cheapest
    actions could then finish the episode within the limit.
    """

    kind = "limited"

    within: Family  # for the task with `layout_with_total`
    safest: Family  # for that task or for the plain one, so it may be `within` itself
    totals: Array  # [levels]: those that `within` tells apart
    prices: Array  # [actions], or empty if there is no cap
    safest_setting: int = 0

    @cached_property
    def levels(self) -> Levels:
        """How the running total is shown to the families inside."""
        assert self.task.risk
        return Levels(self.task.risk, self.totals)

    @cached_property
    def safest_sees_total(self) -> bool:
        """Whether the rows of `safest` hold the total, as those of `within` do."""
        return self.safest.task.layout.width > self.task.layout.width

    @property
    def inner(self) -> Sequence[Family]:
        return self.within, self.safest

    def with_inner(self, families: Sequence[Family]) -> Self:
        return replace(self, within=families[WITHIN], safest=families[SAFEST])

    def inner_knob(self, index: int, knob: Array) -> Array:
        if index == SAFEST:
            return np.full(len(knob), self.safest.knobs[self.safest_setting])
        capped = _is_capped(knob)
        if not capped.any():
            return knob
        twins = np.where(capped, CAPPED - knob, 0).astype(int)
        return np.where(capped, self.within.knobs[twins], knob)

    @cached_property
    def knobs(self) -> Array:
        uncapped = self.within.knobs
        twins = len(uncapped) if len(self.prices) else 0
        return np.append(uncapped, CAPPED - np.arange(twins))

    def label(self, setting: int) -> str:
        is_capped, twin = divmod(setting, len(self.within.knobs))
        label = self.within.label(twin)
        return f"{label}, capped" if is_capped else label

    def never_costs(self, setting: int) -> bool:
        """Whether it is capped. An environment's mask might forbid all that the cap allows."""
        return setting >= len(self.within.knobs) and not self.task.mask_key

    def accepts(self, knob: Array) -> bool:
        return self.within.accepts(knob[~np.isin(knob, self.knobs)])

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        passed = self._has_passed(_total_in(now))
        action = self.task.actions.blank(len(knob))
        following = knob.copy()
        within = ~passed
        if within.any():
            before = knob[within]
            share = self._for_within(now, within, before)
            action[within], after = self.within.act(share, self.inner_knob(WITHIN, before), rng)
            following[within] = np.where(_is_capped(before), before, after)
            self._remember(WITHIN, now, within, share)
        if passed.any():
            share = self._for_safest(now, passed)
            action[passed], _ = self.safest.act(share, self.inner_knob(SAFEST, knob[passed]), rng)
            self._remember(SAFEST, now, passed, share)
        return action, following

    def narrowed(self, knob: Array) -> tuple[Family, Array]:
        if _is_capped(knob).any():
            return self, knob
        within, knob = self.within.narrowed(knob)
        return replace(self, within=within), knob

    def _expected(self, now: Situation, knob: Array) -> Array:
        """The predictions of `within`, which past the limit may take only the safest action."""
        passed = self._has_passed(_total_in(now))
        share = self._for_within(now, np.arange(len(knob)), knob)
        if passed.any() and not self.task.actions.continuous:
            (action,) = self.safest.actions_at(self._for_safest(now, passed), [self.safest_setting])
            share.allowed[passed] = action[:, None] == np.arange(now.allowed.shape[1])
        totals = expected_totals(self.within, share, self.inner_knob(WITHIN, knob))
        # What was learned without the cap says nothing of the reward under it.
        under_cap = _is_capped(knob) & ~passed
        return np.where(under_cap[:, None], (np.nan, 0), totals)

    def _has_passed(self, total: Array) -> Array:
        return total > self.levels.risk.threshold

    def _for_within(self, now: Situation, episodes: Array, knob: Array) -> Situation:
        """What `within` sees of some episodes, whose knobs these are."""
        share = self._share(WITHIN, now, episodes)
        total = _total_in(share)
        allowed = share.allowed
        capped = _is_capped(knob)
        if capped.any():
            steps_left = max(0, (self.task.horizon or 0) - now.step - 1)
            least_total = total[:, None] + self.prices + steps_left * self.prices.min()
            fits = allowed & ~self._has_passed(least_total)
            allowed = np.where((capped & fits.any(axis=1))[:, None], fits, allowed)
        rows = self.levels.observed(self.task.layout, share.rows, total)
        return share._replace(rows=rows, allowed=allowed)

    def _for_safest(self, now: Situation, episodes: Array) -> Situation:
        share = self._share(SAFEST, now, episodes)
        if not self.safest_sees_total:
            return share
        rows = self.levels.observed(self.task.layout, share.rows, _total_in(share))
        return share._replace(rows=rows)

    def description(self) -> dict[str, Any]:
        return {
            "within": described(self.within),
            "safest": described(self.safest),
            "safest_setting": int(self.safest_setting),
            "safest_sees_total": self.safest_sees_total,
        }

    def arrays(self) -> dict[str, Array]:
        arrays = nested("within", self.within.arrays()) | nested("safest", self.safest.arrays())
        return arrays | {"totals": self.totals, "prices": self.prices}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        def load_part(name: str, its_task: Task) -> Family:
            about = description[name]
            return KINDS[about["kind"]].load(its_task, about, under(name, arrays))

        with_total = replace(task, layout=layout_with_total(task.layout))
        within = load_part("within", with_total)
        safest = load_part("safest", with_total if description.get("safest_sees_total") else task)
        setting = description.get("safest_setting", 0)
        return cls(task, within, safest, arrays["totals"], arrays["prices"], setting)


expected_totals.register(LimitedFamily, LimitedFamily._expected)


def _is_capped(knob: Array) -> Array:
    return (knob <= CAPPED) & (knob > 2 * CAPPED)


def _total_in(now: Situation) -> Array:
    return np.zeros(len(now.rows)) if now.total is None else now.total
