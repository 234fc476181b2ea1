"""A table's actions: names, numbers, a dose, or none at all where every outcome is known."""

import re
from typing import NamedTuple

import numpy as np

from rl.data.actions import Actions
from rl.data.doses import MAX_KEPT, levels_of, positions_among
from rl.data.prices import PER_UNIT
from rl.data.task import Task
from rl.data.words import folded
from rl.errors import InputError
from rl.logs.episodes import MAX_FRACTIONAL_ACTIONS, numbered_actions
from rl.logs.formats.cells import Cells
from rl.logs.formats.sheets import blank
from rl.logs.settings import ReadOptions
from rl.types import Array

MAX_NAMED_ACTIONS = 1_000
DOSE_NAMES = (
    r"(.*[\W_])?(dose|dosage|discount|amount|price|bid|bonus|incentive|percent|pct)([\W_].*)?"
)


class LoggedActions(NamedTuple):
    actions: Actions
    action: Array
    amount: Array | None = None  # of a dose, as it was logged
    dose: Array | None = None  # and where that lies among the actions


def unit_price_in(options: ReadOptions) -> float | str | None:
    """The price of each unit of a dose, if that is what `env.prices` gives."""
    names = PER_UNIT, folded((options.actions or [options.action_key])[0])
    prices = options.prices or {}
    return next((v for k, v in prices.items() if folded(k) in names and len(prices) == 1), None)


def read_actions(
    cells: Cells, roles: dict[str, str], named: set[str], options: ReadOptions, like: Task | None
) -> LoggedActions:
    """`named` are the columns that count as names."""
    if options.outcomes:
        actions = Actions((len(options.outcomes),), values=tuple(sorted(options.outcomes)))
        return LoggedActions(actions, np.zeros(len(cells.sheet.rows), int))
    if (amount := _amounts(cells, roles["action"], named, options, like)) is not None:
        levels = np.array(like.actions.values) if like and like.is_dose else levels_of(amount)
        values = (levels.astype(int) if (levels % 1 == 0).all() else levels).tolist()
        dose = positions_among(levels, amount)
        actions = Actions((len(values),), values=tuple(values))
        return LoggedActions(actions, dose.round().astype(int), amount, dose)
    if options.actions:
        logged = np.column_stack([cells.numbers(roles[role]) for role in options.action_roles])
        return LoggedActions(actions := Actions.spanning(logged), actions.encode(logged))
    action, actions = _choices(cells, roles["action"], roles["action"] in named)
    return LoggedActions(actions, action)


def _amounts(
    cells: Cells, key: str, named: set[str], options: ReadOptions, like: Task | None
) -> Array | None:
    """The logged doses, if the action is one."""
    could_be = options.single_rows and len(options.actions) < 2 and key not in named
    if unit_price_in(options) is not None:
        if not could_be:
            raise InputError(
                "A price for each unit needs one column of amounts as the action, and "
                "env.episode_key=none. Otherwise give a price for each action."
            )
        return cells.numbers(key)
    if not could_be or options.prices or (like and not like.is_dose):
        return None
    if like or options.actions:
        return cells.numbers(key)
    if (
        cells.are_codes(key)
        or (amounts := cells.numbers_or_none(key, _fix(cells, key), False)) is None
    ):
        return None
    count, is_whole = len(np.unique(amounts)), (amounts % 1 == 0).all()
    is_dose = (count > MAX_FRACTIONAL_ACTIONS and not is_whole) or (
        count > MAX_KEPT and re.fullmatch(DOSE_NAMES, key)
    )
    return amounts if is_dose else None


def _fix(cells: Cells, key: str) -> str:
    return f"If actions are names, say env.categories=[{cells.sheet.names[key]}]."


def _choices(cells: Cells, key: str, named: bool) -> tuple[Array, Actions]:
    column = cells.sheet.names[key]
    cells.require(~blank(cells.sheet.columns[key]), key, "filled")
    if not named and cells.sheet.columns[key].type == "bool":
        values, action = np.unique(cells.flags(key), return_inverse=True)
        return action, Actions((len(values),), values=tuple(values.tolist()))
    may_be_numbers = not named and not cells.are_codes(key)
    if (
        may_be_numbers
        and (logged := cells.numbers_or_none(key, _fix(cells, key), False)) is not None
    ):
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
