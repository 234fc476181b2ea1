"""The columns that are about a decision: who may get what, at what price, and for how many."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from rl.data.actions import Actions
from rl.data.eligibility import allowed_by
from rl.data.prices import by_action, prices_by
from rl.data.task import Task
from rl.data.words import folded, listed
from rl.errors import InputError
from rl.logs.episodes import given_prices
from rl.logs.formats.cells import Cells
from rl.logs.formats.logged_actions import LoggedActions, unit_price_in
from rl.logs.formats.roles import column_named
from rl.logs.settings import NO_COLUMN, ReadOptions
from rl.ops.clusters import is_constant_within
from rl.types import Array

SURELY_WEIGHTS = (
    r"(sampl(e|ing)|survey|design|population|pop|case|freq(uency)?|ipw|p)[\W_]?(weight|wgt|wt)s?"
)
PERHAPS_WEIGHTS = r"(weight|wgt|wt|w)s?|(.*[\W_])(weight|wgt)s?|fnlwgt"
WHICH = (
    "If each row stands for so many of the population, set env.weight_key={}. If it is a "
    "measurement, set env.weight_key=none."
)


def require_named_columns(cells: Cells, options: ReadOptions) -> None:
    for name in (options.allowed or {}).values():
        column_named(cells.sheet, name, "env.allowed")
    for name in _price_columns((options.prices or {}).values()):
        column_named(cells.sheet, name, "env.prices to numbers or columns")


def needed_by_the_policy(
    cells: Cells, options: ReadOptions, row_prices: Iterable[float | str], inputs: set[str]
) -> list[str]:
    """The columns of eligibility, of known prices and of scores, which a policy must see."""
    allowing = list(dict.fromkeys(map(folded, (options.allowed or {}).values())))
    if unlisted := [cells.sheet.names[key] for key in allowing if key not in inputs]:
        cells.warnings.append(
            f"To keep to env.allowed, the policy must also read {listed(unlisted)}, which the "
            "settings leave out of its inputs. Each must be known before the decision."
        )
    others = *_price_columns(row_prices), *(options.scores or {}).values()
    return list(dict.fromkeys([*allowing, *map(folded, others)]))


def _price_columns(prices: Iterable[float | str]) -> list[str]:
    return list(dict.fromkeys(price for price in prices if isinstance(price, str)))


def read_eligibility(
    cells: Cells, actions: Actions, options: ReadOptions, like: Task | None
) -> tuple[tuple[str, ...], Array]:
    """Each action's column, and [rows, actions] of whether it is allowed."""
    if not options.allowed:
        return (), np.broadcast_to(True, (len(cells.sheet.rows), len(actions)))
    if actions.continuous:
        raise InputError("env.allowed needs discrete actions, and this task's are continuous.")
    given, spare = by_action(actions, options.allowed)
    if spare and not like:
        raise InputError(
            f"env.allowed names {listed(spare)}, which the logs never take. Their actions are "
            f"{listed(map(actions.label, range(len(actions))))}."
        )
    columns = tuple(cells.sheet.names[folded(name)] if name else "" for name in given)
    return columns, allowed_by(columns, lambda name: cells.flags(folded(name)), cells.sheet.place)


def read_prices(
    cells: Cells, logged: LoggedActions, options: ReadOptions, inputs: set[str]
) -> tuple[dict[str, Any], Array]:
    """The task's `prices` or `row_prices`, and what each logged action cost.

    A price that is not among the `inputs` is not known beforehand, so the task then has neither.
    """
    known, cost = _stated_prices(cells, logged, options)
    columns = _price_columns(known.get("row_prices", ()))
    if later := [name for name in columns if folded(name) not in inputs]:
        cells.warnings.append(
            f"The prices in {listed(later)} are not inputs, so they count as costs that are known "
            "only after the decision, and a plan's total is an expectation. If they are known "
            "before it, make them inputs with env.observations and env.ignore."
        )
        return {}, cost
    if columns and options.outcomes and options.observations is None:
        cells.warnings.append(
            f"The policy reads the prices in {listed(columns)} before each decision. If they are "
            "known only afterwards, list them in env.ignore."
        )
    return known, cost


def _stated_prices(
    cells: Cells, logged: LoggedActions, options: ReadOptions
) -> tuple[dict[str, Any], Array]:
    def numbers(name: str) -> Array:
        return cells.numbers(folded(name))

    if not options.prices:
        return {}, np.zeros(len(logged.action))
    if logged.amount is None or (each := unit_price_in(options)) is None:
        prices, warnings = given_prices(logged.actions, options)
        cells.warnings += warnings
        if not any(isinstance(price, str) for price in prices):
            return {"prices": prices}, np.array(prices)[logged.action]
        by_row = prices_by(prices, numbers, cells.sheet.place)
        return {"row_prices": prices}, by_row[np.arange(len(by_row)), logged.action]
    if isinstance(each, str):
        cost = logged.amount * prices_by([each], numbers, cells.sheet.place)[:, 0]
        return {"row_prices": (each,) * len(logged.actions)}, cost
    return {"prices": tuple(each * float(x) for x in logged.actions.values)}, each * logged.amount


def read_scores(cells: Cells, actions: Actions, options: ReadOptions) -> tuple[str, ...]:
    """Each action's column of the user's predicted gains, or ""."""
    if not options.scores:
        return ()
    if actions.continuous:
        raise InputError("env.scores needs discrete actions, and this task's are continuous.")
    given, spare = by_action(actions, options.scores)
    if spare:
        raise InputError(
            f"env.scores names {listed(spare)}, which the logs never take. Their actions are "
            f"{listed(map(actions.label, range(len(actions))))}."
        )
    keys = [name and column_named(cells.sheet, name, "env.scores") for name in given]
    for key in filter(None, keys):
        cells.numbers(key)  # a score with a gap is refused, since nothing could stand in for it
    return tuple(cells.sheet.names[key] if key else "" for key in keys)


def columns_in_order(by_action: Mapping[str, str] | None) -> tuple[str, ...]:
    """Where every outcome is known, the actions are in the order of their names."""
    return tuple(name for _, name in sorted((by_action or {}).items()))


def read_outcomes(cells: Cells, columns: Mapping[str, str], allowed: Array) -> Array:
    """[rows, actions]. A barred action's may be empty, and the row's mean then stands in."""
    keys = list(map(folded, columns_in_order(columns)))
    outcomes = np.column_stack([cells.numbers(key, gaps=True) for key in keys])
    for key, own, needed in zip(keys, outcomes.T, allowed.T, strict=True):
        cells.require(~np.isnan(own) | ~needed, key, "a finite number")
    return np.where(np.isnan(outcomes), np.nanmean(outcomes, axis=1, keepdims=True), outcomes)


def without_weightless(cells: Cells, key: str) -> Cells:
    """The rows that stand for somebody."""
    weights = cells.numbers(key)
    cells.require(weights >= 0, key, "a weight of 0 or more")
    if weights.all():
        return cells
    if not weights.any():
        raise InputError(f"Column '{cells.sheet.names[key]}' gives every row a weight of 0.")
    kept = Cells(cells.sheet.filtered(weights > 0), cells.decimal, cells.outcomes)
    kept.notes.append(f"{np.sum(weights == 0):,} rows have a weight of 0, and are left out.")
    kept.warnings += cells.warnings
    return kept


def ask_about_weights(
    cells: Cells, roles: dict[str, str], options: ReadOptions, reward: Array
) -> None:
    """Refuse a column that is surely sampling weights, and warn of one that may be."""
    if options.weight_key or not options.single_rows:
        return
    said = {*roles.values(), *map(folded, (*(options.observations or ()), *options.adjust))}
    for key, name in cells.sheet.names.items():
        surely = re.fullmatch(SURELY_WEIGHTS, key)
        if key in said or not (surely or re.fullmatch(PERHAPS_WEIGHTS, key)):
            continue
        try:
            weights = cells.numbers(key)
        except InputError:
            continue
        if weights.min() < 0 or not np.ptp(weights):
            continue
        follows = 0 < np.mean(reward != 0) < 1 and is_constant_within(1 * (reward != 0), weights)
        if (surely or follows) and key not in map(folded, options.ignore):
            raise InputError(f"Column '{name}' looks like sampling weights. {WHICH.format(name)}")
        cells.warnings.append(f"Column '{name}' may be sampling weights. {WHICH.format(name)}")


def as_for(like: Task, options: ReadOptions, columns: set[str]) -> ReadOptions:
    """The options with what a policy knows of its own table, which need not be said again."""
    if like.one_step and options.episode_key == "episode" not in columns:
        options = replace(options, episode_key=NO_COLUMN)
    elif options.episode_key == "episode" not in columns and (options.unit_key or options.time_key):
        options = replace(options, horizon=options.horizon or like.horizon)
    named = like.costs if not (options.costs or options.prices or like.is_priced) else ()
    if named[1:] or (named and options.cost_key not in columns):
        options = replace(options, costs=named)
    unsaid = not options.prices and options.cost != "none" and options.cost_key == "cost"
    if like.price_list and unsaid and "cost" not in columns:
        options = replace(options, prices=like.price_list)
    if like.is_free and like.outcome_keys and not options.prices:
        options = replace(options, cost="none")
    names = [like.actions.label(a) for a in range(len(like.eligibility or like.outcome_keys))]
    if like.eligibility and not options.allowed:
        allowed = {a: column for a, column in zip(names, like.eligibility, strict=True) if column}
        options = replace(options, allowed=allowed)
    if not options.single_rows:
        return options
    has_all = like.outcome_keys and columns.issuperset(map(folded, like.outcome_keys))
    if has_all and not options.outcomes and options.action_key == "action" not in columns:
        bills = None
        if not (options.prices or options.cost == "none"):
            if not like.outcome_cost_keys:
                raise InputError(
                    "This policy learned from random costs. Give their columns in env.prices."
                )
            bills = dict(zip(names, like.outcome_cost_keys, strict=True))
        outcomes = dict(zip(names, like.outcome_keys, strict=True))
        options = replace(options, outcomes=outcomes, outcome_costs=bills)
    if like.weight_key and not options.weight_key and folded(like.weight_key) in columns:
        options = replace(options, weight_key=like.weight_key)
    adjusted = (name for name in like.adjustment.names if folded(name) in columns)
    return replace(options, adjust=options.adjust or tuple(adjusted))
