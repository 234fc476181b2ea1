"""Learners against known frontiers, with less data and training than the defaults.

Each bar lies about three standard deviations below the mean over seeds, and a comment gives the
range that was seen.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from rl.data.transitions import concatenate
from rl.envs.tasks.corridors import Corridors
from rl.envs.tasks.finite import RandomFinite
from rl.envs.tasks.slot_filling import SlotFilling
from rl.evidence.exact import Solver
from rl.learners.exploration.rounds import Collect, explore
from rl.learners.fitted.bftq import Bftq
from rl.learners.fitted.mftq import Mftq
from rl.learners.fitted.outcomes import expected_outcomes
from rl.ops.mixture import upper_hull
from rl.rollouts.runner import Runner
from tests.exact import optimum
from tests.support import play, problem_for, setting_means, toy

pytestmark = pytest.mark.slow


def best_rewards(env, family, budgets, episodes=2000):
    reward, cost = setting_means(env, family, episodes).T
    corners = upper_hull(cost, reward)
    return np.interp(budgets, cost[corners], reward[corners], left=-np.inf)


@cache
def explored(env):
    explorer = Bftq(updates=1200, heads=11, weight_decay=0.1)
    with Runner(env) as runner:
        return concatenate(list(explore(Collect(episodes=3000, rounds=8), explorer, runner, 100)))


@pytest.mark.parametrize("learner", [Bftq, Mftq])
def test_both_corridors_are_found_and_no_budget_still_earns_the_free_reward(learner):
    family = learner(updates=6000).fit_batch(problem_for(explored(Corridors()))).family
    safe, bold = best_rewards(Corridors(), family, [0, 1.125])
    assert safe > 0.91 * 139.6  # 0.94 to 0.98
    assert bold > 0.97 * 287.8  # 0.98 to 0.99
    if learner is Bftq:
        assert setting_means(Corridors(), family, 500)[0, 0] > 0.88 * 139.6  # 0.91 to 0.96


@pytest.mark.parametrize(
    ("learner", "least"),
    [
        (Bftq, 0.93),  # 0.95
        (Mftq, 0.975),  # 0.988 to 0.995
    ],
)
def test_a_finite_task_is_solved_nearly_optimally(learner, least):
    env = RandomFinite(102)
    solver = Solver(env.model())
    budgets = np.linspace(*solver.frontier()[0][[0, -1]], 6)[1:]
    chance = solver.value_of(np.array(1 / len(env.task.actions)))[0]
    family = learner(updates=6000).fit_batch(problem_for(play(env, 2000))).family
    gained = best_rewards(env, family, budgets, 500) - chance
    assert gained.sum() > least * sum(optimum(solver, budget) - chance for budget in budgets)


def test_each_kind_of_noise_gets_its_remedy_and_clean_data_gets_none():
    clean = play(Corridors(noise=0), 2000)
    noisy = replace(
        clean, reward=clean.reward + np.random.default_rng(0).normal(0, 300, len(clean))
    )
    plain, decayed, smoothed = (
        Mftq(updates=4000).fit_batch(problem_for(batch)).chosen
        for batch in (clean, noisy, play(SlotFilling(), 2000))
    )
    assert decayed["weight_decay"] > 2 * plain["weight_decay"]
    assert ["outcome_decay" in chosen for chosen in (plain, decayed, smoothed)] == [0, 0, 1]


def test_the_model_of_outcomes_finds_the_chance_of_a_hang_up():
    problem = problem_for(play(SlotFilling(hangup=0.3), 2000))
    batch, rng = problem.batch, np.random.default_rng(0)
    expected = expected_outcomes(problem, np.arange(len(batch)), 0.7, 1000, Mftq.tuning, rng)
    keypad = expected[(batch.action > 3) & (batch.step < 9)]
    assert np.abs(keypad[:, 1:] - 0.3).mean() < 0.03
    assert (expected[batch.step == 9, 2] == 1).all()


@pytest.mark.parametrize("form", ["box", "discrete", "dict", "tuple", "image"])
def test_every_form_of_observation_is_learned_from(form):
    env = toy("Signal", {"form": form})
    learner = Mftq(multipliers=(0.0,), weight_decay=0.01, updates=150, batch_size=32)
    assert setting_means(env, learner.fit_batch(problem_for(play(env, 100))).family, 64)[0, 0] == 1


@pytest.mark.parametrize("step", [4, 9])
def test_the_model_of_outcomes_keeps_what_is_paid_only_at_one_time(step):
    batch = play(SlotFilling(), 1000)
    paid = batch.step == step
    problem = problem_for(replace(batch, cost=batch.cost + 3 * paid[:, None]))
    expected = expected_outcomes(
        problem, np.arange(len(batch)), 0.7, 200, Mftq.tuning, np.random.default_rng(0)
    )
    assert expected[paid, 1].min() == 3


def test_the_model_of_outcomes_adds_no_noise_to_pure_luck():
    problem = problem_for(play(SlotFilling(), 3000))
    batch, rng = problem.batch, np.random.default_rng(0)
    expected = expected_outcomes(problem, np.arange(len(batch)), 0.03, 1000, Mftq.tuning, rng)
    assert max(expected[batch.action == keypad, 1].std() for keypad in (4, 5, 6)) < 0.01
    assert expected[batch.action == 0, 0].std() > 10


def test_the_model_of_outcomes_keeps_a_last_payment_that_is_zero_on_average():
    batch = play(SlotFilling(), 1000)
    paid = (batch.step == 9) * (batch.observation[:, 0] - batch.observation[:, 1]) * 300
    problem = problem_for(replace(batch, reward=batch.reward + paid))
    expected = expected_outcomes(
        problem, np.arange(len(batch)), 0.7, 200, Mftq.tuning, np.random.default_rng(0)
    )
    assert expected[batch.step == 9, 0] == pytest.approx(problem.batch.reward[batch.step == 9])
