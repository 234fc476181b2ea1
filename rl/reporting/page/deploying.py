"""The lines that put one choice of budget to work. They run as they are pasted."""

import json
from keyword import iskeyword
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rl.data.costs import Costs
from rl.data.extras import as_arguments, in_words
from rl.deploy.budgets import as_given
from rl.deploy.dial import Certificate
from rl.reporting.incumbents import code_to_load
from rl.reporting.results import POLICIES, RunRecord
from rl.reporting.tables.phrases import Phrases

EPISODES = 1000  # of the example's ledger


class Code(NamedTuple):
    """The page's script puts the folder's place of the day between the first and the last."""

    before: str
    place: str  # the policy's, within the results
    path: str  # where that was when the page was written, as a Python string
    after: str


def code_for(
    phrases: Phrases[RunRecord], certificate: Certificate, budget: Costs, folder: Path
) -> Code:
    run = phrases.run
    names = certificate.costs
    needs = {"features": run.settings["env"].get("features")}
    needs |= code_to_load(certificate, run.settings, bool(run.rendered and run.rendered.runs_code))
    given = {key: str(each).rpartition(":")[2] for key, each in needs.items() if each}
    given = {key: name if _can_be_imported(name) else f"your_{key}" for key, name in given.items()}
    arguments = "".join(f", {key}={name}" for key, name in given.items())
    reminder = f"  # first import your {' and '.join(given.values())}" if given else ""
    lines = [f"{arguments}){reminder}"]
    if run.rendered and run.rendered.example:
        lines.append(f"observation = {run.rendered.example}  # an example")
    else:
        lines.append(
            "# `observation` is one of your own, in the form that the policy learned from."
        )
    extras = run.rendered.needs if run.rendered else ()
    act = f"act(observation{as_arguments(extras)})"
    if extras:
        lines.append(f"# It also needs the episode's {in_words(extras)}, as at that step.")
    count = (
        run.evaluated.logged.episodes if run.unit == "row" and run.evaluated.logged else EPISODES
    )

    def times(factor: int) -> Any:
        return as_given([float(f"{factor * each:.10g}") for each in np.ravel(budget)], names)

    if run.unit == "row" and run.evaluated.comparisons and not (certificate.risk or extras):
        total = f", total={times(count)!r}" if phrases.has_cost else ""
        lines.append(f"plan = policy.allocate([observation] * {count}{total})  # or your DataFrame")
    else:
        argument = f"budget={times(1)!r}" if phrases.has_cost else ""
        lines.append(f"action = policy.start({argument}).{act}")
    if phrases.has_cost and min(budget) >= 0:
        file = f"spend-{'-'.join(f'{each:g}' for each in budget)}.db"
        later = "  # later steps also take cost=" if certificate.risk and run.unit != "row" else ""
        lines += [
            "# Or keep a total as the costs come in, and record each outcome once you know it.",
            f'ledger = policy.ledger("{file}", total={times(count)!r}, episodes={count})',
            "actor = ledger.start()",
            f"action = actor.{act}{later}",
            f"ledger.record(actor.id, cost={as_given([0] * len(budget), names)!r}, reward=0)",
        ]
    place = f"{POLICIES}/{run.place}"
    path = json.dumps((folder.absolute() / place).as_posix(), ensure_ascii=False)
    return Code("import rl\npolicy = rl.load_policy(", place, path, "\n".join(lines))


def _can_be_imported(name: str) -> bool:
    """A lambda goes by that keyword."""
    return name.isidentifier() and not iskeyword(name)
