"""Which kind of evidence a log gives."""

from rl.data.context import Context
from rl.data.task import Task
from rl.evidence.logs import LogEvidence
from rl.evidence.one_step.evidence import OneStepEvidence
from rl.evidence.sequential.evidence import SequentialEvidence
from rl.evidence.simulator.episodes import LastRound
from rl.logs.settings import Offline
from rl.logs.splitting import Splits

# Logs go to the first kind that suits their task.
LOG_KINDS: tuple[type[LogEvidence], ...] = (SequentialEvidence, OneStepEvidence)


def log_evidence(
    task: Task,
    logs: Splits,
    context: Context,
    offline: Offline | None = None,
    last_round: LastRound | None = None,
) -> LogEvidence:
    """The evidence that these logs give for policies of this task."""
    kind = next(kind for kind in LOG_KINDS if kind.suits(logs.held_out.task))
    return kind(task, context, logs, offline or Offline(), last_round or LastRound())
