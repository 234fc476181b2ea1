"""The gains over an incumbent or the logging policy, as the rows of baselines.csv."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rl.data.costs import by_cost
from rl.data.summaries import Evaluated, Gain, Rival
from rl.reporting.incumbents import Wording, wording_of
from rl.reporting.tables.intervals import interval_columns


def at_equal_cost(evaluated: Evaluated, rival: Rival) -> Gain | None:
    """The gain at this rival's own cost."""
    return _only(evaluated, "equal cost", rival)


def over_all_budgets(evaluated: Evaluated, rival: Rival) -> Gain | None:
    """The mean of the budgets' gains over this rival."""
    return _only(evaluated, "budget", rival)


def at_each_budget(evaluated: Evaluated, rival: Rival) -> list[Gain]:
    """Each budget's gain over this rival."""
    gains = [each for each in evaluated.gains if each.kind == "budget" and each.budget]
    return [each for each in gains if each.rival == rival]


def listed_gains(evaluated: Evaluated) -> list[Gain]:
    """Those at a rival's own cost, and then those at each budget.

    Earlier releases stored a second gain over the tuned incumbent, which was not at the budget.
    """
    at_its_cost = [each for each in evaluated.gains if each.kind == "equal cost"]
    at_budgets = [each for each in evaluated.gains if each.kind == "budget"]
    listed = [each for each in at_its_cost if each.rival != "tuned incumbent"] + at_budgets
    return [each if each.gain else _without_figures(each) for each in listed]


def _without_figures(each: Gain) -> Gain:
    """Where no gain is given, the logs do not vouch for the policy's own totals either."""
    return replace(each, policy_reward=np.nan, policy_cost=(np.nan,) * len(each.cost))


def name_of(gain: Gain, words: Wording) -> str:
    """The name of a gain's row."""
    name = words.name_of(gain.rival)
    if gain.kind == "budget" and not gain.budget:
        return f"{name}, over all budgets"
    if gain.kind == "budget" and gain.rival == "incumbent":
        return f"{name}, at this budget"
    return name


def gain_rows(evaluated: Evaluated) -> pd.DataFrame:
    """A row for each of `listed_gains`."""
    words = wording_of(evaluated)
    rows: list[dict[str, Any]] = []
    for each in listed_gains(evaluated):
        row = {"baseline": name_of(each, words), "reward": each.reward, "cost": each.cost}
        row |= {"budget": each.budget or (np.nan,) * len(each.cost)}
        row |= {"policy_reward": each.policy_reward, "policy_cost": each.policy_cost}
        row |= interval_columns("gain", each.gain)
        row |= interval_columns("cost_saved", each.saved)
        rows.append(row)
    if not rows:
        return pd.DataFrame()
    columns = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    return pd.DataFrame(by_cost(columns, evaluated.costs))


def _only(evaluated: Evaluated, kind: str, rival: Rival) -> Gain | None:
    wanted = kind, rival, None
    return next((g for g in evaluated.gains if (g.kind, g.rival, g.budget) == wanted), None)
