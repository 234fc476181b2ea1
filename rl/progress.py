"""Progress as occasional log lines, which stay readable when several jobs share a terminal."""

import logging
from time import monotonic

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 5.0
CLEAR_LINE = "\x1b[K"
SHOWN_OVERALL = "BRL_OVERALL_PROGRESS"  # set for jobs whose command shows the progress of them all


class Progress:
    def __init__(self, what: str, total: float) -> None:
        self._what, self._total = what, total
        self._done = self._skipped = 0
        self._began = self._last_line = monotonic()

    def skip(self, count: int) -> None:
        """Count work that a checkpoint already holds."""
        self._skipped += count

    def revise(self, total: float) -> None:
        """The work has turned out to be so much in all."""
        self._total = total

    def advance(self, count: int = 1) -> None:
        self._done += count
        now, reached = monotonic(), self._done + self._skipped
        if now - self._last_line >= SECONDS_BETWEEN_LINES and count and reached < self._total:
            self._last_line = now
            left = (now - self._began) / self._done * (self._total - reached)
            line = f"{self._what}: {reached:.0f} of {self._total:.0f}, about {left:.0f} s left"
            log.info("%s", line, extra={"seconds_left": left})
