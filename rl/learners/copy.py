"""A copy of the logging policy, which `auto` pools so that it never does much worse than that."""

from dataclasses import dataclass

from rl.families.copy import CopyFamily
from rl.learners.base import BatchLearner, Fit
from rl.learners.declarations import FROM_A_BATCH, Takes
from rl.learners.problem import Problem
from rl.ops.seeds import stream


@dataclass(frozen=True)
class Copy(BatchLearner):
    name = "copy"
    takes = FROM_A_BATCH & ~Takes.IMAGES | Takes.CONTINUOUS
    models_logging = True

    def fit_batch(self, problem: Problem) -> Fit:
        from rl.models.behaviour import fit_behaviour  # planning a run needs none of it

        network = fit_behaviour(problem.batch, problem.features, stream(problem.seed, "copy"))
        return Fit(CopyFamily(problem.batch.task, problem.features, network))
