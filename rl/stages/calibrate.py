"""Certify a dial for the fitted family, and store the policy."""

from rl.data.files import read_record, write_record
from rl.data.summaries import COLLECTED, LOGGED_SETS, POLICY, REFERENCE, SUMMARY, Collected
from rl.data.transitions import read_transitions, reference_from, write_transitions
from rl.evaluation.certificate.calibration import Calibrate
from rl.logs.splitting import Splits
from rl.planning.job import Job
from rl.policy.families.controllers import joined
from rl.policy.storage import load_family, save_policy
from rl.stages.entry import main
from rl.steps.calibrate import calibrate, calibrate_on_logs


def run(job: Job, threads: int) -> None:
    family = joined([load_family(folder) for folder in job.all_inputs("fit")])
    settings, context = job.section("calibrate", Calibrate), job.context(threads)
    if "env" not in job.settings:
        splits = Splits(*(read_transitions(job.input("data") / name) for name in LOGGED_SETS))
        policy, summary = calibrate_on_logs(family, splits, settings.confidence, context)
        if family.task.one_step:
            write_transitions(job.folder / POLICY / REFERENCE, reference_from(splits.held_out))
    else:
        data = read_record(job.input("data") / COLLECTED, Collected)
        policy, summary = calibrate(family, job.choice("env"), settings, data, context)
    save_policy(job.folder / POLICY, policy)
    write_record(job.folder / SUMMARY, summary)


if __name__ == "__main__":
    main("calibrate")
