"""Whole searches. All but the one that is killed run their jobs in this process, for speed."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pandas as pd
import pytest

from rl.cli import main
from rl.errors import InputError
from rl.planning.launching import Launcher
from rl.planning.planner import plan_jobs
from rl.stages.entry import execute
from tests.pipeline.test_results import Page
from tests.support import TOYS

pytestmark = pytest.mark.usefixtures("folder")

TABLE = (
    *("env=gym", f"env.id={TOYS}:Lever", "env.horizon=1", "env.max_cost=1", "learner=q_table"),
    *("learner.steps=60", "learner.evaluations=6", "learner.evaluation_episodes=1"),
    *("calibrate.episodes=200", "evaluate.episodes=20", "render.episodes=0"),
    "search.fresh_seeds=1",
)


@pytest.fixture
def ran(monkeypatch):
    """The jobs that were run."""
    jobs = []

    def attempt(self, plan, goals=()):
        for job in plan.jobs.values():
            ready = all(needed.marker.exists() for needed in plan.needs(job.key))
            if ready and not job.marker.exists() and (job.stage != "analyze" or not goals):
                jobs.append(job)
                with suppress(InputError):
                    execute(job, import_module(f"rl.stages.{job.stage}").run, 1)
        return 0

    monkeypatch.setattr(Launcher, "attempt", attempt)
    monkeypatch.setattr(Launcher, "run", attempt)
    return jobs


def trials(name="search"):
    return pd.read_csv(f"results/{name}/trials.csv")


@pytest.mark.slow
def test_a_search_killed_halfway_ends_whole_and_repeats_no_trial(ran, capsys):
    command = (
        *("search", "experiment=smoke", "search=tpe"),
        *("search.trials=4", "search.wave=2", "search.fresh_seeds=1", "name=NAME"),
        *(*TABLE, "learner.learning_rate=interval(0.1,1)", "budgets=[1]"),
    )
    process = subprocess.Popen([sys.executable, "-m", "rl.cli", *command], start_new_session=True)
    deadline = time.monotonic() + 300
    while len(list(Path().glob("results/cache/fit/*/done"))) < 3 and time.monotonic() < deadline:
        time.sleep(0.05)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    before = {path: path.stat().st_mtime_ns for path in Path().glob("results/cache/*/*/done")}
    assert not Path("results/NAME/trials.csv").exists()
    assert main(command) == 0
    output = capsys.readouterr().out
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert len(list(Path().glob("results/cache/fit/*/done"))) == 4 + 2
    rows = trials("NAME")
    assert rows.status.tolist() == ["complete"] * 4
    assert rows.objective.is_monotonic_decreasing
    assert f"{rows.trial[0]} won" in output
    fresh = pd.read_csv("results/NAME/fresh/runs.csv")
    assert fresh[["trial", "seed"]].to_numpy().tolist() == [["winner", 1000], ["start", 1000]]
    rerun = plan_jobs(["experiment=results/NAME/winner.yaml"])
    assert [job.stage for job in rerun.jobs.values() if not job.marker.exists()] == ["analyze"]
    assert (
        rerun.analysis.settings["runs"][0]["settings"]["learner"]["learning_rate"]
        == (rows["learner.learning_rate"][0])
    )


@pytest.mark.slow
@pytest.mark.pictures
def test_failures_are_recorded_duplicates_are_not_run_and_nothing_runs_twice(ran):
    space = "env.kwargs.reward=1,3,nan", "learner.learning_rate=0.5,7,0.50"
    command = ["search", *TABLE, *space, "search.trials=9"]
    assert main(command) == 0
    rows = trials()
    assert rows.status.tolist() == ["complete"] * 2 + ["failed"] * 4
    assert rows["env.kwargs.reward"].tolist()[:2] == [3, 1]
    assert rows.reason.str.contains("learning_rate=7 is not allowed").sum() == 3
    assert rows.reason.str.contains("reward at step 1 is NaN").sum() == 1
    for words in "held only 6 different trials", "is NaN", "the winner scores 3":
        assert words in Page(Path("results/search")).text
    ran.clear()
    assert (main(command), ran) == (0, [])


@pytest.mark.slow
def test_a_hopeless_trial_is_pruned_and_stays_so_when_the_search_is_extended(ran):
    space = "env.kwargs.reward=interval(1,9)", "budgets=[1]", "search=random", "search.seed=1"
    assert main(["search", *TABLE, *space, "search.trials=12"]) == 0
    rows = trials().set_index("trial")
    first = rows["env.kwargs.reward"][[f"trial {i}" for i in (1, 2, 3, 4)]]
    second = rows.loc[[f"trial {i}" for i in (5, 6, 7, 8)]]
    assert (second.status == "pruned").equals(second["env.kwargs.reward"] < first.quantile(0.25))
    pruned = rows[rows.status == "pruned"]
    assert len(pruned)
    assert pruned.reason.str.startswith("after 20 steps").all()
    ran.clear()
    assert main(["search", *TABLE, *space, "search.trials=13"]) == 0
    assert {job.label for job in ran if job.stage == "fit"} <= {
        "trial 13 seed=0",
        "winner seed=1000",
    }
    assert trials().set_index("trial").status[rows.index].equals(rows.status)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("learner.learning_rate=7,8 budgets=[1]", "No trial gave a result. learner.learning_rate"),
        ("gamma=0.5,1 objective=fitness", "needs solved="),
        ("gamma=0.5,1 objective=consistency", "needs several seeds"),
        ("gamma=0.5,1 objective=best", "objective='best' is not allowed"),
    ],
)
def test_a_search_that_cannot_work_says_why(more, message, ran, capsys):
    assert main(["search", *TABLE, *more.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
def test_a_trial_whose_job_was_stopped_from_outside_runs_again(ran, monkeypatch):
    command = ["search", *TABLE, "learner.learning_rate=0.5,0.6", "budgets=[1]", "search.trials=2"]

    def stopped(self, plan, goals):
        for job in plan.jobs.values():
            job.save()
            job.log.touch()

    with monkeypatch.context() as patched:
        patched.setattr(Launcher, "attempt", stopped)
        assert main(command) == 2
    assert main(command) == 0
    assert trials().status.tolist() == ["complete"] * 2
