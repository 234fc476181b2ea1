"""What a campaign's owner asks next: who gains, what pays best, and how many rows would tell."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rl.data.costs import Costs
from rl.data.summaries import Evaluated, Interval
from rl.deploy.plans.terms import check_value, loses_at
from rl.errors import InputError
from rl.reporting.results import RunRecord
from rl.reporting.tables.intervals import interval_columns, interval_text
from rl.reporting.tables.phrases import Phrases
from rl.reporting.tables.records import table_of
from rl.reporting.tables.wording import figure

MAX_ACTIONS = 4  # that a sentence names


class Profit(NamedTuple):
    """The most profitable budget, and the profit there over the cheapest actions, for a row."""

    budget: float
    profit: float
    profit_low: float
    profit_high: float


def most_profitable(evaluated: Evaluated, value: float) -> Profit:
    """The model names the budget, where an action's gain is just worth its cost.

    Where the logs put that budget's profit below 0, the cheapest actions are the answer.
    """
    check_value(value, len(evaluated.costs))
    if not evaluated.plans:
        raise InputError(
            "The most profitable budget needs logs with one decision per row, one cost and no "
            "risk.limit, in which some action costs more than another and may gain."
        )
    if loses_at(value, evaluated.plans):
        return Profit(evaluated.plans[0].budget, 0.0, 0.0, 0.0)
    rising = pd.DataFrame(evaluated.plans[::-1]).drop(columns="shares")
    at = rising.apply(lambda column: np.interp(1 / value, rising.multiplier, column))
    profit = value * at.gain - at.cost
    half = max(value**2 * at.a - 2 * value * at.b + at.c, 0) ** 0.5
    return Profit(*map(float, (at.budget, profit, profit - half, profit + half)))


def profit_of(phrases: Phrases[RunRecord]) -> tuple[list[str], tuple[tuple[str, str], ...]]:
    """A sentence, if the run has a `reward_value`, and its figures by name."""
    run = phrases.run
    if not (value := run.settings.get("reward_value")):
        return [], ()
    if not run.evaluated.plans:
        return [
            "reward_value needs one decision per row, and one cost that some action adds to."
        ], ()
    best = most_profitable(run.evaluated, value)
    budget, profit = figure(best.budget, 3), interval_text(Interval(*best[1:]))
    text = (
        f"At a value of {figure(value)} for each unit of {run.reward_name}, the most profitable "
        f"budget is {budget} a row. Over the cheapest actions, a row's profit there is {profit}."
    )
    if not any(best[1:]):
        text = (
            f"At a value of {figure(value)} for each unit of {run.reward_name}, no spending is "
            f"shown to pay, so the most profitable budget is the least, {budget} a row."
        )
    elif best.profit_low < 0:
        text += " That cannot be told from spending nothing more."
    return [text], (("the most profitable budget", budget), ("a row's profit there", profit))


def plan_sentence(phrases: Phrases[RunRecord], budget: Costs) -> str | None:
    """What a plan for as many rows as the log has would do at this budget, in totals."""
    evaluated = phrases.run.evaluated
    if not (evaluated.plans and evaluated.logged):
        return None
    points, rows = pd.DataFrame(evaluated.plans), evaluated.logged.episodes
    opening = f"For {rows:,} rows and {figure(rows * budget[0], 6)} to spend"
    if budget[0] < points.budget[0] * (1 - 1e-9):
        return (
            f"{opening}, there is no plan: the cheapest costs {figure(rows * points.budget[0], 3)}."
        )
    shares = pd.DataFrame(list(points.shares)).fillna(0)
    counts = shares.apply(lambda own: rows * np.interp(budget[0], points.budget, own)).round()
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    given = [
        f"'{name}' to about {figure(count, 2 + (len(counts) == 1) * 9)}"
        for name, count in counts[:MAX_ACTIONS].items()
    ]
    given += [f"other actions to about {figure(counts[MAX_ACTIONS:].sum(), 2)}"] * (
        len(counts) > MAX_ACTIONS
    )
    # The gains are those of the folds' plans, and so go by what those spent.
    spent = np.maximum.accumulate(points.cost + points.budget[0])
    gain, half = (rows * np.interp(budget[0], spent, each) for each in (points.gain, points.a**0.5))
    said = interval_text(Interval(gain, gain - half, gain + half), phrases.in_reward)
    return (
        f"{opening}, a plan gives {' and '.join(given)}. That gains {said} over the cheapest plan."
    )


def effects_table(evaluated: Evaluated) -> pd.DataFrame:
    return pd.DataFrame(
        {"action": each.action, "instead_of": each.instead_of, "share": each.share}
        | interval_columns("gain", each.gain)
        for each in evaluated.effects
    )


def readable_effects(phrases: Phrases[RunRecord]) -> pd.DataFrame:
    run = phrases.run
    return pd.DataFrame(
        {
            "action": each.action,
            f"mean gain in {run.reward_name} over '{each.instead_of}'": interval_text(each.gain),
            "rows where the logs try both": f"{each.share:.0%}",
        }
        for each in run.evaluated.effects
    )


def segments_table(evaluated: Evaluated) -> pd.DataFrame:
    rows = [
        {"segment": s.condition, "share": s.share, "action": s.action, "instead_of": s.instead_of}
        | interval_columns("gain", s.gain)
        | {"cost": s.cost}
        for s in evaluated.segments
    ]
    return table_of(rows, evaluated.costs)


def readable_segments(phrases: Phrases[RunRecord]) -> pd.DataFrame:
    run = phrases.run
    table = pd.DataFrame(
        {
            "rows with": each.condition,
            "share of rows": f"{each.share:.0%}",
            "action": each.action,
            f"gain in {run.reward_name} over '{each.instead_of}'": interval_text(each.gain),
            "added cost": phrases.cost(each.cost),
        }
        for each in run.evaluated.segments
    )
    return table if phrases.has_cost else table.drop(columns="added cost", errors="ignore")
