"""Logs with a row per step: CSV, TSV, Parquet and DataFrames."""

import re

import numpy as np

from rl.data.observations import Layout, Part
from rl.data.task import Actions
from rl.data.words import folded, listed, natural
from rl.envs.base import LoggedData
from rl.envs.spaces import MAX_INPUTS
from rl.errors import InputError, suggestion
from rl.logs.episodes import Steps, logged_data, numbered_actions
from rl.logs.formats.cells import Cells
from rl.logs.formats.sheets import Sheet
from rl.logs.settings import NEXT, ReadOptions
from rl.types import Array

LEAVE_OUT = "To leave a column out, list the others in env.observations=[...]."


def read_steps(sheet: Sheet, options: ReadOptions) -> LoggedData:
    cells, roles = Cells(sheet, options.decimal), _roles(sheet, options)
    seen = _observed(sheet, roles, options)
    categories = {_column(sheet, name, "env.categories") for name in options.categories}
    order, last = _ordered(cells, roles)
    action, actions = _actions(cells, roles["action"], roles["action"] in categories)
    reward = cells.numbers(roles["reward"])[order]
    cost = cells.numbers(roles["cost"])[order] if options.cost != "none" else np.zeros(len(order))
    terminated = _terminated(cells, roles, order, last, options.continuing)
    layout, observation, following = _observations(cells, seen, categories, order)
    steps = Steps(last, terminated, observation, action[order], reward, cost, following)
    logs = logged_data(layout, actions, steps, options)
    logs.notes.extend(cells.notes)
    if "step" not in roles:
        logs.notes.append("There is no step column, so an episode's rows count in file order.")
    return logs._replace(warnings=sheet.warnings)


def _actions(cells: Cells, key: str, named: bool) -> tuple[Array, Actions]:
    column = cells.sheet.names[key]
    if not named and not cells.are_codes(key):
        fix = f"If actions are names, say env.categories=[{column}]."
        if (logged := cells.numbers_or_none(key, fix, flags=False)) is not None:
            return numbered_actions(logged, f"Column '{column}'")
    action, names = cells.labels(key, "The learners need discrete actions.")
    if not named and all(re.fullmatch(r"0|[1-9]\d*", name) and int(name) < 2**63 for name in names):
        return action, Actions((len(names),), values=tuple(map(int, names)))
    return action, Actions((len(names),), values=names)


def _column(sheet: Sheet, name: str | int, setting: str) -> str:
    if folded(name) not in sheet.names:
        raise InputError(
            f"{sheet.files[0][0]} has no column '{name}'.{suggestion(folded(name), sheet.names)} "
            f"Its columns: {listed(sheet.names.values())}. Set {setting}."
        )
    return folded(name)


def _roles(sheet: Sheet, options: ReadOptions) -> dict[str, str]:
    """The column of each role that the table has."""
    required = {"episode", "action", "reward"} | ({"cost"} if options.cost != "none" else set())
    roles = {}
    for role, name in options.roles.items():
        if role in required or name != role or name in sheet.names:
            no_cost = ", or env.cost=none if the task has no cost" if role == "cost" else ""
            roles[role] = _column(sheet, name, f"env.{role}_key to the {role} column{no_cost}")
    return roles


def _observed(sheet: Sheet, roles: dict[str, str], options: ReadOptions) -> list[str]:
    if options.observations is None:
        keys = [key for key in sheet.names if key not in roles.values()]
        following = {NEXT + key for key in keys} & set(keys)
        # A next_ column beside every observation is the state after the step, not an input.
        if 2 * len(following) == len(keys):
            keys = [key for key in keys if key not in following]
    else:
        keys = [_column(sheet, name, "env.observations") for name in options.observations]
    for role in "action", "reward", "cost":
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


def _ordered(cells: Cells, roles: dict[str, str]) -> tuple[Array, Array]:
    """The rows by episode and step, and which of them close an episode."""
    sheet, episode = cells.sheet, cells.identities(roles["episode"])
    step = cells.numbers(roles["step"]) if "step" in roles else np.arange(len(episode))
    order = np.lexsort((step, episode))
    episode, step = episode[order], step[order]
    within = episode[1:] == episode[:-1]

    def refuse(wrong: Array, reason: str) -> None:
        if wrong.any():
            before, row = order[wrong.argmax() :][:2]
            name = cells.shown(roles["episode"], row)
            raise InputError(
                f"{sheet.place(row)}: episode {name} {reason.format(sheet.place(before))}"
            )

    if "step" not in roles:
        refuse(
            within & (np.diff(sheet.file_of(order)) != 0),
            "is also at {}. Add a step column, or give each file's episodes ids of their own.",
        )
    elif within.any():
        gaps = np.diff(step)
        refuse(
            within & (gaps == 0),
            "has the same step at {}. Remove the duplicate, or give each episode its own id.",
        )
        refuse(
            within & (gaps > 1.5 * gaps[within].min()),
            "skips steps after {}. Restore the missing rows, or number the steps 0, 1, 2, ...",
        )
        late = step[1:] > step.min()
        if np.count_nonzero(late & ~within) < np.count_nonzero(~within) / 2:
            refuse(
                ~within & late,
                f"starts after step {step.min():g}, unlike most. Restore its first rows, or "
                "remove it.",
            )
    return order, np.append(~within, True)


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
    cells: Cells, keys: list[str], categories: set[str], order: Array
) -> tuple[Layout, Array, Array | None]:
    """Columns go by kind and name, so their order in the file changes nothing."""
    sheet, names = cells.sheet, tuple(cells.sheet.names[key] for key in keys)
    paired = all(NEXT + key in sheet.names and NEXT + key not in keys for key in keys)
    if paired:
        cells = Cells(sheet.stacked({key: NEXT + key for key in keys}), cells.decimal)
        order = np.concatenate([order, order + len(order)])
    parts: list[Part] = []
    columns = {}
    for key in sorted(keys, key=natural):
        name = sheet.names[key]
        fix = f"If these are names, say env.categories=[{name}]. {LEAVE_OUT}"
        values = None if key in categories else cells.numbers_or_none(key, fix)
        if values is None or cells.collide(key, values):
            values, labels = cells.labels(key, LEAVE_OUT)
            parts.append(Part("categories", (), (name,), (0,), (len(labels),), labels=labels))
        else:
            cells.require(np.abs(values) < np.finfo(np.float32).max, key, "below 3e38")
            parts.append(part := Part("numbers", (), (name,)).centred_on(values))
            values = part.rows(values).ravel()
        columns[name] = values.astype(np.float32)[order]
    layout = Layout(tuple(sorted(parts, key=lambda part: part.kind == "categories")), names)
    if layout.inputs > MAX_INPUTS:
        raise InputError(f"The columns make over {MAX_INPUTS:,} network inputs. {LEAVE_OUT}")
    rows = np.column_stack([columns.pop(str(part.path[0])) for part in layout.parts])
    return (layout, *np.split(rows, 2)) if paired else (layout, rows, None)  # type: ignore[return-value]
