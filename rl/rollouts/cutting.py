"""How a round of episodes is cut into chunks, and how each episode is seeded.

Both follow from the settings alone, and never from the workers or the clock. Large chunks spread
our own time for a step over many episodes, and small ones can be shared out. A cap on steps, or a
very small round, is the sign of a slow simulator, for which only the second matters.
"""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil, inf
from typing import Self

from rl.envs.base import Simulator
from rl.ops.seeds import derive, stream

CHUNKS_IN_A_CAPPED_RUN = 512  # at least; the smallest rounds are then about four chunks
SMALL_ROUND_STEPS = 2048  # half of a usual round of mppo


@dataclass(frozen=True)
class Cutter:
    """It cuts the episodes of one simulator, under one cap on a run's steps."""

    capacity: int
    horizon: int | None
    seeds_each_episode: bool
    max_steps: float | None = None

    @classmethod
    def of(cls, simulator: Simulator, max_steps: float | None) -> Self:
        horizon = simulator.task.horizon
        return cls(simulator.capacity, horizon, simulator.seeds_each_episode, max_steps)

    @property
    def largest(self) -> int:
        """The most episodes in a chunk, which is also the most copies that a process builds."""
        if not (self.seeds_each_episode and self.max_steps and self.horizon):
            return self.capacity
        fair_size = int(self.max_steps // (CHUNKS_IN_A_CAPPED_RUN * self.horizon))
        return min(self.capacity, max(1, fair_size))

    def is_shared_evenly(self, episodes: int) -> bool:
        """Whether so many episodes, as a round of their own, become an even number of chunks."""
        if not self.seeds_each_episode:
            return False
        is_small = episodes * (self.horizon or inf) <= SMALL_ROUND_STEPS
        return bool(self.max_steps) or (is_small and episodes <= self.capacity)

    def cut(self, numbers: range, is_alone: bool, evenly: bool = False) -> list[range]:
        """The chunks of these episodes. They are `is_alone` if nothing else plays beside them."""
        episodes = len(numbers)
        count = ceil(episodes / self.largest)
        if is_alone and self.is_shared_evenly(episodes):
            count = min(episodes, count + count % 2)
        elif not (evenly or self.largest < self.capacity):
            return [numbers[at : at + self.capacity] for at in range(0, episodes, self.capacity)]
        edges = [ceil(i * episodes / max(1, count)) for i in range(count + 1)]
        return [numbers[start:end] for start, end in pairwise(edges)]

    def episode_seeds(self, seed: int, numbers: range) -> list[int]:
        """Each episode's seed, which depends on its number and not on its chunk."""
        if not self.seeds_each_episode:
            return []
        skipped = numbers.start % self.capacity
        seeds: list[int] = []
        for start in range(numbers.start - skipped, numbers.stop, self.capacity):
            rng = stream(derive(seed, start), "simulator")
            seeds += rng.integers(2**32, size=self.capacity).tolist()
        return seeds[skipped : skipped + len(numbers)]
