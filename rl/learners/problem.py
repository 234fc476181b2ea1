"""A batch of transitions, prepared for the learners that train on one."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.context import Device
from rl.data.transitions import Transitions
from rl.learners.counting.counts import CountedModel, counts_suffice
from rl.learners.counting.states import States
from rl.learners.counting.tuning import TableTuning
from rl.models.features import Features
from rl.models.tabular.models import LogModels
from rl.ops.seeds import stream
from rl.types import Array

if TYPE_CHECKING:
    from rl.models.dynamics.of_logs import Modelling

MAX_SAMPLE_FLOATS = 2**26  # 256 MB
MAX_STATE_STEPS = 2**22  # states times steps, beyond which planning in counts is slow
NEARLY_SURE = 0.9  # an end that is predicted this surely was not luck; set by hand


def resolved(device: Device) -> str:
    """The device, `cpu` or `cuda`. Without a GPU, `auto` gives the same numbers as `cpu`."""
    if device == "cpu":
        return device
    from rl.models.torch_trainer import pick_device

    return pick_device(device).type


@dataclass(frozen=True)
class Problem:
    """The transitions, how to scale them, and the discounts."""

    # Whether rows were given other totals of the cost, so that each no longer leads to the next.
    relabelled: ClassVar[bool] = False

    batch: Transitions
    features: Features
    seed: int
    gamma: float = 1.0
    gamma_c: float = 1.0
    device: str = "cpu"  # "cpu" trains in compiled loops, and any other, "cpu:0" too, in torch
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    expected: Array | None = None  # a model's (reward, cost, end), to use in place of the data's
    models: LogModels | None = None  # of one-step logs, which their evidence has fitted
    below_zero: tuple[float, ...] = ()  # with `expected`, how far below 0 each free cost aims

    @property
    def most_cost(self) -> float:
        """A limit on estimates of the cost, beyond what the data shows."""
        return np.inf

    def outcomes(self, rows: Array | slice) -> Array:
        """[n, 2 + costs]: the reward, each cost and the probability of an end, for the targets."""
        if self.expected is not None:
            return self.expected[rows]
        batch = self.batch
        return np.column_stack([batch.reward[rows], batch.cost[rows], batch.ended[rows]])

    @property
    def usable(self) -> Array:
        """The rows that have a target. One that ended by luck shows nothing of what follows."""
        if self.expected is None:
            return np.ones(len(self.batch), bool)
        return ~self.batch.ended | (self.expected[:, -1] >= NEARLY_SURE)

    @cached_property
    def first_rows(self) -> Array:
        """The rows at which the first few episodes start."""
        return np.searchsorted(self.batch.episode, np.arange(min(self.batch.episodes, 256)))

    @cached_property
    def states(self) -> States | None:
        """The distinct observations, where they repeat."""
        return States.repeating(self.batch)

    @cached_property
    def sufficient_states(self) -> States | None:
        """The states, where counting them loses nothing."""
        if self.batch.task.logged or not (states := self.states):
            return None
        small = len(states.cells) * self.features.steps <= MAX_STATE_STEPS
        return states if small and counts_suffice(self.batch, states, TableTuning()) else None

    @cached_property
    def modelling(self) -> "Modelling":
        """The kind of model that suits it, where it is a log."""
        from rl.models.dynamics.of_logs import Modelling  # planning a run needs none of it

        return Modelling.of(self.batch, stream(self.seed, "modelling"))

    def counted(self, states: States) -> CountedModel:
        """The finite model that the batch gives over these states."""
        return self._counted if states is self.states else CountedModel.of(self.batch, states)

    @cached_property
    def _counted(self) -> CountedModel:
        assert self.states
        return CountedModel.of(self.batch, self.states)

    @property
    def discounts(self) -> Array:
        """The discount of the reward, and then of each cost."""
        return np.array([self.gamma, *[self.gamma_c] * self.batch.task.cost_count])

    def most_rows(self, heads: int) -> int:
        """How many rows of inputs and targets fit in the memory that a sample may take."""
        return MAX_SAMPLE_FLOATS // (self.features.width + len(self.discounts) * heads)

    def draw(self, rows: Array, wanted: int, heads: int, rng: np.random.Generator) -> Array:
        """A sample of up to `wanted` of these rows, which bounds an iteration's time and memory."""
        limit = min(wanted, self.most_rows(heads))
        return rows if len(rows) <= limit else rng.choice(rows, limit, replace=False)
