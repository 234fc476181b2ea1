"""Estimates from logs, against the exact solver and cases worked by hand."""

from dataclasses import replace

import numpy as np
import pytest

from rl.data.checkpoints import Checkpoints
from rl.envs.tasks.corridors import Corridors
from rl.evidence import caveats
from rl.evidence.choices import LoggedChoices
from rl.evidence.sequential.doubly_robust import MatchedModel
from rl.evidence.sequential.fitted_q import FittedEvaluation, _stretches
from rl.learners.fitted.bftq import Bftq
from rl.learners.fitted.mftq import Mftq
from rl.learners.support import cautious, fit_support
from rl.ops.bellman import tree_backup
from rl.rollouts.players import Player
from tests.support import play, problem_for, setting_means, toy


def test_tree_backup_uses_the_logged_outcome_only_where_the_policy_agrees():
    q = np.tile(np.float32([[10, 1], [20, 2]]), (3, 1, 1))
    low, high, p_high = np.zeros((3, 1), int), np.ones((3, 1), int), np.full((3, 1), 0.25)
    signals, discounts = (
        np.array([[1.0, 0], [2, 0], [4, 8]]),
        np.array([[1, 0.5], [1, 0.5], [0, 0]]),
    )
    out = np.empty((3, 1, 2), np.float32)
    tree_backup(q, (low, high, p_high), signals, discounts, np.array([0, 1, -1]), out)
    second = [2 + 0.75 * 10 + 0.25 * 4, 0.5 * (0.75 * 1 + 0.25 * 8)]
    first = [1 + 0.75 * second[0] + 0.25 * 20, 0.5 * (0.75 * second[1] + 0.25 * 2)]
    assert out[:, 0].tolist() == [first, second, [4, 8]]


@pytest.mark.slow
@pytest.mark.parametrize("learner", [Mftq, Bftq])
def test_estimates_from_random_play_match_what_the_policies_really_do(learner):
    env = toy("Gamble", {"steps": 4, "reward": 10, "cost": 0.5})
    family = learner(updates=900, heads=5).fit_batch(problem_for(play(env, 300))).family
    choices = LoggedChoices(family, play(env, 400, seed=1))
    starts = choices.setting_starts(range(len(family.knobs)))
    found = FittedEvaluation(choices, 1000).estimates(starts, (1, 1), 2, 0, Checkpoints())
    truth = setting_means(env, family, 200)
    assert np.ptp(truth[:, 0]) == 40
    assert (np.abs(found.mean(axis=0) - truth) < [3, 0.15]).all()
    matched = MatchedModel(choices, choices.batch).estimates(starts, 1, 1)
    assert (np.abs(np.array([each.mean for each in matched]).T - truth) < [3, 0.15]).all()


def test_stretches_are_distinct_rows_in_order():
    rows = _stretches(10_001, 1000, np.random.default_rng(0))
    assert 900 < len(rows) <= 1000
    assert (np.diff(rows) > 0).all()


@pytest.mark.slow
def test_a_policy_keeps_to_actions_that_the_logs_tried_in_such_states():
    class NeverRightAtHome(Player):
        def __init__(self, episodes, rng):
            self.rng = rng

        def choose(self, rows, allowed):
            action = self.rng.integers(1, 5, len(rows))
            return np.where((rows[:, 0] > 3) & (action == 2), 3, action)

        def keep(self, running, cost):
            pass

    problem = problem_for(play(Corridors(), 400, NeverRightAtHome))
    support, batch = fit_support(problem, 0.02), problem.batch
    careful = cautious(problem, support, 0.15).batch
    assert careful.allowed[batch.step == 0].mean(axis=0).tolist() == [0, 1, 0, 1, 1]
    assert careful.allowed[batch.observation[:, 0] < 2.5, 2].mean() > 0.98
    toll = batch.reward - careful.reward
    first = batch.step == 0
    assert toll[first & (batch.action == 3)].max() == 0 < toll[first & (batch.action == 1)].min()
    family = replace(Mftq(updates=300).fit_batch(problem).family, support=support)
    assert setting_means(Corridors(), family, 100)[:, 1].max() < 0.05
    assert "stop (in 100% of states)" in caveats.left_untried(family, batch)[0]
