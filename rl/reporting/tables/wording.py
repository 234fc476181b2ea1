"""The frontier as text, for the report, the terminal and notebooks."""

from collections.abc import Callable, Mapping, Sequence
from math import floor, log10

import numpy as np
import pandas as pd

from rl.data.costs import Costs
from rl.reporting.tables.frontier import ESTIMATE, cost_suffixes

NO_FIGURE = "?"


def figure(value: float, digits: int = 4) -> str:
    """A number as text, with no exponent at any usual scale. NaN gives an empty text."""
    return "" if np.isnan(value) else f"{float(f'{value:.{digits}g}'):z,.12g}"


def plus_or_minus(margin: float) -> str:
    return f" ± {figure(margin, 2)}" if margin >= 0 else ""


def costs_text(values: Costs, names: Sequence[str], digits: int = 3) -> str:
    """Such as `0.5`, or `5 in fuel and 0.2 in faults`."""
    each = [figure(value, digits) for value in np.ravel(values)]
    return " and ".join(map(" in ".join, zip(each, names, strict=True))) if each[1:] else each[0]


def formatter(rows: pd.DataFrame, name: str, end: str = "") -> Callable[[float], str]:
    """For a column and its interval. The last digit is about a tenth of the usual uncertainty."""
    mean, low, high = (rows[f"{name}{side}{end}"].to_numpy(float) for side in ("", "_low", "_high"))
    if not (is_given := np.isfinite(mean)).any():
        return lambda value: figure(value, 3) or NO_FIGURE
    mean, low, high = mean[is_given], low[is_given], high[is_given]
    largest = np.abs(np.fmax(mean, high)).max()
    half = np.median(np.where(np.isnan(high), largest / 10, (high - low) / 2))
    unit = max(half / 3 or largest / 1000, largest / 10_000)
    decimals = -floor(log10(unit * 1.001)) if unit > 0 else 0
    is_small = 0 < np.abs(mean).max() < 10  # under a wide interval, most would read 0
    decimals = max(decimals, int(is_small))
    return lambda value: NO_FIGURE if np.isnan(value) else f"{value:z,.{decimals}f}"


def cost_title(rows: pd.DataFrame, end: str, own_name: str = "cost") -> str:
    first = rows.iloc[0]
    if first.measure:
        what = "chance of more than" if first.measure == "chance" else "mean excess over"
        return f"{what} {figure(first.limit, 6)} {'in cost' if own_name == 'cost' else own_name}"
    return end[1:] or own_name


def has_cost(rows: pd.DataFrame) -> bool:
    """For rows of `across_seeds`."""
    columns = [
        name + end for name in ("cost", "cost_high", "budget") for end in cost_suffixes(rows)
    ]
    return bool(rows[columns].any(axis=None) or rows.measure.iloc[0])


def readable(rows: pd.DataFrame, reward: str = "reward", cost: str = "cost") -> pd.DataFrame:
    """One trial's rows of `across_seeds`, as text, with these names for the reward and the cost."""
    ends, table = cost_suffixes(rows) * has_cost(rows), pd.DataFrame(index=rows.index)
    for end in ends:
        title = (
            f"allowed {cost_title(rows, end, cost)}"
            if rows.measure.iloc[0]
            else f"{end[1:]} budget"
        )
        table[title.strip()] = rows[f"budget{end}"].map(lambda budget: figure(budget, 6))
    signals = [("reward", "", reward, "gamma")]
    signals += [("cost", end, cost_title(rows, end, cost), "gamma_c") for end in ends]
    for name, end, title, discount in signals:
        show, factor = formatter(rows, name, end), rows[discount].iloc[0]
        low, high = (rows[f"{name}_{side}{end}"].map(show) for side in ("low", "high"))
        title += f" ({name})" * (title in table or title in ("status", "certified", "winner"))
        table[title + f", discounted ({discount}={factor:g})" * int(factor < 1)] = rows[
            name + end
        ].map(show)
        if (has_interval := rows[f"{name}_low{end}"].notna()).any():
            table[f"{title} 95% interval"] = (low + " to " + high).where(has_interval, NO_FIGURE)
        if factor < 1 and (plain := rows[f"{name}_undiscounted{end}"]).notna().all():
            table[f"{title}, undiscounted"] = plain.map(figure)
    if against := rows.against.iloc[0]:
        show = formatter(rows, "gain")
        table[f"gain over the {against}"] = rows.gain.map(show)
        if rows.gain_low.notna().all():
            table["gain 95% interval"] = rows.gain_low.map(show) + " to " + rows.gain_high.map(show)
    table = table.assign(status=rows.status, certified=rows.certified) if ends else table
    if ends and rows.episodes_needed.notna().any():
        table["more episodes needed"] = rows.episodes_needed.map(figure)
    for name in "in_the_way", "winner", "parameters":
        if (rows[name] != "").any():
            table[name.replace("_", " ")] = rows[name]
    return table


def title_of(rows: pd.DataFrame) -> str:
    """For one trial's rows of `across_seeds`."""
    first = rows.iloc[0]
    title = f"{first.task}: {first.trial}" + f", mean of {first.seeds} seeds" * int(first.seeds > 1)
    return title + ", estimated from logs" * (first.evidence == ESTIMATE)


def steps_sentence(steps: Mapping[str, int]) -> str:
    parts = ", ".join(f"{count:,} in {stage}" for stage, count in steps.items())
    return f"It took {sum(steps.values()):,} simulator steps: {parts}."
