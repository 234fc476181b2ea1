"""Which jobs a change reaches."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from rl.planning.planner import plan_jobs
from tests.support import ROOT, TOYS

pytestmark = pytest.mark.usefixtures("folder")

MEASURING = {"evaluate", "render", "analyze"}
FITTING = {"fit", "calibrate"} | MEASURING
EVERYTHING = {"collect", "fit_autoencoder"} | FITTING


def keys(*overrides):
    return {job.stage: job.key for job in plan_jobs(["learner=bftq", *overrides]).jobs.values()}


def changed(before, after):
    return {stage for stage in before if before[stage] != after[stage]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "stages"),
    [
        ("workers=1", set()),
        ("gamma=1.0", set()),
        ("name=other", {"analyze"}),
        ("tensorboard=true", {"analyze"}),
        ("budgets=[0.5]", MEASURING),
        ("evaluate.episodes=5", {"evaluate", "analyze"}),
        ("calibrate.confidence=0.9", {"calibrate"} | MEASURING),
        ("autoencoder.form=plain", {"fit_autoencoder", "evaluate", "analyze"}),
        ("learner.hidden=[8]", FITTING),
        ("learner=ftq", FITTING),
        ("gamma=0.9", FITTING),
        ("features=latent", FITTING),
        ("collect.learner.updates=5", EVERYTHING),
        ("env.noise=0.3", EVERYTHING),
        ("seed=1", EVERYTHING),
    ],
)
def test_a_setting_reaches_only_the_stages_that_depend_on_it(override, stages):
    assert changed(keys(), keys(override)) == stages


def test_a_sweep_shares_upstream_jobs():
    jobs = plan_jobs(["learner=bftq,ftq", "seed=0,1", "budgets=[0],[1]"]).jobs.values()
    counts = Counter(job.stage for job in jobs)
    assert [counts[stage] for stage in ("collect", "fit", "evaluate", "render")] == [2, 4, 8, 4]


def test_fit_waits_for_the_autoencoder_only_to_use_its_encoding():
    fits = [
        job
        for job in plan_jobs(["learner=ftq", "features=raw,latent"]).jobs.values()
        if job.stage == "fit"
    ]
    assert [list(job.inputs) for job in fits] == [["data"], ["fit_autoencoder", "data"]]


@pytest.mark.parametrize("edited", ["world.py", "physics.py", "table.csv"])
def test_the_users_files_count_by_content_even_with_an_older_time_stamp(edited):
    Path("physics.py").write_text("GRAVITY = 9.8\n")
    Path("table.csv").write_text("1,2\n")
    Path("world.py").write_text(
        f"{TOYS.read_text()}\ndef make(table):\n    import physics\n    return Gamble()\n"
    )
    overrides = "env=gym", "env.id=world.py:make", "env.kwargs.table=table.csv"
    before = keys(*overrides)
    os.utime(edited, (0, 0))
    assert keys(*overrides) == before
    Path(edited).write_text(Path(edited).read_text() + "# edited\n")
    os.utime(edited, (0, 0))
    assert changed(before, keys(*overrides)) == EVERYTHING


@pytest.mark.slow
def test_our_code_counts_only_for_the_stages_that_run_it():
    for name in "rl", "conf":
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    code = """
import json, sys
from rl.planning.planner import plan_jobs
for path in ["", *sys.argv[1:]]:
    if path:
        print("", file=open(path, "a"), flush=True)
    print(json.dumps({job.stage: job.key for job in plan_jobs(["learner=mftq"]).jobs.values()}))
"""
    reach = {
        "rl/reporting/figures/plots.py": {"analyze"},
        "rl/reporting/page/report.html": {"analyze"},
        "rl/lab/reports/ranking.html": {"analyze"},
        "rl/reporting/behaviour/floor_plans.py": {"render", "analyze"},
        "rl/evidence/simulator/race.py": {"calibrate"} | MEASURING,
        "rl/envs/tasks/slot_filling.py": set(),
        "rl/envs/tasks/corridors.py": EVERYTHING,
        "rl/models/compiled/regression.py": EVERYTHING,
    }
    printed = subprocess.check_output([sys.executable, "-c", code, *reach], text=True)
    plans = [json.loads(line) for line in printed.splitlines()]
    assert plans[0] == keys("learner=mftq")
    assert dict(zip(reach, map(changed, plans, plans[1:]), strict=True)) == reach
