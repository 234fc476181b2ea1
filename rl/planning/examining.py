"""The one examination of a run's simulator, which comes before any training."""

import logging
from contextlib import closing
from math import inf

from rl.data.findings import Findings
from rl.envs.base import Environment
from rl.evidence.assumptions import UNCERTIFIABLE, told
from rl.rollouts.allowances import steps_to_examine

log = logging.getLogger(__name__)


def examine(source: object, max_steps: int | None, most_steps: int | None = None) -> Findings:
    """A simulator's findings, which are logged, and which the run keeps. Logs have none."""
    if not isinstance(source, Environment):
        return Findings()
    steps = min(steps_to_examine(max_steps), most_steps or inf)
    with closing(source.open()) as simulator:
        findings = simulator.examine(max_steps is not None, None, steps)
    for finding in findings.each:
        if finding.fault in UNCERTIFIABLE:
            log.warning("warning: %s", told(finding))
        else:
            log.info("%s", told(finding))
    return findings


def notes_on(findings: Findings) -> list[str]:
    """What `examine` logs below the level of a warning."""
    return [told(finding) for finding in findings.each if finding.fault not in UNCERTIFIABLE]
