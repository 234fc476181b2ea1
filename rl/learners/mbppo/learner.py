"""What `mbppo` takes, and what it does where its model is wrong. agent.py has the algorithm."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from rl.families.on_policy import OnPolicyFamily
from rl.learners.base import Fit, Learner
from rl.learners.continuous.msac import Msac
from rl.learners.fitted.mftq import Mftq
from rl.learners.goal import Goal
from rl.learners.mbppo.settings import MbppoSettings
from rl.learners.mppo.learner import Mppo
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.pooling import pooled
from rl.learners.saved import Identity
from rl.learners.source import Source

FALLBACKS: dict[str, Learner] = {"mppo": Mppo(), "mftq": Mftq(), "msac": Msac()}
LEAST_FALLBACK_EPISODES = 20

WRONG_MODEL = "The learned model predicted real episodes poorly, so "
FELL_BACK = WRONG_MODEL + "{} also trained, on real steps."
NO_FALLBACK = (
    WRONG_MODEL + "the policy may be far from the best. The certificate does not rest on the "
    "model. More learner.steps, or learner=mppo, may do better."
)


@dataclass(frozen=True)
class Mbppo(MbppoSettings):
    name = "mbppo"

    def agent(self, problem: OnlineProblem) -> Agent:
        from rl.learners.mbppo.agent import MbppoAgent  # planning a run needs none of it

        return MbppoAgent(self, problem)

    def identity(self) -> Identity:
        """Its networks are those of `mppo`, so either can train on from the other."""
        return super().identity()._replace(learner=Mppo.__name__)

    def fit(self, source: Source, goal: Goal) -> Fit:
        fit = super().fit(source, goal)
        tuning = self.model_tuning
        room = source.steps_left()
        tolerance = tuning.tolerance if room == inf else tuning.tolerance_under_a_cap
        is_trusted = fit.chosen.get("model_error", 0) <= tolerance
        fit = fit._replace(chosen={**fit.chosen, "model_is_trusted": is_trusted})
        # A user who names the steps wants no more, and a part of a fit leaves the rest to others.
        may_use_the_rest = self.steps is None
        if is_trusted:
            source.vouch_for_estimates()
            if may_use_the_rest:
                source.leave_the_rest()
            return fit

        # The model's estimates would mislead calibration.
        assert isinstance(fit.family, OnPolicyFamily)
        fit = fit._replace(family=replace(fit.family, means=np.zeros(0)))
        fallback = FALLBACKS.get(self.fallback)
        has_room = room >= LEAST_FALLBACK_EPISODES * (source.task.horizon or 0)
        if not (fallback and may_use_the_rest and has_room):
            source.warn(NO_FALLBACK)
            return fit
        source.warn(FELL_BACK.format(fallback.name))
        real = fallback.fit(source, goal.for_part(fallback.name))
        both = pooled({self.name: fit, fallback.name: real})
        return both._replace(
            chosen={**both.chosen, **fit.chosen}, tables=fit.tables, saved=fit.saved
        )
