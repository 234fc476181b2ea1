"""Say whether new logs still look like a policy's training data. Exits with 1 if they don't."""

import argparse
from math import isnan

from rl.commands.inspect import read_logs
from rl.data.summaries import REFERENCE
from rl.data.transitions import read_transitions
from rl.errors import InputError

EXAMPLES = """
  brl drift results/pumps/policies/auto/seed0 march.csv env.cost_key=leak
"""
ADVICE = "The policy's certificate may no longer hold: collect or log again, and rerun."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", metavar="POLICY", help="a policy folder")
    parser.add_argument("logs", metavar="LOGS", help="anything that env.path takes")
    parser.add_argument("--false-alarm-rate", type=float, default=0.01, help="default: 0.01")


def main(arguments: argparse.Namespace) -> int:
    from rl.evaluation.diagnostics.drift import findings
    from rl.logs.matching import Unseen, in_terms_of
    from rl.nets.autoencoder import load_autoencoder
    from rl.policy.storage import policy_folder

    folder, rate = policy_folder(arguments.policy), arguments.false_alarm_rate
    if not 0 < rate < 1:
        raise InputError(f"--false-alarm-rate is {rate:g}. It must be between 0 and 1.")
    if not (folder / REFERENCE).exists():
        raise InputError(
            f"{folder} has no {REFERENCE} to compare with. Only the fitted learners' policies do."
        )
    reference = read_transitions(folder / REFERENCE)
    logs = read_logs(arguments.logs, arguments.overrides).batch
    try:
        found = findings(load_autoencoder(folder), reference, in_terms_of(reference.task, logs))
    except Unseen as novelty:
        print(f"Drift. {novelty} {ADVICE}")
        return 1
    print(f"{logs.episodes:,} episodes, against {reference.episodes:,} held out from training:")
    for what, value, usual, chance in found:
        verdict = f"differs (p = {chance:.1g})" if chance < rate else "alike"
        if not isnan(usual):
            print(f"  {what:<34} {value:.3g}, against {usual:.3g}: {verdict}")
    drifted = any(finding.chance < rate for finding in found)
    print(
        f"Drift: these logs do not look like the training data. {ADVICE}"
        if drifted
        else "No drift found: these logs look like the training data."
    )
    print(f"The false-alarm rate is at most {100 * rate:g}%.")
    return int(drifted)
