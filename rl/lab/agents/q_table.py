"""Tabular Q-learning (Watkins, 1989), with an ε schedule."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Gt, Le

from rl.data.files import nested, under
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.families.controllers import ControllerFamily
from rl.learners.declarations import Takes
from rl.learners.goal import Point
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.online.base import OnlineLearner
from rl.learners.online.stepping import Stepper
from rl.models.controllers import TableController
from rl.models.schedule import linear_schedule
from rl.ops.seeds import derive, stream
from rl.types import Array, Probability

MAX_ENTRIES = 2**26  # a limit on memory


@dataclass(frozen=True)
class QTableTuning:
    """The numbers of `q_table` that are not users' keys. All were set by hand."""

    max_clock_horizon: int = 30  # the longest horizon whose time steps get entries by default
    # Observations count as continuous if they have more unrounded values than both of these.
    max_unrounded_values: int = 16
    max_unrounded_per_row: float = 0.5


@dataclass(frozen=True)
class QTable(OnlineLearner):
    """The keys of `learner=q_table`."""

    tuning: ClassVar[QTableTuning] = QTableTuning()
    takes = OnlineLearner.takes & ~Takes.ONNX

    architecture = ("clock",)

    # An entry's first updates average its targets. Later ones take this share, which falls to 0.
    learning_rate: Annotated[float, Gt(0), Le(1)] = 0.2
    final_epsilon: Probability = 0.1
    exploration_share: Probability = 0.5  # of the steps, over which ε falls from 1
    # An entry for each time step needs that many times the data. By default, for short episodes.
    clock: bool | None = None

    def unsuitable_because(self, task: Task, rows: Array) -> str | None:
        unrounded = np.unique(rows[~np.isclose(rows, rows.round(2))])
        tuning = self.tuning
        most = max(tuning.max_unrounded_values, tuning.max_unrounded_per_row * len(rows))
        if len(unrounded) > most:
            return (
                "needs states that repeat, and this task's are continuous. Round them with "
                "env.features=file.py:function, or use dqn"
            )
        return None

    def seconds_needed(self, actions: int) -> float:
        return self.steps * 1e-4

    def agent(self, problem: OnlineProblem) -> Agent:
        return QTableAgent(self, problem)


class QTableAgent(Agent):
    def __init__(self, settings: QTable, problem: OnlineProblem) -> None:
        self._settings = settings
        self._seed = problem.seed
        self._task = problem.simulator.task
        self._horizon = 0 if self._task.continuing else self._task.horizon or 0
        has_clock = settings.clock
        if has_clock is None:
            has_clock = self._horizon <= settings.tuning.max_clock_horizon
        self._times = max(1, self._horizon) if has_clock else 1
        self._numbers: dict[bytes, int] = {}
        self._q = np.zeros((0, self._times, len(self._task.actions)))
        self._visits = self._q.copy()
        self._steps = 0
        self._loss = np.nan
        self._stepper = Stepper(
            problem.simulator, derive(problem.seed, "play"), settings.rows_kept()
        )
        self._stepper.reset()
        self._exploration_steps = settings.exploration_share * settings.steps
        if problem.start:
            self.load_parameters(problem.start)
            self._exploration_steps = 0
        self._place()

    def train_until(self, until: int) -> None:
        settings = self._settings
        stepper = self._stepper
        errors = []
        for explores, pick in stream(self._seed, self._steps).random((until - self._steps, 2)):
            here = self._place()
            epsilon = linear_schedule(
                1, settings.final_epsilon, self._steps, self._exploration_steps
            )
            (options,) = stepper.allowed[0].nonzero()
            if explores >= epsilon:
                penalised = self._q[here][options]
                options = options[penalised == penalised.max()]
            action = options[int(pick * len(options))]

            after = stepper.step(action)
            target = after.reward - settings.multiplier * after.cost
            # Without a clock, the horizon looks like any other step, and so must not be an end.
            if not after.ended or self._times < stepper.time == self._horizon:
                there = self._place()
                target += settings.discount * self._q[there][after.allowed[0]].max(initial=-np.inf)
            entry = *here, action
            self._visits[entry] += 1
            rate = linear_schedule(settings.learning_rate, 0, self._steps, settings.steps)
            errors.append(target - self._q[entry] if np.isfinite(target) else 0.0)
            self._q[entry] += max(rate, 1 / self._visits[entry]) * errors[-1]
            self._steps += 1
            if after.over:
                stepper.reset()
        self._loss = float(np.square(errors).mean()) if errors else self._loss

    def _place(self) -> tuple[int, int]:
        """The present state's number and time in the table, which grows to hold it."""
        state = self._numbers.setdefault(self._stepper.rows.tobytes(), len(self._numbers))
        if state == len(self._q):
            if self._q.size + state * self._stepper.rows.size > MAX_ENTRIES:
                raise InputError(
                    f"q_table met {state:,} states, more than a table can hold. Describe them "
                    "more briefly with env.features=file.py:function, or use dqn."
                )
            room = [(0, state + 1), (0, 0), (0, 0)]
            self._q = np.pad(self._q, room)
            self._visits = np.pad(self._visits, room)
        return state, max(0, min(self._horizon - 1 - self._stepper.time, self._times - 1))

    def family(self) -> ControllerFamily:
        known = self.parameters()
        table = TableController(known["states"], known["q"].copy(), self._horizon)
        return ControllerFamily(self._task, np.array([self._settings.multipliers]), (table,))

    def training_metrics(self) -> Point:
        return {"updates": self._steps, "loss": self._loss}

    def batch(self) -> Transitions:
        return self._stepper.batch()

    def parameters(self) -> dict[str, Array]:
        count = len(self._numbers)
        states = np.frombuffer(b"".join(self._numbers), self._stepper.rows.dtype).reshape(count, -1)
        return {"states": states, "q": self._q[:count], "visits": self._visits[:count]}

    def load_parameters(self, parameters: Mapping[str, Array]) -> None:
        self._numbers = {row.tobytes(): i for i, row in enumerate(parameters["states"])}
        self._q = parameters["q"].copy()
        self._visits = parameters["visits"].copy()

    def training_state(self) -> dict[str, Array]:
        counts = {"steps": np.array(self._steps), "loss": np.array(self._loss)}
        return nested("stepper", self._stepper.state()) | counts

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        self._stepper.restore(under("stepper", saved))
        self._steps = int(saved["steps"])
        self._loss = float(saved["loss"])
