"""Logs with a row per step: CSV, TSV, Parquet and DataFrames."""

import re
from copy import copy
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

import numpy as np

from rl.data.actions import random_actions
from rl.data.observations import Layout
from rl.data.task import Task
from rl.data.words import MISSING, folded, listed
from rl.envs.base import LoggedData
from rl.errors import InputError
from rl.logs.episodes import Steps, logged_data
from rl.logs.formats.cells import Cells
from rl.logs.formats.confounders import confounders_in
from rl.logs.formats.decision_columns import (
    ask_about_weights,
    columns_in_order,
    needed_by_the_policy,
    read_eligibility,
    read_outcomes,
    read_prices,
    read_scores,
    require_named_columns,
    without_weightless,
)
from rl.logs.formats.dependence import Episodes
from rl.logs.formats.logged_actions import LoggedActions, read_actions
from rl.logs.formats.observed import Kinds, read_observations, rows_in
from rl.logs.formats.ordering import ordered
from rl.logs.formats.roles import column_named, roles_in
from rl.logs.formats.series import cut_into_episodes, is_series
from rl.logs.formats.sheets import Sheet, blank
from rl.logs.formats.strata import strata_in
from rl.logs.formats.total_row import without_sums
from rl.logs.formats.units import units_of_columns, units_of_copies, units_of_repeats
from rl.logs.leaks import column_findings, column_warnings, suspects_among
from rl.logs.settings import NEXT, ReadOptions
from rl.ops.balance import independent_draws
from rl.types import Array


def read_steps(sheet: Sheet, options: ReadOptions, path: str, like: Task | None) -> LoggedData:
    """With a task that the table is `like`, its observations are read in that task's terms."""
    options = with_numbered_actions(sheet, options)
    sheet = without_sums(sheet, options.decimal)
    of_series: list[str] = []
    if is_series(sheet, options):
        sheet, options, of_series = cut_into_episodes(sheet, options)
    roles = roles_in(sheet, options, path)
    cells = cells_to_read(sheet, roles, options)
    if options.incomplete == "drop" and _lacking(sheet, cells).any() and not options.outcomes:
        # The logged probabilities are no longer those of the rows that remain.
        options = replace(options, propensity="estimated")
    categories = {column_named(sheet, name, "env.categories") for name in options.categories}
    order, last = ordered(cells, roles, options.time_key)
    logged = read_actions(cells, roles, categories, options, like)
    inputs = _named_inputs(sheet, options, like)
    decisions, columns = read_decisions(cells, roles, logged, options, like, inputs)
    if not like:
        ask_about_weights(cells, roles, options, decisions["reward"])
    decisions = {name: each[order] for name, each in decisions.items() if each is not None}
    terminated = _terminated(cells, roles, order, last, options.continuing)
    firsts = np.flatnonzero(np.append(True, last[:-1]))
    episode = np.cumsum(last) - last
    episodes = _episodes(decisions, order, firsts)
    first_row = episodes.row[episode][np.argsort(order)]
    ignored = set(map(folded, options.ignore))
    unit, columns["unit_key"], options = units_of_columns(
        cells, roles, options, episodes, first_row
    )
    needed = needed_by_the_policy(cells, options, columns.get("row_prices", ()), inputs)
    layout, rows = _observations(cells, roles, categories, options, like, needed)
    if keys := [column_named(sheet, name, "env.adjust") for name in options.adjust]:
        kinds = Kinds(categories, _texts(sheet, options))
        columns["adjustment"], more = read_observations(cells, keys, kinds, True, True)
        decisions["adjustment"] = more[order]
    observation, *following = (each[order] for each in rows)
    steps = Steps(
        last, terminated, observation, next_observation=next(iter(following), None), **decisions
    )
    used = {*roles.values(), *map(folded, layout.names), *keys}
    unused = [key for key in sheet.names if key not in used and cells.is_plain(key)]
    if logged.actions.continuous:
        steps = steps._replace(unit=None if unit is None else unit[episode])
    else:
        if not options.unit_key:
            unit = units_of_repeats(cells, layout, observation[firsts], episodes, unit)
            if options.single_rows:
                unit = units_of_copies(cells, layout, observation, episodes, unit)
        if unit is not None:
            steps = steps._replace(unit=unit[episode])
        has_draws = len(independent_draws(steps.unit, steps.action)) == len(order)
        if options.single_rows and options.propensity == "randomised" and has_draws:
            outcomes = np.column_stack([steps.reward, steps.cost])
            stratum = strata_in(cells, [*unused, *keys], steps.action, outcomes)
            steps = steps._replace(stratum=stratum)
    batch, notes, warnings, _ = logged_data(layout, logged.actions, steps, options, **columns)
    if options.single_rows and not (logged.actions.continuous or options.outcomes):
        batch = replace(batch, confounders=confounders_in(cells, unused, ignored, batch))
    findings = [] if like else column_findings(batch)
    # The user's scores predict the outcome by design.
    findings = [each for each in findings if each.column not in batch.task.score_keys]
    suspects = suspects_among(findings, set(map(folded, options.observations or ())))
    batch = replace(batch, task=replace(batch.task, suspects=suspects))
    warnings = *sheet.warnings, *cells.warnings, *warnings, *column_warnings(findings)
    return LoggedData(batch, [*of_series, *notes, *cells.notes], warnings)


def with_numbered_actions(sheet: Sheet, options: ReadOptions) -> ReadOptions:
    """A continuous action's columns need no setting where they are named as `brl export` does."""
    if options.actions or options.outcomes or not options.action_key == "action" not in sheet.names:
        return options
    numbered = takewhile(sheet.names.__contains__, (f"action_{i}" for i in count()))
    return replace(options, actions=tuple(numbered))


def cells_to_read(sheet: Sheet, roles: dict[str, str], options: ReadOptions) -> Cells:
    """Without any rows that the settings leave out."""
    cells = Cells(sheet, options.decimal, _outcome_columns(roles, options))
    if options.incomplete == "drop":
        cells = _complete_episodes(cells, roles)
    return without_weightless(cells, roles["weight"]) if options.weights else cells


def _named_inputs(sheet: Sheet, options: ReadOptions, like: Task | None) -> set[str]:
    """The columns that may be inputs: those of a policy, or those that the settings leave."""
    known = set(map(folded, like.layout.names if like else ()))
    if known and known <= sheet.names.keys():
        return known
    named = sheet.names if options.observations is None else options.observations
    return set(map(folded, named)) - set(map(folded, options.ignore))


def _episodes(decisions: dict[str, Any], order: Array, firsts: Array) -> Episodes:
    if (outcomes := decisions.get("outcomes")) is not None:
        return Episodes(order, np.zeros(len(order), int), outcomes)
    signals = np.column_stack([decisions["reward"], decisions["cost"]])
    propensity = decisions["propensity"][firsts] if "propensity" in decisions else None
    totals = np.add.reduceat(signals, firsts)
    return Episodes(order[firsts], decisions["action"][firsts], totals, propensity)


def read_decisions(
    cells: Cells,
    roles: dict[str, str],
    logged: LoggedActions,
    options: ReadOptions,
    like: Task | None,
    inputs: set[str],
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What each row's decision was, earned and cost, and the task's fields that describe that."""
    require_named_columns(cells, options)
    eligibility, allowed = read_eligibility(cells, logged.actions, options, like)
    rows, outcomes = np.arange(len(allowed)), None
    if options.outcomes:
        # A learner that needs one logged action gets a random one, as in a trial.
        logged = logged._replace(action=random_actions(allowed, np.random.default_rng(0)))
        outcomes = read_outcomes(cells, options.outcomes, allowed)
    elif eligibility and (barred := ~allowed[rows, logged.action]).any():
        cells.warnings.append(
            f"{barred.sum():,} rows took an action that env.allowed bars, such as "
            f"{cells.sheet.place(int(barred.argmax()))}. They are learned from, and no policy will."
        )
    prices, cost = read_prices(cells, logged, options, inputs)
    bills = read_outcomes(cells, options.outcome_costs, allowed) if options.outcome_costs else None
    if bills is not None:
        cost = bills[rows, logged.action]
    elif not options.prices and options.cost != "none":
        cost = np.column_stack([cells.numbers(roles[role]) for role in options.cost_roles])
    propensity = _propensities(cells, roles, options) if logged.dose is None else None
    weight = cells.numbers(roles["weight"]) if options.weights else None
    decisions = {
        "action": logged.action,
        "reward": cells.numbers(roles["reward"])
        if outcomes is None
        else outcomes[rows, logged.action],
        "cost": cost,
        "propensity": propensity if options.propensity == "reported" else None,
        "allowed": allowed if eligibility else None,
        "weight": weight if weight is not None and np.ptp(weight) else None,
        "dose": logged.dose,
        "outcomes": outcomes,
        "outcome_costs": bills,
    }
    return decisions, prices | {
        "eligibility": eligibility,
        "is_dose": logged.dose is not None,
        "weight_key": options.weights,
        "outcome_keys": columns_in_order(options.outcomes),
        "outcome_cost_keys": columns_in_order(options.outcome_costs),
        "score_keys": read_scores(cells, logged.actions, options),
    }


def _outcome_columns(roles: dict[str, str], options: ReadOptions) -> list[str]:
    costs = [*options.cost_roles] * (options.cost != "none" and not options.prices)
    return [roles[role] for role in (*options.action_roles, *options.reward_roles, *costs)]


def _texts(sheet: Sheet, options: ReadOptions) -> set[str]:
    return {column_named(sheet, name, "env.text") for name in options.text}


def _lacking(sheet: Sheet, like: Cells) -> Array:
    """Which rows lack an action, a reward or a cost."""
    cells, (action, *signals) = Cells(sheet, like.decimal), like.outcomes
    # "None" may well be the name of an action.
    no_action = blank(sheet.columns[action])
    if all(re.fullmatch(r"[\d.,-]+", w) or folded(w) in MISSING for w in cells.words(action)[1]):
        no_action = cells.gaps(action)
    return np.asarray(np.any([no_action, *map(cells.gaps, signals)], axis=0))


def _complete_episodes(cells: Cells, roles: dict[str, str]) -> Cells:
    sheet = cells.sheet
    if not (lacking := _lacking(sheet, cells)).any():
        return cells
    episode = cells.identities(roles["episode"]) if "episode" in roles else np.arange(len(lacking))
    if (dropped := np.isin(episode, episode[lacking])).all():
        raise InputError("Every episode lacks an action, a reward or a cost, so none is left.")
    kept = Cells(sheet.filtered(~dropped), cells.decimal, cells.outcomes)
    kept.warnings.append(
        f"{len(np.unique(episode[lacking])):,} of {len(np.unique(episode)):,} episodes lack an "
        "action, a reward or a cost, and are left out. The results hold for the rest. If what is "
        "missing depends on how an episode went, they are biased."
    )
    return kept


def _propensities(cells: Cells, roles: dict[str, str], options: ReadOptions) -> Array | None:
    """It takes the role out of `roles` if a column only happens to have the usual name."""
    if not (key := roles.get("propensity")):
        return None
    meant = options.single_rows or options.propensity_key != ReadOptions.propensity_key
    if meant and options.propensity != "reported":
        return None
    fix = "If the column is something else, set env.propensity_key=none."
    try:
        probabilities = cells.numbers(key, gaps=True)
        cells.require(
            (probabilities > 0) & (probabilities <= 1),
            key,
            "a probability above 0 and up to 1",
            fix,
        )
    except InputError:
        if meant:
            raise
        del roles["propensity"]
        return None
    return probabilities


def _observed(
    sheet: Sheet, roles: dict[str, str], options: ReadOptions, needed: list[str]
) -> list[str]:
    ignored = {column_named(sheet, name, "env.ignore") for name in options.ignore}
    ignored |= {column_named(sheet, name, "env.adjust") for name in options.adjust}
    if options.observations is None:
        keys = [key for key in sheet.names if key not in {*roles.values(), *ignored}]
        following = {NEXT + key for key in (*keys, *ignored)} & set(keys)
        # A next_ column beside every observation is the state after the step, not an input.
        if all(NEXT + key in following for key in keys if key not in following):
            keys = [key for key in keys if key not in following]
    else:
        keys = [column_named(sheet, name, "env.observations") for name in options.observations]
        keys = [key for key in keys if key not in ignored]
    keys += needed
    for role in *options.action_roles, *options.reward_roles, *options.cost_roles:
        if roles.get(role) in keys and roles[role] not in needed:
            raise InputError(
                f"env.observations lists the {role} column, which is known only after a decision."
            )
    if not keys:
        raise InputError(
            f"{sheet.files[0][0]} has no observation column. Add what was known at each decision, "
            "or a constant column if nothing was."
        )
    return list(dict.fromkeys(keys))


def _terminated(
    cells: Cells, roles: dict[str, str], order: Array, last: Array, continuing: bool
) -> Array:
    flags = {r: cells.flags(roles[r])[order] for r in ("terminated", "truncated") if r in roles}
    for role, flag in flags.items():
        if (early := flag & ~last).any():
            raise InputError(
                f"{cells.sheet.place(order[early.argmax()], roles[role])}: the episode stops here "
                "but has more rows. Give each episode its own id, or add a step column."
            )
    if "terminated" in flags:
        return flags["terminated"]
    return last & ~flags["truncated"] if "truncated" in flags else last & (not continuing)


def _observations(
    cells: Cells,
    roles: dict[str, str],
    categories: set[str],
    options: ReadOptions,
    like: Task | None,
    needed: list[str],
) -> tuple[Layout, list[Array]]:
    """The rows, and those after each step if the table has them."""
    sheet, layout = cells.sheet, like.layout if like else Layout(())
    keys = [folded(name) for name in layout.names]
    if not (known := bool(keys) and set(keys) <= sheet.names.keys()):
        keys = _observed(sheet, roles, options, needed)
    elif unseen := [sheet.names[key] for key in needed if key not in keys]:
        raise InputError(
            f"The policy never sees {listed(unseen)}, so it cannot keep to them. Fit it again "
            "with the same env.allowed."
        )
    reader = copy(cells)  # it shares the lists of notes and warnings
    if paired := all(NEXT + key in sheet.names and NEXT + key not in keys for key in keys):
        reader.sheet = sheet.stacked({key: NEXT + key for key in keys})
    if known:
        rows = rows_in(layout, reader)
    else:
        chosen = options.observations is not None
        kinds = Kinds(categories, _texts(sheet, options), needed)
        layout, rows = read_observations(reader, keys, kinds, chosen, options.single_rows)
    return layout, np.split(rows, 1 + paired)
