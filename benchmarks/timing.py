"""Wall-clock times, and a row of work beside its baseline."""

from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    ours: float
    baseline: float
    reach: str
    faster: bool = True  # the ratio is baseline / ours; otherwise ours / baseline

    def __str__(self) -> str:
        ratio = self.baseline / self.ours if self.faster else self.ours / self.baseline
        times = f"{self.ours:.3g} s | {self.baseline:.3g} s"
        return f"| {self.work} | {times} | {ratio:.3g}× | {self.reach} |"


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The least of some runs. With more than one, compiling does not count."""
    times = []
    for _ in range(repeats):
        began = perf_counter()
        work()
        times.append(perf_counter() - began)
    return min(times)
