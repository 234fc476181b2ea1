"""TensorBoard event files in a results folder."""

from collections.abc import Mapping
from math import isnan
from pathlib import Path

from rl.data.files import claim

TENSORBOARD = "tensorboard"
LIVE = "live"  # holds online fits' curves until the analysis writes those of every run


class Board:
    def __init__(self, results: Path, place: str) -> None:
        from tensorboard.summary import Writer

        self._writer = Writer(str(claim(results / TENSORBOARD / place)))

    def add(self, numbers: Mapping[str, float], across: str, prefix: str = "") -> None:
        """Each of the other numbers, against the one named `across`."""
        for name, value in numbers.items():
            if name != across and not isnan(value):
                self._writer.add_scalar(prefix + name, value, int(numbers[across]))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
