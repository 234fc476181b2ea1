"""`learner=auto`: the learner that suits the data."""

from dataclasses import dataclass

from rl.data.task import Task
from rl.learners.base import Learner
from rl.learners.fitted.mftq import Mftq
from rl.learners.uplift.learner import Uplift


@dataclass(frozen=True)
class Auto(Mftq):
    """`uplift` for logs with one decision per episode, and otherwise `mftq` with these settings."""

    def for_task(self, task: Task) -> Learner:
        return Uplift() if task.logged and task.one_step and not task.layout.images else self
