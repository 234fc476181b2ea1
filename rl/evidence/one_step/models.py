"""The models that evidence from one-step logs needs, which are fitted once, as logs are split."""

from collections.abc import Iterable
from functools import partial

from rl.data.risk import Risk
from rl.data.task import Task
from rl.data.transitions import FurtherRows, Transitions
from rl.evidence.one_step.exact_bounds import exact_bound_for
from rl.evidence.one_step.further import tallied
from rl.evidence.one_step.weighting import WeightedRows
from rl.families.base import Family
from rl.families.outcomes import outcomes_of
from rl.families.totals import under_limit
from rl.logs.splitting import Splits
from rl.models.tabular.models import LogModels, OutOfFold
from rl.types import Array


def is_tabular(task: Task) -> bool:
    """Whether each episode is one choice, on observations that linear models and trees can read."""
    return task.one_step and not (task.actions.continuous or task.layout.images)


def models_for(splits: Splits, risk: Risk, further: FurtherRows | None = None) -> LogModels | None:
    if not is_tabular(task := splits.training.task):
        return None
    from rl.models.tabular.fitting import fit_for_a_policy, fit_for_logs

    bounded = partial(under_limit, task.under(risk))
    training, held_out = map(bounded, splits[:2])
    if not further:
        return fit_for_logs(training, held_out)
    judge, dial = (each.models for each in fit_for_a_policy(training))

    def ranking(rows: WeightedRows) -> Array:
        if dial is judge:
            return rows.cautious
        return dial.outcomes(rows.batch.task, rows.batch.observation)[1]

    rows = WeightedRows.of(judge, held_out)
    tallies = tallied(rows, map(bounded, further()), ranking, len(training))
    return LogModels(judge, dial, tallies=tallies)


def models_for_new_logs(
    sample: Transitions, further: Iterable[Transitions], task: Task, family: Family | None
) -> LogModels:
    """Those for judging a finished policy, or else a rule, on a large table."""
    bounded = partial(under_limit, task)
    rows = WeightedRows.cross_fitted(bounded(sample))

    def ranking(rows: WeightedRows) -> Array:
        own = outcomes_of(family, rows.batch.observation) if family else None
        return own.cautious if own else rows.cautious

    tallies = tallied(rows, map(bounded, further), ranking, len(rows))
    unseen = OutOfFold(rows.predicted, rows.probabilities, rows.cautious)
    return LogModels(rows.models, None, out_of_fold=unseen, tallies=tallies)


def for_the_dial(models: LogModels, training: Transitions, has_incumbent: bool) -> LogModels:
    """Only an exact bound needs a dial that is kept from the held-out rows.

    So does a comparison with an incumbent, which is tuned on the others.
    """
    is_apart = has_incumbent or not models.plan or exact_bound_for(training, models.evidence)
    return models if is_apart else models._replace(dial=None)
