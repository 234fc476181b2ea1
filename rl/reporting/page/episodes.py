"""A typical episode, as the lines of a few small charts."""

from typing import NamedTuple

import numpy as np

from rl.data.summaries import Trace
from rl.reporting.tables.wording import figure

MAX_NAMED = 4  # actions, on a chart's axis


class Chart(NamedTuple):
    title: str
    lines: list[str]  # SVG paths in a box of 100 by 100: the policy, and then any incumbent
    marks: list[str]  # from the top of its axis to the bottom
    ends: list[str]  # each line's last value, for a running sum


def charts_of(trace: Trace) -> tuple[list[Chart], int]:
    """The charts, and how many steps they span."""
    both = [each for each in (trace.series, trace.of_incumbent) if each]
    steps = int(max(each["step"][-1] for each in both)) + 1
    charts = []
    for title in list(trace.series)[1:]:
        values = [np.array(each[title]) for each in both]
        low = min(map(np.min, values))
        high = max(map(np.max, values))
        marks = [figure(high, 3), figure(low, 3)]
        if title == "action" and trace.actions:
            numbers = range(int(high), int(low) - 1, -1)
            marks = [trace.actions.get(a, str(a)) for a in numbers]
            marks = marks if len(marks) <= MAX_NAMED else [marks[0], marks[-1]]
        lines = [
            _steps(
                np.array(each["step"]) / steps,
                (high - line) / (high - low) if high > low else 0 * line + 0.5,
                1 / steps,
            )
            for each, line in zip(both, values, strict=True)
        ]
        ends = [figure(line[-1], 3) for line in values if title in trace.running_sums]
        charts.append(Chart(title, lines, marks if high > low else marks[:1], ends))
    return charts, steps


def _steps(x: np.ndarray, y: np.ndarray, width: float) -> str:
    """Each value holds until the next step."""
    moves = "".join(f"H{100 * a:.1f}V{100 * b:.0f}" for a, b in zip(x, y, strict=True))
    return f"M0 {100 * y[0]:.0f}{moves}H{100 * (x[-1] + width):.1f}"
