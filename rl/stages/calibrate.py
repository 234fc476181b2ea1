"""Measure each knob setting on fresh episodes, and store the finished policy."""

from functools import partial

import numpy as np

from rl.data.checkpoints import Checkpoints
from rl.data.files import read_record, write_record
from rl.data.summaries import POLICY, SUMMARY, Calibrated, Collected
from rl.evaluation.calibration import Calibrate, calibrate
from rl.evaluation.episodes import Meter
from rl.kinds import Array
from rl.ops.seeds import derive
from rl.planning.job import Job
from rl.policy.players import at_setting
from rl.policy.policy import Policy
from rl.policy.runner import Runner
from rl.policy.storage import load_family, save_policy
from rl.progress import Progress
from rl.stages.entry import main


def run(job: Job, threads: int) -> None:
    env, settings = job.choice("env"), job.section("calibrate", Calibrate)
    gamma, gamma_c, seed = (job.settings[key] for key in ("gamma", "gamma_c", "seed"))
    family = load_family(job.input("fit"))
    data = read_record(job.input("collect") / SUMMARY, Collected)
    episodes = settings.total(data.episodes, data.transitions / data.episodes, env.batched)
    steps = []
    with Runner(env, threads) as runner:
        progress = Progress("episodes", episodes)
        meter = Meter(runner, gamma, gamma_c, Checkpoints(job.scratch), progress)

        def play(round_name: str, setting: int, count: int) -> Array:
            name, strategy = f"{round_name} {setting}", partial(at_setting, family, setting)
            totals = meter.measure(name, strategy, count, derive(seed, "calibrate", name))
            steps.append(int(totals["steps"].sum()))
            return np.column_stack([totals["reward"], totals["cost"]])

        labels = [family.label(setting) for setting in range(len(family.knobs))]
        found = calibrate(play, labels, episodes, family.task, settings.confidence, gamma_c)
    save_policy(job.folder / POLICY, Policy(family, found.certificate))
    reward, cost = np.array([totals.mean(axis=0) for totals in found.totals]).T.tolist()
    summary = Calibrated(tuple(cost), tuple(reward), sum(map(len, found.totals)), sum(steps))
    write_record(job.folder / SUMMARY, summary)


if __name__ == "__main__":
    main("calibrate", run)
