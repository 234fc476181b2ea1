import numpy as np
import pytest

from rl.learners.exploration.rounds import Collect, explore
from rl.learners.fitted.bftq import Bftq
from rl.learners.fitted.mftq import Mftq
from rl.rollouts.runner import Runner
from tests.support import play, problem_for, same_arrays, toy

ENV = toy("Gamble", {"steps": 4})
LIGHT = {"updates": 600, "weight_decay": 0.01}


def rounds_of(settings, learner=Bftq, done=()):
    with Runner(ENV) as runner:
        return list(explore(settings, learner(**LIGHT), runner, 0, done))


def test_the_schedule_spends_every_episode_and_lowers_epsilon():
    sizes, epsilons = zip(
        *Collect(episodes=100, rounds=3, final_epsilon=0.04).schedule(), strict=True
    )
    assert (sum(sizes), epsilons) == (100, pytest.approx((1, 0.2, 0.04)))
    assert Collect(episodes=1).schedule() == [(1, 1.0)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("exploration", "learner", "mean_cost", "least_extremes"),
    [
        ("risk_sensitive", Bftq, 2, 0.15),
        ("risk_sensitive", Mftq, 2, 0.15),
        ("risk_neutral", Bftq, 4, 0),
        ("random", Bftq, 2, 0.03),
    ],
)
def test_each_way_of_exploring_spends_as_it_should(exploration, learner, mean_cost, least_extremes):
    last = rounds_of(Collect(1200, exploration, rounds=2, final_epsilon=0), learner)[-1]
    costs = last.totals(last.cost)
    assert costs.mean() == pytest.approx(mean_cost, abs=0.25)
    assert min((costs == 0).mean(), (costs == 4).mean()) >= least_extremes


@pytest.mark.slow
def test_resuming_goes_on_with_the_same_schedule():
    settings = Collect(episodes=90, rounds=3)
    rounds = rounds_of(settings)
    (resumed,) = rounds_of(settings, done=rounds[:2])
    assert same_arrays(resumed.columns(), rounds[2].columns())


def test_a_random_step_hands_on_the_same_budget_on_average():
    family = Bftq(**LIGHT).fit_batch(problem_for(play(ENV, 200))).family
    for budget in 0.5, 3.0:
        handed = family.exploring_knob(np.full(1001, budget), np.linspace(0, 1, 1001))
        assert handed.mean() == pytest.approx(budget)
        assert np.ptp(handed) > 0.5
