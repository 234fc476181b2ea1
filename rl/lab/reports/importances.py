"""How the objective depends on each setting. `runs` holds one contest's rows of runs.csv."""

from io import BytesIO

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rl.data.words import natural
from rl.reporting.figures.canvas import FAINT, colour, log_scale, panels, shortened

MAX_SETTINGS = 15
LEAST_TRIALS = 4


def picture(runs: pd.DataFrame, keys: list[str], objective: str) -> bytes | None:
    """A PNG of the objective against each of these settings that varies, if any does."""
    runs = runs.dropna(subset="objective")
    keys = [key for key in keys if runs[key].nunique() > 1]
    if not keys:
        return None
    shares = importances(runs, keys)
    shown = list(shares.index if len(shares) else keys)[:MAX_SETTINGS]
    with panels(out := BytesIO(), len(shown) + bool(len(shares)), (3.6, 2.7)) as axes:
        if len(shares):
            bars = axes.pop(0)
            names = [key.removeprefix("learner.") for key in shown]
            bars.barh(range(len(shown)), shares[shown], color=colour(0), tick_label=names)
            bars.set(title="Importance", xlabel="share of the variation")
            bars.tick_params(labelsize=8)
            bars.invert_yaxis()
        for panel, key in zip(axes, shown, strict=True):
            _against(panel, runs.dropna(subset=key), key)
            panel.set_ylabel(objective)
    return out.getvalue()


def importances(runs: pd.DataFrame, keys: list[str]) -> pd.Series:
    """How much worse a random forest predicts the objective once a setting is shuffled."""
    if len(keys) < 2 or runs.trial.nunique() < LEAST_TRIALS or runs.objective.nunique() < 2:
        return pd.Series(dtype=float)
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.inspection import permutation_importance

    inputs = np.column_stack([_places(runs[key])[0].rank().fillna(0) for key in keys])
    target = (runs.objective - runs.objective.mean()) / runs.objective.std()
    forest = RandomForestRegressor(64, random_state=0).fit(inputs, target)
    losses = permutation_importance(forest, inputs, target, random_state=0).importances_mean
    shares = pd.Series(losses, keys).clip(lower=0)
    return (shares / (shares.sum() or 1)).sort_values(ascending=False, kind="stable")


def _places(values: pd.Series) -> tuple[pd.Series, list[str]]:
    """Where each value lies on an axis, and the labels of that axis unless it is numeric."""
    numbers = pd.to_numeric(values, errors="coerce")
    if numbers.count() == values.count() and numbers.nunique() > 5:
        return numbers, []
    names = sorted(values.dropna().unique(), key=natural)
    if numbers.count() == values.count():
        names.sort(key=float)
    return values.map({name: i for i, name in enumerate(names)}).astype(float), names


def _against(axes: Axes, runs: pd.DataFrame, key: str) -> None:
    place, names = _places(runs[key])
    means = runs.assign(place=place).groupby("trial")[["place", "objective"]].mean()
    axes.plot(place, runs.objective, ".", color=FAINT, ms=4)
    axes.plot(means.place, means.objective, "o", color=colour(0), ms=5, alpha=0.8)
    if names:
        turned = {"rotation": 30, "ha": "right"} if len("".join(names)) > 28 else {}
        axes.set_xticks(range(len(names)), [shortened(n, 18) for n in names], size=8, **turned)  # type: ignore[arg-type]
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif 0 < 20 * place.min() < place.max():
        log_scale(axes, "x")
    axes.set_title(key)
