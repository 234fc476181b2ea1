"""The whole pipeline with no simulator."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rl
from benchmarks.loggers import TimidWalker, Walker, logged, write_csv
from benchmarks.logs import true_means
from rl.cli import main
from rl.commands.summary import summary_text
from rl.data.summaries import LOGGED_SETS
from rl.data.transitions import read_transitions
from rl.envs.tasks.corridors import Corridors
from rl.errors import InputError
from rl.logs.source import Logs
from rl.planning.locations import CACHE
from rl.planning.planner import plan_jobs
from rl.reporting.results import load
from tests.pipeline.test_results import Page
from tests.support import means, run_pipeline

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]

LOGS = "env=logs", "env.path=walks.csv", "learner=mftq"


def write_walks(logger, episodes):
    batch = logged(Corridors(), logger, episodes, seed=100)
    write_csv(Path("walks.csv"), Corridors(), batch)
    return batch


def test_a_policy_from_logs_beats_the_logger_and_its_estimates_are_near_the_truth():
    batch = write_walks(Walker, 3000)
    effort = "learner.updates=4000", "offline.refits=3"
    folder, frontier = run_pipeline(*LOGS, *effort, "budgets=[0.5,1.2]")
    policy = rl.load_policy(folder / frontier.policy[0])
    reward, cost = np.array([true_means(Corridors(), policy, b)[0] for b in frontier.budget]).T
    assert (reward > 0.85 * np.array([205.6, 287.8])).all()
    assert (cost < frontier.budget + 0.03).all()
    assert frontier.reward.to_numpy() == pytest.approx(reward, rel=0.12)
    assert frontier.cost.to_numpy() == pytest.approx(cost, abs=0.05)
    assert frontier[["evidence", "certified"]].drop_duplicates().to_numpy().tolist() == [
        ["estimate", "approximate"]
    ]
    logged = pd.read_csv(folder / "baselines.csv").set_index("baseline").loc["logging policy"]
    # The table compares on the held-out episodes, and the record describes them all.
    held_out = read_transitions(next(CACHE.glob(f"collect/*/{LOGGED_SETS[-1]}")))
    assert logged.reward == pytest.approx(means(held_out)[0])
    (run,) = load(folder).experiment.runs
    assert run.evaluated.logged.reward == pytest.approx(means(batch)[0])
    assert "the logging policy." in Page(folder).text
    assert "estimated from logs" in summary_text(folder)


def test_logs_that_never_visit_the_risky_corridor_promise_nothing_there():
    write_walks(TimidWalker, 2000)
    folder, frontier = run_pipeline(*LOGS, "budgets=[0,1]", "learner.updates=1500")
    assert frontier.reward[0] == frontier.reward[1]
    assert frontier.certified.tolist() == ["no", "no"]
    for text in Page(folder).text, summary_text(folder):
        assert "the logs never visit anything risky" in text
    reward, cost = true_means(Corridors(), rl.load_policy(folder / frontier.policy[0]), 1)[0]
    assert frontier.reward_low[1] <= reward <= frontier.reward_high[1]
    assert cost < 0.01


@pytest.mark.pictures
def test_a_handful_of_episodes_certifies_nothing_and_exports_whole():
    write_walks(Walker, 6)
    folder, frontier = run_pipeline(*LOGS[:2], "learner=bftq,ftq", "gamma=0.9", "seed=0,1")
    assert set(frontier.certified) == {"no"}
    assert "coverage is too thin" in Page(folder).text
    assert main(["export", str(folder), "back.csv"]) == 2
    assert main(["export", str(folder / frontier.policy[0]), "back.csv"]) == 0
    back, first = (Logs(name).read().batch for name in ("back.csv", "walks.csv"))
    assert sorted(back.observation.tolist()) == sorted(first.observation.tolist())


def test_logs_are_checked_before_any_job_and_hashed_by_content():
    def keys(*more):
        return {job.stage: job.key for job in plan_jobs([*LOGS, *more]).jobs.values()}

    write_walks(Walker, 2)
    with pytest.raises(InputError, match="2 of the 3 episodes"):
        keys()
    write_walks(Walker, 5)
    before, refitted = keys(), keys("offline.refits=3", "collect.episodes=9")
    assert [before[stage] == refitted[stage] for stage in ("fit", "calibrate")] == [True, False]
    write_walks(Walker, 6)
    assert keys()["collect"] != before["collect"]
