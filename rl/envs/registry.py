"""Gymnasium ids that the caller's own program registered, which worker processes do not know."""

from dataclasses import replace
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator


def portable(spec: EnvSpec) -> EnvSpec:
    """The same entry, with the class itself in place of a name in the caller's script."""
    for key in "entry_point", "vector_entry_point":
        if isinstance(name := getattr(spec, key), str) and name.startswith("__main__:"):
            creator: Any = load_env_creator(name)
            spec = replace(spec, **{key: creator})
    return spec


def users_entries() -> dict[str, EnvSpec]:
    built_in = "gymnasium.", "rl."
    return {
        name: portable(spec)
        for name, spec in gymnasium.registry.items()
        if not str(getattr(spec.entry_point, "__module__", spec.entry_point)).startswith(built_in)
    }


def register_missing(entries: dict[str, EnvSpec]) -> None:
    for name, spec in entries.items():
        gymnasium.registry.setdefault(name, spec)
