"""Comparing, listing and escaping the names that users type."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import islice
from typing import Any
from unicodedata import normalize

FLAGS = dict.fromkeys(("true", "yes", "y", "t"), 1.0) | dict.fromkeys(
    ("false", "no", "n", "f"), 0.0
)

MISSING = {"", "na", "n/a", "nan", "nat", "<na>", "null", "none", "-", "?", "#n/a"}

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def folded(word: object) -> str:
    """One spelling for all that differ only in letter case and spacing, or as 3 and 3.0 do."""
    if isinstance(word, float) and word.is_integer():
        word = int(word)
    return " ".join(normalize("NFKC", str(word)).split()).casefold()


def as_whole_number(word: str) -> int | None:
    """The number that a code becomes when a program reads it as one: 01034, 1034.0, 1.034e+3."""
    is_code = re.fullmatch(r"[0-9]{1,40}(\.0*)?|[0-9](\.[0-9]{1,17})?e\+[0-9]{1,2}", word)
    return int(Decimal(word)) if is_code else None


def natural(word: str) -> list[str | int]:
    """A sort key that puts x2 before x10."""
    pieces = re.split(r"([0-9]{1,30})", folded(word))
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]


def listed(words: Iterable[object], limit: int = 12) -> str:
    first = [str(word) for word in islice(words, limit + 1)]
    return ", ".join(first[:limit]) + ", …" * (len(first) > limit)


def show(value: Any) -> str:
    """A value as it would be typed."""
    if isinstance(value, list | tuple):
        return f"[{','.join(map(show, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{show(item)}' for key, item in value.items())}}}"
    if isinstance(value, bool) or value is None:
        return {True: "true", False: "false", None: "null"}[value]
    return str(value)


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def as_text(cell: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def slug(text: str) -> str:
    """A safe name for a folder."""
    return re.sub(r"[^\w.]+", "-", text, flags=re.ASCII)[:80].strip("-.").lower() or "trial"
