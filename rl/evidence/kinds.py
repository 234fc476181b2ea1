"""Which kind of evidence a source gives."""

from rl.data.context import Context
from rl.data.task import Task
from rl.envs.base import Environment
from rl.evidence.base import Evidence
from rl.evidence.log_kinds import log_evidence
from rl.evidence.simulator.episodes import Evaluate, LastRound
from rl.evidence.simulator.evidence import SimulatorEvidence
from rl.logs.settings import Offline
from rl.logs.splitting import Splits


def evidence_for(
    task: Task,
    source: Environment | Splits,
    context: Context,
    offline: Offline | None = None,
    evaluate: Evaluate | None = None,
    last_round: LastRound | None = None,
) -> Evidence:
    """The evidence for policies of this task."""
    if isinstance(source, Environment):
        return SimulatorEvidence(task, context, source, evaluate or Evaluate(), last_round)
    return log_evidence(task, source, context, offline, last_round)
