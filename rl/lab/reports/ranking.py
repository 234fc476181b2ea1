"""runs.csv and trials.csv: every metric by run and by trial, best first."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from rl.ops import metrics
from rl.reporting.results import Experiment, Results, RunRecord, Unfinished
from rl.reporting.tables.frontier import cost_suffixes
from rl.reporting.tables.statuses import KEPT, NOT_MET, WITHIN_ERROR
from rl.types import LOWER_IS_BETTER, Array

COMPLETE = "complete"
OF_CURVES = (
    *("strength", "efficiency", "stability", "consistency", "fitness"),
    *("final_strength", "max_strength", "training_efficiency"),
)
OF_FRONTIERS = ("kept_reward", "area", "overspend", "normalized_reward", "normalized_cost")
OBJECTIVE = ("objective", "objective_low", "objective_high", "iqm", "iqm_low", "iqm_high")
RESAMPLES = 2000


class Ranking(NamedTuple):
    """The rows of runs.csv and of trials.csv."""

    runs: pd.DataFrame
    trials: pd.DataFrame
    varying: list[str]  # the columns that are settings


class _Scale(NamedTuple):
    """What the runs on one task are measured against."""

    random: float
    solved: float
    least: float  # of the returns in their data
    most: float
    least_kept: float  # the least reward at a budget that was met


def rank(results: Results, frontier: pd.DataFrame) -> Ranking:
    """Every metric of each run and trial. Within a task, the best trial comes first."""
    experiment = results.experiment
    curves = {
        index: rows[(rows.multiplier == rows.multiplier.min()) & (rows.steps > 0)]
        for index, rows in results.progress.groupby("run")
    }
    frontiers = dict(list(frontier.groupby(["trial", "seed"])))
    tasks: dict[str, dict[str, list[int]]] = {}
    for index, run in enumerate(experiment.runs):
        tasks.setdefault(run.task, {}).setdefault(run.trial, []).append(index)
    runs = []
    trials = []
    for task, by_trial in tasks.items():
        everyone = [index for seeds in by_trial.values() for index in seeds]
        scale = _scale(
            [experiment.runs[i] for i in everyone],
            [curves.get(i) for i in everyone],
            least_kept_reward(frontier, task),
        )
        for seeds in by_trial.values():
            rows = []
            for index in seeds:
                run = experiment.runs[index]
                row = _of_frontier(run, frontiers[run.trial, run.seed], scale)
                row |= _of_curves([curves[index]], scale) if index in curves else {}
                rows.append(dict.fromkeys(OF_CURVES, np.nan) | row)
                objective = rows[-1][experiment.objective]
                runs.append(_about(run) | {"seed": run.seed, "objective": objective} | rows[-1])
            together = _of_curves([curves[i] for i in seeds], scale) if seeds[0] in curves else {}
            trials.append(_about(run) | _of_trial(rows, together, experiment.objective))
    trials += [
        _about(each) | {"seeds": 0, "status": each.status, "reason": each.reason}
        for each in experiment.unfinished
    ]
    return _ordered(experiment, pd.DataFrame(runs), pd.DataFrame(trials))


def _about(run: RunRecord | Unfinished) -> dict[str, Any]:
    return run.swept | {key: getattr(run, key) for key in ("trial", "task", "env", "learner")}


def _scale(runs: list[RunRecord], curves: list[pd.DataFrame | None], least_kept: float) -> _Scale:
    random = pd.Series(
        [r.evaluated.random_policy.mean for r in runs if r.evaluated.random_policy], dtype=float
    )
    returns = pd.Series([each for run in runs for each in run.collected.returns], dtype=float)
    solved = runs[0].settings.get("solved")
    reference = runs[0].evaluated.reference
    if solved is None:
        seen = (curve.reward.max() for curve in curves if curve is not None)
        solved = max(reference.reward if reference else seen, default=np.nan)
    return _Scale(random.mean(), solved, returns.min(), returns.max(), least_kept)


def missed_budgets(rows: pd.DataFrame) -> Array:
    """Which of a frontier's rows earn no credit. Where the evidence cannot tell, the mean does."""
    is_over = np.zeros(len(rows), bool)
    for suffix in cost_suffixes(rows):
        is_over |= (rows[f"cost{suffix}"] > rows[f"budget{suffix}"]).to_numpy()
    status = rows.status.to_numpy()
    is_kept = np.isin(status, [KEPT, WITHIN_ERROR])
    return (status == NOT_MET) | (is_over & ~is_kept)


def least_kept_reward(frontier: pd.DataFrame, task: str) -> float:
    """The least reward with which any run on the task has met a budget."""
    rows = frontier[frontier.task == task]
    return float(min(rows.reward[~missed_budgets(rows)], default=np.inf))


def reward_of_a_miss(run: RunRecord, least_kept: float) -> float:
    """The most that a budget which is not met can score.

    Keeping to a budget may earn less than random play does, so that alone is not low enough.
    """
    random = run.evaluated.random_policy
    worst_episodes = [random.worst] if random else run.collected.returns
    simple = [each.reward for each in run.evaluated.simple]
    return min([least_kept, *worst_episodes, *simple])


def _of_frontier(run: RunRecord, rows: pd.DataFrame, scale: _Scale) -> dict[str, float]:
    reward = rows.reward.to_numpy()
    ends = cost_suffixes(rows)
    budget, cost = (
        rows[[name + end for end in ends]].to_numpy().ravel() for name in ("budget", "cost")
    )
    values = (
        metrics.kept_reward(reward, missed_budgets(rows), reward_of_a_miss(run, scale.least_kept)),
        metrics.area(budget, reward) if len(ends) == 1 else reward.mean(),
        metrics.overspend(budget, cost),
        metrics.normalized_reward(rows.reward_undiscounted.to_numpy(), scale.least, scale.most),
        metrics.normalized_cost(budget, cost),
    )
    return dict(zip(OF_FRONTIERS, values, strict=True))


def _of_curves(curves: list[pd.DataFrame], scale: _Scale) -> dict[str, float]:
    """One run's curve, or those of a trial's seeds."""
    strengths = np.array([curve.reward for curve in curves]) - scale.random
    steps = curves[0].steps.to_numpy()
    updates = [curve.updates.to_numpy() for curve in curves]
    return {
        "strength": strengths.mean(),
        "efficiency": np.mean([metrics.efficiency(each, steps) for each in strengths]),
        "stability": np.mean([metrics.stability(each) for each in strengths]),
        "consistency": metrics.consistency(strengths),
        "fitness": metrics.fitness(strengths, steps, scale.solved - scale.random),
        "final_strength": strengths[:, -1].mean(),
        "max_strength": strengths.max(axis=1).mean(),
        "training_efficiency": np.mean(list(map(metrics.efficiency, strengths, updates))),
    }


def _of_trial(
    runs: list[dict[str, float]], together: dict[str, float], objective: str
) -> dict[str, Any]:
    means = {name: np.mean([run[name] for run in runs]) for name in runs[0]} | together
    values = np.array([run[objective] for run in runs])
    value = means[objective]
    half = margin(values)
    figures = value, value - half, value + half, *interquartile_mean([values])
    status = {"seeds": len(runs), "status": COMPLETE, "reason": ""}
    return means | dict(zip(OBJECTIVE, figures, strict=True)) | status


def margin(values: Array) -> float:
    """Half of Student's 95% interval for a mean over seeds."""
    if len(values) < 2:
        return np.nan
    return special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / len(values) ** 0.5


def interquartile_mean(strata: list[Array]) -> tuple[float, float, float]:
    """Of all the values, with a 95% interval from resampling within each stratum."""
    values = np.concatenate(strata)
    rng = np.random.default_rng(0)
    if np.isnan(values).any():
        return np.nan, np.nan, np.nan
    middle = float(_middle_half_mean(values))
    if len(values) == len(strata):
        return middle, np.nan, np.nan
    drawn = np.hstack([rng.choice(each, (RESAMPLES, len(each))) for each in strata])
    low, high = np.quantile(_middle_half_mean(drawn), [0.025, 0.975])
    return middle, low, high


def _ordered(experiment: Experiment, runs: pd.DataFrame, trials: pd.DataFrame) -> Ranking:
    """Objectives compare only within a task, so each task's trials stay together."""
    every: tuple[RunRecord | Unfinished, ...] = *experiment.runs, *experiment.unfinished
    keys = dict.fromkeys(key for each in every for key in each.swept)
    varying = [key for key in keys if key not in ("seed", "trial")]
    sign = 1 if experiment.objective in LOWER_IS_BETTER else -1
    place = 0 * trials.seeds if experiment.search else trials.groupby("task", sort=False).ngroup()
    # A trial that misses every budget can tie with one that keeps them at the least reward.
    overspent = trials.overspend.clip(lower=0) * (experiment.objective == "kept_reward")
    order = np.lexsort([overspent, sign * trials.objective, place, trials.status != COMPLETE])
    first = list(dict.fromkeys(["trial", "env", "learner", *varying]))
    metrics = [*OF_CURVES, *OF_FRONTIERS]
    trials = trials.iloc[order][[*first, *metrics, *OBJECTIVE, "seeds", "status", "reason", "task"]]
    metrics.remove("consistency")
    runs = runs.reindex(columns=[*first, "seed", *metrics, "objective", "task"])
    return Ranking(runs, trials.reset_index(drop=True), varying)


def _middle_half_mean(values: Array) -> Array:
    """Along the last axis. scipy.stats has it too, but takes a second to import."""
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(axis=-1)
