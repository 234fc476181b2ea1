"""The worst scenarios of each budget, and what the figures mean where scenarios were listed."""

import numpy as np
import pandas as pd

from rl.data.costs import by_cost
from rl.data.summaries import Evaluated
from rl.reporting.results import Experiment, NamedRun
from rl.reporting.tables.phrases import Phrases

TITLE = "The worst scenarios"
MORE_SCENARIOS = "That would take more scenarios, or env.all_scenarios=true if there are no others."
SHOWN_BUDGETS = 3  # at even spaces
SHOWN_SCENARIOS = 3  # of each


def scenarios_table(evaluated: Evaluated) -> pd.DataFrame:
    worst = evaluated.scenarios.worst if evaluated.scenarios else ()
    rows = [
        {"budget": each.budget, "scenario": each.name, "reward": each.reward, "cost": each.cost}
        | {"episodes": each.episodes, "held_out": each.is_held_out}
        for each in worst
    ]
    columns = {key: np.array([row[key] for row in rows]) for key in (rows[0] if rows else ())}
    return pd.DataFrame(by_cost(columns, evaluated.costs))


def every_scenario(experiment: Experiment) -> pd.DataFrame:
    """The rows of scenarios.csv."""
    tables = (
        scenarios_table(run.evaluated).assign(task=run.task, trial=run.trial, seed=run.seed)
        for run in experiment.runs
        if run.evaluated.scenarios
    )
    return pd.concat(list(tables) or [pd.DataFrame()], ignore_index=True)


def readable_scenarios(phrases: Phrases[NamedRun]) -> pd.DataFrame:
    """A few of the worst at a few budgets, as text."""
    run = phrases.run
    if not (summary := run.evaluated.scenarios):
        return pd.DataFrame()
    budgets = sorted({each.budget for each in summary.worst})
    places = np.unique(np.linspace(0, len(budgets) - 1, SHOWN_BUDGETS).round().astype(int))
    rows = [
        {
            "budget": phrases.budget(each.budget),
            "scenario": each.name,
            "reward": phrases.earns(each.reward),
            "cost": phrases.cost(each.cost),
            "episodes": f"{each.episodes:,}",
            "held out": "yes" if each.is_held_out else "no",
        }
        for place in places
        for each in summary.worst_at(budgets[place])[:SHOWN_SCENARIOS]
    ]
    unwanted = [] if phrases.has_cost else ["budget", "cost"]
    if not summary.is_split:
        unwanted.append("held out")
    return pd.DataFrame(rows).drop(columns=unwanted)


def scenarios_text(phrases: Phrases[NamedRun]) -> str:
    """That table with its title, for the terminal. It is empty if no scenarios were listed."""
    table = readable_scenarios(phrases)
    return "" if table.empty else f"{TITLE}\n{table.to_string(index=False)}"


def scenario_sentences(evaluated: Evaluated) -> list[str]:
    """Over which scenarios the figures are means."""
    summary = evaluated.scenarios
    if not summary:
        return []
    if summary.units is None:
        return [
            f"All figures are means over the {summary.listed:,} listed scenarios, and no others."
        ]
    kept = ", which were kept from training" if summary.is_split else ""
    return [
        f"The {summary.listed:,} listed scenarios are taken as a random sample, so all figures are "
        "means over the scenarios that it was drawn from, and a single one may do far worse.",
        f"Bounds and intervals count {summary.units:,} independent scenarios{kept}.",
    ]
