"""Telling a setting that the user chose from one that was left alone."""

from dataclasses import fields
from typing import Any


def is_default(section: Any, key: str) -> bool:
    """Whether a dataclass of settings has this key, at its default. A limit may then lower it."""
    return any(
        each.name == key and getattr(section, key) == each.default for each in fields(section)
    )
