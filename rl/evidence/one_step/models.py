"""The models that evidence from one-step logs needs, which are fitted once, as logs are split."""

from rl.data.risk import Risk
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.evidence.one_step.exact_bounds import exact_bound_for
from rl.families.totals import under_limit
from rl.logs.splitting import Splits
from rl.models.tabular.models import LogModels


def is_tabular(task: Task) -> bool:
    """Whether each episode is one choice, on observations that linear models and trees can read."""
    return task.one_step and not (task.actions.continuous or task.layout.images)


def models_for(splits: Splits, risk: Risk) -> LogModels | None:
    if not is_tabular(task := splits.training.task):
        return None
    from rl.models.tabular.fitting import fit_for_logs

    return fit_for_logs(*(under_limit(task.under(risk), batch) for batch in splits[:2]))


def for_the_dial(models: LogModels, training: Transitions, has_incumbent: bool) -> LogModels:
    """Only an exact bound needs a dial that is kept from the held-out rows.

    So does a comparison with an incumbent, which is tuned on the others.
    """
    is_apart = has_incumbent or exact_bound_for(training, models.evidence)
    return models if is_apart else models._replace(dial=None)
