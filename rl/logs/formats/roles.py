"""Which column of a table plays which role, and a command to try when one is missing."""

import os
import re
import shlex
from dataclasses import asdict
from typing import Any

import numpy as np

from rl.data.words import folded, listed, show
from rl.errors import InputError, suggestion
from rl.logs.formats.cells import Cells
from rl.logs.formats.sheets import DATAFRAME, Sheet
from rl.logs.settings import NO_COLUMN, OUTCOME_NAMES, PROPENSITY_NAMES, ReadOptions

# What such columns are often called, the likeliest first. They only ever shape a suggestion.
USUAL_NAMES = {
    "episode": "episode session trajectory run trial call dialogue trip",
    "action": "action treatment treated treat arm decision offer variant segment item group",
    "reward": "reward profit revenue click visit conversion converted purchase spend outcome y",
    "cost": "cost costs expense price penalty",
}
MAX_GUESSED_ACTIONS = 50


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
                instead = {
                    "episode": ", or to none if each row is a whole decision",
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
    try:
        settings, actions = _guessed(Cells(sheet, options.decimal), options)
    except InputError:
        return ""
    if unknown := [f"env.{key}" for key, value in settings.items() if value is None]:
        rest = (f"env.{key}={_typed(value)}" for key, value in settings.items() if value)
        return (
            f"\nNo column's name tells what to give as {' and '.join(unknown)}, so set that too. "
            f"Going by the columns, the rest would be: {' '.join(rest)}"
        )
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


def _guessed(cells: Cells, options: ReadOptions) -> tuple[dict[str, Any], list[str]]:
    """The settings given so far with a guess at the missing ones, and the actions' names."""
    names, usual = cells.sheet.names, asdict(ReadOptions())
    given = {key: own for key, value in usual.items() if (own := getattr(options, key)) != value}
    settings = {k: list(v) if isinstance(v, tuple) else v for k, v in given.items()}
    found = {role: folded(name) for role, name in options.roles.items() if folded(name) in names}

    def distinct(key: str) -> int:
        return len(cells.words(key)[1])

    def numeric(key: str) -> bool:
        try:
            return bool(np.isfinite(cells.numbers(key, gaps=True)).any())
        except InputError:
            return False

    suits = {
        "episode": lambda key: distinct(key) < len(cells.sheet.rows),
        "action": lambda key: 1 < distinct(key) <= MAX_GUESSED_ACTIONS,
        "reward": numeric,
        "cost": numeric,
    }
    needless = {
        "episode": options.single_rows,
        "cost": options.prices or options.costs or options.cost == "none",
    }
    for role, words in USUAL_NAMES.items():
        if role in found or needless.get(role):
            continue
        free = [key for key in names if key not in found.values()]
        patterns = [rf"{word}s?([ _]?id)?" for word in words.split()]
        patterns += [rf"(.*[\W_])?{word}([\W_].*)?" for word in words.split()] * (role != "episode")
        named = (key for pattern in patterns for key in free[::-1] if re.fullmatch(pattern, key))
        settings.pop(f"{role}_key", None)
        needed, key = role in ("action", "reward"), next(filter(suits[role], named), None)
        if needed and not key and len(only := list(filter(suits[role], free))) == 1:
            key = only[0]
        if key:
            found[role], settings[f"{role}_key"] = key, names[key]
        elif needed:
            settings[f"{role}_key"] = None
        else:
            settings["cost" if role == "cost" else "episode_key"] = NO_COLUMN
    for role in options.roles.keys() - found.keys() - USUAL_NAMES.keys():
        settings.pop(f"{role}_key", None)
    free = [key for key in names if key not in found.values()]
    probabilities = [key for key in free if re.search(PROPENSITY_NAMES, key) and numeric(key)]
    if (
        probabilities
        and "propensity" not in found
        and 0 < np.nanmax(cells.numbers(probabilities[0], True)) <= 1
    ):
        settings["propensity_key"] = names[probabilities[0]]
    if (late := [names[key] for key in free if key in OUTCOME_NAMES]) and not options.observations:
        settings.setdefault("ignore", late)
    if any(cells.gaps(found[role]).any() for role in ("reward", "cost") if role in found):
        settings["incomplete"] = "drop"
    if "action" not in found:
        return settings, []
    return settings, [label for label in cells.labels(found["action"])[1] if label]
