"""What is said of a result. The terminal, `print(result)` and the page all take it from here."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from rl.deploy.dial import Certificate
from rl.reporting.results import RunRecord
from rl.reporting.tables.baselines import baseline_sentences
from rl.reporting.tables.campaigns import profit_of
from rl.reporting.tables.frontier import budgets_in
from rl.reporting.tables.phrases import Phrases, Verdict
from rl.reporting.tables.scenarios import (
    FEW_OF_EACH,
    scenario_sentences,
    scenarios_text,
    what_scenarios_lack,
)
from rl.reporting.tables.statuses import CANNOT_TELL, NOT_MET
from rl.reporting.verdicts.runs import verdict_of

MAX_LISTED = 6


@dataclass(frozen=True)
class Description:
    verdict: Verdict | None  # results from an earlier release may hold too little for one
    notes: list[str]  # the profit, and the baselines
    trust: list[str]  # whether the budgets are kept, and on what evidence
    is_kept: bool
    figures: tuple[tuple[str, str], ...]  # the numbers of these sentences that no other table has
    worst_scenarios: str  # a table as text, if the user listed any


def describe(
    phrases: Phrases[RunRecord], certificates: Sequence[Certificate], rows: pd.DataFrame
) -> Description:
    """`phrases` are of a trial's first run. The other two are of all its seeds."""
    verdict, (profit, figures) = verdict_of(phrases), profit_of(phrases)
    # The budgets that we choose start below what can be certified, which is no cause for alarm.
    is_named = phrases.has_cost and phrases.run.settings.get("budgets")
    is_kept = not rows.status.isin([NOT_MET, CANNOT_TELL] if is_named else [NOT_MET]).any()
    trust = _of_the_budgets(phrases, certificates, rows) if phrases.has_cost else [NO_COST]
    figures = (*(verdict.figures if verdict else ()), *figures)
    notes = [*profit, *baseline_sentences(phrases)]
    trust += [*_of_the_evidence(phrases, rows), *scenario_sentences(phrases.run.evaluated)]
    return Description(verdict, notes, trust, is_kept, figures, scenarios_text(phrases))


NO_COST = "Nothing here had a cost, so there is no budget to keep."


def _of_the_budgets(
    phrases: Phrases[RunRecord], certificates: Sequence[Certificate], rows: pd.DataFrame
) -> list[str]:
    run, certificate, said = phrases.run, certificates[0], []
    if missed := _listed(phrases, rows[rows.status == NOT_MET]):
        blocked = " and ".join(sorted(set(rows.in_the_way[rows.status == NOT_MET]) - {""}))
        said.append(f"Budget not met at {missed}." + f" In the way: {blocked}." * bool(blocked))
        if _is_capped(run):
            said.append("A larger max_steps or max_minutes may help.")
    if undecided := _listed(phrases, rows[rows.status == CANNOT_TELL]):
        said.append(f"Cannot tell whether the budget is kept at {undecided}.")
        said.append(what_would_settle(phrases, rows[rows.status == CANNOT_TELL]))
    if any(each.kind == "no" for each in certificates) or not (
        share := (rows.certified != "no").mean()
    ):
        said.append(
            f"None of these budgets is certified{' in every seed' * (len(certificates) > 1)}."
        )
    else:
        why = (
            "which rests on estimates" if run.evaluated.logged else "since env.max_cost is unknown"
        )
        bound = "an exact bound" if certificate.kind == "exact" else f"an approximate bound, {why}"
        what = "every expected cost" if certificate.costs else "the expected cost"
        what = f"the {phrases.cost_titles[0]}" if certificate.risk else what
        said.append(
            f"{'All' if share == 1 else 'Most' if share > 0.5 else 'Some'} of these budgets are "
            f"certified by {bound}: with {100 * certificate.confidence:g}% confidence, {what} is "
            "within all the certified budgets at once."
        )
        if share < 1:
            said.append(
                f"There is no certificate at {_listed(phrases, rows[rows.certified == 'no'])}."
            )
    said += _remedy_for_few_episodes(phrases, rows, certificate)
    if not missed and rows.reward_low.notna().all() and (rows.status != CANNOT_TELL).any():
        which = "each other budget" if undecided else "every budget"
        kept = (
            f"By the estimates {which} is"
            if run.evaluated.logged
            else f"On fresh episodes {which} was"
        )
        said.append(f"{kept} kept, to within sampling error.")
    if certificate.gamma_c < 1:
        said.append(f"Here a budget bounds the discounted cost (gamma_c={certificate.gamma_c}).")
    return said + _of_single_episodes(phrases, certificate)


def what_would_settle(phrases: Phrases[RunRecord], rows: pd.DataFrame) -> str:
    """For rows whose status is "cannot tell"."""
    run = phrases.run
    needed = rows.episodes_needed.dropna()
    if lacking := what_scenarios_lack(phrases):
        return lacking
    if needed.empty:
        if rows[[f"cost_high{end}" for end in phrases.ends]].isna().any(axis=None):
            return "The cost has no interval there."
        if not rows[[f"cost{end}" for end in phrases.ends]].to_numpy().any():
            return "No cost was seen there, but no number of episodes can show that there is none."
        return "The cost is too near the budget for any number of episodes to settle it."
    units = f"logged {run.unit}s" if run.evaluated.logged else "evaluation episodes"
    which = "it" if len(rows) == 1 else "them" if len(needed) == len(rows) else "some of them"
    return f"About {needed.max():,.0f} more {units} would probably settle {which}."


def _remedy_for_few_episodes(
    phrases: Phrases[RunRecord], rows: pd.DataFrame, certificate: Certificate
) -> list[str]:
    """Where a cap has left a margin so wide that it alone keeps a budget from being certified."""
    run = phrases.run
    if not _is_capped(run) or certificate.kind == "no" or certificate.costs:
        return []
    start = certificate.corners[0]
    if not (rows.budget[rows.certified == "no"] > start.cost[0]).any():
        return []
    least = f"behind its bound, the least certified budget is {phrases.cost(start.cost_bound)}."
    units = run.evaluated.scenarios.units if run.evaluated.scenarios else None
    # An exact bound's floor is set by the number of scenarios, once each has been played.
    if units and start.episodes >= units * (1 if certificate.kind == "exact" else FEW_OF_EACH):
        return [
            f"With only {units:,} independent scenarios {least} List more scenarios to lower it."
        ]
    return [
        f"With only {start.episodes:,} episodes {least} Raise max_steps or max_minutes to lower it."
    ]


def _is_capped(run: RunRecord) -> bool:
    has_limit = run.settings.get("max_steps") or run.settings.get("max_minutes")
    return bool(has_limit) and not run.evaluated.logged


def _of_single_episodes(phrases: Phrases[RunRecord], certificate: Certificate) -> list[str]:
    """The advice to set a limit is given only where a run would take one."""
    run, env = phrases.run, phrases.run.settings["env"]
    if certificate.risk:
        return []
    said = f"A budget bounds a mean, and a ledger keeps a total over many {run.unit}s."
    is_plain = certificate.gamma_c == 1 and not (
        certificate.costs or env.get("continuing") or run.target
    )
    takes_it = (
        run.learner in ("auto", "mftq", "table", "mppo", "mbppo")
        and run.settings["features"] == "raw"
    )
    if run.unit == "row" or not (is_plain and takes_it and run.evaluated.action_counts):
        return [said]
    limit = phrases.rows.budget.iloc[-1]
    return [
        said,
        f"To keep 95% of single episodes within {limit:g}, add risk.limit={limit:g} "
        "'budgets=[0.05]'.",
    ]


def _of_the_evidence(phrases: Phrases[RunRecord], rows: pd.DataFrame) -> list[str]:
    if not (logged := phrases.run.evaluated.logged):
        measured = f"The reward was measured on {rows.episodes.iloc[0]:,.0f} fresh episodes."
        return [measured] * (not phrases.has_cost)
    limits = (
        "The intervals allow for the luck of the logs, but not for anything that swayed the logged "
        "decisions and is missing from the columns, unless stated propensities account for it."
    )
    return [
        f"These are estimates, not measurements. They come from {logged.evaluated_on:,} logged "
        f"{phrases.run.unit}s, each judged by a policy that did not learn from it.",
        *[limits] * bool(rows.reward_low.notna().all()),
    ]


def _listed(phrases: Phrases[RunRecord], rows: pd.DataFrame) -> str:
    each = list(map(phrases.budget, budgets_in(rows))) if len(rows) else []
    more = [f"and {len(each) - MAX_LISTED} more"] * (len(each) > MAX_LISTED)
    return "; ".join(each[:MAX_LISTED] + more)
