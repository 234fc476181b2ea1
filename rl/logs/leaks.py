"""Warnings about columns that count as observations, but that a policy should not see."""

import re
from collections.abc import Iterable

import numpy as np

from rl.data.observations import Part
from rl.data.transitions import Transitions
from rl.data.words import folded, listed
from rl.logs.settings import NEXT, OUTCOME_NAMES, PROPENSITY_NAMES
from rl.ops.clusters import is_constant_within, p_value_of_groups
from rl.types import Array

ROWS_CHECKED, LEAST_ROWS = 20_000, 30
BY_CHANCE = 15  # a coincidence must be as unlikely as e to the minus this
IDENTIFIER_NAMES = (
    r"(.*[\W_])?(p?id(num|nr|no)?|uuid|guid|index)"
    r"|(patient|subject|case|record)[\W_]?(num(ber)?|nr|no)"
)


OPENING = "These columns count as observations, but"
OUTCOMES, UNBALANCED = "look like outcomes: ", "differ between the arms of the trial: "


def suspects_in(warnings: Iterable[str]) -> list[str]:
    """The lists of columns that these warnings suspect of following the decision."""
    found = (
        re.match(rf"{OPENING} (?:{OUTCOMES}|{UNBALANCED})(.*)\. (?:A policy|If one)", w)
        for w in warnings
    )
    return [match[1] for match in found if match]


def column_warnings(batch: Transitions) -> list[str]:
    layout = batch.task.layout
    if not layout.names:
        return []
    rows = batch.take(np.s_[:: -(-len(batch) // ROWS_CHECKED)])
    known = set(map(folded, layout.names))
    needed = set(map(folded, batch.task.eligibility))
    late, telling, unbalanced, identifying = [], [], [], []
    for part, values in layout.split(rows.observation).items():
        if (key := folded(name := str(part.path[0]))) in needed or part.kind == "words":
            continue
        named = key in OUTCOME_NAMES or (key.startswith(NEXT) and key.removeprefix(NEXT) in known)
        if named or (
            batch.task.one_step and not part.dates and _follows_outcomes(part, values, rows)
        ):
            late.append(name)
        elif re.search(PROPENSITY_NAMES, key) or _gives_the_action_away(values, rows.action):
            telling.append(name)
        elif _differs_between_arms(part, values, rows):
            unbalanced.append(name)
        elif _is_identifier(part, values):
            identifying.append(name)
    warnings = {
        OUTCOMES + "{}. A policy must not see what follows its decision. List them in "
        "env.ignore, or name an end flag with env.terminated_key.": late,
        "give the logged action away: {}. If one was recorded with the decision, as a propensity "
        "is, name it in env.propensity_key or env.ignore. If the decision followed from it, the "
        "logs cannot show what another would do.": telling,
        UNBALANCED + "{}. If one was measured after the decision, a "
        "policy must not see it, so list it in env.ignore.": unbalanced,
        "look like identifiers: {}. Their size means nothing, so list them in env.ignore, or in "
        "env.categories if the same ones recur.": identifying,
    }
    return [f"{OPENING} {text.format(listed(names))}" for text, names in warnings.items() if names]


def _follows_outcomes(part: Part, values: Array, rows: Transitions) -> bool:
    """Whether it nearly equals an outcome, is set only where one is, or is set wherever one is."""
    if part.labels:
        is_set = values != np.bincount(values).argmax()
    else:
        values = np.nan_to_num(values)
        is_set = values != 0
    for signal in rows.reward, *[*rows.cost.T] * (not rows.task.is_priced):
        if not np.ptp(signal) or not np.ptp(values) or len(values) < LEAST_ROWS:
            continue
        if not part.labels and abs(np.corrcoef(values, signal)[0, 1]) > 0.95:
            return True
        for inner, outer in (is_set, signal != 0), (signal != 0, is_set):
            if (
                outer[inner].all()
                and 0 < outer.mean() <= 0.5
                and -inner.sum() * np.log(outer.mean()) > BY_CHANCE
            ):
                return True
    return False


def _gives_the_action_away(values: Array, action: Array) -> bool:
    """It follows from the action, or a row's action from its neighbour's in the column's order."""
    if action.ndim > 1:
        return False
    common = np.bincount(action).min(initial=len(action), where=np.bincount(action) > 0)
    if common >= LEAST_ROWS and np.ptp(values) and is_constant_within(action, values):
        return True
    guessed_wrong = len(action) - np.bincount(action).max()
    order = np.lexsort((np.random.default_rng(0).random(len(action)), values))
    wrong = np.count_nonzero(np.diff(action[order])) - len(set(action.tolist())) + 1
    return bool(guessed_wrong >= LEAST_ROWS and wrong < 0.05 * guessed_wrong)


def _differs_between_arms(part: Part, values: Array, rows: Transitions) -> bool:
    """What was known before a random decision is alike in all its arms."""
    task = rows.task
    if task.propensities != "randomised" or rows.is_stratified or rows.unit is not None:
        return False

    if not task.one_step or rows.weight is not None or part.dates or len(values) < LEAST_ROWS:
        return False
    values = values == np.bincount(values).argmax() if part.labels else np.nan_to_num(values)
    return p_value_of_groups(rows.action, values) * len(task.layout.names) < 1e-3


def _is_identifier(part: Part, values: Array) -> bool:
    """Whole numbers that are named like one, or that never repeat though they lie close."""
    if part.labels or part.dates or len(values) < LEAST_ROWS or np.nan_to_num(values % 1).any():
        return False
    distinct = len(np.unique(values))
    if re.fullmatch(IDENTIFIER_NAMES, folded(part.path[0])) or str(part.path[0]).endswith(
        ("Id", "ID")
    ):
        return distinct > LEAST_ROWS
    # Measurements would be equal half as often as they are one apart.
    neighbours = np.count_nonzero(np.diff(np.sort(values)) == 1)
    close = np.ptp(values) * 2 * BY_CHANCE < len(values) ** 2 or neighbours > 2 * BY_CHANCE
    return distinct == len(values) and bool(close)
