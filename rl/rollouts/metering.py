"""Timing rounds of episodes as they are played, with whatever workers play them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import NamedTuple


class Timed(NamedTuple):
    """So many episodes and steps took so many seconds of the wall clock."""

    episodes: int
    steps: int
    seconds: float


_ROUNDS: ContextVar[list[Timed] | None] = ContextVar("timed rounds", default=None)


@contextmanager
def metered() -> Iterator[list[Timed]]:
    """A list, which gains each round that a runner plays within this block."""
    rounds: list[Timed] = []
    token = _ROUNDS.set(rounds)
    try:
        yield rounds
    finally:
        _ROUNDS.reset(token)


def stopwatch(counts: bool) -> Callable[[int, int], None]:
    """Begin a round. The function that it returns ends the round, given its episodes and steps."""
    began = monotonic()

    def stop(episodes: int, steps: int) -> None:
        if counts and steps and (rounds := _ROUNDS.get()) is not None:
            rounds.append(Timed(episodes, steps, monotonic() - began))

    return stop


def later_half(rounds: list[Timed]) -> list[Timed]:
    """The rounds with the last half of the steps. They show what trained policies take."""
    wanted = sum(each.steps for each in rounds) / 2
    kept: list[Timed] = []
    for each in reversed(rounds):
        if wanted <= 0:
            break
        kept.append(each)
        wanted -= each.steps
    return kept
