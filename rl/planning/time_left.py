"""One line of progress for all of a command's jobs, worked out from its jobs' logs and markers."""

import logging
import sys
from collections.abc import Sequence
from contextlib import suppress
from time import time

from rl.data.files import write_text
from rl.planning.job import Job
from rl.progress import CLEAR_LINE, SECONDS_BETWEEN_LINES

PRIOR_SECONDS = 20.0  # the estimates count as if they had been right for so long
OVERDUE = 0.2  # a job that has outlasted its estimate is given this share of its time again


class EstimateWriter(logging.Handler):
    """Keeps a job's estimate in its file, for as long as its last log record is one of progress."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._path = job.estimate

    def emit(self, record: logging.LogRecord) -> None:
        seconds = getattr(record, "seconds_left", None)
        with suppress(OSError):  # an estimate is never worth a job
            if seconds is None:
                self._path.unlink(missing_ok=True)
            else:
                write_text(self._path, str(seconds))


class TimeLeft:
    """Each job's estimate is scaled by the pace so far, until the job gives one of its own."""

    def __init__(self, jobs: Sequence[Job], cores: int, now: float) -> None:
        """Each of `jobs` comes after its inputs."""
        self._waiting, self._cores, self._began = list(jobs), cores, now
        self._starts: dict[str, float] = {}
        self._expected = self._taken = PRIOR_SECONDS

    def at(self, now: float) -> float | None:
        """In seconds, or None until a job has started."""
        left, ends = {}, dict[str, float]()
        for job in self._waiting:
            is_ready = not any(key in left for key in job.upstream)
            if is_ready and (job.marker.exists() or job.failure.exists()):
                if start := self._starts.get(job.key):
                    self._expected += job.resources["seconds"]
                    self._taken += now - start
                continue
            expected = job.resources["seconds"] * self._taken / self._expected
            left[job.key] = self._of_job(job, expected, now) if is_ready else expected
            ends[job.key] = left[job.key] + max([0.0, *(ends.get(key, 0) for key in job.upstream)])
        self._waiting = [job for job in self._waiting if job.key in left]
        if not (self._starts and left):
            return None
        return max(sum(left.values()) / self._cores, *ends.values())

    def _of_job(self, job: Job, expected: float, now: float) -> float:
        if not job.log.exists() or job.log.stat().st_mtime < self._began:
            return expected
        taken = now - self._starts.setdefault(job.key, now)
        with suppress(FileNotFoundError):  # the job may delete it at any moment
            end = job.estimate.stat().st_mtime + float(job.estimate.read_text(encoding="utf-8"))
            return max(end - now, expected - taken, 1)
        return max(expected - taken, OVERDUE * taken)


class ProgressLine:
    """A terminal gets one line that is rewritten, and a file a new line now and then."""

    def __init__(self, jobs: Sequence[Job], cores: int) -> None:
        self._began = self._shown = time()
        self._time_left, self._share = TimeLeft(jobs, cores, self._began), 0.0

    def update(self) -> None:
        if (left := self._time_left.at(now := time())) is None:
            return
        self._share = max(self._share, (now - self._began) / (now - self._began + left))
        text = f"{int(100 * self._share)}% done, about {in_words(left)} left"
        if sys.stderr.isatty():
            print(CLEAR_LINE + text, end="\r", file=sys.stderr, flush=True)
        elif now - self._shown >= 2 * SECONDS_BETWEEN_LINES:
            self._shown = now
            print(text, file=sys.stderr, flush=True)

    def close(self) -> None:
        print(CLEAR_LINE * sys.stderr.isatty(), end="", file=sys.stderr, flush=True)


def in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{5 * max(1, round(seconds / 5))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
