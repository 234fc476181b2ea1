"""Names for array types, and for the ranges that settings are checked against."""

from typing import Annotated, Any

from annotated_types import Ge, Gt, Le, Lt
from numpy.typing import NDArray

Array = NDArray[Any]

Count = Annotated[int, Ge(1), Le(100_000_000)]
Width = Annotated[int, Ge(1), Le(4096)]
Seed = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0)]
NonNegative = Annotated[float, Ge(0)]
Probability = Annotated[float, Ge(0), Le(1)]
OpenProbability = Annotated[float, Gt(0), Lt(1)]
Discount = Annotated[float, Gt(0), Le(1)]

MAX_HORIZON = 10_000
Horizon = Annotated[int, Ge(1), Le(MAX_HORIZON)]
