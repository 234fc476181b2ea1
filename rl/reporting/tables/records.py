"""Tables of the records that an evaluation leaves."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rl.data.costs import by_cost
from rl.data.summaries import Evaluated
from rl.reporting.results import Experiment


def table_of(rows: Sequence[Mapping[str, Any]], costs: Sequence[str]) -> pd.DataFrame:
    """A cell that has a number for each cost becomes a column for each."""
    columns = {key: np.array([row[key] for row in rows]) for key in (rows[0] if rows else ())}
    return pd.DataFrame(by_cost(columns, costs))


def of_every_run(
    experiment: Experiment, table: Callable[[Evaluated], pd.DataFrame]
) -> pd.DataFrame:
    """The runs' tables as one, with the columns that name each run."""
    parts = [
        rows.assign(task=run.task, trial=run.trial, seed=run.seed)
        for run in experiment.runs
        if len(rows := table(run.evaluated))
    ]
    return pd.concat(parts or [pd.DataFrame()], ignore_index=True)
