"""Bringing what earlier releases stored up to today's format, as it is read."""

from collections.abc import Mapping
from typing import Any

from rl.types import Array

_TASKS = ("bit_flipping", "classic", "corridors", "cue", "finite", "minigrid", "pig_chase")
# Rows are only ever added, since stored results must open in every later release.
MOVED = {
    **{f"rl.envs.{n}": f"rl.envs.tasks.{n}" for n in (*_TASKS, "slot_filling", "two_way")},
    **{f"rl.learners.{n}": f"rl.learners.fitted.{n}" for n in ("bftq", "ftq", "mftq")},
    **{f"rl.learners.{n}": f"rl.learners.online.{n}" for n in ("dqn", "drqn", "q_table", "sb3")},
    "rl.learners.a3c.settings": "rl.learners.online.a3c.learner",
}


def current_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """A stored JSON file in today's names.

    Each change is made at its known place. Elsewhere the same words may be the user's, as among a
    rule's parameters, an environment's arguments or the names of actions.
    """
    if fields["format_version"] < 3:
        _to_format_3(fields)
    return fields


def current_name(name: str) -> str:
    """Today's name for a class that an earlier release stored."""
    for old, new in MOVED.items():
        if name.startswith((f"{old}.", f"{old}:")):
            return new + name.removeprefix(old)
    return name


def _to_format_3(fields: dict[str, Any]) -> None:
    if "task" in fields:  # a family or a saved run
        _update_task(fields["task"])
        if fields.get("kind") == "team":
            fields["kind"] = "controllers"
    elif "fallback" in fields:
        _update_certificate(fields)
    elif "runs" in fields:
        for run in fields["runs"]:
            _update_run(run)
    else:
        _update_task(fields)


def _update_task(task: dict[str, Any]) -> None:
    if task.get("max_costs"):
        task["max_cost"] = task.pop("max_costs")


def _update_certificate(fields: dict[str, Any]) -> None:
    """One fallback became a list of them. Several costs had none."""
    every = fields["settings"]
    several = bool(fields.get("costs"))
    trusted = [m for m in every if m.get("trusted", True)] or every
    fallbacks = [m["setting"] for m in trusted] if several else [fields["fallback"]]
    if fallbacks[0] not in [m["setting"] for m in every]:  # it then gets a row with no bound
        unbounded = {"cost_bound": every[-1]["cost_bound"], "trusted": False, "episodes": 0}
        every.append(every[0] | unbounded | {"setting": fallbacks[0], "label": "fallback"})
    fields |= {"fallbacks": fallbacks, "draws_as_listed": several}


def _update_run(run: dict[str, Any]) -> None:
    settings = run["settings"]
    if "family" in settings:
        settings["variants"] = settings.pop("family")
    evaluated = run["evaluated"]
    if "chance" in evaluated:
        evaluated["random_policy"] = evaluated.pop("chance")
    explorer = settings.get("collect", {}).get("learner", {})
    for section in settings["env"], settings["learner"], explorer:
        for key in section.keys() & {"_target_", "id"}:
            section[key] = current_name(section[key])


def current_arrays(arrays: Mapping[str, Array], version: int) -> dict[str, Array]:
    """The arrays of one of our families, in today's names and shapes."""
    if version >= 3:
        return dict(arrays)
    current = {}
    for name, array in arrays.items():
        without_costs = name.endswith("multipliers") and array.ndim == 1
        name = name.replace("family.max_price", "family.max_multiplier")
        current[name] = array[:, None] if without_costs else array
    return current
