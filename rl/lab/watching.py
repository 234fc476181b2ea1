"""Following an online fit while it runs: for TensorBoard, and to stop a search's hopeless trial."""

from pathlib import Path
from typing import Any

from rl.data.boards import LIVE, Board
from rl.errors import Pruned
from rl.learners.online.agent import Point
from rl.learners.online.base import OnlineLearner
from rl.ops.metrics import falls_behind


class Watcher:
    def __init__(self, watch: dict[str, Any], learner: OnlineLearner) -> None:
        self._learner, self._bar, self._board = learner, watch.get("bar"), None
        if "tensorboard" in watch:
            results, name = watch["tensorboard"]
            self._board = Board(Path(results), f"{LIVE}/{name}")

    def __call__(self, points: list[Point]) -> None:
        if self._board:
            self._board.add(points[-1], "steps")
        if not self._bar:
            return
        learner = self._learner
        shares = [point["steps"] / learner.steps for point in points]
        penalised = [point["reward"] - learner.multiplier * point["cost"] for point in points]
        if (at := falls_behind(shares, penalised, self._bar)) is not None:
            raise Pruned(
                f"after {points[at]['steps']:,.0f} steps its best was "
                f"{max(penalised[: at + 1]):.4g}, below that of three in four earlier trials"
            )
