"""Transfer and the ranking count only reward that was earned within the budget."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rl.data.summaries import RandomPolicy
from rl.lab.reports.ranking import rank
from rl.lab.reports.transfer import curve_within_budgets, transfer_summary, transfer_table
from rl.reporting import results
from rl.reporting.tables.frontier import frontier_table
from rl.reporting.tables.statuses import KEPT, NOT_MET
from tests.support import VERSION_1


@pytest.mark.parametrize("status", [NOT_MET, "cannot tell"])
def test_a_trial_that_misses_every_budget_loses_even_where_keeping_them_earns_little(status):
    stored = results.load(VERSION_1 / "results")
    frontier = frontier_table(stored)
    bold, safe = frontier.trial.unique()
    is_bold = frontier.trial == bold
    frontier["reward"] = np.where(is_bold, 100, -100)
    frontier["cost"] = frontier.budget + is_bold
    frontier["status"] = np.where(is_bold, status, KEPT)
    trials = rank(stored, frontier).trials
    assert trials[["trial", "kept_reward"]].to_numpy().tolist() == [[safe, -100], [bold, -100]]


def test_a_transfer_that_misses_its_budgets_scores_as_the_worst_episode_does():
    stored = results.load(VERSION_1 / "transfer")
    (run,) = stored.experiment.runs
    worst = 7.0
    run = replace(run, evaluated=replace(run.evaluated, random_policy=RandomPolicy(20, worst)))
    stored = replace(stored, experiment=replace(stored.experiment, runs=(run,)))
    frontier = frontier_table(stored).assign(reward=1000, budget=-1.0, status=NOT_MET)
    table = transfer_table(stored, frontier)
    assert table.final_reward.tolist() == [worst]
    assert table.mean_reward[0] == worst
    assert transfer_summary(table)["budgets met"].tolist() == ["0%"]


def test_a_curve_scores_the_best_mixture_of_its_multipliers_within_each_budget():
    points = [(1, 8, 4), (1, 6, 3), (2, 10, 4), (2, 2, 0)]
    curve = pd.DataFrame(points, columns=["steps", "reward", "cost"])
    score = curve_within_budgets(curve, np.array([[2.0], [4.0]]), miss=-1)
    assert score == pytest.approx((-1 + 8 + 6 + 10) / 4)
