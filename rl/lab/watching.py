"""Following an online fit while it runs: for TensorBoard, and to stop a search's hopeless trial."""

from pathlib import Path
from typing import Any

from rl.data.boards import LIVE, Board
from rl.errors import Pruned
from rl.learners.goal import Curve
from rl.ops.metrics import falls_behind


class Watcher:
    """It is called with the learning curve whenever that grows."""

    def __init__(self, watch: dict[str, Any]) -> None:
        self._bar = watch.get("bar")
        self._board = None
        if "tensorboard" in watch:
            results, name = watch["tensorboard"]
            self._board = Board(Path(results), f"{LIVE}/{name}")

    def __call__(self, curve: Curve) -> None:
        points = curve.points
        if self._board:
            self._board.add(points[-1], "steps")
        if not self._bar:
            return
        shares = [point["steps"] / curve.total_steps for point in points]
        penalised = [point["reward"] - curve.multiplier * point["cost"] for point in points]
        if (at := falls_behind(shares, penalised, self._bar)) is not None:
            raise Pruned(
                f"after {points[at]['steps']:,.0f} steps its best was "
                f"{max(penalised[: at + 1]):.4g}, below that of three in four earlier trials"
            )
