"""Estimate what each budget buys, from logs that the policy did not learn from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from rl.data.summaries import Baseline, Comparison, Corner, Evaluated, Logged
from rl.data.transitions import Transitions
from rl.evaluation.episodes import predictions
from rl.evaluation.off_policy import caveats, estimates
from rl.evaluation.off_policy.choices import LoggedChoices
from rl.evaluation.off_policy.comparisons import comparisons
from rl.evaluation.off_policy.doubly_robust import MatchedModel
from rl.evaluation.off_policy.estimates import TAIL
from rl.evaluation.off_policy.fitted_q import FittedEvaluation
from rl.evaluation.off_policy.weighting import Spread, WeightedRows, estimate_of
from rl.logs.settings import Offline
from rl.ops.bellman import COST, REWARD
from rl.ops.seeds import derive
from rl.policy.families.q_values import with_q_values
from rl.policy.families.uplift import UpliftFamily
from rl.policy.policy import Policy
from rl.steps.context import Context
from rl.types import Array

SIGNALS = ("reward", "cost")
STARTS = 2000  # enough for a mean prediction


class _Estimated(NamedTuple):
    """The first four are [settings, 2], for the certificate's settings."""

    mean: Array
    half: Array  # the width of one side of its interval
    undiscounted: Array
    fitted: Array  # by a model alone, with a leading axis for its refits
    episodes: int
    warnings: list[str]
    columns: dict[str, Array]
    comparisons: tuple[Comparison, ...] = ()


def evaluate_on_logs(
    policy: Policy,
    held_out: Transitions,
    whole_log: Sequence[Transitions],
    budgets: list[float],
    offline: Offline,
    context: Context,
) -> tuple[dict[str, Array], Evaluated]:
    """The table has a row for each dial and budget. `whole_log` measures the logging policy."""
    certificate, discounts = policy.certificate, (context.gamma, context.gamma_c)
    if isinstance(policy.family, UpliftFamily):
        found = _by_weighting(policy, held_out, whole_log, budgets)
    else:
        found = _by_matching(policy, held_out, whole_log, budgets, offline, context)

    columns = {"dial": np.full(len(budgets), "calibrated"), "budget": np.array(budgets, float)}
    warnings, totals = found.warnings, []
    for i, name in enumerate(SIGNALS):
        totals.append(np.concatenate([b.totals(getattr(b, name), discounts[i]) for b in whole_log]))
        mean, half, plain, fitted = (
            estimates.on_dial(certificate, each[..., i], budgets) for each in found[:4]
        )
        columns |= {
            name: mean,
            f"{name}_low": np.minimum(mean, estimates.never_negative(mean - half, whole_log, name)),
            f"{name}_high": mean + half,
            f"{name}_undiscounted": plain * (np.nan if policy.family.task.continuing else 1),
            f"fitted_{name}": fitted.mean(axis=0),
        }
        warnings += caveats.too_wide(name, half, budgets, totals[i])
        if len(fitted) > 1:
            warnings += caveats.disagreement(name, mean, half, fitted, budgets)

    if max(budgets) > (most := totals[1].max()) > 0 and not held_out.task.prices:
        warnings.append(
            f"No logged episode costs more than {most:.4g}: the logs never visit anything riskier. "
            "No extra reward is promised for larger budgets."
        )
    moments = (float(x) for t in totals for x in (t.mean(), t.std(ddof=1) / len(t) ** 0.5))
    logged, said = (
        Logged(len(totals[0]), found.episodes, *moments),
        (*certificate.caveats, *warnings),
    )
    summary = Evaluated(
        None,
        logged,
        said,
        comparisons=found.comparisons,
        corners=() if found.comparisons else tuple(_corners(policy, found, held_out)),
        best_return=float(totals[0].max()),
    )
    return columns | found.columns, summary


def _corners(policy: Policy, found: _Estimated, held_out: Transitions) -> Iterator[Corner]:
    family, first = policy.family, held_out.take(np.flatnonzero(held_out.step == 0)[:STARTS])
    errors = found.half / special.ndtri(1 - TAIL)
    for m, mean, error in zip(policy.certificate.settings, found.mean, errors, strict=True):
        predicted = float(predictions(family, m.setting, first)[:, REWARD].mean())
        comparable = np.isfinite(predicted) and not family.task.continuing
        measured = Baseline(m.label, *np.column_stack([mean, error]).ravel().tolist())
        yield Corner(measured, predicted if comparable else None)


def _by_matching(
    policy: Policy,
    held_out: Transitions,
    whole_log: Sequence[Transitions],
    budgets: list[float],
    offline: Offline,
    context: Context,
) -> _Estimated:
    discounts = context.gamma, context.gamma_c
    choices = LoggedChoices.of(policy.family, held_out)
    model = MatchedModel(choices, whole_log[0])
    starts = choices.setting_starts([m.setting for m in policy.certificate.settings])
    found = undiscounted = model.estimates(starts, *discounts)
    if not policy.family.task.continuing and min(discounts) < 1:
        undiscounted = model.estimates(starts, 1.0, 1.0)
    refits = FittedEvaluation(choices, offline.updates).estimates(
        starts, discounts, offline.refits, derive(context.seed, "evaluate"), context.checkpoints
    )
    ranges, columns = estimates.ranges_of(whole_log, discounts), {}
    half = np.column_stack([found[i].margin(ranges[i], TAIL) for i in (REWARD, COST)])
    mean, plain = (np.column_stack([each.mean for each in both]) for both in (found, undiscounted))
    if with_q_values(policy.family):
        raw = model.estimates(choices.raw_starts(budgets), *discounts)
        columns = {f"raw_{name}": each.mean for name, each in zip(SIGNALS, raw, strict=True)}
    warnings = caveats.left_untried(policy.family, choices.batch)
    return _Estimated(mean, half, plain, refits, choices.batch.episodes, warnings, columns)


def _by_weighting(
    policy: Policy, held_out: Transitions, whole_log: Sequence[Transitions], budgets: list[float]
) -> _Estimated:
    family, task = policy.family, held_out.task
    assert isinstance(family, UpliftFamily)
    rows = WeightedRows.of(family, held_out, new=len(whole_log) == 1)
    actions = [rows.actions(m.setting) for m in policy.certificate.settings]
    scores = [rows.scores(action) for action in actions]
    spread, cost = (
        Spread.of(np.concatenate([b.reward for b in whole_log])),
        estimate_of(scores, COST),
    )
    margin = cost.margin(estimates.ranges_of(whole_log, (1, 1))[COST], TAIL)
    if task.prices:
        known = Spread(*[float(np.ptp(task.prices))] * 2)
        margin = np.array(
            [known.half_width(s.values[:, COST], rows.as_logged(), TAIL) for s in scores]
        )
        margin *= [not family.is_cheapest(m.setting) for m in policy.certificate.settings]
    half = [spread.half_width(each.values[:, REWARD], each, TAIL) for each in scores]
    mean = np.array([each.mean for each in scores])
    mean[:, COST] = estimates.never_negative(cost.mean, whole_log, "cost")
    fitted = np.array([[rows.own(rows.predicted, action).mean(axis=0) for action in actions]])

    supported = family.tried & (rows.chances >= rows.logging.least)
    warnings = caveats.unsupported_actions(task.actions, supported) if len(whole_log) > 1 else []
    if task.propensities and not rows.logging.as_stated:
        warnings.append(caveats.NOT_AS_STATED[task.propensities])
    seen = estimates.seen_by(family, whole_log[0])
    compared = tuple(comparisons(policy.certificate, rows, seen, spread, budgets))
    halves = np.column_stack([half, margin])
    return _Estimated(mean, halves, mean, fitted, len(rows), warnings, {}, compared)
