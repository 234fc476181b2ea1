"""The setting `learner.multipliers`, as a row of multipliers for each knob setting."""

from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from annotated_types import Len
from pydantic import PlainValidator, TypeAdapter

from rl.data.task import Task
from rl.errors import InputError
from rl.types import Array, NonNegative


def _checked(value: Any) -> Any:
    kind: Any = tuple[NonNegative, ...] if isinstance(value, list | tuple) else NonNegative
    return TypeAdapter(kind).validate_python(value)


Multipliers = Annotated[tuple[Annotated[Any, PlainValidator(_checked)], ...], Len(1, 201)]


def distinct(multipliers: Iterable[Any], task: Task) -> Array:
    """[settings, costs], in order. A single number is the multiplier of every cost."""
    shape = (task.cost_count,)
    try:
        return np.unique([np.broadcast_to(each, shape) for each in multipliers], axis=0) * 1.0
    except ValueError:
        raise InputError(
            f"Each of learner.multipliers is a number, or a list with one for each of the task's "
            f"{task.cost_count} costs."
        ) from None
