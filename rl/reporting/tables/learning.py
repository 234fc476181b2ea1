"""Learning curves as a table, and what other tables about runs share with it."""

import pandas as pd
from scipy import special

from rl.reporting.results import Results


def about_runs(results: Results) -> pd.DataFrame:
    """A row per run, indexed as the stored tables' `run` column is."""
    keys = "trial", "env", "learner", "seed", "task", "target", "method"
    return pd.DataFrame({key: getattr(run, key) for key in keys} for run in results.experiment.runs)


def curves_table(results: Results) -> pd.DataFrame:
    """A row per online run and point of its learning curve."""
    rows = results.progress.join(about_runs(results), on="run").astype({"steps": int})
    first = ["trial", "env", "learner", "seed", "steps", "reward", "cost"]
    return rows[[*first, "multiplier", "updates", "gate", "task"]]


def half_width(groups: "pd.api.typing.SeriesGroupBy") -> pd.Series:
    """Of a 95% interval across seeds, and empty for one seed."""
    return special.stdtrit(groups.count() - 1, 0.975) * groups.sem()
