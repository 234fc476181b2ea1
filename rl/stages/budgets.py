"""The budgets that a job evaluates or draws."""

from rl.data.files import read_record
from rl.data.summaries import POLICY
from rl.evaluation.budgets import spanning_budgets
from rl.planning.job import Job
from rl.policy.dial import Certificate
from rl.policy.storage import CERTIFICATE


def budgets_of(job: Job) -> list[float]:
    if job.settings["budgets"]:
        return list(job.settings["budgets"])
    peers = job.all_inputs("peers")
    return spanning_budgets([read_record(p / POLICY / CERTIFICATE, Certificate) for p in peers])
