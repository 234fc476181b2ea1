"""Inputs that a policy should not see, above all those that are known only after its decision."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rl.data.observations import Part
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.data.words import folded, listed
from rl.logs.column_names import (
    BILLS,
    EARLIER,
    FUTURE,
    LATER,
    LATER_TEXTS,
    REQUESTS,
    is_named,
    words,
)
from rl.logs.hindsight import (
    BY_CHANCE,
    LEAST_ROWS,
    Column,
    differs_between_arms,
    follows_an_action,
    follows_its_own_step,
    follows_outcomes,
    parts_of_the_reward,
    predicts_outcomes,
)
from rl.logs.settings import NEXT, OUTCOME_NAMES, PROPENSITY_NAMES
from rl.ops.balance import independent_draws
from rl.ops.clusters import is_constant_within
from rl.types import Array

ROWS_CHECKED, WORDS_CHECKED = 20_000, 300
CONTROLS, SURE = 100, 5.0  # the most inputs that explain a price, and standard errors
IDENTIFIER_NAMES = (
    r"(.*[\W_])?(p?id(num|nr|no)?|uuid|guid|index)"
    r"|(patient|subject|case|record)[\W_]?(num(ber)?|nr|no)"
)

Kind = Literal["outcome", "bill", "consequence", "telling", "unbalanced", "identifier"]
LEAKS: tuple[Kind, ...] = "outcome", "bill", "consequence", "unbalanced"
WARNINGS: dict[Kind, str] = {
    "outcome": "look like outcomes: {}. A policy must not see what follows its decision. List them "
    "in env.ignore, or name an end flag with env.terminated_key.",
    "bill": "look like bills: {}. If these prices are known only after the decision, list them in "
    "env.ignore, and they count as random costs.",
    "consequence": "are never set under the cheapest action: {}. If one was recorded with the "
    "decision or after it, list it in env.ignore. If the decision followed from it, the logs "
    "cannot show what the cheapest action would do there.",
    "telling": "give the logged action away: {}. If one was recorded with the decision, as a "
    "propensity is, name it in env.propensity_key or env.ignore. If the decision followed from it, "
    "the logs cannot show what another would do.",
    "unbalanced": "differ between the arms of the trial: {}. If one was measured after the "
    "decision, a policy must not see it, so list it in env.ignore.",
    "identifier": "look like identifiers: {}. Their size means nothing, so list them in "
    "env.ignore, or in env.categories if the same ones recur.",
}


class Finding(NamedTuple):
    column: str
    kind: Kind


def suspects_among(findings: Sequence[Finding], vouched_for: Collection[str]) -> tuple[str, ...]:
    """The columns that may follow the decision, but for those that the user says do not."""
    return tuple(
        name for name, kind in findings if kind in LEAKS and folded(name) not in vouched_for
    )


def column_warnings(findings: Sequence[Finding]) -> list[str]:
    by_kind = {kind: [each.column for each in findings if each.kind == kind] for kind in WARNINGS}
    return [
        f"These columns count as observations, but {WARNINGS[kind].format(listed(names))}"
        for kind, names in by_kind.items()
        if names
    ]


def column_findings(batch: Transitions) -> list[Finding]:
    layout = batch.task.layout
    if not layout.names:
        return []
    sample = np.arange(len(batch))
    if len(batch) > ROWS_CHECKED:  # at random, since arms or steps may alternate
        sample = np.random.default_rng(0).choice(sample, ROWS_CHECKED, replace=False)
    rows = batch.take(sample)
    returns = batch.totals(batch.reward)[rows.episode]
    draws = np.arange(len(rows))
    if rows.action.ndim == 1:
        draws = independent_draws(rows.unit, rows.action)
    drawn = rows.take(draws)
    of_actions = set(_about_each_action(batch.task))
    found = []
    parts = layout.split(rows.observation)
    columns = [_column(part, values) for part, values in parts.items()]
    if batch.task.one_step:
        later = parts_of_the_reward(columns, rows)
    else:
        later = set(_of_their_own_step(batch.take(np.s_[:ROWS_CHECKED])))
    for column, (part, values) in zip(columns, parts.items(), strict=True):
        kind = "outcome" if column.name in later else _by_outcomes(column, part, rows, of_actions)
        if not kind and part.kind == "numbers" and _is_the_return(values, returns):
            kind = "outcome"
        if not kind and column.name not in batch.task.eligibility:
            kind = _by_actions(column.take(draws), part, values[draws], drawn)
        if kind:
            found.append(Finding(column.name, kind))
    return found


def _of_their_own_step(steps: Transitions) -> Iterator[str]:
    for part, values in steps.task.layout.split(steps.observation).items():
        if follows_its_own_step(column := _column(part, values), steps):
            yield column.name


def _column(part: Part, values: Array) -> Column:
    name = str(part.path[0])
    if part.kind == "words":
        count = min(len(part.vocabulary), WORDS_CHECKED)
        marks = np.zeros((len(values), count + 2), bool)
        np.put_along_axis(marks, values.astype(int).clip(0, count + 1), True, axis=1)
        return Column(name, values[:, 0] > 0, marks[:, 1:-1])
    if part.labels:
        return Column.of_names(name, values, Column.gaps_among(part.labels)[values])
    return Column.of_numbers(name, values, bool(part.dates))


def _by_outcomes(
    column: Column, part: Part, rows: Transitions, of_actions: Collection[str]
) -> Kind | None:
    task, name = rows.task, column.name
    key = folded(name)
    if key in (folded(price) for price in task.row_prices if isinstance(price, str)):
        is_bill = is_named(BILLS, name) or _knows_its_outcome(key, rows)
        return "bill" if is_bill or follows_outcomes(column, rows) else None
    if name in task.eligibility:
        return "outcome" if task.one_step and follows_outcomes(column, rows, False) else None
    is_next = key.startswith(NEXT) and key.removeprefix(NEXT) in map(folded, task.layout.names)
    if key in OUTCOME_NAMES or is_next or name in of_actions:
        return "outcome"
    is_text = part.kind == "words"
    later = LATER_TEXTS if is_text else LATER if task.one_step else FUTURE
    sounds_later = is_named(later, name) or bool(_without_an_action(name, task))
    if sounds_later and not is_named(EARLIER, name):
        if is_text or (not part.dates and predicts_outcomes(column, rows)):
            return "outcome"
    elif is_text and is_named(REQUESTS, name):
        return None
    return "outcome" if task.one_step and follows_outcomes(column, rows) else None


def _by_actions(column: Column, part: Part, values: Array, rows: Transitions) -> Kind | None:
    is_text = part.kind == "words"
    if re.search(PROPENSITY_NAMES, folded(column.name)):
        return "telling"
    task = rows.task
    is_logged = rows.action.ndim == 1 and rows.outcomes is None
    is_single = is_logged and task.one_step
    if is_single and task.propensities != "logged" and follows_an_action(column, rows):
        return "consequence"
    if is_single and not part.dates and differs_between_arms(column, rows, len(task.layout.names)):
        return "unbalanced"
    if is_logged and not is_text and _gives_the_action_away(values, rows.action):
        return "telling"
    is_measured = is_text or (rows.unit is not None and not is_named("(.* )?id", column.name))
    return "identifier" if not is_measured and _is_identifier(part, values) else None


def _about_each_action(task: Task) -> Iterator[str]:
    """Where every action was tried, the inputs that are named alike for several, as results are."""
    siblings: dict[str, list[str]] = {}
    prices = {folded(price) for price in task.row_prices}
    for name in task.layout.names:
        if not (name in task.eligibility or folded(name) in prices or is_named(EARLIER, name)):
            siblings.setdefault(_without_an_action(name, task), []).append(name)
    for rest, names in siblings.items():
        if rest and len(names) > 1:
            yield from names


def _without_an_action(name: str, task: Task) -> str:
    """A name with a star for the action that it mentions, if every action's outcome is known."""
    spaced = f" {words(name)} "
    for action, outcome in enumerate(task.outcome_keys):
        for label in words(task.actions.label(action)), words(outcome):
            if f" {label} " in spaced and not label.isdigit():
                return spaced.replace(f" {label} ", " * ")
    return ""


def _is_the_return(values: Array, returns: Array) -> bool:
    """Whether a column holds its episode's total reward, which is known only at the end."""
    varies = len(np.unique(returns)) > 1 and np.count_nonzero(returns) >= LEAST_ROWS
    return bool(varies and values.shape == returns.shape and np.allclose(values, returns, 1e-3))


def _knows_its_outcome(key: str, rows: Transitions) -> bool:
    """Whether an action's price says more about its outcome than the other numbers do."""
    if rows.outcomes is None or len(rows) < CONTROLS + LEAST_ROWS:
        return False
    layout = rows.task.layout
    action = [folded(price) for price in rows.task.row_prices].index(key)
    place, _ = layout.place_of(key)
    numbers = rows.observation[:, : layout.measured].astype(float)
    others = np.delete(numbers, place, axis=1)[:, :CONTROLS]
    controls = np.column_stack([np.ones(len(rows)), others])
    pair = np.column_stack([numbers[:, place], rows.outcomes[:, action]])
    price, outcome = (pair - controls @ np.linalg.lstsq(controls, pair)[0]).T
    products = price * outcome
    varies = price.std() > 1e-4 * pair[:, 0].std()
    return bool(varies and abs(products.mean()) > SURE * rows.sampling.error(products))


def _gives_the_action_away(values: Array, action: Array) -> bool:
    """It follows from the action, or a row's action from its neighbour's in the column's order."""
    common = np.bincount(action).min(initial=len(action), where=np.bincount(action) > 0)
    if common >= LEAST_ROWS and np.ptp(values) and is_constant_within(action, values):
        return True
    guessed_wrong = len(action) - np.bincount(action).max()
    order = np.lexsort((np.random.default_rng(0).random(len(action)), values))
    wrong = np.count_nonzero(np.diff(action[order])) - len(set(action.tolist())) + 1
    return bool(guessed_wrong >= LEAST_ROWS and wrong < 0.05 * guessed_wrong)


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
