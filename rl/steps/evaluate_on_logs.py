"""Estimate what each budget buys, from logs that the policy did not learn from."""

from collections.abc import Sequence

import numpy as np

from rl.data.summaries import Evaluated, Logged
from rl.data.transitions import Transitions
from rl.evaluation.off_policy import estimates
from rl.evaluation.off_policy.choices import LoggedChoices
from rl.evaluation.off_policy.doubly_robust import MatchedModel
from rl.evaluation.off_policy.fitted_q import FittedEvaluation
from rl.logs.settings import Offline
from rl.ops.seeds import derive
from rl.policy.families.q_values import with_q_values
from rl.policy.policy import Policy
from rl.steps.context import Context
from rl.types import Array

SIGNALS = ("reward", "cost")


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
    choices = LoggedChoices.of(policy.family, held_out)
    model = MatchedModel(choices, whole_log[0])
    starts = choices.setting_starts([m.setting for m in certificate.settings])
    found = undiscounted = model.estimates(starts, *discounts)
    if not (endless := policy.family.task.continuing) and min(discounts) < 1:
        undiscounted = model.estimates(starts, 1.0, 1.0)
    refits = FittedEvaluation(choices, offline.updates).estimates(
        starts, discounts, offline.refits, derive(context.seed, "evaluate"), context.checkpoints
    )

    columns = {"dial": np.full(len(budgets), "calibrated"), "budget": np.array(budgets, float)}
    warnings, totals = estimates.left_untried(policy.family, choices.batch), []
    ranges = estimates.ranges_of(whole_log, discounts)
    for i, name in enumerate(SIGNALS):
        totals.append(np.concatenate([b.totals(getattr(b, name), discounts[i]) for b in whole_log]))
        each = found[i].mean, found[i].margin(ranges[i], estimates.TAIL), undiscounted[i].mean
        mean, half, plain = estimates.on_dial(certificate, np.array(each), budgets)
        fitted = estimates.on_dial(certificate, refits[..., i], budgets)
        never_negative = all(getattr(batch, name).min() >= 0 for batch in whole_log)
        least = np.minimum(mean, 0) if never_negative else -np.inf
        columns |= {
            name: mean,
            f"{name}_low": np.maximum(mean - half, least),
            f"{name}_high": mean + half,
            f"{name}_undiscounted": plain * (np.nan if endless else 1),
            f"fitted_{name}": fitted.mean(axis=0),
        }
        warnings += estimates.too_wide(name, half, budgets, totals[i])
        warnings += estimates.disagreement(name, mean, half, fitted, budgets)
    if with_q_values(policy.family):
        raw = model.estimates(choices.raw_starts(budgets), *discounts)
        columns |= {f"raw_{name}": each.mean for name, each in zip(SIGNALS, raw, strict=True)}

    if max(budgets) > (most := totals[1].max()) > 0:
        warnings.append(
            f"No logged episode costs more than {most:.4g}: the logs never visit anything riskier. "
            "No extra reward is promised for larger budgets."
        )
    moments = (float(x) for t in totals for x in (t.mean(), t.std(ddof=1) / len(t) ** 0.5))
    logged = Logged(len(totals[0]), choices.batch.episodes, *moments)
    return columns, Evaluated(None, logged, (*certificate.caveats, *warnings))
