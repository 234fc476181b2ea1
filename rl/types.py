"""Names for array types, and for the ranges that settings are checked against."""

from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt
from numpy.typing import NDArray

Array = NDArray[Any]
Columns = dict[str, Array]  # a table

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

# The columns of trials.csv that trials can be ranked by.
Objective = Literal[
    "kept_reward",
    "area",
    "overspend",
    "normalized_cost",
    "strength",
    "final_strength",
    "max_strength",
    "efficiency",
    "training_efficiency",
    "stability",
    "consistency",
    "fitness",
]
USUAL_OBJECTIVE: Objective = "kept_reward"
LOWER_IS_BETTER = ("overspend", "normalized_cost")

TASK_KEYS = ("env", "gamma", "risk", "target", "source")  # how the keys that change the task begin
