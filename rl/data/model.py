"""A finite task whose dynamics are known."""

from dataclasses import dataclass

from rl.types import Array


@dataclass(frozen=True)
class FiniteModel:
    start: Array  # [states]: the chance of starting in each
    transition: Array  # [states, actions, states]; what a row lacks of 1 ends the episode
    reward: Array  # [states, actions], expected
    cost: Array  # [states, actions], expected
    horizon: int
