"""The time left, on plans whose answer can be worked by hand."""

import logging
import os

import pytest

from rl.planning.job import Job
from rl.planning.time_left import EstimateWriter, TimeLeft, in_words
from rl.progress import Progress

pytestmark = pytest.mark.usefixtures("folder")


def job(key, seconds, *after):
    return Job("fit", key, key, {}, {}, dict.fromkeys(after, "fit"), resources={"seconds": seconds})


def write(path, text, when):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (when, when))


@pytest.mark.parametrize(("cores", "expected"), [(1, 70), (2, 50), (8, 50)])
def test_jobs_share_the_cores_but_wait_for_their_inputs(cores, expected):
    jobs = [job("a", 20), job("b", 30, "a"), job("c", 20, "a")]
    time_left = TimeLeft(jobs, cores, now=100)
    write(jobs[0].log, "started\n", when=50)  # from an earlier run
    assert time_left.at(101) is None
    write(jobs[0].log, "started\n", when=102)
    assert time_left.at(102) == expected


def test_a_slow_job_slows_the_rest_and_a_jobs_own_estimate_counts():
    first, second = job("a", 20), job("b", 30, "a")
    time_left = TimeLeft([first, second], 1, now=100)
    write(first.log, "started\n", when=100)
    time_left.at(100)
    write(first.estimate, "55", when=105)
    assert time_left.at(110) == 50 + 30
    write(first.marker, "", when=160)
    assert time_left.at(160) == 30 * (20 + 60) / (20 + 20)


def test_a_jobs_estimate_lasts_until_it_says_something_else(monkeypatch, caplog):
    running = job("a", 20)
    log = logging.getLogger("rl.progress")
    caplog.set_level(logging.INFO, log.name)
    monkeypatch.setattr(log, "handlers", [EstimateWriter(running)])
    monkeypatch.setattr("rl.progress.monotonic", iter([0, 10]).__next__)
    Progress("steps", 7).advance(2)
    assert float(running.estimate.read_text()) == 25
    log.info("done")
    assert not running.estimate.exists()


def test_times_are_rounded():
    assert [in_words(s) for s in (0.2, 43, 200, 7200)] == ["5 s", "45 s", "3 min", "2.0 h"]
