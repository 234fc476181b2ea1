"""How well a learned model predicted real episodes that it had not seen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rl.data.summaries import Exhibit
from rl.data.words import listed
from rl.reporting.figures.canvas import FAINT, colour, panels, shortened
from rl.types import Columns

FILE = "model_checks.png"


def predicted_against_real(folder: Path, checks: Columns, chosen: Mapping[str, Any]) -> Exhibit:
    """A panel for the reward and for each cost. `chosen` is what `mbppo` took from the data."""
    table = pd.DataFrame(checks)
    totals = table.groupby("total", sort=False)
    with panels(folder / FILE, len(totals), (4.2, 3.8)) as axes:
        for panel, (name, rows) in zip(axes, totals, strict=True):
            both = rows[["real", "predicted"]].to_numpy()
            panel.plot(*np.tile([both.min(), both.max()], (2, 1)), color=FAINT, lw=1)
            is_last = rows["round"] == rows["round"].max()
            panel.plot(*both[~is_last].T, ".", color=FAINT, label="earlier rounds")
            panel.plot(*both[is_last].T, "o", color=colour(0), label="last round")
            panel.set(xlabel="real", ylabel="predicted", title=shortened(str(name)))
        axes[0].legend()
    return Exhibit(_caption(chosen), FILE)


def _caption(chosen: Mapping[str, Any]) -> str:
    sentences = [
        "Each point is one policy's mean total over real episodes, against what the learned model "
        "predicted before it saw them. A right model's points lie near the line."
    ]
    outcome = "passed" if chosen["model_is_trusted"] else "failed"
    sentences.append(
        f"The model {outcome} that test: its error is {chosen['model_error']:.2f} standard "
        f"deviations of the real totals, and up to {chosen['model_tolerance']:g} passes."
    )
    if replayed := chosen["replayed_columns"]:
        places = ", counted from 0," if all(name.isdigit() for name in replayed) else ""
        sentences.append(
            f"These observed columns{places} were replayed from real episodes, as ones that no "
            f"action affects: {listed(replayed)}."
        )
    else:
        sentences.append("No observed column was replayed.")
    if chosen["model_sees_the_past"]:
        sentences.append("The model also sees past steps, since the observation hides some state.")
    return " ".join(sentences)
