"""Measure each knob setting on episodes that it did not learn from, and store the policy."""

from functools import partial

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.files import read_record, write_record
from rl.data.summaries import CALIBRATION_SET, COLLECTED, POLICY, SUMMARY, Calibrated, Collected
from rl.data.transitions import read_transitions
from rl.evaluation.calibration import Calibrate, calibrate
from rl.evaluation.episodes import Meter
from rl.evaluation.estimates import estimated_certificate
from rl.evaluation.fitted_q import Evaluator, affordable
from rl.kinds import Array
from rl.ops.seeds import derive
from rl.planning.job import Job
from rl.policy.dial import Certificate
from rl.policy.families import ValueFamily
from rl.policy.players import at_setting
from rl.policy.policy import Policy
from rl.policy.runner import Runner
from rl.policy.storage import load_family, save_policy
from rl.policy.team import Family, joined
from rl.progress import Progress
from rl.stages.entry import main

EPISODES_WITHOUT_COST = 100  # for each setting, where there is nothing to bound


def run(job: Job, threads: int) -> None:
    family = joined([load_family(folder) for folder in job.all_inputs("fit")])
    labels = [family.label(setting) for setting in range(len(family.knobs))]
    certificate, summary = (
        _from_logs(job, family, labels)
        if family.task.logged and isinstance(family, ValueFamily)
        else _by_simulation(job, family, labels, threads)
    )
    save_policy(job.folder / POLICY, Policy(family, certificate))
    write_record(job.folder / SUMMARY, summary)


def _by_simulation(
    job: Job, family: Family, labels: list[str], threads: int
) -> tuple[Certificate, Calibrated]:
    env, settings = job.choice("env"), job.section("calibrate", Calibrate)
    gamma, gamma_c, seed = (job.settings[key] for key in ("gamma", "gamma_c", "seed"))
    data = read_record(job.input("data") / COLLECTED, Collected)
    episodes = settings.total(data.episodes, data.transitions / data.episodes, env.batched)
    if family.task.max_cost == 0 and not settings.episodes:
        episodes = min(episodes, EPISODES_WITHOUT_COST * len(labels))
    steps = []
    with Runner(env, threads) as runner:
        progress = Progress("episodes", episodes)
        meter = Meter(runner, gamma, gamma_c, Checkpoints(job.scratch), progress)

        def play(round_name: str, setting: int, count: int) -> Array:
            name, strategy = f"{round_name} {setting}", partial(at_setting, family, setting)
            totals = meter.measure(name, strategy, count, derive(seed, "calibrate", name))
            steps.append(int(totals["steps"].sum()))
            return np.column_stack([totals["reward"], totals["cost"]])

        found = calibrate(play, labels, episodes, family.task, settings.confidence, gamma_c)
    reward, cost = np.array([totals.mean(axis=0) for totals in found.totals]).T.tolist()
    played = sum(map(len, found.totals))
    return found.certificate, Calibrated(tuple(cost), tuple(reward), played, sum(steps))


def _from_logs(job: Job, family: ValueFamily, labels: list[str]) -> tuple[Certificate, Calibrated]:
    gamma, gamma_c, seed = (job.settings[key] for key in ("gamma", "gamma_c", "seed"))
    batch = affordable(read_transitions(job.input("data") / CALIBRATION_SET), family.heads)
    evaluator = Evaluator(family, batch, job.settings["updates"])
    estimates = evaluator.estimates(
        evaluator.setting_starts(),
        (gamma, gamma_c),
        job.settings["refits"],
        derive(seed, "calibrate"),
        Checkpoints(job.scratch),
    )
    costs, confidence = batch.totals(batch.cost, gamma_c), job.settings["confidence"]
    certificate = estimated_certificate(estimates, labels, costs, confidence, gamma_c)
    reward, cost = estimates.mean(axis=0).T.tolist()
    return certificate, Calibrated(tuple(cost), tuple(reward), batch.episodes, len(batch))


if __name__ == "__main__":
    main("calibrate", run)
