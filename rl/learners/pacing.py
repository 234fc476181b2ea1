"""Ending a fit's loops early, so that a run keeps to `max_minutes`.

A fit is planned with more steps than there is likely to be time for, and the clock then says where
each loop ends. It reaches the result only through those cuts, so the same cuts repeat the fit.
"""

from collections.abc import Callable, Sequence
from math import inf
from time import monotonic

# From the steps that a loop has taken to all that it may take.
Limit = Callable[[int], float]

# Shares of a loop's time.
BETWEEN_CUTS = 0.08  # and before the first, when the pace is mostly that of starting up
TOLERANCE = 0.03  # a smaller error makes no new cut, which keeps their list short
TOLERANCE_OF_TIME_LEFT = 0.15  # nor does one that a later cut can easily make up for
# A loop with so much of the steps that are left is the last. The rest are its learning curve's.
LAST_LOOP_SHARE = 0.75


class Pacer:
    """It follows given cuts. Each says that after so many steps, the loop was to end at so many.

    Both numbers also count the planned steps of the fit's earlier loops.
    """

    def __init__(self, cuts: Sequence[Sequence[int]] = ()) -> None:
        self.cuts = [(after, end) for after, end in cuts]
        self._earlier_steps = 0

    def loop(self, planned: float) -> Limit:
        """Begin a loop. It should ask for its limit often, and never gets more than it planned."""
        if planned == inf:
            return lambda _: inf
        start = self._earlier_steps
        self._earlier_steps += int(planned)

        def limit(done: int) -> float:
            reached = start + min(done, int(planned))
            ends = [end - start for after, end in self.cuts if start < after <= reached]
            return min(ends[-1], planned) if ends else planned

        return limit


class ClockPacer(Pacer):
    """It makes the cuts, so that a fit of so many planned steps ends by the `deadline`."""

    def __init__(self, fit_steps: float, deadline: float) -> None:
        super().__init__()
        self._fit_steps = fit_steps
        self._deadline = deadline

    def loop(self, planned: float) -> Limit:
        start = self._earlier_steps
        share = planned / max(1, planned, self._fit_steps - start)
        began = monotonic()
        seconds = max(0, self._deadline - began) * (1 if share > LAST_LOOP_SHARE else share)
        limit_so_far = super().loop(planned)
        marks = [(0, 0.0)]  # steps, and the seconds by which they were taken
        last_cut = 0.0

        def limit(done: int) -> float:
            nonlocal last_cut
            if not marks[-1][0] < done < planned:
                return limit_so_far(done)
            now = monotonic() - began
            # Episodes change as a policy learns, and so does the load, so the last third counts.
            steps_then, then = next(mark for mark in reversed(marks) if mark[0] <= done * 2 / 3)
            marks.append((done, now))
            if now > then and now >= min(seconds, last_cut + BETWEEN_CUTS * seconds):
                pace = (now - then) / (done - steps_then)
                end = int(min(planned, done + max(0, seconds - now) / pace))
                tolerance = max(TOLERANCE * seconds, TOLERANCE_OF_TIME_LEFT * (seconds - now))
                error = abs(end - limit_so_far(done)) * pace
                if error > tolerance or (error and now >= seconds):
                    self.cuts.append((start + done, start + end))
                    last_cut = now
            return limit_so_far(done)

        return limit
