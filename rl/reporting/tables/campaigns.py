"""What a campaign's owner asks next: who gains, what pays best, and how many rows would tell."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rl.data.costs import by_cost
from rl.data.summaries import Evaluated, Interval
from rl.errors import InputError
from rl.policy.allocation import check_value
from rl.reporting.results import Experiment, RunRecord
from rl.reporting.tables.rules import interval_columns, interval_text
from rl.reporting.tables.wording import costs_text, figure


class Profit(NamedTuple):
    """The most profitable budget, and the profit there over the cheapest actions, for a row."""

    budget: float
    profit: float
    profit_low: float
    profit_high: float


def most_profitable(evaluated: Evaluated, value: float) -> Profit:
    """The model alone names the budget, where an action's gain is just worth its cost."""
    check_value(value, len(evaluated.costs))
    if not evaluated.plans:
        raise InputError(
            "The most profitable budget needs logs with one decision per row, one cost and no "
            "risk.limit, in which some action costs more than another and may gain."
        )
    rising = pd.DataFrame(evaluated.plans[::-1])
    at = rising.apply(lambda column: np.interp(1 / value, rising.multiplier, column))
    profit, half = (
        value * at.gain - at.cost,
        max(value**2 * at.a - 2 * value * at.b + at.c, 0) ** 0.5,
    )
    return Profit(*map(float, (at.budget, profit, profit - half, profit + half)))


def profit_sentences(run: RunRecord) -> list[str]:
    if not (value := run.settings.get("reward_value")):
        return []
    if not run.evaluated.plans:
        return ["reward_value needs one decision per row, and one cost that some action adds to."]
    best = most_profitable(run.evaluated, value)
    return [
        f"At a value of {figure(value)} for each unit of {run.reward_name}, the most profitable "
        f"budget is {figure(best.budget, 3)} a row. Over the cheapest actions, the profit there is "
        f"{interval_text(Interval(*best[1:]))} a row."
    ]


def segments_table(evaluated: Evaluated) -> pd.DataFrame:
    rows = [
        {"segment": s.condition, "share": s.share, "action": s.action, "instead_of": s.instead_of}
        | interval_columns("gain", s.gain)
        | {"cost": s.cost}
        for s in evaluated.segments
    ]
    columns = {key: np.array([row[key] for row in rows]) for key in (rows[0] if rows else ())}
    return pd.DataFrame(by_cost(columns, evaluated.costs))


def every_segment(experiment: Experiment) -> pd.DataFrame:
    """The rows of segments.csv."""
    tables = (
        segments_table(run.evaluated).assign(task=run.task, trial=run.trial, seed=run.seed)
        for run in experiment.runs
        if run.evaluated.segments
    )
    return pd.concat(list(tables) or [pd.DataFrame()], ignore_index=True)


def readable_segments(run: RunRecord) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "rows with": each.condition,
            "share of rows": f"{each.share:.0%}",
            "action": each.action,
            f"gain in {run.reward_name} over '{each.instead_of}'": interval_text(each.gain),
            "added cost": costs_text(each.cost, run.evaluated.costs),
        }
        for each in run.evaluated.segments
    )
    has_cost = any(any(each.cost) for each in run.evaluated.segments)
    return table if has_cost else table.drop(columns="added cost", errors="ignore")
