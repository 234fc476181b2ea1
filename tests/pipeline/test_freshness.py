"""The cache, when the user's files change before a run or during it."""

import os
import py_compile
import subprocess
import sys
from pathlib import Path

import pytest

from rl.errors import InputError
from rl.planning.planner import plan_jobs
from rl.stages.entry import run_here

pytestmark = pytest.mark.usefixtures("folder")

SHOP = """
from pathlib import Path
from tests.toys import Lever

class Shop(Lever):
    def __init__(self, data=None, diary=None):
        super().__init__(cost=float(Path("fee.txt").read_text()))
        self.diary = diary

    def step(self, action):
        if self.diary:
            with Path(self.diary, "steps.log").open("a") as file:
                file.write("step")
        if Path("edit now").exists():
            Path("edit now").unlink()
            import subprocess
            subprocess.run("cp shop.py old; echo >> shop.py; cat old > shop.py", shell=True)
        return super().step(action)
"""
ENV = "env=gym", "env.id=shop.py:Shop", "collect.episodes=9", "collect.exploration=random"


@pytest.fixture(autouse=True)
def shop(folder):
    Path("shop.py").write_text(SHOP)
    Path("fee.txt").write_text("1")
    Path("data/deep").mkdir(parents=True)
    Path("data/deep/prices").write_text("1")


def plan(*more):
    return plan_jobs([*ENV, "learner=mftq", *more], last="collect")


@pytest.mark.parametrize(
    "change",
    [
        lambda: Path("data/deep/prices").write_text("2"),
        lambda: Path("data/new").touch(),
        lambda: Path("data/deep/prices").rename("data/prices"),
        lambda: Path("fee.txt").write_text("2"),
    ],
)
def test_a_change_in_a_named_folder_or_in_a_file_that_it_reads_is_a_new_job(change):
    before = plan("env.kwargs.data=data").jobs.keys()
    Path("notes.txt").write_text("not an input")
    assert plan("env.kwargs.data=data").jobs.keys() == before
    change()
    assert plan("env.kwargs.data=data").jobs.keys() != before


@pytest.mark.slow
@pytest.mark.parametrize("file", ["shop.py", "fee.txt", "data/deep/prices", "data/new", "edit now"])
def test_a_job_stores_nothing_if_a_file_is_not_as_it_was_hashed(file):
    planned = plan("env.kwargs.data=data")
    with Path(file).open("a") as stream:
        stream.write("\n")
    with pytest.raises(InputError, match="changed during the run"):
        run_here(planned, "collect")
    assert [*Path("results").rglob("done"), *Path("results").rglob("*.safetensors")] == []


def test_touching_a_file_or_writing_its_own_log_stops_no_job():
    Path("diary").mkdir()
    for _ in range(2):
        planned = plan("env.kwargs.diary=diary")
        Path("fee.txt").touch()
        assert run_here(planned, "collect")[0].marker.exists()


@pytest.mark.slow
def test_stale_bytecode_is_not_run():
    Path("gain.py").write_text("GAIN = 1")
    py_compile.compile("gain.py")
    then = Path("gain.py").stat()
    Path("gain.py").write_text("GAIN = 5")
    os.utime("gain.py", ns=(then.st_atime_ns, then.st_mtime_ns))
    Path("mine.py").write_text("def gain():\n import gain\n return gain.GAIN")
    code = "from rl.envs.user_code import load; print(load('mine.py:gain')())"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"5"
