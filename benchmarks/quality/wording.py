"""A judgement as text."""

import pandas as pd

from benchmarks.quality.judging import ALL_TASKS, Comparison, Judgement

LEGEND = (
    "Each cell has what was found, what was expected, and the loss in standard errors.\n"
    "cpu is a fit's CPU time over that of the reference load. A star marks a real loss."
)


def _number(metric: str, value: float) -> str:
    if metric == "steps":
        return f"{value / 1000:.0f}k"
    return f"{value:.1f}" if metric == "cpu" else f"{value:.3f}"


def _cell(comparison: Comparison) -> str:
    mark = "*" if comparison.failed else " "
    loss = f"{comparison.loss:+5.1f}{mark}"
    if comparison.task == ALL_TASKS:
        return loss
    found = _number(comparison.metric, comparison.found)
    expected = _number(comparison.metric, comparison.expected)
    return f"{found} {expected} {loss}"


def described(judgement: Judgement) -> str:
    """The table of comparisons, a line for each failure, and the outcome."""
    columns: dict[str, dict[str, str]] = {}
    for each in judgement.comparisons:
        columns.setdefault(each.metric, {})[each.task] = _cell(each)
    lines = [pd.DataFrame(columns).to_string(), "", LEGEND, ""] if columns else []
    for task, error in judgement.errors.items():
        lines.append(f"{task}: {error}")
    for each in judgement.losses:
        lines.append(
            f"{each.task}: {each.metric} is worse by {each.loss:.1f} standard errors, "
            f"and {each.limit:g} are allowed."
        )
    lines.append("The gate passes." if judgement.passed else "The gate FAILS.")
    return "\n".join(lines)
