"""Numbers as people write them. The patterns suit both Python and Arrow."""

import re

# Accounts write a negative number as (12.5) or 12.5-. Group 1 or 2 holds the rest.
NEGATIVE, AS_NEGATIVE = r"^(?:\(([\d.,][^()]*)\)|([\d.,][^-]*)-)$", r"-\1\2"


def number_pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{group_marks(mark)}]\d{{3}})+"
    return rf"^[-+−]?(({grouped}|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"


def group_marks(mark: str) -> str:
    return ",."[mark == ","] + " '\u00a0\u202f\u2019"


def number_from(word: str, mark: str | None) -> float:
    """Without the decimal `mark`, a comma could mean either, and raises a `ValueError`."""
    word = re.sub(NEGATIVE, AS_NEGATIVE, word).replace("−", "-")
    if mark and re.match(number_pattern(mark), word):
        word = re.sub(f"[{group_marks(mark)}]", "", word).replace(",", ".")
    return float(word)
