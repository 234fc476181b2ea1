"""What runs in a worker. Each worker builds a simulator for its first chunk, and keeps it."""

import signal
import threading
from dataclasses import dataclass, field
from typing import TypeVar
from uuid import UUID, uuid4

from rl.data.findings import Findings
from rl.envs.base import Environment, Simulator
from rl.ops.process_state import one_thread, seeded_global_generators
from rl.ops.threads import end_with_parent
from rl.rollouts.chunks import Chunk, ChunkResult, play_chunk

T = TypeVar("T")


@dataclass(frozen=True)
class SimulatorRecipe:
    """All that a worker needs to build a simulator like the runner's, without examining it."""

    env: Environment
    findings: Findings
    key: UUID = field(default_factory=uuid4)  # the same in each copy that a worker receives


class _Worker(threading.local):
    """What one worker, be it a process or a thread, keeps between chunks."""

    recipe: SimulatorRecipe | None = None
    _simulator: Simulator | None = None

    def adopt(self, recipe: SimulatorRecipe) -> None:
        """Play by this recipe from now on, and close the simulator of any other."""
        if self.recipe and self.recipe.key == recipe.key:
            return
        previous = self._simulator
        self.recipe = recipe
        self._simulator = None
        if previous:
            previous.close()

    def simulator(self) -> Simulator:
        assert self.recipe
        if self._simulator is None:
            simulator = self.recipe.env.open()
            simulator.examine(known=self.recipe.findings)
            self._simulator = simulator
        return self._simulator


_worker = _Worker()
# Threads share the global generators, from which an environment or a policy may draw.
_turn = threading.Lock()


def play_in_any_worker(recipe: SimulatorRecipe, chunk: Chunk[T]) -> ChunkResult[T]:
    """Play a chunk in a worker that nobody has prepared. The threads of a process take turns."""
    with _turn, one_thread(), seeded_global_generators(0):
        _worker.adopt(recipe)
        return play_chunk(_worker.simulator(), chunk)


def prepare_worker(recipe: SimulatorRecipe) -> None:
    """Begin a worker process of ours, which thus receives an environment's data only once."""
    _worker.adopt(recipe)
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends us


def play_in_prepared_worker(chunk: Chunk[T]) -> ChunkResult[T]:
    """Play a chunk in a process that `prepare_worker` began."""
    return play_chunk(_worker.simulator(), chunk)
