"""The frontier as text, for the report, the terminal and notebooks."""

from collections.abc import Mapping
from math import floor, log10

import numpy as np
import pandas as pd

from rl.reporting.tables.frontier import ESTIMATE


def figure(value: float, digits: int = 4) -> str:
    """A number as text, with no exponent at any usual scale. NaN gives an empty text."""
    return "" if np.isnan(value) else f"{float(f'{value:.{digits}g}'):,.12g}"


def plus_or_minus(margin: float) -> str:
    return f" ± {figure(margin, 2)}" if margin >= 0 else ""


def decimals(values: pd.Series) -> int:
    """Enough to show the largest value to four digits, whatever the scale."""
    largest = float(np.abs(values).max())
    return max(0, 3 - floor(log10(largest * 1.001))) if largest > 0 else 0


def readable(rows: pd.DataFrame) -> pd.DataFrame:
    """One trial's rows of `across_seeds`, as text."""
    table = pd.DataFrame({"budget": rows.budget.map("{:g}".format)})
    for name, discount in ("reward", "gamma"), ("cost", "gamma_c"):
        show = f"{{:,.{decimals(rows[f'{name}_high'])}f}}".format
        discounted = rows[discount].iloc[0] < 1
        title = (
            f"{name}, discounted ({discount}={rows[discount].iloc[0]:g})" if discounted else name
        )
        table[title] = rows[name].map(show)
        table[f"{name} 95% interval"] = (
            rows[f"{name}_low"].map(show) + " to " + rows[f"{name}_high"].map(show)
        )
        if discounted and rows[f"{name}_undiscounted"].notna().all():
            table[f"{name}, undiscounted"] = rows[f"{name}_undiscounted"].map("{:,.4g}".format)
    table = table.assign(status=rows.status, certified=rows.certified)
    return table.assign(winner=rows.winner) if (rows.winner != "").any() else table


def title_of(rows: pd.DataFrame) -> str:
    """For one trial's rows of `across_seeds`."""
    first = rows.iloc[0]
    title = f"{first.task}: {first.trial}" + f", mean of {first.seeds} seeds" * int(first.seeds > 1)
    return title + ", estimated from logs" * (first.evidence == ESTIMATE)


def steps_sentence(steps: Mapping[str, int]) -> str:
    parts = ", ".join(f"{count:,} in {stage}" for stage, count in steps.items())
    return f"It took {sum(steps.values()):,} simulator steps: {parts}."
