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
    """One object of a stored JSON file, at any depth, in today's names."""
    for key in {"_target_", "id"} & fields.keys():
        for old, new in MOVED.items():
            if str(fields[key]).startswith((f"{old}.", f"{old}:")):
                fields[key] = new + fields[key].removeprefix(old)
    if fields.get("kind") == "team":
        fields["kind"] = "controllers"
    if {"family", "transfer"} <= fields.keys():
        fields["variants"] = fields.pop("family")
    if fields.get("max_costs"):
        fields["max_cost"] = fields.pop("max_costs")
    if {"chance", "reference"} <= fields.keys():
        fields["random_policy"] = fields.pop("chance")
    if {"fallback", "settings"} <= fields.keys():  # a certificate; several costs had no fallback
        every, several = fields["settings"], bool(fields.get("costs"))
        trusted = [m for m in every if m.get("trusted", True)] or every
        fallbacks = [m["setting"] for m in trusted] if several else [fields["fallback"]]
        if fallbacks[0] not in [m["setting"] for m in every]:  # it then gets a row with no bound
            unbounded = {"cost_bound": every[-1]["cost_bound"], "trusted": False, "episodes": 0}
            every.append(every[0] | unbounded | {"setting": fallbacks[0], "label": "fallback"})
        fields |= {"fallbacks": fallbacks, "draws_as_listed": several}
    return fields


def current_arrays(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """A stored family's arrays, in today's names and shapes."""
    current = {}
    for name, array in arrays.items():
        without_costs = name.endswith("multipliers") and array.ndim == 1
        name = name.replace("family.max_price", "family.max_multiplier")
        current[name] = array[:, None] if without_costs else array
    return current
