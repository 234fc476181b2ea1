"""What every step is told about the run that it belongs to."""

from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Literal

from rl.data.checkpoints import Checkpoints

Device = Literal["cpu", "cuda", "auto"]
# So many processes, a Dask scheduler's address, or an executor or a Dask client of the caller's.
Workers = int | str | Executor


@dataclass(frozen=True)
class Context:
    seed: int = 0
    gamma: float = 1.0
    gamma_c: float = 1.0
    device: Device = "cpu"
    max_steps: int | None = None  # in the simulator, over the whole run
    steps_given: int | None = field(default=None, kw_only=True)  # in place of the stage's share
    episodes_given: int | None = field(default=None, kw_only=True)  # where resets are slow
    # The rest change no result.
    workers: Workers = 1  # for a slow simulator
    checkpoints: Checkpoints = field(default_factory=Checkpoints)  # by default, none are kept

    @property
    def discounts(self) -> tuple[float, float]:
        return self.gamma, self.gamma_c
