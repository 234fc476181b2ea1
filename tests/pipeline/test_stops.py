"""Signals and crashes, with the real command."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from rl.cli import main
from rl.planning.launching import _environment, _run
from tests.pipeline.test_commands import call
from tests.support import TOYS

pytestmark = pytest.mark.usefixtures("folder")

BRL = sys.executable, "-m", "rl.cli"
RANDOM = "experiment=smoke", "collect.exploration=random", "learner=mftq"


def running_here():
    return [
        each
        for each in psutil.process_iter(["cwd", "status", "cmdline"])
        if each.info["cwd"] == os.getcwd()
        and each.info["status"] != psutil.STATUS_ZOMBIE
        and re.search("snakemake|rl.stages", " ".join(each.info["cmdline"] or ()))
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_a_signal_during_a_jobs_imports_stops_everything_quietly(send, number):
    process = subprocess.Popen(
        [*BRL, "run", *RANDOM], start_new_session=True, stderr=subprocess.PIPE, text=True
    )
    while not any("rl.stages" in each.info["cmdline"] for each in running_here()):
        assert process.poll() is None
        time.sleep(0.05)
    send(process.pid, number)
    said = process.communicate(timeout=60)[1]
    assert process.returncode == 128 + number
    jobs, outlook, *rest = said.splitlines()
    assert (jobs[:7], outlook[:19]) == ("Running", "This may take about")
    assert rest == ["", "Stopped. The same command goes on from here."]
    assert running_here() == []


@pytest.mark.slow
def test_an_abort_is_named_and_can_count_at_the_greatest_cost():
    from rl.data.transitions import read_transitions
    from rl.planning.planner import plan_jobs

    def collect(*more, **options):
        settings = "env=gym", f"env.id={TOYS}:Unreliable", "env.kwargs={how:aborts,odds:97}"
        (job,) = plan_jobs([*RANDOM, *settings, *more], last="collect").jobs.values()
        job.save()
        call(sys.executable, "-m", "rl.stages", "collect", "--job", job.file, **options)
        return job

    reason = collect(succeeds=False).failure.read_text()
    assert int(re.search(r"SIGABRT, at step 2 of the episode with seed (\d+)", reason)[1]) % 97 == 0
    job = collect("env.max_cost=7", "env.on_failure=max_cost")
    batch = read_transitions(job.folder / "transitions.parquet")
    assert (batch.episodes, batch.totals(batch.cost).max()) == (200, pytest.approx(7))


def test_a_profile_in_the_environment_does_not_reach_snakemake(monkeypatch, tmp_path):
    monkeypatch.setenv("SNAKEMAKE_PROFILE", "cluster")
    command = ["sh", "-c", 'test -z "$SNAKEMAKE_PROFILE"']
    assert _run(command, _environment(tmp_path), local=True) == 0


@pytest.mark.slow
def test_inspect_works_in_an_ascii_locale():
    rows = (f"{i},{i},café{i % 2},1,0" for i in range(9))
    Path("t.csv").write_text("\n".join(["episode,x,action,reward,cost", *rows]), encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert "caf\\xe91" in call(*BRL, "inspect", "t.csv", env=os.environ | ascii_only)


def test_running_out_of_memory_is_a_message(monkeypatch, capsys):
    monkeypatch.setattr("rl.logs.source.Logs.read_or_sample", lambda _: bytearray(2**60))
    assert main(["inspect", "t.csv"]) == 2
    assert "not enough memory" in capsys.readouterr().err
