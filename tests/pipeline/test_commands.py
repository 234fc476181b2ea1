"""The real commands, in processes of their own."""

import os
import shutil
import signal
import subprocess
import sys
import time
from glob import glob
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import pytest

from rl.planning.job import STAGES
from rl.planning.planner import plan_jobs
from rl.stages.entry import execute
from tests.support import ROOT, TOYS, run_pipeline

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]

BRL = (sys.executable, "-m", "rl.cli", "run", "experiment=smoke")
# Where the subject is how jobs are run, each job does as little as it can.
QUICK = "collect.exploration=random", "render.episodes=0", "learner.heads=3", "budgets=[0.5]"
FRONTIER = Path("results/smoke/frontier.csv")


def call(*command, succeeds=True, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=500, **options)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout + done.stderr


def stages_in(output):
    return {stage for stage in STAGES if f"[{stage} " in output}


def rules_in(output):
    return {stage for stage in STAGES if f"rule {stage}:" in output}


def test_snakemake_in_a_checkout_redoes_only_what_a_change_reaches():
    shutil.copy(ROOT / "Snakefile", ".")
    for name in "workflow", "profiles":
        shutil.copytree(ROOT / name, name)

    def snakemake(*options, overrides="", **more):
        config = f"overrides=experiment=smoke {' '.join(QUICK)} {overrides}"
        return call(
            sys.executable, "-m", "snakemake", "--cores", "8", *options, "--config", config, **more
        )

    run_pipeline(*QUICK)
    first = FRONTIER.read_bytes()
    assert "Nothing to be done" in snakemake()
    changed = snakemake(overrides="budgets=[0.25, 0.5]")
    assert stages_in(changed) == {"evaluate", "render", "analyze"}
    assert FRONTIER.read_bytes() != first
    assert rules_in(snakemake("--dry-run")) == {"analyze"}
    assert stages_in(snakemake("-R", "evaluate")) == {"evaluate", "analyze"}
    assert FRONTIER.read_bytes() == first
    refusal = snakemake(overrides="colect.episodes=9", succeeds=False)
    assert "Did you mean collect.episodes" in refusal
    assert "Traceback" not in refusal


def test_kills_in_every_stage_and_the_core_count_leave_the_numbers_alone(folder):
    settings = "render.episodes=0", "collect.rounds=4", "learner.updates=1000"
    run_pipeline(*settings)
    expected = FRONTIER.read_bytes()
    shutil.rmtree("results")
    kill_after_a_round(subprocess.Popen([*BRL, *settings, "--cores", "1"], start_new_session=True))
    graph = plan_jobs(["experiment=smoke", *settings])
    assert {job.stage for job in graph.jobs.values()} == set(STAGES)
    for job in graph.jobs.values():
        if job.stage != "collect":
            kill_before_its_marker(job)
        if job.stage != "analyze":
            execute(job, work_of(job), threads=1)
    output = call(*BRL, *settings, "--cores", "8")
    assert FRONTIER.read_bytes() == expected
    assert stages_in(output) == {"analyze"}
    assert output.count(" exact") >= 10
    assert "rule " not in output
    assert "rule analyze:" in Path("results/cache/snakemake.log").read_text()
    assert f"Report: {folder.resolve()}/results/smoke/report.html" in output
    assert (
        "resuming after round" in next(Path("results/cache/jobs").glob("collect*.log")).read_text()
    )


def kill_after_a_round(process):
    """Kill the command, its Snakemake and its job once a round of collecting has been stored."""
    deadline = time.monotonic() + 200
    while process.poll() is None and time.monotonic() < deadline:
        # Unlike Path.glob, this passes over a folder that a finishing job removes meanwhile.
        if glob("results/cache/scratch/*/round*"):
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return
        time.sleep(0.01)
    process.kill()
    pytest.fail("no round was ever stored")


def work_of(job):
    return import_module(f"rl.stages.{job.stage}").run


def kill_before_its_marker(job):
    """Run a job in a fork, which is killed when it has left the most behind."""

    def work_and_die(stage_call):
        work_of(job)(stage_call)
        os.kill(os.getpid(), signal.SIGKILL)

    process = get_context("fork").Process(target=execute, args=(job, work_and_die, 1))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert not job.marker.exists()


def test_an_environment_that_raises_mid_run_gives_a_short_message():
    broken = "env=gym", f"env.id={TOYS}:Gamble", "env.kwargs={steps:10,flaw:raises_late}"
    output = call(*BRL, *broken, "collect.episodes=5000", succeeds=False)
    assert "error: The environment's step raised RuntimeError: the valve is stuck" in output
    assert "(in collect;" in output
    assert "Traceback" not in output
    assert len([line for line in output.splitlines() if "% done" not in line]) < 10


def test_jobs_submitted_to_a_cluster_state_their_needs_and_give_the_same_numbers(folder):
    settings = *QUICK, "name=far away"
    expected = (run_pipeline(*settings)[0] / "frontier.csv").read_bytes()
    shutil.rmtree("results")
    Path("submit").write_text('echo "$1 $2 $3 $4" >> submitted; sh "$5" > /dev/null 2>&1 & echo $!')
    Path("cluster").mkdir()
    Path("cluster/config.yaml").write_text(
        "executor: cluster-generic\njobs: 4\nseconds-between-status-checks: 1\n"
        "cluster-generic-submit-cmd: sh submit {rule} {threads} {resources.mem_mb} "
        "{resources.runtime}"
    )
    call(*BRL, *settings, "--profile", "cluster")
    assert Path("results/far away/frontier.csv").read_bytes() == expected
    submitted = [line.split() for line in Path("submitted").read_text().splitlines()]
    assert sorted(rule for rule, *_ in submitted) == sorted(STAGES)
    assert all(int(memory) > 1000 and int(minutes) >= 15 for *_, memory, minutes in submitted)


def test_a_dry_run_lists_jobs_and_writes_no_results():
    output = call(*BRL, "--dry-run", "--cores", "2", "seed=0,1")
    assert rules_in(output) == set(STAGES)
    assert not Path("results").exists()


def test_a_stage_runs_by_hand_with_multirun_and_fills_the_same_cache():
    stage = sys.executable, "-m", "rl.stages.fit"
    sweep = "learner=bftq,mftq", "learner.updates=99", "collect.exploration=random"
    output = call(*stage, "--multirun", "experiment=smoke", *sweep)
    assert output.count("[collect ") == 1
    assert len(list(Path("results/cache/fit").glob("*/done"))) == 2
    assert [path.name for path in Path().iterdir()] == ["results"]
    planned = call(*BRL, "-n", *sweep)
    assert "rule calibrate:" in planned
    assert "rule fit:" not in planned
    assert "no setting 'learner.updatez'" in call(*stage, "learner.updatez=1", succeeds=False)
