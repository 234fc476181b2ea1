"""The ranking of trials as text, for the report and the terminal."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rl.lab.reports.ranking import COMPLETE, Ranking, interquartile_mean, margin
from rl.reporting.results import Experiment, Searched
from rl.reporting.tables.wording import figure, plus_or_minus
from rl.types import LOWER_IS_BETTER, TASK_KEYS, Array

SHOWN = ("overspend", "strength", "efficiency", "stability", "consistency", "fitness")


def competing_trials(trials: pd.DataFrame, experiment: Experiment) -> dict[str, pd.DataFrame]:
    """By task, the finished trials that compete, where there are several."""
    done = trials[trials.status == COMPLETE]
    if experiment.search:
        done = done.assign(task=" or ".join(done.task.unique()))
    groups = done.groupby("task", sort=False)
    return {str(task): rows for task, rows in groups if len(rows) > 1}


def verdict(rows: pd.DataFrame, objective: str) -> str:
    """Which of these ranked trials is first, and whether its lead is more than luck."""
    first = rows.iloc[0]
    second = rows.iloc[1]
    if np.isnan(first.objective):
        return f"No trial can be ranked: {objective} is undefined for all of them."
    lead = f"{first.trial} is first by {objective}, at {figure(first.objective)}"
    if np.isnan(second.objective):
        return f"{lead}. It is undefined for the others."
    rival = f"{second.trial} ({figure(second.objective)})"
    if np.isnan([first.objective_low, second.objective_low]).any():
        return (
            f"{lead}, but there is no interval across seeds, so its lead over {rival} may be "
            "luck. More seeds would tell: seed=0,1,2."
        )
    if max(first.objective_low, second.objective_low) <= min(
        first.objective_high, second.objective_high
    ):
        return f"{lead}, but its interval overlaps that of {rival}: there is no clear winner."
    return f"{lead}, and its interval is clear of that of {rival}."


def leaderboard(rows: pd.DataFrame, objective: str, settings: list[str]) -> pd.DataFrame:
    """These rows of trials.csv as text, with the columns of these `settings`."""
    table = rows[["trial", *settings]].fillna("")
    table[objective] = rows.objective.map(figure)
    if rows.objective_low.notna().any():
        table["95% interval"] = _between(rows.objective_low, rows.objective_high)
        table["interquartile mean"] = rows.iqm.map(figure)
        table["bootstrap interval"] = _between(rows.iqm_low, rows.iqm_high)
    for name in SHOWN:
        if name != objective and rows[name].fillna(0).any():
            table[name] = rows[name].map(lambda value: figure(value, 3))
    return table


def across_tasks(ranking: Ranking, objective: str) -> pd.DataFrame:
    """A row for each method that ran on several tasks. On each, runs span 0 (worst) to 1."""
    keys = [key for key in ranking.varying if not key.startswith(TASK_KEYS)]
    runs = ranking.runs.dropna(subset="objective")
    if not keys or runs.task.nunique() < 2:
        return pd.DataFrame()
    value = -runs.objective if objective in LOWER_IS_BETTER else runs.objective
    low, high = (value.groupby(runs.task).transform(end) for end in ("min", "max"))
    score = ((value - low) / (high - low)).fillna(1)
    method = runs[keys].apply(
        lambda row: " ".join(f"{k}={v}" for k, v in row.dropna().items()), axis=1
    )
    rows = []
    for name, scores in score.groupby(method, sort=False):
        strata = [each.to_numpy() for _, each in scores.groupby(runs.task)]
        if len(strata) > 1:
            rows.append((name, len(strata), *interquartile_mean(strata)))
    table = pd.DataFrame(rows, columns=["method", "tasks", "iqm", "low", "high"])
    table = table.sort_values("iqm", ascending=False, kind="stable")
    shown = {"interquartile mean": table.iqm.map(figure)}
    shown["bootstrap interval"] = _between(table.low, table.high)
    return table[["method", "tasks"]].assign(**shown)


def confirmation(search: Searched, objective: str) -> Iterator[str]:
    """What the winner and the starting point scored on seeds that the search never saw."""
    values = {name: np.array(each, float) for name, each in search.fresh.items()}
    if "winner" not in values:
        return
    seeds = len(search.fresh_seeds)
    scores = f"the winner scores {_mean(values['winner'])}"
    if "start" in values:
        scores += f", and the start {_mean(values['start'])}"
    yield (
        f"{search.winner} won, but the best of many scores is partly luck. By {objective} on "
        f"{seeds} fresh seed{'s' if seeds > 1 else ''}, {scores}."
    )
    if "start" in values and not np.isnan(gain := values["winner"] - values["start"]).any():
        better = (gain.mean() < 0) == (objective in LOWER_IS_BETTER)
        clear = f"The winner is {'better' if better else 'worse'}"
        finding = clear if abs(gain.mean()) > margin(gain) else "They cannot be told apart"
        yield f"{finding}: seed for seed, the difference is {_mean(gain)}."


def _mean(values: Array) -> str:
    return (figure(values.mean()) or "nothing") + plus_or_minus(margin(values))


def _between(low: pd.Series, high: pd.Series) -> list[str]:
    return [
        "" if np.isnan(a) else f"{figure(a)} to {figure(b)}" for a, b in zip(low, high, strict=True)
    ]
