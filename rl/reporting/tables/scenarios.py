"""The worst scenarios of each budget, and what the figures mean where scenarios were listed."""

import numpy as np
import pandas as pd

from rl.data.summaries import Evaluated
from rl.reporting.results import NamedRun
from rl.reporting.tables.phrases import Phrases
from rl.reporting.tables.records import table_of

TITLE = "The worst scenarios"
FEW_OF_EACH = 5  # episodes of a scenario, whose luck may then outweigh what sets it apart
SHOWN_BUDGETS = 3  # at even spaces
SHOWN_SCENARIOS = 3  # of each


def scenarios_table(evaluated: Evaluated) -> pd.DataFrame:
    worst = evaluated.scenarios.worst if evaluated.scenarios else ()
    rows = [
        {"budget": each.budget, "scenario": each.name, "reward": each.reward, "cost": each.cost}
        | {"episodes": each.episodes, "held_out": each.is_held_out}
        for each in worst
    ]
    return table_of(rows, evaluated.costs)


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


def what_scenarios_lack(phrases: Phrases[NamedRun]) -> str | None:
    """What would settle a question, unless that is only more episodes."""
    summary = phrases.run.evaluated.scenarios
    if not summary or summary.is_world:
        return None
    if summary.units and phrases.rows.episodes.min() < FEW_OF_EACH * summary.units:
        return "That would take more episodes of each scenario, and perhaps more scenarios."
    return "That would take more scenarios, or env.all_scenarios=true if there are no others."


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
