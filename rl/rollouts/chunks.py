"""A chunk of episodes, which is the unit of work that an executor receives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from rl.data.generators import seed_global_generators
from rl.data.transitions import Transitions
from rl.envs.base import Simulator
from rl.ops.seeds import derive
from rl.rollouts.loop import roll_out
from rl.rollouts.players import Strategy

T = TypeVar("T")


@dataclass(frozen=True)
class Chunk(Generic[T]):
    """Episodes that one simulator plays side by side, and what to keep of them."""

    strategy: Strategy
    episodes: int
    seed: int
    digest: Callable[[Transitions], T]


@dataclass(frozen=True)
class ChunkResult(Generic[T]):
    """What a chunk's `digest` made of its episodes, and how they went."""

    digest: T
    episodes: int
    steps: int
    failures: int  # episodes that failed, and count at the greatest cost


def play_chunk(simulator: Simulator, chunk: Chunk[T]) -> ChunkResult[T]:
    """Play a chunk. It seeds the global generators, so that it plays alike in any process."""
    failures_before = simulator.failures
    seed_global_generators(derive(chunk.seed, "global generators") % 2**32)
    batch = roll_out(simulator, chunk.strategy, chunk.episodes, chunk.seed)
    failures = simulator.failures - failures_before
    return ChunkResult(chunk.digest(batch), chunk.episodes, len(batch), failures)
