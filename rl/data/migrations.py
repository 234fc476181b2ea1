"""Bringing what earlier releases stored up to today's format, as it is read."""

from typing import Any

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
    return fields
