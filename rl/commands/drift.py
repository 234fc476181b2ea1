"""Say whether new logs still look like a policy's training data. Exits with 1 if they don't."""

import argparse
import re
from math import isnan
from typing import TYPE_CHECKING

from rl.commands.inspect import logs_at, observations_at
from rl.data.summaries import REFERENCE
from rl.data.transitions import Transitions, read_transitions
from rl.data.words import folded
from rl.errors import InputError, Unseen

if TYPE_CHECKING:
    from rl.deploy.policy import Policy
    from rl.evidence.drift.findings import Finding

EXAMPLES = """
  brl drift results/pumps/policies/auto/seed0 march.csv env.cost_key=leak
  brl drift results/mail/policies/auto/seed0 customers.csv      observations alone
"""
MAX_SHOWN = 20
ADVICE = "The policy's certificate may no longer hold: collect or log again, and rerun."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", metavar="POLICY", help="a policy folder")
    parser.add_argument("logs", metavar="LOGS", help="logs, or a table of observations")
    parser.add_argument("--false-alarm-rate", type=float, default=0.01, help="default: 0.01")


def main(arguments: argparse.Namespace) -> int:
    from rl.deploy.storage import policy_folder, read_policy

    folder, rate = policy_folder(arguments.policy), arguments.false_alarm_rate
    if not 0 < rate < 1:
        raise InputError(f"--false-alarm-rate is {rate:g}. It must be between 0 and 1.")
    if not (folder / REFERENCE).exists():
        raise InputError(
            f"{folder} has no {REFERENCE} to compare with. Only the fitted learners' policies do."
        )
    reference = read_transitions(folder / REFERENCE)
    try:
        found, counts = _findings(arguments, read_policy(folder), reference)
    except Unseen as novelty:
        print(f"Drift. {novelty} {ADVICE}")
        return 1
    print(f"{counts} held out from training:")
    if len(found) > MAX_SHOWN:
        found = sorted(found, key=lambda finding: finding.p_value)[:MAX_SHOWN]
    for what, value, usual, p_value in found:
        verdict = f"differs (p = {p_value:.1g})" if p_value < rate else "alike"
        if not isnan(usual):
            print(f"  {what:<34} {value:.3g}, against {usual:.3g}: {verdict}")
    drifted = any(finding.p_value < rate for finding in found)
    print(
        f"Drift: these logs do not look like the training data. {ADVICE}"
        if drifted
        else "No drift found: these logs look like the training data."
    )
    print(f"The false-alarm rate is at most {100 * rate:g}%.")
    return int(drifted)


def _findings(
    arguments: argparse.Namespace, policy: "Policy", reference: Transitions
) -> "tuple[list[Finding], str]":
    """The findings, and a text on how much was compared."""
    from rl.data.context import Context
    from rl.evidence.log_kinds import log_evidence
    from rl.logs.formats.observed import rows_in
    from rl.logs.matching import in_terms_of
    from rl.logs.splitting import Splits

    task, logs = reference.task, logs_at(arguments.logs, arguments.overrides)
    evidence = log_evidence(task, Splits(reference, reference), Context())
    if task.layout.names and logs.is_table():
        cells = observations_at(arguments.logs, arguments.overrides, task.layout)
        needed = {folded(logs.action_key), folded(logs.reward_key)}
        said = any(re.match(r"env\.(action|reward)_key", word) for word in arguments.overrides)
        if not (said or needed <= cells.sheet.names.keys()):
            rows = rows_in(task.layout, cells)
            counts = f"Observations alone: {len(rows):,} rows, against {len(reference):,}"
            return evidence.drift(rows, policy.autoencoder), counts
    batch = in_terms_of(task, logs.read(task).batch)
    counts = f"{batch.episodes:,} episodes, against {reference.episodes:,}"
    return evidence.drift(batch, policy.autoencoder), counts
