"""Learners that start from what was learned on other variants of a task."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from rl.data.summaries import SELECTION
from rl.lab.transfer.fine_tuning import fine_tune
from rl.lab.transfer.selection import SourceLibrary, choice_points
from rl.learners.base import Fit, Learner
from rl.learners.declarations import Takes
from rl.learners.goal import Goal
from rl.learners.source import Source


@runtime_checkable
class ChoosesSources(Protocol):
    """A learner that chooses among the sources by itself, while it trains."""

    def with_sources(self, library: SourceLibrary) -> Learner:
        """The learner that transfers from these."""


def transferring(learner: Learner, library: SourceLibrary) -> Learner:
    """The learner, made to start from the library's sources."""
    if isinstance(learner, ChoosesSources):
        return learner.with_sources(library)
    return FineTuning(learner, library)


@dataclass(frozen=True)
class FineTuning(Learner):
    """It chooses the source that best explains the batch, and trains that one's networks on."""

    takes = ~Takes(0)  # the learner inside has been checked

    learner: Learner
    library: SourceLibrary

    def fit(self, source: Source, goal: Goal) -> Fit:
        library = self.library
        problem = source.problem(goal)
        counts = choice_points(len(problem.batch))
        errors = [library.errors(problem.batch.take(np.s_[:count]), goal.gamma) for count in counts]
        chosen = library.families[library.choice(errors[-1])]
        learner = self.learner.with_q_values()
        fit = fine_tune(learner, problem, chosen, library.episodes)
        selections = library.table(list(zip(counts, errors, strict=True)))
        unread = self.learner.keys_unread_by([learner])
        return fit._replace(unread=unread, tables={SELECTION: selections})
