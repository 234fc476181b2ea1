"""Guesses at the roles of a table's columns. They only ever shape a suggestion.

No guess is better than a wrong one, so a column must suit its role by both name and values.
"""

import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache, partial
from typing import Any

import numpy as np

from rl.data.words import folded
from rl.errors import InputError
from rl.logs.column_names import CATEGORIES, COUNTERS, EARLIER, IDENTIFIERS, TIMES, is_named
from rl.logs.formats.cells import Cells
from rl.logs.formats.levels import Levels, levels_in
from rl.logs.formats.observed import is_text
from rl.logs.settings import NO_COLUMN, OUTCOME_NAMES, PROPENSITY_NAMES, ReadOptions
from rl.types import Array

# What such columns are often called, the likeliest first. A few other words may stand around them.
USUAL_NAMES = {
    "action": "action treatment treated treat arm decision offer variant promotion intervention",
    "reward": "reward profit revenue click visit conversion converted purchase spend outcome y",
    "cost": "cost costs expense penalty",
}
BEFORE = "(logged|chosen|selected|assigned|taken|given|test|is|was|did|got|net|total|step|observed)"
AFTER = "(id|name|type|code|label|group|flag|taken|given|chosen|sent|value|amount|usd|eur|gbp)"
# These count only as whole names.
OTHER_NAMES = {
    "action": [
        r"(chosen|selected|assigned|routed) \w+",
        "(test|experiment|experimental|ab|trial|control) group",
        "segment|group|item( id)?",
    ],
}
EPISODES = "(episode|session|trajectory|run|trial|call|dialogue|trip|ep|traj)s?( ?(id|index|no))?"
MAX_GUESSED_ACTIONS, COLUMNS_PAIRED, ROWS_PAIRED = 50, 40, 100_000
BY_CHANCE = 15  # so many clashes would be expected of two columns that have nothing in common


def guessed_settings(cells: Cells, options: ReadOptions) -> tuple[dict[str, Any], list[str]]:
    """The settings given so far with a guess at the missing ones, and the actions' names.

    A setting that is needed, and that nothing suggests, is None.
    """
    names = cells.sheet.names
    usual = asdict(ReadOptions())
    given = {key: getattr(options, key) for key in usual if getattr(options, key) != usual[key]}
    settings = {k: list(v) if isinstance(v, tuple) else v for k, v in given.items()}
    found = {role: folded(name) for role, name in options.roles.items() if folded(name) in names}
    for role in options.roles.keys() - found.keys():
        if not (role == "episode" and options.single_rows):
            settings.pop(f"{role}_key", None)

    def free() -> list[str]:
        return [key for key in names if key not in found.values() and cells.is_plain(key)]

    has_costs = options.prices or options.costs or options.cost == "none"
    for role in USUAL_NAMES:
        if role in found or (has_costs if role == "cost" else options.outcomes):
            continue
        if key := _column_for(role, cells, free()):
            found[role] = key
            settings[f"{role}_key"] = names[key]
        elif role == "cost":
            settings["cost"] = NO_COLUMN
        else:
            settings[f"{role}_key"] = None
    if "episode" not in found and not options.single_rows:
        settings = _of_episodes(cells, free(), found.get("step")) | settings
    probabilities = [key for key in free() if re.search(PROPENSITY_NAMES, key)]
    probabilities = [key for key in probabilities if _is_numeric(cells, key)]
    if (
        probabilities
        and "propensity" not in found
        and 0 < np.nanmax(cells.numbers(probabilities[0], True)) <= 1
    ):
        settings["propensity_key"] = names[probabilities[0]]
    late = [names[key] for key in free() if key in OUTCOME_NAMES]
    if late and not options.observations:
        settings.setdefault("ignore", late)
    if any(cells.gaps(found[role]).any() for role in ("reward", "cost") if role in found):
        settings["incomplete"] = "drop"
    if "action" not in found:
        return settings, []
    return settings, [label for label in cells.labels(found["action"])[1] if label]


def repeated_identifiers(cells: Cells, keys: Sequence[str]) -> list[str]:
    """The columns that look like identifiers, and whose values mostly have several rows."""
    found = []
    for key in filter(cells.is_plain, keys):
        codes, words = cells.words(key)
        is_identifier = is_named(f"{IDENTIFIERS}|{EPISODES}", cells.sheet.names[key])
        if 1 < len(words) <= len(codes) / 1.5 and (is_identifier or _lies_in_blocks(codes)):
            found.append(key)
    return found


def possible_owners(cells: Cells, keys: Sequence[str]) -> list[str]:
    """The repeated identifiers, and any other column of many names or codes that each recur."""
    found = repeated_identifiers(cells, keys)
    for key in filter(cells.is_plain, keys[:COLUMNS_PAIRED]):
        sizes = np.bincount(cells.words(key)[0])
        if key in found or not MAX_GUESSED_ACTIONS < len(sizes) <= sizes.sum() / 1.5:
            continue
        if is_named(f"{CATEGORIES}|{COUNTERS}|{TIMES}", cells.sheet.names[key]):
            continue
        levels = levels_in(cells, key)
        # A measurement's values would differ more in how often they occur.
        are_codes = levels.are_whole and not levels.is_date and sizes.var() < sizes.mean() / 2
        if are_codes or (levels.numbers is None and not is_text(*cells.words(key))):
            found.append(key)
    return found


def _column_for(role: str, cells: Cells, keys: Sequence[str]) -> str | None:
    usual = USUAL_NAMES[role].split()
    patterns = [f"{word}s?" for word in usual]
    patterns += [f"({BEFORE} )?{word}s?( ?{AFTER})?" for word in usual]
    for pattern in *patterns, *OTHER_NAMES.get(role, ()):
        for key in keys[::-1]:
            name = cells.sheet.names[key]
            if is_named(pattern, name) and not is_named(EARLIER, name) and _suits(role, cells, key):
                return key
    return None


def _suits(role: str, cells: Cells, key: str) -> bool:
    if role != "action":
        return _is_numeric(cells, key)
    if not 1 < _distinct(cells, key) <= MAX_GUESSED_ACTIONS:
        return False
    codes = levels_in(cells, key).codes
    counts_up = codes.max() > 3 and np.mean(np.diff(codes) == 1) > 0.6
    return not counts_up


def _of_episodes(cells: Cells, keys: Sequence[str], step: str | None) -> dict[str, str | None]:
    """`episode_key`, and any key that orders the steps. None where the rows leave it in doubt."""
    names = cells.sheet.names
    some = np.arange(min(len(cells.sheet.rows), ROWS_PAIRED))
    levels = cache(lambda key: levels_in(cells, key).take(some))
    repeated = repeated_identifiers(cells, keys)
    is_clock = partial(is_named, f"{COUNTERS}|{TIMES}")
    clocks = [step] if step else sorted(keys[:COLUMNS_PAIRED], key=lambda k: not is_clock(names[k]))
    owners = sorted(
        dict.fromkeys([*repeated, *keys[:COLUMNS_PAIRED]]),
        key=lambda key: (not is_named(EPISODES, names[key]), is_clock(names[key])),
    )
    for key in owners:
        for clock in clocks:
            is_likely = key in repeated and (is_clock(names[clock]) or levels(clock).is_date)
            if clock != key and _are_steps(levels(key), levels(clock), is_likely):
                order = {} if step else {"time_key": names[clock]}
                return {"episode_key": names[key], **order}
        if key in repeated and is_named(EPISODES, names[key]):
            return {"episode_key": names[key]}
    return {"episode_key": None if possible_owners(cells, keys) else NO_COLUMN}


def _are_steps(owner: Levels, clock: Levels, is_likely: bool) -> bool:
    """Whether the clock tells apart the rows of each owner, and orders them or is shared."""
    sizes = np.bincount(owner.codes)
    if clock.numbers is None or clock.gaps.any() or not 1 < len(sizes) <= len(owner.codes) / 1.5:
        return False
    order = np.argsort(owner.codes, kind="stable")
    within = np.diff(owner.codes[order]) == 0
    rises = (np.diff(clock.codes[order])[within] > 0).all()
    if not (rises or is_likely):
        return False
    pairs = owner.codes * (clock.codes.max() + 1) + clock.codes
    if len(np.unique(pairs)) < len(pairs):
        return False
    shares = np.bincount(clock.codes)
    clashes = (sizes @ (sizes - 1) / 2) * (shares @ (shares - 1)) / len(pairs) ** 2
    # A row's number rises within any group, and says nothing.
    restarts = (np.diff(clock.codes) < 0).any()
    return bool(clashes > BY_CHANCE or (rises and (is_likely or (restarts and within.sum() > 30))))


def _lies_in_blocks(codes: Array) -> bool:
    """Whether many values each have one short run of rows, as the ids of episodes do."""
    count = np.count_nonzero(np.bincount(codes))
    runs = np.count_nonzero(np.diff(codes)) + 1
    return bool(runs == count and MAX_GUESSED_ACTIONS < count <= len(codes) / 2)


def _distinct(cells: Cells, key: str) -> int:
    return len(cells.words(key)[1])


def _is_numeric(cells: Cells, key: str) -> bool:
    try:
        return bool(np.isfinite(cells.numbers(key, gaps=True)).any())
    except InputError:
        return False
