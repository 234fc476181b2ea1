"""A chunk of episodes, which is the unit of work that an executor receives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Generic, TypeVar

import numpy as np

from rl.data.generators import seed_global_generators
from rl.data.transitions import Transitions
from rl.envs.base import Simulator
from rl.ops.seeds import derive
from rl.rollouts.loop import roll_out
from rl.rollouts.players import Player, Strategy
from rl.types import Array

T = TypeVar("T")


@dataclass(frozen=True)
class Chunk(Generic[T]):
    """Episodes that one simulator plays side by side, and what to keep of them."""

    strategy: Strategy
    numbers: range  # of its episodes, among all those of their request's seed
    seed: int
    episode_seeds: Sequence[int]  # empty for a simulator that seeds a batch as a whole
    digest: Callable[[Transitions], T]
    scenarios: Array | None = None  # each episode's, if the user listed any

    @property
    def episodes(self) -> int:
        return len(self.numbers)


@dataclass(frozen=True)
class ChunkResult(Generic[T]):
    """What a chunk's `digest` made of its episodes, and how they went."""

    digest: T
    notes: Any  # what the player's `notes` gave, if it has that method
    episodes: int
    steps: int
    failures: int  # episodes that failed, and count at the greatest cost
    seconds: float


def play_chunk(simulator: Simulator, chunk: Chunk[T]) -> ChunkResult[T]:
    """Play a chunk. It seeds the global generators, so that it plays alike in any process."""
    began = perf_counter()
    players: list[Player] = []

    def strategy(episodes: int, rng: np.random.Generator) -> Player:
        players.append(chunk.strategy(episodes, rng))
        simulator.assign(chunk.numbers, chunk.episode_seeds)
        if chunk.scenarios is not None:
            simulator.choose_scenarios(chunk.scenarios)
        return players[0]

    failures_before = simulator.failures
    seed_global_generators(derive(chunk.seed, "global generators") % 2**32)
    batch = roll_out(simulator, strategy, chunk.episodes, chunk.seed)
    failures = simulator.failures - failures_before
    take_notes = getattr(players[0], "notes", None)
    notes = take_notes() if take_notes else None
    digest = chunk.digest(batch)
    return ChunkResult(digest, notes, chunk.episodes, len(batch), failures, perf_counter() - began)
