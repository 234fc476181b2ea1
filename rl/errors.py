"""Errors that are the user's to fix, and so are shown without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from math import isfinite


class InputError(ValueError):
    """The message names the cause and the fix."""


class Unseen(InputError):
    """The data holds an action or a category that the policy's task never had."""


class Pruned(InputError):
    """A search stopped this training early."""


class Interrupted(InputError):
    """Something outside a job stopped it, so that it may well succeed if it runs again."""


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing if no known name is close."""
    close = get_close_matches(typed, list(known), n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(close)}?" if close else ""


def require_extra(extra: str, module: str, needed_by: str) -> None:
    if find_spec(module) is None:
        raise InputError(
            f"{needed_by} needs the '{extra}' extra. "
            f'In the budgeted-rl checkout, run: pip install ".[{extra}]"'
        )


def check_loss(value: float) -> float:
    if not isfinite(value):
        raise InputError("Training diverged. Lower learner.learning_rate.")
    return value
