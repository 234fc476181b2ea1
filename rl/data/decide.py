"""The `decide` that a simulation calls, whether an environment or a deployed actor answers it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rl.data.copies import copied
from rl.errors import InputError


class Decide:
    """It passes each call on to `answer`, with all that has come in since the last one."""

    def __init__(self, answer: Callable[..., Any]) -> None:
        self._answer = answer
        self._reward = 0.0
        self._cost: Any = 0

    def __call__(
        self, observation: Any, reward: Any = 0, cost: Any = 0, mask: Any = None, info: Any = None
    ) -> Any:
        """The action."""
        self.add(reward, cost)
        return self._answer(observation, *self.collect(), mask, info)

    def add(self, reward: Any = 0, cost: Any = 0) -> None:
        """Count a reward or a cost as it comes in, so that the model need keep no totals."""
        try:
            self._reward += float(reward)
        except (TypeError, ValueError):
            raise InputError(f"A reward is one number, and not {reward!r:.80}.") from None
        self._cost = sum_of_costs(self._cost, copied(cost))

    def collect(self) -> tuple[float, Any]:
        """The reward and the cost since it was last called."""
        totals = self._reward, self._cost
        self._reward = 0.0
        self._cost = 0
        return totals


def sum_of_costs(first: Any, second: Any) -> Any:
    """Each is a number, a list or a dict by name. A plain 0 goes with any of those."""
    if _is_nothing(first) or _is_nothing(second):
        return second if _is_nothing(first) else first
    try:
        if isinstance(first, Mapping):
            names = {**first, **second}
            return {name: float(first.get(name, 0)) + float(second.get(name, 0)) for name in names}
        return np.sum([first, second], axis=0, dtype=float).tolist()
    except (TypeError, ValueError):
        raise InputError(
            f"The costs {first!r:.80} and {second!r:.80} differ in form. Give a number every "
            "time or, for several costs, a dict by name."
        ) from None


def _is_nothing(cost: Any) -> bool:
    return isinstance(cost, int | float) and cost == 0
