"""What `mbppo` takes, and what it does where its model is wrong. agent.py has the algorithm."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from rl.data.task import Task
from rl.data.words import listed
from rl.errors import InputError
from rl.families.on_policy import OnPolicyFamily
from rl.learners.base import Fit, Learner
from rl.learners.constant import Constant
from rl.learners.continuous.msac import Msac
from rl.learners.declarations import Takes, Uses, in_words, needs_of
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

WRONG_MODEL = "The learned model predicted real episodes poorly"
UNTESTED_MODEL = "There were too few real episodes to test the learned model"
FELL_BACK = "{}, so {} also trained, on real steps."
NO_FALLBACK = (
    "{}, so the policy may be far from the best. The certificate does not rest on the model. {}"
)
NO_ROOM = "A larger max_steps or max_minutes would leave another learner some real steps."
NOT_ASKED = "More learner.steps, or learner=mppo, may do better."
NOT_EXOGENOUS = (
    "env.exogenous lists columns that the actions clearly affect, so the model predicts them and "
    "does not replay them: {}. Places in an array count from 0."
)


@dataclass(frozen=True)
class Mbppo(MbppoSettings):
    name = "mbppo"
    takes = Mppo.takes | Takes.LOGS

    def agent(self, problem: OnlineProblem) -> Agent:
        from rl.learners.mbppo.agent import MbppoAgent  # planning a run needs none of it

        return MbppoAgent(self, problem)

    def identity(self) -> Identity:
        """Its networks are those of `mppo`, so either can train on from the other."""
        return super().identity()._replace(learner=Mppo.__name__)

    def check(self, task: Task, goal: Goal) -> None:
        super().check(task, goal)
        suitable = [name for name, each in FALLBACKS.items() if not each.lacks(needs_of(task))]
        if self.fallback in FALLBACKS.keys() - suitable:
            missing = in_words(FALLBACKS[self.fallback].lacks(needs_of(task)))
            raise InputError(
                f"learner.fallback={self.fallback} does not take {missing}. Set it to one of: "
                f"{listed([*suitable, 'none'])}."
            )

    def fit(self, source: Source, goal: Goal) -> Fit:
        if source.transitions is not None:
            from rl.learners.mbppo.from_logs import fit_from_logs  # planning needs none of it

            self.check_takes(source.task)
            return fit_from_logs(self, source.problem(goal), goal)
        fit = super().fit(source, goal)
        if refuted := fit.chosen.get("refuted_columns"):
            source.warn(NOT_EXOGENOUS.format(listed(refuted)))
        tuning = self.model_tuning
        tolerance = tuning.tolerance if source.steps_left() == inf else tuning.tolerance_under_a_cap
        is_trusted = fit.chosen.get("model_error", inf) <= tolerance
        test = {"model_tolerance": tolerance, "model_is_trusted": is_trusted}
        fit = fit._replace(chosen={**fit.chosen, **test})
        if not is_trusted:
            return self._with_fallback(fit, source, goal)
        has_room = self._may_use_the_rest and source.steps_left() >= tuning.least_steps_for_msac
        if self.fallback == Msac.name and has_room and not fit.chosen["replayed_columns"]:
            return self._pooled_with(FALLBACKS[self.fallback], fit, source, goal)
        source.vouch_for_estimates()
        if self._may_use_the_rest:
            source.leave_the_rest()
        return fit

    @property
    def _may_use_the_rest(self) -> bool:
        """A user who names the steps wants no more, and a part of a fit leaves them to others."""
        return self.steps is None

    def _with_fallback(self, fit: Fit, source: Source, goal: Goal) -> Fit:
        """The fit in a model that is not trusted, pooled with one on real steps if that may be."""
        assert isinstance(fit.family, OnPolicyFamily)
        fit = fit._replace(family=replace(fit.family, means=np.zeros(0)))  # they would mislead
        cause = WRONG_MODEL if "model_error" in fit.chosen else UNTESTED_MODEL
        fallback = FALLBACKS.get(self.fallback)
        if not (fallback and self._may_use_the_rest):
            source.warn(NO_FALLBACK.format(cause, NOT_ASKED))
            return fit
        if source.steps_left() < LEAST_FALLBACK_EPISODES * (source.task.horizon or 0):
            source.warn(NO_FALLBACK.format(cause, NO_ROOM))
            return fit

        source.warn(FELL_BACK.format(cause, fallback.name))
        return self._pooled_with(fallback, fit, source, goal)

    def _pooled_with(self, fallback: Learner, fit: Fit, source: Source, goal: Goal) -> Fit:
        # As in `auto`, the constant actions go with a learner of a batch, which they share.
        learners = [fallback, Constant()] if fallback.uses == Uses.BATCH else [fallback]
        real = {each.name: each.fit(source, goal.for_part(each.name)) for each in learners}
        both = pooled({self.name: fit} | real)
        return both._replace(
            chosen={**both.chosen, **fit.chosen}, tables=fit.tables, saved=fit.saved
        )
