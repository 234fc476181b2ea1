"""The names of episodes and of ledgers."""

import re
import secrets
import time
from decimal import Decimal
from math import isfinite
from numbers import Integral, Real
from typing import Any
from uuid import UUID

from rl.errors import InputError

LONGEST = 200
LARGEST_EXACT = 2**53  # of whole numbers in a float
PRINTED = re.compile(r"(-?[0-9]+)\.0|b'([^\\]+)'")


def checked_id(given: Any, what: str = "An episode's id") -> str:
    """Its text. 7, 7.0 and "7" are one id, since tables and JSON turn each into the others."""
    text = ""
    if isinstance(given, str | Integral | UUID | bytes):
        text = str(given)
    elif isinstance(given, Real | Decimal) and isfinite(number := float(given)):
        if abs(number) >= LARGEST_EXACT and not isinstance(given, Decimal):
            raise InputError(
                f"{what} is {given!r}, a float that has lost its last digits. Give it as a whole "
                "number or as text."
            )
        whole = int(given)  # type: ignore[arg-type]
        text = str(whole if whole == given else given)
    if not (0 < len(text) <= LONGEST and text.isprintable()):
        raise InputError(
            f"{what} is a whole number or up to {LONGEST} characters, not {given!r:.80}."
        )
    return canonical(text)


def canonical(text: str) -> str:
    """Without what Python adds when it prints a whole float, or bytes."""
    match = PRINTED.fullmatch(text)
    return (match[1] or match[2]) if match else text


def new_id(number: int) -> str:
    """An id that never recurs, even after a backup is restored. New ones sort last."""
    return f"{time.time_ns() // 10**6:011x}{secrets.token_hex(4)}-{number}"
