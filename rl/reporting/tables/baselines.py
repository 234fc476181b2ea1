"""The policies that a result is compared with."""

import numpy as np
import pandas as pd

from rl.data.costs import Costs, by_cost, suffixes
from rl.data.summaries import Comparison, Evaluated, Gain, Interval
from rl.reporting.results import Experiment, RunRecord
from rl.reporting.tables.gains import gain_rows, listed_gains, name_of
from rl.reporting.tables.phrases import Phrases
from rl.reporting.tables.rules import at_equal_cost, interval_text

SHOWN_CONSTANTS = 8


def baselines_table(evaluated: Evaluated) -> pd.DataFrame:
    """The mean totals of the policies that a result is compared with. Any rule comes first."""
    rules, others = gain_rows(evaluated), simple_baselines(evaluated)
    others = others[~others.baseline.isin(rules.get("baseline", ()))]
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


def baseline_sentences(phrases: Phrases[RunRecord]) -> list[str]:
    """For the task's own scripted players, and for any baseline that no verdict is about."""
    evaluated = phrases.run.evaluated
    left_out = [each.name for each in evaluated.simple]
    return [
        f"For comparison, {name}: a reward of {phrases.earns(reward)}{phrases.at(cost)}."
        for name, reward, cost in _baselines(evaluated)
        if not (evaluated.comparisons or at_equal_cost(evaluated, name) or name in left_out)
    ]


def readable_baselines(phrases: Phrases[RunRecord]) -> pd.DataFrame:
    """The baselines as text. Of many constant actions in logs, it has only the strongest."""
    evaluated = phrases.run.evaluated
    if not evaluated.comparisons:
        return _readable(phrases, [_cells(phrases, *each) for each in _baselines(evaluated)])
    constants = sorted(evaluated.compared("constant"), key=lambda each: each.gain_high)
    shown = [
        *evaluated.compared("overall"),
        *evaluated.compared("logging"),
        *constants[:SHOWN_CONSTANTS],
    ]
    rows = [
        _compared(
            phrases,
            each.baseline + ", over all budgets" * (each.kind == "overall" and phrases.has_cost),
            each,
        )
        | {"gain": interval_text(Interval(each.gain, each.gain_low, each.gain_high))}
        for each in shown + evaluated.compared("random") * phrases.has_cost
    ]
    return _readable(phrases, rows)


def readable_gains(phrases: Phrases[RunRecord]) -> pd.DataFrame:
    """The comparisons with a rule or the logging policy, as text."""
    rows = [
        _compared(phrases, name_of(each), each)
        | {"gain": interval_text(each.gain), "cost saved": interval_text(each.saved)}
        for each in listed_gains(phrases.run.evaluated)
    ]
    return _readable(phrases, rows)


def _cells(phrases: Phrases[RunRecord], name: str, reward: float, cost: Costs) -> dict[str, str]:
    title = phrases.cost_titles[0] if len(phrases.ends) == 1 else "costs"
    costs = {title: phrases.cost(cost)} if phrases.has_cost else {}
    return {"baseline": name} | {
        f"its {k}": v
        for k, v in ({phrases.run.reward_name: phrases.reward(reward)} | costs).items()
    }


def _compared(phrases: Phrases[RunRecord], name: str, each: Comparison | Gain) -> dict[str, str]:
    _, *own = _cells(phrases, "", each.policy_reward, each.policy_cost).items()
    # A budget that only matches a baseline's cost has no round value.
    show = phrases.cost if each.kind in ("logging", "constant") else phrases.budget
    budget = {"budget": show(each.budget) if each.budget and phrases.has_cost else ""}
    ours = {title.replace("its", "policy's", 1): cell for title, cell in own}
    return _cells(phrases, name, each.reward, each.cost) | budget | ours


def _readable(phrases: Phrases[RunRecord], rows: list[dict[str, str]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    table = table if phrases.has_cost else table.drop(columns="cost saved", errors="ignore")
    return table.loc[:, (table != "").any()]
