"""Estimate what each budget buys, from logs that the policy did not learn from."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from rl.data.costs import Costs, as_costs, by_cost, suffixes
from rl.data.summaries import Baseline, Comparison, Corner, Evaluated, Logged, mean_and_error
from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.evaluation.episodes import predictions
from rl.evaluation.off_policy import caveats, estimates
from rl.evaluation.off_policy.choices import LoggedChoices, chosen_in_logged_states
from rl.evaluation.off_policy.comparisons import comparisons
from rl.evaluation.off_policy.continuous import ROUGH, rough_totals
from rl.evaluation.off_policy.doubly_robust import MatchedModel
from rl.evaluation.off_policy.estimates import TAIL
from rl.evaluation.off_policy.fitted_q import FittedEvaluation
from rl.evaluation.off_policy.weighting import Scores, Spread, WeightedRows, estimate_of
from rl.logs.settings import Offline
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.seeds import derive
from rl.policy.families.conditioned import ConditionedFamily
from rl.policy.families.q_values import with_q_values
from rl.policy.families.uplift import UpliftFamily
from rl.policy.players import at_setting
from rl.policy.policy import Policy
from rl.policy.totals import under_limit
from rl.steps.context import Context
from rl.types import Array

STARTS = 2000  # enough for a mean prediction
QUANTILES = np.linspace(0.005, 0.995, 100)


class _Estimated(NamedTuple):
    """The first four are [settings, 1 + costs], for the certificate's settings."""

    mean: Array
    half: Array  # the width of one side of its interval
    undiscounted: Array
    fitted: Array  # by a model alone, with a leading axis for its refits
    episodes: int
    warnings: list[str]
    columns: dict[str, Array]
    comparisons: tuple[Comparison, ...] = ()
    simple: tuple[Baseline, ...] = ()


def evaluate_on_logs(
    policy: Policy,
    held_out: Transitions,
    whole_log: Sequence[Transitions],
    budgets: list[Costs],
    offline: Offline,
    context: Context,
) -> tuple[dict[str, Array], Evaluated]:
    """The table has a row for each dial and budget. `whole_log` measures the logging policy."""
    certificate, family, task = policy.certificate, policy.family, policy.family.task
    spread = np.quantile(np.concatenate([b.totals(b.cost) for b in whole_log]), QUANTILES, axis=0)
    counts = _action_counts(policy, held_out.take(held_out.episode < STARTS))
    rough = task.actions.continuous
    whole_log = [under_limit(task, batch) for batch in whole_log]
    if isinstance(family, UpliftFamily):
        found = _by_weighting(policy, under_limit(task, held_out), whole_log, budgets)
    elif rough:
        found = _roughly(policy, held_out, len(whole_log) == 1, offline, context)
    else:
        found = _by_matching(policy, held_out, whole_log, budgets, offline, context)

    columns = {"dial": np.full(len(budgets), "calibrated"), "budget": np.array(budgets, float)}
    columns, warnings, totals = by_cost(columns, task.costs), found.warnings, []
    stems = [("reward", ""), *(("cost", suffix) for suffix in suffixes(task.costs))]
    for i, (name, (stem, end)) in enumerate(zip(("reward", *task.cost_names), stems, strict=True)):
        discount = context.gamma_c if i else context.gamma
        totals.append(np.concatenate([b.totals(b.signals[:, i], discount) for b in whole_log]))
        mean, half, plain, fitted = (
            estimates.on_dial(certificate, each[..., i], budgets) for each in found[:4]
        )
        columns |= {
            f"{stem}{end}": mean,
            f"{stem}_low{end}": np.minimum(
                mean, estimates.never_negative(mean - half, whole_log, i)
            ),
            f"{stem}_high{end}": mean + half,
            f"{stem}_undiscounted{end}": plain * (np.nan if task.continuing else 1),
            f"fitted_{stem}{end}": fitted.mean(axis=0),
        }
        warnings += caveats.too_wide(name, half, budgets, totals[i])
        if len(fitted) > 1:
            warnings += caveats.disagreement(name, mean, half, fitted, budgets)

    reward, costs = totals[REWARD], np.column_stack(totals[COSTS])
    priced = held_out.task.prices or task.risk or task.cost_count > 1
    if not priced and np.max(budgets) > (most := costs.max()) > 0:
        warnings.append(
            f"No logged episode costs more than {most:.4g}: the logs never visit anything riskier. "
            "No extra reward is promised for larger budgets."
        )
    moments = *mean_and_error(reward), *mean_and_error(costs)
    summary = Evaluated(
        None,
        Logged(len(reward), found.episodes, *moments, tuple(map(as_costs, spread))),
        (*certificate.caveats, *warnings),
        comparisons=found.comparisons,
        simple=found.simple,
        action_counts=counts,
        costs=certificate.costs,
        corners=() if found.comparisons or rough else tuple(_corners(policy, found, held_out)),
        best_return=float(reward.max()),
    )
    return columns | found.columns, summary


def _corners(policy: Policy, found: _Estimated, held_out: Transitions) -> Iterator[Corner]:
    family, first = policy.family, held_out.take(np.flatnonzero(held_out.step == 0)[:STARTS])
    for m, mean, half in zip(policy.certificate.settings, found.mean, found.half, strict=True):
        predicted = predictions(family, m.setting, first)
        yield Corner.of(_baseline(m.label, mean, half), predicted, family.task)


def _action_counts(policy: Policy, batch: Transitions) -> dict[int, dict[str, float]]:
    actions, counts = batch.task.actions, {}
    for m in () if actions.continuous else policy.certificate.settings:
        chosen = chosen_in_logged_states(partial(at_setting, policy.family, m.setting), batch)
        counts[m.setting] = actions.tally(np.bincount(chosen) / batch.episodes)
    return counts


def _baseline(name: str, mean: Array, half: Array) -> Baseline:
    error = half / special.ndtri(1 - TAIL)
    costs = as_costs(mean[COSTS]), as_costs(error[COSTS])
    return Baseline(name, float(mean[REWARD]), float(error[REWARD]), *costs)


def _roughly(
    policy: Policy, held_out: Transitions, is_new: bool, offline: Offline, context: Context
) -> _Estimated:
    """Unless the logs are new, calibration has made these very estimates."""
    family, settings, warnings = policy.family, policy.certificate.settings, []
    discounts, mean = (
        (context.gamma, context.gamma_c),
        np.array([(m.reward, m.cost) for m in settings]),
    )
    if is_new:
        if not isinstance(family, ConditionedFamily):
            raise InputError("Of continuous policies, logs can judge only those of msac and miql.")
        mean = rough_totals(family, held_out, discounts, offline.updates, context.seed)
        mean, warnings = mean[[m.setting for m in settings]], [ROUGH]
    plain = np.where(np.equal(discounts, 1), mean, np.nan)
    return _Estimated(mean, np.nan * mean, plain, mean[None], held_out.episodes, warnings, {})


def _by_matching(
    policy: Policy,
    held_out: Transitions,
    whole_log: Sequence[Transitions],
    budgets: list[Costs],
    offline: Offline,
    context: Context,
) -> _Estimated:
    discounts = context.gamma, context.gamma_c
    settings = [m.setting for m in policy.certificate.settings]
    choices = LoggedChoices.of(policy.family, held_out, settings)
    model = MatchedModel(choices, whole_log[0])
    starts = choices.setting_starts(settings)
    found = undiscounted = model.estimates(starts, *discounts)
    if not policy.family.task.continuing and min(discounts) < 1:
        undiscounted = model.estimates(starts, 1.0, 1.0)
    refits = np.full((1, len(settings), len(found)), np.nan)  # under a limit there are none
    if not policy.family.tracks_total:
        refits = FittedEvaluation(choices, offline.updates).estimates(
            starts, discounts, offline.refits, derive(context.seed, "evaluate"), context.checkpoints
        )
    ranges, columns = estimates.ranges_of(whole_log, discounts), {}
    half = np.column_stack([e.margin(own, TAIL) for e, own in zip(found, ranges, strict=True)])
    mean, plain = (np.column_stack([each.mean for each in both]) for both in (found, undiscounted))
    sure = [m.sure for m in policy.certificate.settings]
    for each in mean, half, plain, refits:
        each[..., sure, COSTS] = 0
    if with_q_values(policy.family) and not policy.certificate.costs:
        reward, cost = model.estimates(choices.raw_starts(np.ravel(budgets).tolist()), *discounts)
        columns = {"raw_reward": reward.mean, "raw_cost": cost.mean}
    warnings = caveats.left_untried(policy.family, choices.batch)
    return _Estimated(mean, half, plain, refits, choices.batch.episodes, warnings, columns)


def _by_weighting(
    policy: Policy, held_out: Transitions, whole_log: Sequence[Transitions], budgets: list[Costs]
) -> _Estimated:
    family, task = policy.family, held_out.task
    assert isinstance(family, UpliftFamily)
    rows = WeightedRows.of(family, held_out, new=len(whole_log) == 1)
    actions = [rows.actions(m.setting) for m in policy.certificate.settings]
    scores = [rows.scores(action) for action in actions]
    spread = Spread.of(np.concatenate([b.reward for b in whole_log]))
    ranges = estimates.ranges_of(whole_log, (1, 1))

    def measured(policies: list[Scores]) -> tuple[Array, Array]:
        """Their means, and the half-widths of their intervals."""
        mean, half = (
            np.array([each.mean for each in policies]),
            np.empty((len(policies), len(ranges))),
        )
        half[:, REWARD] = [spread.half_width(s.values[:, REWARD], s, TAIL) for s in policies]
        for i in range(COST, len(ranges)):
            half[:, i] = estimate_of(policies, i).margin(ranges[i], TAIL)
            mean[:, i] = estimates.never_negative(mean[:, i], whole_log, i)
        return mean, half

    mean, halves = measured(scores)
    if task.prices:
        known = Spread(*[float(np.ptp(task.prices))] * 2)
        halves[:, COST] = [
            known.half_width(s.values[:, COST], rows.as_logged(), TAIL) for s in scores
        ]
        halves[:, COST] *= [not family.is_cheapest(m.setting) for m in policy.certificate.settings]
    fitted = np.array([[rows.own(rows.predicted, action).mean(axis=0) for action in actions]])

    supported = family.tried & (rows.chances >= rows.logging.least)
    warnings = caveats.unsupported_actions(task.actions, supported) if len(whole_log) > 1 else []
    if task.propensities and not rows.logging.as_stated:
        warnings.append(caveats.NOT_AS_STATED[task.propensities])
    found = _Estimated(mean, halves, mean, fitted, len(rows), warnings, {})
    if task.cost_count > 1:
        tried = np.flatnonzero(family.tried).tolist()
        names = (f"always {task.actions.label(action)}" for action in tried)
        constants = measured([rows.scores(action) for action in tried])
        return found._replace(simple=tuple(map(_baseline, names, *constants)))
    seen, plain = estimates.seen_by(family, whole_log[0]), np.ravel(budgets).tolist()
    return found._replace(
        comparisons=tuple(comparisons(policy.certificate, rows, seen, spread, plain))
    )
