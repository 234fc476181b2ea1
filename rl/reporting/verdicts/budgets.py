"""Whether the policy or an incumbent is the better choice, at each budget and over them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from rl.data.costs import as_costs
from rl.data.risk import ROUNDING
from rl.data.summaries import Gain, Interval, Rival
from rl.evidence.base import TAIL
from rl.evidence.settling import growth_needed
from rl.reporting.results import NamedRun
from rl.reporting.tables.frontier import budget_columns
from rl.reporting.tables.gains import at_each_budget
from rl.reporting.tables.phrases import Phrases, Standing
from rl.reporting.tables.statuses import CANNOT_TELL, NOT_MET, SLIGHT_EXCESS
from rl.reporting.verdicts.standings import (
    Judgement,
    Thresholds,
    costs_more,
    judge,
    thresholds_of,
)

# Besides a gain's standing: only the policy keeps the budget, or the policy does not keep it.
Outcome = Standing | Literal["incumbent over", "policy over"]


class AtBudget(NamedTuple):
    gain: Gain
    outcome: Outcome
    growth: float = inf  # as in a `Judgement`


@dataclass(frozen=True)
class Comparison:
    """The policy beside one form of the incumbent."""

    budgets: list[AtBudget]

    @staticmethod
    def of(phrases: Phrases[NamedRun], rival: Rival) -> "Comparison":
        evaluated = phrases.run.evaluated
        gains = at_each_budget(evaluated, rival)
        if not gains:
            return Comparison([])
        budgets = map(as_costs, phrases.rows[budget_columns(phrases.rows)].to_numpy())
        statuses = dict(zip(budgets, phrases.rows.status, strict=True))
        thresholds = thresholds_of(evaluated)
        found = []
        for each in gains:
            judgement = _judge_among(each.gain, thresholds, len(gains))
            found.append(_at_budget(each, judgement, statuses[as_costs(each.budget)]))
        return Comparison(found)

    def where(self, *outcomes: Outcome) -> list[Gain]:
        return [each.gain for each in self.budgets if each.outcome in outcomes]

    @property
    def judgement(self) -> Judgement:
        """One budget that the policy wins is a reason to have it. To say none, all must tell."""
        if self.where("better"):
            return Judgement("better")
        if undecided := [each for each in self.budgets if each.outcome == "cannot tell"]:
            settling = [each for each in undecided if each.growth < inf] or undecided
            likeliest = max(settling, key=lambda each: _mean(each.gain))
            return Judgement("cannot tell", likeliest.growth)
        for standing in "unknown", "worse", "no different":
            if self.where(standing):
                return Judgement(standing)
        return Judgement("better" if self.where("incumbent over") else "unknown")

    @property
    def most_telling(self) -> Gain:
        """The budget of the largest gain among those that decide, or else of the largest loss."""
        standing = self.judgement.standing
        gains = self.where(standing) or self.where("incumbent over") or self.where("policy over")
        return min(gains, key=_mean) if standing == "worse" else max(gains, key=_mean)


def _mean(each: Gain) -> float:
    return each.gain.mean if each.gain else -inf


def _judge_among(gain: Interval | None, thresholds: Thresholds, count: int) -> Judgement:
    """Among many budgets one may win or lose by chance, so that takes more (Bonferroni)."""
    alone = judge(gain, thresholds)
    if gain is None or gain.low is None or gain.high is None:
        return alone
    factor = max(1.0, special.ndtri(1 - 2 * TAIL / count) / special.ndtri(1 - TAIL))
    wider = replace(
        gain,
        low=gain.mean - factor * (gain.mean - gain.low),
        high=gain.mean + factor * (gain.high - gain.mean),
        sampling_margin=gain.sampling_margin and factor * gain.sampling_margin,
    )
    return alone if alone.standing == "no different" else judge(wider, thresholds)


def _at_budget(each: Gain, judgement: Judgement, status: str) -> AtBudget:
    """A side that earns more is the better choice only if it keeps the budget, or spends less."""
    budget = np.array(each.budget)
    allowed = budget + ROUNDING * np.abs(budget)
    low, high = cost_ends(each)
    standing = judgement.standing
    it_costs_more = np.greater(each.cost, np.add(each.policy_cost, 1e-3 * np.abs(budget))).any()
    if status == NOT_MET and (costs_more(each) or standing != "better"):
        return AtBudget(each, "worse" if (high <= allowed).all() else "policy over")
    if standing == "better":
        is_in_doubt = status == CANNOT_TELL and costs_more(each)
        return AtBudget(each, "cannot tell" if is_in_doubt else "better")
    if (low > allowed).any():
        return AtBudget(each, "policy over" if status == CANNOT_TELL else "incumbent over")
    if standing in ("worse", "no different") and it_costs_more and (high > allowed).any():
        if (high <= budget + SLIGHT_EXCESS * np.abs(budget)).all():
            return AtBudget(each, "no different")
        return AtBudget(each, "cannot tell", _growth_for_cost(each, high))
    return AtBudget(each, *judgement)


def cost_ends(each: Gain) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the intervals of the baseline's costs. The means stand in for unknown ones."""
    intervals: Sequence[Interval | None] = each.cost_intervals or [None] * len(each.cost)
    ends = np.array([(i.low, i.high) if i else (None, None) for i in intervals], float).T
    low, high = np.where(np.isnan(ends), each.cost, ends)
    return low, high


def _growth_for_cost(each: Gain, high: np.ndarray) -> float:
    """Until the incumbent is seen to be over the budget, or at most slightly so."""
    budget = np.array(each.budget)
    over = np.subtract(each.cost, budget)
    gaps = np.maximum(over, SLIGHT_EXCESS * np.abs(budget) - over)
    return max(map(growth_needed, gaps, high - each.cost))
