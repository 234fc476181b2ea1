"""`learner=auto`: all the learners that suit the data, which then compete in one calibration."""

from dataclasses import dataclass

from rl.data.task import Task
from rl.learners.base import Learner, Problem
from rl.learners.constant import Constant
from rl.learners.continuous.miql import Miql
from rl.learners.fitted.mftq import Mftq
from rl.learners.table import LEAST_TRIES_IN_LOGS, Table
from rl.learners.uplift.learner import Uplift
from rl.types import Array


@dataclass(frozen=True)
class Auto(Mftq):
    """Its settings are those of its `mftq`."""

    # Whether `mftq` runs even where a table is known to be enough, as a source of transfer must.
    always_mftq: bool = False

    def unsuitable_because(self, task: Task, rows: Array) -> str | None:
        return Miql().unsuitable_because(task, rows) if task.actions.continuous else None

    def rivals(self, problem: Problem) -> list[Learner]:
        task = problem.batch.task
        if task.actions.continuous:
            return [Miql(updates=Miql.updates if self.updates == Mftq.updates else self.updates)]
        if task.logged and task.one_step and not task.layout.images:
            return [Uplift()]  # the ends of its ranking already are the simple policies
        table, states = Table(self.heads, self.multipliers, cells="auto"), problem.sufficient_states
        # A network could at best match such a table. With one step, `allocate` needs its model.
        if (
            states
            and table.has_room(problem, len(states.cells))
            and not (self.always_mftq or task.one_step)
        ):
            return [table, Constant()]
        return [*[table] * suits_a_table(problem), self, Constant()]


def suits_a_table(problem: Problem) -> bool:
    """A simulator judges a table fairly. Logs flatter one, so its counts must be well filled."""
    if not problem.batch.task.logged:
        return True
    if not (states := problem.states):
        return False
    tries = problem.counted(states).counts
    return bool(tries[tries >= LEAST_TRIES_IN_LOGS].sum() >= tries.sum() / 2)
