"""A finite task whose dynamics are known."""

from dataclasses import dataclass
from typing import NamedTuple

from rl.types import Array


class Branches(NamedTuple):
    """What may come of each state and action. Each field is [states, actions, branches]."""

    probability: Array
    following: Array
    cost: Array


@dataclass(frozen=True)
class FiniteModel:
    start: Array  # [states]: the probability of starting in each
    transition: Array  # [states, actions, states]; what a row lacks of 1 ends the episode
    reward: Array  # [states, actions], expected
    cost: Array  # [states, actions, costs], expected
    horizon: int
    branches: Branches | None = None  # a limit on each episode needs more than the expected cost
