"""Costs as whole numbers of a tiny unit, so that sums are exact in any order and can be undone."""

from fractions import Fraction
from functools import lru_cache

UNITS_IN_ONE = 10**18


@lru_cache(maxsize=4096)
def in_units(amount: float) -> int:
    """The amount as it was written: 0.1 is a tenth, and so is 0.3 - 0.2."""
    return round(Fraction(f"{amount:.15g}") * UNITS_IN_ONE)


def from_units(units: int) -> float:
    return units / UNITS_IN_ONE
