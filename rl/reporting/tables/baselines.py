"""The policies that a result is compared with."""

import numpy as np
import pandas as pd

from rl.data.costs import Costs, by_cost, suffixes
from rl.data.summaries import Comparison, Evaluated, Gain, Interval
from rl.evidence.gains import LOGGER_NAMES
from rl.reporting.results import Experiment, RunRecord
from rl.reporting.tables.gains import at_equal_cost, gain_rows, listed_gains, name_of
from rl.reporting.tables.intervals import interval_text
from rl.reporting.tables.phrases import Phrases

SHOWN_CONSTANTS = 8
MEANS = "overall", "scores"  # the comparisons that are means over budgets
OVER_ALL_BUDGETS = ", over all budgets"


def baselines_table(evaluated: Evaluated) -> pd.DataFrame:
    """The mean totals of the policies that a result is compared with. Any incumbent comes first."""
    gains = gain_rows(evaluated)
    others = _other_baselines(evaluated)
    if not len(gains):
        return others
    return pd.concat([gains, others], ignore_index=True) if len(others) else gains


def _other_baselines(evaluated: Evaluated) -> pd.DataFrame:
    """Those that have no rows among the gains."""
    paired = [each for each in evaluated.comparisons if each.kind != "cheapest"]
    if not paired:
        columns = ["baseline", "reward", *(f"cost{end}" for end in suffixes(evaluated.costs))]
        means = _means(evaluated, with_logger=not _has_gain_over_logger(evaluated))
        rows = [(name, reward, *np.ravel(cost)) for name, reward, cost in means]
        return pd.DataFrame(rows, columns=columns)
    unset = (np.nan,) * len(paired[0].cost)
    records = [vars(each) | {"budget": each.budget or unset} for each in (*paired[1:], paired[0])]
    fields = {key: np.array([record[key] for record in records]) for key in records[0]}
    table = pd.DataFrame(by_cost(fields, evaluated.costs))
    table.loc[table.kind.isin(MEANS), "baseline"] += OVER_ALL_BUDGETS
    if _has_gain_over_logger(evaluated):
        table = table[table.kind != "logging"]
    return table.drop(columns="kind")


def _has_gain_over_logger(evaluated: Evaluated) -> bool:
    return any(each.rival in LOGGER_NAMES for each in evaluated.gains)


def _means(
    evaluated: Evaluated, with_logger: bool = True, with_simple: bool = True
) -> list[tuple[str, float, Costs]]:
    """Each baseline's name, reward and cost."""
    rows = []
    random = evaluated.random_policy
    if not evaluated.simple and random and random.cost is not None:
        rows.append(("random actions", random.mean, random.cost))
    if with_logger and (logged := evaluated.logged):
        rows.append((LOGGER_NAMES["logging"], logged.reward, logged.cost))
    played = (*evaluated.simple, *evaluated.baselines) if with_simple else evaluated.baselines
    return rows + [(each.name, each.reward, each.cost) for each in played]


def every_baseline(experiment: Experiment) -> pd.DataFrame:
    """The rows of baselines.csv."""
    tables = [
        baselines_table(run.evaluated).assign(task=run.task, trial=run.trial, seed=run.seed)
        for run in experiment.runs
    ]
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)


def baseline_sentences(phrases: Phrases[RunRecord]) -> list[str]:
    """For the task's own scripted players, and for any baseline that no verdict is about."""
    evaluated = phrases.run.evaluated
    if evaluated.comparisons:
        return []
    with_logger = not at_equal_cost(evaluated, "logging")
    return [
        f"For comparison, {name}: a reward of {phrases.earns(reward)}{phrases.at(cost)}."
        for name, reward, cost in _means(evaluated, with_logger, with_simple=False)
    ]


def readable_baselines(phrases: Phrases[RunRecord]) -> pd.DataFrame:
    """The baselines as text. Of many constant actions in logs, it has only the strongest."""
    evaluated = phrases.run.evaluated
    if not evaluated.comparisons:
        return _readable(phrases, [_cells(phrases, *each) for each in _means(evaluated)])
    constants = sorted(evaluated.compared("constant"), key=lambda each: each.gain_high)
    shown = [
        *evaluated.compared("overall"),
        *evaluated.compared("scores"),
        *evaluated.compared("logging"),
        *constants[:SHOWN_CONSTANTS],
    ]
    if phrases.has_cost:
        shown += evaluated.compared("random")
    rows = []
    for each in shown:
        is_a_mean = each.kind in MEANS and phrases.has_cost
        name = each.baseline + OVER_ALL_BUDGETS if is_a_mean else each.baseline
        gain = interval_text(Interval(each.gain, each.gain_low, each.gain_high))
        rows.append(_compared(phrases, name, each) | {"gain": gain})
    return _readable(phrases, rows)


def readable_gains(phrases: Phrases[RunRecord]) -> pd.DataFrame:
    """The comparisons with an incumbent or the logging policy, as text."""
    rows = [
        _compared(phrases, name_of(each, phrases.incumbent), each)
        | {"gain": interval_text(each.gain), "cost saved": interval_text(each.saved)}
        for each in listed_gains(phrases.run.evaluated)
    ]
    return _readable(phrases, rows)


def _totals(phrases: Phrases[RunRecord], whose: str, reward: float, cost: Costs) -> dict[str, str]:
    cells = {f"{whose} {phrases.run.reward_name}": phrases.reward(reward)}
    if phrases.has_cost:
        title = phrases.cost_titles[0] if len(phrases.ends) == 1 else "costs"
        cells[f"{whose} {title}"] = phrases.cost(cost)
    return cells


def _cells(phrases: Phrases[RunRecord], name: str, reward: float, cost: Costs) -> dict[str, str]:
    return {"baseline": name} | _totals(phrases, "its", reward, cost)


def _compared(phrases: Phrases[RunRecord], name: str, each: Comparison | Gain) -> dict[str, str]:
    # A budget that only matches a baseline's cost has no round value.
    show = phrases.cost if each.kind in ("logging", "constant") else phrases.budget
    budget = {"budget": show(each.budget) if each.budget and phrases.has_cost else ""}
    ours = _totals(phrases, "policy's", each.policy_reward, each.policy_cost)
    return _cells(phrases, name, each.reward, each.cost) | budget | ours


def _readable(phrases: Phrases[RunRecord], rows: list[dict[str, str]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    table = table if phrases.has_cost else table.drop(columns="cost saved", errors="ignore")
    return table.loc[:, (table != "").any()]
