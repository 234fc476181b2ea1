"""`learner=miql`: implicit Q-learning (Kostrikov et al., 2022), for every multiplier at once.

It never asks the critics about an action that the logs did not take. A state's value leans towards
its logged actions of greater reward - λ * cost, and the actor imitates those most.
"""

from dataclasses import dataclass

from rl.learners.base import BatchLearner, Fit
from rl.learners.continuous.miql_training import train
from rl.learners.continuous.settings import MiqlSettings
from rl.learners.declarations import Takes
from rl.learners.problem import Problem


@dataclass(frozen=True)
class Miql(MiqlSettings, BatchLearner):
    name = "miql"
    takes = Takes.CONTINUOUS | Takes.LOGS | Takes.SEVERAL_STEPS | Takes.ONNX
    models_logging = True

    def fit_batch(self, problem: Problem) -> Fit:
        return train(self, problem)

    def seconds_needed(self, actions: int) -> float:
        return self.updates * 4e-3
