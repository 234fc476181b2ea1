"""Following an online fit while it runs."""

from collections.abc import Callable
from pathlib import Path

from rl.data.boards import LIVE, Board
from rl.learners.online import Point
from rl.planning.job import Job


def watcher_of(job: Job) -> Callable[[list[Point]], None] | None:
    if "tensorboard" not in job.watch:
        return None
    results, name = job.watch["tensorboard"]
    board = Board(Path(results), f"{LIVE}/{name}")
    return lambda points: board.add(points[-1], "steps")
