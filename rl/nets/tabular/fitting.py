"""Fitting all the models of one-step logs. Importing this imports scikit-learn, which is slow."""

from typing import NamedTuple

import numpy as np

from rl.data.transitions import Transitions
from rl.nets.tabular.folds import Rows
from rl.nets.tabular.inputs import Encoding
from rl.nets.tabular.models import SUPPORT, OutcomeModels
from rl.nets.tabular.outcomes import fit_costs, fit_rewards
from rl.nets.tabular.propensities import fit_logging_policy
from rl.types import Array

MAX_PREDICTIONS = 2**24  # rows times actions; more rows than that are not used
LEAST_ROWS = 10  # an action with fewer is never chosen for its reward


class CrossFitted(NamedTuple):
    """The models, and what they predict for each row from the folds that left that row out."""

    models: OutcomeModels
    outcomes: Array
    probabilities: Array


def fit_models(batch: Transitions, trees: bool = True, support: float = SUPPORT) -> CrossFitted:
    """Models of the first rows of a batch, whose order must be random."""
    task = batch.task
    batch = batch.take(np.s_[: MAX_PREDICTIONS // len(task.actions)])
    encoding = Encoding.fitted(task.layout, batch.observation)
    rows = Rows(
        task.layout, encoding(batch.observation), batch.action, len(task.actions), batch.unit
    )
    logging, probabilities = fit_logging_policy(rows, batch, support)
    propensity = batch.propensity if logging.as_stated else rows.own(probabilities)
    assert propensity is not None
    each = [fit_rewards(rows, batch.reward.astype(float), probabilities, propensity, trees)]
    each += [fit_costs(rows, cost, task.prices, trees) for cost in batch.cost.T.astype(float)]
    (rewards, *costs), outcomes = zip(*each, strict=True)
    tried = rows.counts >= min(LEAST_ROWS, rows.counts.max())
    models = OutcomeModels(encoding, rewards, tuple(costs), logging, tried)
    return CrossFitted(models, np.dstack(outcomes), probabilities)
