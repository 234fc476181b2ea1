"""The models that evidence from one-step logs needs, which are fitted once, as logs are split."""

from rl.data.risk import Risk
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.nets.tabular.models import OutcomeModels
from rl.policy.totals import under_limit


def is_tabular(task: Task) -> bool:
    """Whether each episode is one choice, on observations that linear models and trees can read."""
    return task.one_step and not (task.actions.continuous or task.layout.images)


def models_for(training: Transitions, risk: Risk) -> OutcomeModels | None:
    if not is_tabular(training.task):
        return None
    from rl.nets.tabular.fitting import fit_models

    return fit_models(under_limit(training.task.under(risk), training)).models
