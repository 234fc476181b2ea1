"""The gains over a rule or the logging policy, as the rows of baselines.csv."""

from typing import Any

import numpy as np
import pandas as pd

from rl.data.costs import by_cost
from rl.data.summaries import Evaluated, Gain
from rl.evidence.gains import RULE, TUNED_RULE
from rl.reporting.tables.rules import interval_columns


def at_each_budget(evaluated: Evaluated, name: str) -> list[Gain]:
    gains = [each for each in evaluated.gains if each.kind == "budget" and each.budget]
    return [each for each in gains if each.baseline == name]


def over_all_budgets(evaluated: Evaluated, name: str) -> Gain | None:
    wanted = "budget", name, None
    return next((g for g in evaluated.gains if (g.kind, g.baseline, g.budget) == wanted), None)


def listed_gains(evaluated: Evaluated) -> list[Gain]:
    """Those at a baseline's own cost, and then those at each budget.

    Earlier releases also stored a second gain over the tuned rule, which was not at the budget.
    """
    at_its_cost = [each for each in evaluated.gains if each.kind == "equal cost"]
    at_budgets = [each for each in evaluated.gains if each.kind == "budget"]
    return [each for each in at_its_cost if each.baseline != TUNED_RULE] + at_budgets


def name_of(each: Gain) -> str:
    if each.kind == "budget" and not each.budget:
        return f"{each.baseline}, over all budgets"
    if each.kind == "budget" and each.baseline == RULE:
        return f"{RULE}, at this budget"
    return each.baseline


def gain_rows(evaluated: Evaluated) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for each in listed_gains(evaluated):
        row = {"baseline": name_of(each), "reward": each.reward, "cost": each.cost}
        row |= {"budget": each.budget or (np.nan,) * len(each.cost)}
        row |= {"policy_reward": each.policy_reward, "policy_cost": each.policy_cost}
        row |= interval_columns("gain", each.gain)
        row |= interval_columns("cost_saved", each.saved)
        rows.append(row)
    if not rows:
        return pd.DataFrame()
    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    return pd.DataFrame(by_cost(columns, evaluated.costs))
