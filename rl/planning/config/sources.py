"""Working out the `env` settings from one word, as `brl fit` and `rl.fit` do."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import gymnasium

from rl.data.urls import is_url
from rl.errors import InputError, suggestion


def env_settings(source: str, tasks: Collection[str]) -> dict[str, Any]:
    """For a path to logs, a Gymnasium id or class, or one of the `tasks` in conf/env."""
    path = Path(source).expanduser()
    if not source.strip():
        raise InputError("The source is empty. Name a file of logs or an environment.")
    if is_url(source) or (os.path.exists(path) and not source.endswith(".py")):
        return {"env": "logs", "env.path": literal(source)}
    if source in tasks:
        return {"env": source}
    if source.startswith(("MiniGrid-", "BabyAI-")):
        return {"env": "minigrid", "env.id": literal(source)}
    if source in gymnasium.registry or ":" in source or source.endswith(".py"):
        return {"env": "gym", "env.id": literal(source)}
    known = [*tasks, *gymnasium.registry, *(str(file) for file in path.parent.glob("*"))]
    raise InputError(
        f"'{source}' is not a file, a folder, a built-in task or a registered Gymnasium id."
        f"{suggestion(source, known)} For a class of your own, write path/to/file.py:Class."
    )


def literal(text: str) -> str:
    """Text that the config system will not read as an interpolation."""
    # A backslash before an interpolation escapes it, so those that are there already are doubled.
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
