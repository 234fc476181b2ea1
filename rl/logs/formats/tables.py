"""Logs with a row per step: CSV, TSV, Parquet and DataFrames."""

import re
from copy import copy
from dataclasses import replace
from itertools import count, takewhile

import numpy as np

from rl.data.actions import Actions
from rl.data.observations import Layout
from rl.data.task import Task
from rl.data.words import MISSING, folded
from rl.envs.base import LoggedData
from rl.errors import InputError
from rl.logs.episodes import Steps, logged_data, numbered_actions
from rl.logs.formats.cells import Cells
from rl.logs.formats.observed import read_observations, rows_in
from rl.logs.formats.ordering import ordered
from rl.logs.formats.roles import column_named, roles_in
from rl.logs.formats.sheets import Sheet, blank
from rl.logs.formats.strata import strata_in
from rl.logs.formats.total_row import without_sums
from rl.logs.formats.units import Episodes, named_units, units_of_repeats
from rl.logs.settings import NEXT, ReadOptions
from rl.types import Array

MAX_NAMED_ACTIONS = 1_000


def read_steps(sheet: Sheet, options: ReadOptions, path: str, like: Task | None) -> LoggedData:
    """With a task that the table is `like`, its observations are read in that task's terms."""
    if not options.actions and options.action_key == "action" not in sheet.names:
        numbered = takewhile(sheet.names.__contains__, (f"action_{i}" for i in count()))
        options = replace(options, actions=tuple(numbered))  # as `brl export` names them
    sheet = without_sums(sheet, options.decimal)
    roles = roles_in(sheet, options, path)
    outcomes = _outcome_columns(sheet, roles, options)
    cells = Cells(sheet, options.decimal, outcomes)
    if options.incomplete == "drop":
        cells = _complete_episodes(cells, roles)
    if len(cells.sheet.rows) < len(sheet.rows):
        # The logged probabilities are no longer those of the rows that remain.
        options = replace(options, propensity="estimated")
    categories = {column_named(sheet, name, "env.categories") for name in options.categories}
    order, last = ordered(cells, roles, options.time_key)
    if options.actions:
        logged = np.column_stack([cells.numbers(roles[role]) for role in options.action_roles])
        action = (actions := Actions.spanning(logged)).encode(logged)
    else:
        action, actions = _actions(cells, roles["action"], roles["action"] in categories)
    reward, cost = cells.numbers(roles["reward"])[order], np.zeros(len(order))
    if costs := outcomes[1 + len(options.action_roles) :]:
        cost = np.column_stack([cells.numbers(key) for key in costs])[order]
    propensity = _propensities(cells, roles, options)
    terminated = _terminated(cells, roles, order, last, options.continuing)
    signals = np.column_stack([reward, cost])
    firsts = np.flatnonzero(np.append(True, last[:-1]))
    episodes = Episodes(order[firsts], action[order[firsts]], np.add.reduceat(signals, firsts))
    unit, options = named_units(cells, roles, categories, options, episodes)
    layout, rows = _observations(cells, roles, categories, options, like)
    observation, *following = (each[order] for each in rows)
    steps = Steps(last, terminated, observation, action[order], reward, cost, *following)
    if propensity is not None and options.propensity == "reported":
        steps = steps._replace(propensity=propensity[order])
    if not actions.continuous:
        if unit is None and not options.unit_key:
            unit = units_of_repeats(cells, layout, observation[firsts], episodes)
        if unit is not None:
            steps = steps._replace(unit=unit[np.cumsum(last) - last])
        elif options.single_rows and options.propensity == "randomised":
            used = {*roles.values(), *map(folded, layout.names)}
            unseen = [key for key in sheet.names if key not in used and cells.is_plain(key)]
            steps = steps._replace(stratum=strata_in(cells, unseen, action, signals))
    logs = logged_data(layout, actions, steps, options)
    logs.notes.extend(cells.notes)
    return logs._replace(warnings=(*sheet.warnings, *cells.warnings, *logs.warnings))


def _outcome_columns(sheet: Sheet, roles: dict[str, str], options: ReadOptions) -> list[str]:
    costed = options.cost != "none" and not options.prices
    return [
        roles[role] for role in (*options.action_roles, "reward", *[*options.cost_roles] * costed)
    ]


def _complete_episodes(cells: Cells, roles: dict[str, str]) -> Cells:
    sheet, (action, *signals) = cells.sheet, cells.outcomes
    # "None" may well be the name of an action.
    no_action = blank(sheet.columns[action])
    if all(re.fullmatch(r"[\d.,-]+", w) or folded(w) in MISSING for w in cells.words(action)[1]):
        no_action = cells.gaps(action)
    lacking = np.any([no_action, *map(cells.gaps, signals)], axis=0)
    if not lacking.any():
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


def _actions(cells: Cells, key: str, named: bool) -> tuple[Array, Actions]:
    column = cells.sheet.names[key]
    cells.require(~blank(cells.sheet.columns[key]), key, "filled")
    if not named and cells.sheet.columns[key].type == "bool":
        values, action = np.unique(cells.flags(key), return_inverse=True)
        return action, Actions((len(values),), values=tuple(values.tolist()))
    if not named and not cells.are_codes(key):
        fix = f"If actions are names, say env.categories=[{column}]."
        if (logged := cells.numbers_or_none(key, fix, observed=False)) is not None:
            return numbered_actions(logged, f"Column '{column}'")
    action, names = cells.labels(key)
    if len(names) > min(MAX_NAMED_ACTIONS, max(50, len(action) / 2)):
        raise InputError(
            f"Column '{column}' holds {len(names):,} different names in {len(action):,} rows, such "
            f"as {names[0]!r}: too many to learn from. The learners need discrete actions."
        )
    if not named and all(re.fullmatch(r"0|[1-9]\d*", name) and int(name) < 2**63 for name in names):
        return action, Actions((len(names),), values=tuple(map(int, names)))
    return action, Actions((len(names),), values=names)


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


def _observed(sheet: Sheet, roles: dict[str, str], options: ReadOptions) -> list[str]:
    ignored = {column_named(sheet, name, "env.ignore") for name in options.ignore}
    if options.observations is None:
        keys = [key for key in sheet.names if key not in {*roles.values(), *ignored}]
        following = {NEXT + key for key in (*keys, *ignored)} & set(keys)
        # A next_ column beside every observation is the state after the step, not an input.
        if all(NEXT + key in following for key in keys if key not in following):
            keys = [key for key in keys if key not in following]
    else:
        keys = [column_named(sheet, name, "env.observations") for name in options.observations]
        keys = [key for key in keys if key not in ignored]
    for role in *options.action_roles, "reward", *options.cost_roles:
        if roles.get(role) in keys:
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
) -> tuple[Layout, list[Array]]:
    """The rows, and those after each step if the table has them."""
    sheet, layout = cells.sheet, like.layout if like else Layout(())
    keys = [folded(name) for name in layout.names]
    if not (known := bool(keys) and set(keys) <= sheet.names.keys()):
        keys = _observed(sheet, roles, options)
    reader = copy(cells)  # it shares the lists of notes and warnings
    if paired := all(NEXT + key in sheet.names and NEXT + key not in keys for key in keys):
        reader.sheet = sheet.stacked({key: NEXT + key for key in keys})
    if known:
        rows = rows_in(layout, reader)
    else:
        chosen = options.observations is not None
        layout, rows = read_observations(reader, keys, categories, chosen, options.single_rows)
    return layout, np.split(rows, 1 + paired)
