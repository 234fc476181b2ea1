"""The evaluate stage for a task known only from logs: a row per refit, not per episode."""

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.summaries import EVALUATION_SET, LOGGED_SETS, Evaluated, Logged
from rl.data.transitions import read_transitions
from rl.evaluation import estimates
from rl.evaluation.fitted_q import Evaluator, affordable
from rl.kinds import Array
from rl.ops.bellman import COST, REWARD
from rl.ops.seeds import derive
from rl.planning.job import Job
from rl.policy.families import ValueFamily
from rl.policy.policy import Policy


def estimate(job: Job, policy: Policy, budgets: list[float]) -> tuple[dict[str, Array], Evaluated]:
    family, data, refits = policy.family, job.input("data"), job.settings["refits"]
    assert isinstance(family, ValueFamily)
    discounts = job.settings["gamma"], job.settings["gamma_c"]
    batch = affordable(read_transitions(data / EVALUATION_SET), family.heads)
    evaluator = Evaluator(family, batch, job.settings["updates"])
    starts = evaluator.setting_starts() + [evaluator.raw_start(budget) for budget in budgets]

    def both_dials(gamma: float, gamma_c: float) -> Array:
        seed, kept = derive(job.settings["seed"], "evaluate"), Checkpoints(job.scratch)
        found = evaluator.estimates(starts, (gamma, gamma_c), refits, seed, kept)
        calibrated = estimates.on_dial(policy.certificate, found, budgets)
        return np.concatenate([calibrated, found[:, len(family.knobs) :]], axis=1)

    found = both_dials(*discounts)
    # An endless task has no undiscounted total. Otherwise equal discounts find their checkpoints.
    plain = np.full_like(found, np.nan) if family.task.continuing else both_dials(1.0, 1.0)
    columns = {
        "dial": np.repeat(["calibrated", "raw"], len(budgets) * refits),
        "budget": np.tile(np.repeat(budgets, refits), 2),
    }
    for signal, name in (REWARD, "reward"), (COST, "cost"):
        columns[name] = found[..., signal].T.ravel()
        columns[f"{name}_undiscounted"] = plain[..., signal].T.ravel()

    sets = (read_transitions(data / name) for name in LOGGED_SETS)
    totals = np.hstack(
        [[s.totals(s.reward, discounts[0]), s.totals(s.cost, discounts[1])] for s in sets]
    ).T
    reward, cost = totals.mean(axis=0).tolist()
    reward_error, cost_error = (totals.std(axis=0, ddof=1) / len(totals) ** 0.5).tolist()
    logged = Logged(len(totals), batch.episodes, reward, reward_error, cost, cost_error)
    warnings = estimates.left_untried(family, batch)
    warnings += estimates.too_wide(found[:, : len(budgets)], budgets, totals)
    if max(budgets) > (most := totals[:, COST].max()) > 0:
        warnings.append(
            f"No logged episode costs more than {most:.4g}: the logs never visit anything riskier. "
            "No extra reward is promised for larger budgets."
        )
    return columns, Evaluated(None, logged, tuple(warnings))
