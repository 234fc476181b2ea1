"""The policies that a result is compared with, and the verdict on whether it is worth having."""

from math import floor, log10

import numpy as np
import pandas as pd

from rl.data.costs import Costs, by_cost, suffixes
from rl.data.summaries import Comparison, Evaluated
from rl.evidence.gains import LOGGING
from rl.reporting.results import Experiment
from rl.reporting.tables.rules import Verdict, interval_text, name_of, rule_rows
from rl.reporting.tables.wording import costs_text, figure

SHOWN_CONSTANTS = 8
NO_GAIN = "No gain is shown from choosing for each row."


def baselines_table(evaluated: Evaluated) -> pd.DataFrame:
    """The mean totals of the policies that a result is compared with. Any rule comes first."""
    rules, others = rule_rows(evaluated), simple_baselines(evaluated)
    return (
        pd.concat([rules, others][: 1 + bool(len(others))], ignore_index=True)
        if len(rules)
        else others
    )


def simple_baselines(evaluated: Evaluated) -> pd.DataFrame:
    if paired := [each for each in evaluated.comparisons if each.kind != "cheapest"]:
        unset, ordered = (np.nan,) * len(paired[0].cost), [*paired[1:], paired[0]]
        each = [vars(one) | {"budget": one.budget or unset} for one in ordered]
        fields = {key: np.array([one[key] for one in each]) for key in each[0]}
        table = pd.DataFrame(by_cost(fields, evaluated.costs))
        table.loc[table.kind == "overall", "baseline"] += ", over all budgets"
        return table.drop(columns="kind")
    columns = ["baseline", "reward", *(f"cost{end}" for end in suffixes(evaluated.costs))]
    rows = [(name, reward, *np.ravel(cost)) for name, reward, cost in _baselines(evaluated)]
    return pd.DataFrame(rows, columns=columns)


def _baselines(evaluated: Evaluated) -> list[tuple[str, float, Costs]]:
    """Each baseline's name, reward and cost."""
    rows = [
        (each.name, each.reward, each.cost) for each in (*evaluated.simple, *evaluated.baselines)
    ]
    if logged := evaluated.logged:
        rows.insert(0, ("logging policy", logged.reward, logged.cost))
    if not evaluated.simple and (random := evaluated.random_policy) and random.cost is not None:
        rows.insert(0, ("random actions", random.mean, random.cost))
    return rows


def every_baseline(experiment: Experiment) -> pd.DataFrame:
    """The rows of baselines.csv."""
    tables = [
        baselines_table(run.evaluated).assign(task=run.task, trial=run.trial, seed=run.seed)
        for run in experiment.runs
    ]
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)


def baseline_sentences(evaluated: Evaluated, has_cost: bool = True) -> list[str]:
    """A sentence for each baseline. Of the constant actions, only the best is named."""
    constants = (each for each in evaluated.simple if each.name.startswith("always"))
    ranked = sorted(constants, key=lambda each: (each.reward, -np.sum(each.cost)))
    return [
        f"For comparison, {name}: a reward of {figure(reward, 3)}"
        + f" at a cost of {costs_text(cost, evaluated.costs)}" * has_cost
        + "."
        for name, reward, cost in _baselines(evaluated)
        if not evaluated.comparisons and name not in [each.name for each in ranked[:-1]]
    ]


def verdict_on(evaluated: Evaluated) -> Verdict | None:
    """The verdict on paired comparisons. One test decides it, so that many cannot fake a gain."""
    if not evaluated.comparisons:
        return None
    (overall,), (logging,) = evaluated.compared("overall"), evaluated.compared("logging")
    has_cost = any(any(each.cost) for each in evaluated.comparisons)
    opening = "Choosing for each row pays." if overall.gain_low > 0 else NO_GAIN
    where = "At the same cost and over all budgets, the" if has_cost else "The"
    text = f"{opening} {where} gain over '{overall.baseline}' is {_gain(overall)}."
    told = "better" if logging.gain_low > 0 else "worse" if logging.gain_high < 0 else None
    name = "the " * (logging.baseline == LOGGING) + logging.baseline
    text += f" The policy {f'does {told} than' if told else 'cannot be told from'} {name}"
    if has_cost:
        own, spent = (
            costs_text(each, evaluated.costs) for each in (logging.policy_cost, logging.cost)
        )
        text += f" at a cost of {own}"
        if own != spent:
            text += f", where that spent {spent}"
    text += f": the gain is {_gain(logging)}."
    return Verdict(" ".join([text, *rows_sentences(evaluated)]), overall.gain_low > 0)


def rows_sentences(evaluated: Evaluated) -> list[str]:
    """What would settle it, where no gain is shown."""
    if not (needed := evaluated.rows_needed) or not evaluated.logged:
        return []
    gain, rows = figure(needed.gain, 2), evaluated.logged.episodes
    if needed.rows <= rows:
        return [
            f"These {rows:,} rows would most likely have shown a gain of {gain} a row, so try "
            "columns that say more about who responds."
        ]
    return [
        f"About {needed.rows:,} rows, against these {rows:,}, would show a gain of {gain} a row."
    ]


def readable_comparisons(evaluated: Evaluated) -> pd.DataFrame:
    """The comparisons as text, with only the strongest of many constant actions."""
    (logging,) = evaluated.compared("logging")
    constants = sorted(evaluated.compared("constant"), key=lambda each: each.gain_high)
    shown = [logging, *constants[:SHOWN_CONSTANTS]]
    has_cost = any(any(each.cost) for each in evaluated.comparisons)
    shown += evaluated.compared("random") * has_cost
    show = f"{{:,.{_decimals(logging)}f}}".format
    table = pd.DataFrame(
        {
            "baseline": each.baseline,
            "its cost": costs_text(each.cost, evaluated.costs),
            "its reward": show(each.reward),
            "budget": costs_text(each.budget or (0,), evaluated.costs),
            "policy's cost": costs_text(each.policy_cost, evaluated.costs),
            "policy's reward": show(each.policy_reward),
            "gain": show(each.gain),
            "95% interval": f"{show(each.gain_low)} to {show(each.gain_high)}",
        }
        for each in shown
    )
    return table if has_cost else table.drop(columns=["its cost", "budget", "policy's cost"])


def _gain(each: Comparison) -> str:
    show = f"{{:+,.{_decimals(each)}f}}".format
    return f"{show(each.gain)} a row (95% interval {show(each.gain_low)} to {show(each.gain_high)})"


def _decimals(each: Comparison) -> int:
    """Two digits of the interval's half-width."""
    half = each.gain_high - each.gain
    return max(0, 1 - floor(log10(half))) if half > 0 else 3


def readable_gains(evaluated: Evaluated) -> pd.DataFrame:
    """The comparisons with a rule, as text."""
    table = pd.DataFrame(
        {
            "baseline": name_of(each),
            "budget": costs_text(each.budget, evaluated.costs, 6) if each.budget else "",
            "its cost": costs_text(each.cost, evaluated.costs),
            "its reward": figure(each.reward),
            "policy's reward": figure(each.policy_reward),
            "gain": interval_text(each.gain),
            "cost saved": interval_text(each.saved),
        }
        for each in evaluated.gains
        if each.kind == "equal cost"
    )
    return table.loc[:, (table != "").any()]
