import numpy as np
import pandas as pd
import pytest

from rl.lab.reports.importances import importances
from rl.lab.reports.leaderboard import across_tasks, confirmation, verdict
from rl.lab.reports.ranking import Ranking, interquartile_mean
from rl.reporting.figures.canvas import log_scale, panels
from rl.reporting.results import Searched


@pytest.mark.parametrize(
    ("half", "words"), [(0.4, "is clear of"), (0.6, "no clear winner"), (np.nan, "may be luck")]
)
@pytest.mark.parametrize("values", [[5.0, 4], [4.0, 5]], ids=["high wins", "low wins"])
def test_a_winner_is_not_named_without_its_doubt(values, half, words):
    rows = pd.DataFrame({"trial": ["a", "b"], "objective": values})
    rows = rows.assign(objective_low=rows.objective - half, objective_high=rows.objective + half)
    assert words in verdict(rows, "area")


@pytest.mark.parametrize(
    ("winner", "objective", "words"),
    [
        ((3, 13.1, 23), "area", "is better"),
        ((3, 13.1, 23), "overspend", "is worse"),
        ((3, 9, 23), "area", "cannot be told apart"),
    ],
)
def test_fresh_seeds_are_compared_in_pairs(winner, objective, words):
    search = Searched("tpe", "trial 2", (1, 2, 3), {"winner": winner, "start": (1, 11, 21)})
    assert words in " ".join(confirmation(search, objective))


def test_the_interquartile_mean_ignores_outliers_and_resamples_within_strata():
    middle, low, high = interquartile_mean([np.array([-900.0, 1, 2, 3, 4, 5, 6, 900])])
    assert low < middle == 3.5 < high
    assert interquartile_mean([np.zeros(4), np.ones(4)]) == (0.5, 0.5, 0.5)


def test_tasks_count_alike_whatever_their_units():
    runs = pd.DataFrame(
        {"task": list("xxxyyy"), "learner": list("abcabc"), "objective": [0, 1, 4, 500, 100, 0]}
    )
    table = across_tasks(Ranking(runs, runs, ["env", "learner"]), "area")
    assert table.set_index("method")["interquartile mean"].to_dict() == {
        "learner=a": "0.5",
        "learner=b": "0.225",
        "learner=c": "0.5",
    }


def test_importance_goes_to_the_setting_that_matters():
    rate, noise = np.random.default_rng(0).random((2, 40))
    runs = pd.DataFrame({"trial": range(40), "rate": rate, "noise": noise, "kind": ["a", "b"] * 20})
    runs = runs.astype(str).assign(objective=abs(rate - 0.5))
    assert importances(runs, ["noise", "kind", "rate"]).rate > 0.9


def test_a_log_axis_has_plain_labels(tmp_path):
    with panels(tmp_path / "log.png") as (axes,):
        axes.plot([0.001, 1], [0, 1])
        log_scale(axes, "x")
    assert {"0.001", "1"} <= {label.get_text() for label in axes.get_xticklabels()}
