"""The time left, on plans whose answer can be worked by hand."""

import os

import pytest

from rl.planning.job import Job
from rl.planning.time_left import TimeLeft, in_words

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
    write(first.log, "started\nsteps: 1 of 7, about 55 s left\n", when=105)
    assert time_left.at(110) == 50 + 30
    write(first.marker, "", when=160)
    assert time_left.at(160) == 30 * (20 + 60) / (20 + 20)


def test_times_are_rounded():
    assert [in_words(s) for s in (0.2, 43, 200, 7200)] == ["5 s", "45 s", "3 min", "2.0 h"]
