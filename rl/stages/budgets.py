"""The budgets that a job evaluates or draws."""

from rl.data.costs import Costs
from rl.data.files import read_record
from rl.data.summaries import POLICY
from rl.data.task import Task
from rl.evaluation.budgets import budgets_for
from rl.planning.job import Job
from rl.policy.dial import Certificate
from rl.policy.storage import CERTIFICATE


def budgets_of(job: Job, task: Task) -> list[Costs]:
    peers = [read_record(p / POLICY / CERTIFICATE, Certificate) for p in job.all_inputs("peers")]
    return budgets_for(job.settings["budgets"], peers, task)
