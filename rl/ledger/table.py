"""A ledger's decisions as a table of logs, with the settings by which `rl.fit` reads it."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rl.data.observations import Part
from rl.errors import InputError
from rl.ledger.accounts import Accounts
from rl.ledger.outcomes import Signal, total_of
from rl.ledger.pacing import Pacer
from rl.logs.matching import columns_by_name
from rl.logs.settings import SETTINGS_OF_A_FRAME
from rl.types import Array

MAX_INPUTS = 40  # of the regression that shares out totals
SHARED_OUT = (
    "%s episodes were recorded as totals, which a regression shares out over their steps. A policy "
    "learns better from a list by step."
)


def log_of(
    pacers: Mapping[str, Pacer],
    accounts: Accounts,
    episodes: Sequence[Any],
    steps: Sequence[Any],
    hard: bool,
) -> pd.DataFrame:
    current, by_id = pacers[accounts.policy], defaultdict[str, list[Any]](list)
    task = current.task
    if task.layout.images:
        raise InputError("A table cannot hold images, so this ledger has no log.")
    for step in steps:
        by_id[step.id].append(step)
    kept: list[tuple[str, int, Any]] = []
    signals: list[list[Signal]] = []
    for row in episodes:
        episode = json.loads(row.episode)
        own = by_id[row.id][: episode["steps"]]
        cost = json.loads(row.cost) if row.cost else None
        if episode["is_priced"] and not task.risk:
            prices = [step.price for step in own]
            cost = [prices] if not cost or np.isclose(total_of(cost[0]), sum(prices)) else cost
        if own and cost and row.reward:
            kept += [(episode["policy"], number, step) for number, step in enumerate(own)]
            signals.append([json.loads(row.reward), *cost])
    if not kept:
        raise InputError(
            "No episode of this ledger has its decisions, its cost and its reward yet."
        )
    seen = _observations(pacers, kept)
    table = pd.DataFrame({"episode": [s.id for *_, s in kept], "step": [n for _, n, _ in kept]})
    actions = pd.Series([json.loads(step.action) for *_, step in kept])
    if task.actions.continuous:
        taken = pd.DataFrame([np.ravel(each) for each in actions]).add_prefix("action_")
    else:
        taken = pd.DataFrame({"action": actions.map(str) if task.actions.shape else actions})
    names = ["reward", *(task.costs or ["cost"])]
    outcomes = pd.DataFrame(_by_step(signals, table.step.to_numpy(), seen, taken), columns=names)
    if not task.actions.continuous:
        outcomes["propensity"] = [step.propensity for *_, step in kept]
    # A column of the user's keeps its name, and one of ours gives way.
    ours = pd.concat([table, taken, outcomes], axis=1)
    clashing = {name: f"logged_{name}" for name in ours if name in seen.columns.str.casefold()}
    ours = ours.rename(columns=clashing)
    log = pd.concat([ours.iloc[:, :2], seen, ours.iloc[:, 2:]], axis=1)
    keys = {f"env.{name}_key": new for name, new in clashing.items() if name not in task.costs}
    log.attrs[SETTINGS_OF_A_FRAME] = keys | _settings(current, accounts, log, clashing, hard)
    return log


def _observations(pacers: Mapping[str, Pacer], kept: list[tuple[str, int, Any]]) -> pd.DataFrame:
    tables, policies = [], np.array([policy for policy, *_ in kept])
    for key, pacer in pacers.items():
        if not len(at := np.flatnonzero(policies == key)):
            continue
        layout, rows = pacer.task.layout, [json.loads(kept[i][2].observation) for i in at]
        if layout.names:
            table = pd.DataFrame(rows, at)
            table.columns = [*layout.names, pacer.task.unit_key][: table.shape[1]]
        else:
            columns = columns_by_name(layout, np.array(rows, np.float32))
            table = pd.DataFrame(columns, at).rename(
                columns=lambda n: f"obs_{n}" if n[0].isdigit() else n
            )
        tables.append(table)
    return pd.concat(tables).sort_index()


def _by_step(
    signals: list[list[Signal]], step: Array, seen: pd.DataFrame, taken: pd.DataFrame
) -> Array:
    """[steps, 1 + costs]. A total is shared out by a regression of totals on their steps."""
    firsts = np.flatnonzero(step == 0)
    lengths = np.diff(firsts, append=len(step))
    values, inputs, shared = np.full((len(step), len(signals[0])), np.nan), None, 0
    for column, own in zip(values.T, zip(*signals, strict=True), strict=True):
        for first, length, each in zip(firsts, lengths, own, strict=True):
            if isinstance(each, list) or length == 1:
                column[first : first + length] = each
        if (unknown := np.isnan(column)).any():
            inputs = _inputs(seen, taken, step) if inputs is None else inputs
            sums, totals = np.add.reduceat(inputs, firsts), np.array(list(map(total_of, own)))
            ridge = np.eye(inputs.shape[1])
            weights = np.linalg.solve(sums.T @ sums + ridge, sums.T @ totals)
            rest = np.repeat((totals - sums @ weights) / lengths, lengths)
            column[unknown], shared = (
                (inputs @ weights + rest)[unknown],
                max(shared, unknown[firsts].sum()),
            )
    if shared:
        logging.getLogger("rl").warning(SHARED_OUT, f"{shared:,}")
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


def _settings(
    pacer: Pacer, accounts: Accounts, log: pd.DataFrame, renamed: dict[str, str], hard: bool
) -> dict[str, Any]:
    task, certificate = pacer.task, pacer.certificate
    episode, step, action = (renamed.get(name, name) for name in ("episode", "step", "action"))
    taken = set(map(str, log.get(action, ())))
    allowed = {task.actions.label(a): column for a, column in enumerate(task.eligibility) if column}
    held = accounts.prices_hold and not task.actions.names and not task.actions.shape
    is_within = all(
        a.largest <= most for a, most in zip(accounts.by_cost, task.maxima, strict=True)
    )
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
