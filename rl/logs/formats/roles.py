"""Which column of a table plays which role, and a command to try when one is missing."""

import os
import re
import shlex
from typing import Any

from rl.data.words import folded, listed, show
from rl.errors import InputError, suggestion
from rl.logs.formats.cells import Cells
from rl.logs.formats.guesses import guessed_settings, possible_owners
from rl.logs.formats.sheets import DATAFRAME, Sheet
from rl.logs.settings import NO_COLUMN, ReadOptions


def column_named(sheet: Sheet, name: str | int, setting: str) -> str:
    if folded(name) not in sheet.names:
        raise InputError(_no_column(sheet, name, setting))
    return folded(name)


def roles_in(sheet: Sheet, options: ReadOptions, path: str) -> dict[str, str]:
    """The column of each role that the table has."""
    required = {"episode", "weight", *options.reward_roles, *options.action_roles}
    required |= set(options.cost_roles) if options.cost != "none" and not options.prices else set()
    roles, ignored = {}, set(map(folded, options.ignore))
    for role, name in options.roles.items():
        if name.lower() == NO_COLUMN and role not in ("action", "reward", *options.cost_roles):
            continue
        if role == "step" == name and options.single_rows:
            continue
        if role in required or name != role or name in sheet.names.keys() - ignored:
            if folded(name) not in sheet.names:
                for key in "costs", "actions":
                    if name in getattr(options, key):
                        raise InputError(_no_column(sheet, name, f"env.{key} to those columns"))
                if role.startswith("reward."):
                    raise InputError(_no_column(sheet, name, "env.outcomes to those columns"))
                if role.startswith("bill."):
                    raise InputError(_no_column(sheet, name, "env.outcome_costs to those columns"))
                instead = {
                    "episode": ", or to none if each row is a whole decision. To cut long series "
                    "into episodes, set env.horizon",
                    "cost": ", or env.prices, or env.cost=none if the task has no cost",
                }.get(role, "")
                problem = _no_column(sheet, name, f"env.{role}_key to the {role} column{instead}")
                raise InputError(problem + _suggested(sheet, options, path))
            roles[role] = folded(name)
    return roles


def _no_column(sheet: Sheet, name: str | int, setting: str) -> str:
    return (
        f"{sheet.files[0][0]} has no column '{name}'.{suggestion(folded(name), sheet.names)} "
        f"Its columns: {listed(sheet.names.values(), 30)}. Set {setting}."
    )


def _suggested(sheet: Sheet, options: ReadOptions, path: str) -> str:
    cells = Cells(sheet, options.decimal)
    try:
        settings, actions = guessed_settings(cells, options)
    except InputError:
        return ""
    if unknown := [f"env.{key}" for key, value in settings.items() if value is None]:
        text = f"\nNo column's name tells what to give as {' and '.join(unknown)}, so set that too."
        if "env.episode_key" in unknown:
            names = (sheet.names[key] for key in possible_owners(cells, list(sheet.names)))
            text += (
                f" Rows repeat by {listed(names)}. If a decision changes what that column's later "
                "rows meet, it marks the episodes."
            )
        if rest := [f"env.{key}={_typed(value)}" for key, value in settings.items() if value]:
            text += f" Going by the columns, the rest would be: {' '.join(rest)}"
        return text
    if not actions or options.outcomes:
        return ""
    prices: Any = dict.fromkeys(actions, 1)
    if path == DATAFRAME:
        call = f"rl.fit(table, { {f'env.{key}': value for key, value in settings.items()} })"
        prices = f"'env.prices': {prices}"
    else:
        words = (f"env.{key}={_typed(value)}" for key, value in settings.items())
        call = " ".join(map(_quoted, ["brl", "fit", path, *words]))
        prices = _quoted(f"env.prices={_typed(prices)}")
    priced = f"\nIf the actions have known costs, replace the setting of env.cost by them: {prices}"
    priced *= settings.get("cost") == "none" and len(actions) <= 12
    return f"\nGoing by the columns, this would work. Check each name:\n  {call}{priced}"


def _quoted(word: str) -> str:
    """For the shell of this system."""
    if os.name != "nt":
        return shlex.quote(word)
    return word if re.fullmatch(r"[\w.:=/\\-]+", word) else '"' + word.replace('"', "'") + '"'


def _typed(value: Any) -> str:
    """In Hydra's grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_typed(key)}: {_typed(item)}' for key, item in value.items())}}}"
    plain = not isinstance(value, str) or re.fullmatch(r"[A-Za-z_][\w .-]*", value, re.ASCII)
    return show(value) if plain else '"' + value.replace('"', '\\"') + '"'
