"""Which kind of evidence a source gives."""

from rl.data.context import Context
from rl.data.task import Task
from rl.envs.base import Environment
from rl.evidence.base import Evidence
from rl.evidence.continuous import ContinuousEvidence
from rl.evidence.logs import LogEvidence
from rl.evidence.one_step.evidence import OneStepEvidence
from rl.evidence.sequential.evidence import SequentialEvidence
from rl.evidence.simulator.episodes import Evaluate
from rl.evidence.simulator.evidence import SimulatorEvidence
from rl.logs.settings import Offline
from rl.logs.splitting import Splits

# Logs go to the first kind that suits their task.
LOG_KINDS: tuple[type[LogEvidence], ...] = (ContinuousEvidence, OneStepEvidence, SequentialEvidence)


def evidence_for(
    task: Task,
    source: Environment | Splits,
    context: Context,
    offline: Offline | None = None,
    evaluate: Evaluate | None = None,
) -> Evidence:
    """The evidence for policies of this task."""
    if isinstance(source, Environment):
        return SimulatorEvidence(task, context, source, evaluate or Evaluate())
    return log_evidence(task, source, context, offline)


def log_evidence(
    task: Task, logs: Splits, context: Context, offline: Offline | None = None
) -> LogEvidence:
    kind = next(kind for kind in LOG_KINDS if kind.suits(logs.held_out.task))
    return kind(task, context, logs, offline or Offline())
