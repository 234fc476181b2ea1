"""A ledger's decisions as a table of logs, with the settings by which `rl.fit` reads it."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rl.data.observations import Part
from rl.data.task import Task
from rl.deploy.ledger.episodes import Episode
from rl.deploy.ledger.expectations import Expectations
from rl.deploy.ledger.fair_sample import seems_random, settled_count
from rl.deploy.ledger.journal import Journal
from rl.deploy.ledger.outcomes import Signal, total_of
from rl.deploy.ledger.postings import Breach
from rl.deploy.ledger.status import counted_episodes
from rl.deploy.ledger.stored_inputs import PSEUDONYM, pseudonym
from rl.errors import InputError
from rl.logs.matching import columns_by_name
from rl.logs.settings import SETTINGS_OF_A_FRAME
from rl.types import Array

logger = logging.getLogger("rl")

MAX_INPUTS = 40  # of the regression that shares out totals
SHARED_OUT = (
    "%s episodes were recorded as totals, which a regression shares out over their steps. A policy "
    "learns better from a list by step."
)
TOO_RECENT = (
    "The log leaves out the latest %s. Some of them have no outcome yet, so the others are no "
    "fair sample."
)
LOST_AT_RANDOM = (
    "The log leaves out %s whose outcome is overdue. They look like the others, and a refit "
    "assumes that they were lost by chance."
)
NOT_AT_RANDOM = (
    "The cost or the reward of %s has not come, and the others may be no fair sample. Those cells "
    "are empty, so rl.fit refuses this log. Wait for them, or if they are zeros, use "
    "log.fillna(%s)."
)


class Logged(NamedTuple):
    """An episode that has acted."""

    episode: Episode
    steps: list[Any]
    signals: list[Signal | None]  # the reward, and then each cost


def log_of(
    journal: Journal, episodes: Sequence[Episode], steps: Sequence[Any], now: float
) -> pd.DataFrame:
    task = journal.policies[journal.accounts.policy].task
    if task.layout.images:
        raise InputError("A table cannot hold images, so this ledger has no log.")
    by_id = defaultdict[str, list[Any]](list)
    for step in steps:
        by_id[step.id].append(step)
    logged = [_logged(journal, episode, by_id[episode.id]) for episode in episodes if episode.steps]
    is_known = np.array([None not in each.signals for each in logged])
    if not is_known.any():
        raise InputError(
            "No episode of this ledger has its decisions, its cost and its reward yet."
        )
    acted = [each.episode for each in logged]
    count, has_gaps = settled_count(acted, is_known, journal.accounts.started, now)
    if not is_known[:count].any():
        count = len(logged)
        has_gaps = True
    if is_known[count:].any():
        logger.warning(TOO_RECENT, counted_episodes(len(logged) - count))
    logged = logged[:count]
    is_known = is_known[:count]
    missing = counted_episodes(int((~is_known).sum()))
    if has_gaps and not _lost_at_random(journal, logged, is_known):
        log = _table(journal, logged)
        names = ["reward", *(task.costs or ["cost"])]
        columns = [f"logged_{name}" if f"logged_{name}" in log else name for name in names]
        logger.warning(NOT_AT_RANDOM, missing, dict.fromkeys(columns, 0))
        return log
    if has_gaps:
        logger.warning(LOST_AT_RANDOM, missing)
    return _table(journal, list(compress(logged, is_known)))


def _logged(journal: Journal, episode: Episode, steps: list[Any]) -> Logged:
    task = journal.policies[episode.plan.policy].task
    costs: Sequence[Signal | None] = episode.cost or [None] * task.cost_count
    if episode.plan.is_priced and not task.risk:
        prices = [step.price for step in steps]
        if not episode.cost or total_of(episode.cost[0]) <= sum(prices) * (1 + 1e-6):
            costs = [prices]
    elif not (episode.cost or episode.plan.is_priced) and episode.steps == task.horizon:
        is_trusted = journal.accounts.trusts(episode.plan.policy)
        costs = [0.0 if is_trusted and not exposed else None for exposed in episode.exposed]
    # A list that was recorded before the episode's last steps says only what its total was.
    signals = [
        total_of(each) if isinstance(each, list) and len(each) != len(steps) else each
        for each in (episode.reward, *costs)
    ]
    return Logged(episode, steps, signals)


def _lost_at_random(journal: Journal, logged: list[Logged], is_known: Array) -> bool:
    task = journal.policies[journal.accounts.policy].task
    step = np.array([row.step for each in logged for row in each.steps])
    inputs = _inputs(_observations(journal.policies, logged), _actions(task, logged), step)
    # An episode that was cut short has no outcome either, so only first steps are compared.
    totals = [[total_of(signal or 0.0) for signal in each.signals] for each in logged]
    return seems_random(is_known, inputs[step == 0], np.array(totals)[is_known])


def _table(journal: Journal, logged: list[Logged]) -> pd.DataFrame:
    task = journal.policies[journal.accounts.policy].task
    steps = [row for each in logged for row in each.steps]
    table = pd.DataFrame(
        {"episode": [row.id for row in steps], "step": [row.step for row in steps]}
    )
    seen = _observations(journal.policies, logged)
    taken = _actions(task, logged)
    names = ["reward", *(task.costs or ["cost"])]
    outcomes = pd.DataFrame(_by_step(logged, table.step.to_numpy(), seen, taken), columns=names)
    if not task.actions.continuous:
        outcomes["propensity"] = [row.propensity for row in steps]
    # A column of the user's keeps its name, and one of ours gives way.
    ours = pd.concat([table, taken, outcomes], axis=1)
    clashing = {name: f"logged_{name}" for name in ours if name in seen.columns.str.casefold()}
    ours = ours.rename(columns=clashing)
    log = pd.concat([ours.iloc[:, :2], seen, ours.iloc[:, 2:]], axis=1)
    keys = {f"env.{name}_key": new for name, new in clashing.items() if name not in task.costs}
    log.attrs[SETTINGS_OF_A_FRAME] = keys | _settings(journal, log, clashing)
    return log


def _actions(task: Task, logged: list[Logged]) -> pd.DataFrame:
    actions = pd.Series([json.loads(row.action) for each in logged for row in each.steps])
    if task.actions.continuous:
        return pd.DataFrame([np.ravel(each) for each in actions]).add_prefix("action_")
    return pd.DataFrame({"action": actions.map(str) if task.actions.shape else actions})


def _observations(policies: Mapping[str, Expectations], logged: list[Logged]) -> pd.DataFrame:
    tables = []
    stored = [row.observation for each in logged for row in each.steps]
    deciders = np.array([each.episode.plan.policy for each in logged for _ in each.steps])
    for fingerprint, policy in policies.items():
        if not len(at := np.flatnonzero(deciders == fingerprint)):
            continue
        layout = policy.task.layout
        rows = [json.loads(stored[i]) for i in at]
        if layout.names:
            table = pd.DataFrame(rows, at)
            table.columns = [*layout.names, policy.task.unit_key][: table.shape[1]]
        else:
            columns = columns_by_name(layout, np.array(rows, np.float32))
            table = pd.DataFrame(columns, at).rename(
                columns=lambda n: f"obs_{n}" if n[0].isdigit() else n
            )
        tables.append(table)
    seen = pd.concat(tables).sort_index()
    for key in {policy.task.unit_key for policy in policies.values()} & set(seen):
        # Version 1 stored units by name. Beside later rows, they need the same pseudonyms.
        is_hashed = seen[key].astype(str).str.fullmatch(PSEUDONYM, na=False)
        if is_hashed.any():
            seen[key] = seen[key].where(is_hashed, seen[key].map(pseudonym, na_action="ignore"))
    return seen


def _by_step(logged: list[Logged], step: Array, seen: pd.DataFrame, taken: pd.DataFrame) -> Array:
    """[steps, 1 + costs]. A total is shared out by a regression of totals on their steps."""
    firsts = np.flatnonzero(step == 0)
    lengths = np.diff(firsts, append=len(step))
    values = np.full((len(step), len(logged[0].signals)), np.nan)
    inputs = None
    shared = 0
    by_signal = zip(*(each.signals for each in logged), strict=True)
    for column, signals in zip(values.T, by_signal, strict=True):
        for first, length, signal in zip(firsts, lengths, signals, strict=True):
            if isinstance(signal, list) or (length == 1 and signal is not None):
                column[first : first + length] = signal
        totals = np.array([np.nan if each is None else total_of(each) for each in signals])
        is_known = ~np.isnan(totals)
        is_total = np.isnan(column) & np.repeat(is_known, lengths)
        if is_total.any():
            inputs = _inputs(seen, taken, step) if inputs is None else inputs
            sums = np.add.reduceat(inputs, firsts)
            known = sums[is_known]
            ridge = np.eye(inputs.shape[1])
            weights = np.linalg.solve(known.T @ known + ridge, known.T @ totals[is_known])
            rest = np.repeat((totals - sums @ weights) / lengths, lengths)
            column[is_total] = (inputs @ weights + rest)[is_total]
            shared = max(shared, int(is_total[firsts].sum()))
    if shared:
        logger.warning(SHARED_OUT, f"{shared:,}")
    return values


def _inputs(seen: pd.DataFrame, taken: pd.DataFrame, step: Array) -> Array:
    """Each action's own terms, of the observation and its square."""
    few = [
        name
        for name, cells in seen.items()
        if cells.dtype.kind in "biuf" or cells.nunique() <= MAX_INPUTS
    ]
    x = pd.get_dummies(seen[few].assign(**{" step": step})).astype(float).iloc[:, :MAX_INPUTS]
    x = ((x - x.mean()) / x.std()).fillna(0).to_numpy()
    x = np.column_stack([np.ones(len(x)), x, x**2])
    if "action" in taken:
        terms = pd.get_dummies(taken.action).to_numpy(float)[:, :MAX_INPUTS]
    else:
        terms = np.column_stack([np.ones(len(x)), taken, taken**2])
    return (terms[:, :, None] * x[:, None]).reshape(len(x), -1)


def _settings(journal: Journal, log: pd.DataFrame, renamed: dict[str, str]) -> dict[str, Any]:
    accounts = journal.accounts
    task = journal.policies[accounts.policy].task
    certificate = journal.policies[accounts.policy].certificate
    hard = journal.terms.hard
    episode, step, action = (renamed.get(name, name) for name in ("episode", "step", "action"))
    taken = set(map(str, log.get(action, ())))
    allowed = {task.actions.label(a): column for a, column in enumerate(task.eligibility) if column}
    breaches = {kind for counts in accounts.breaches.values() for kind in counts}
    held = Breach.PRICE not in breaches and not task.actions.names and not task.actions.shape
    is_within = not breaches & {Breach.PRICE, Breach.MAX_COST}
    # A largest cost makes the bound exact, which the small propensities of exploring make wide.
    is_within = is_within and (hard or task.is_free or not task.one_step or bool(task.row_prices))
    found = {
        "env.costs": [renamed.get(name, name) for name in task.costs],
        "env.prices": task.price_list if held else None,
        "env.max_cost": list(task.max_cost or ())
        if is_within and not task.risk and not task.prices
        else None,
        "env.allowed": {name: column for name, column in allowed.items() if name in taken},
        "env.categories": [
            name for part in task.layout.parts if part.counts for name in _names(part, log)
        ],
        "env.text": [str(part.path[0]) for part in task.layout.texts],
        "env.unit_key": task.unit_key if task.unit_key in log else None,
        "env.continuing": task.continuing,
        "gamma": certificate.gamma if (certificate.gamma or 1) < 1 else None,
        "gamma_c": certificate.gamma_c if certificate.gamma_c < 1 else None,
    }
    if task.one_step:
        found |= {
            "env.episode_key": "none",
            "env.ignore": [episode, step],
            "env.weight_key": "none",
        }
    else:
        found["env.horizon"] = task.horizon
    found = {key: value for key, value in found.items() if value}
    return found | (
        {f"risk.{key}": value for key, value in vars(task.risk).items()} if task.risk else {}
    )


def _names(part: Part, log: pd.DataFrame) -> list[str]:
    stem = "_".join(map(str, part.path))
    own = (
        [f"{stem}_{i}".lstrip("_") for i in range(part.columns)] if part.shape else [stem or "obs"]
    )
    return [
        name
        for name in (f"obs_{n}" if n[0].isdigit() and n not in log else n for n in own)
        if name in log
    ]
