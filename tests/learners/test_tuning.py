"""Searching parameters with few episodes, on totals that are known."""

import numpy as np
import pytest

from rl.learners.tuning.in_simulator import by_evolution, by_surrogate
from rl.learners.tuning.space import Listed, Range, Space
from rl.learners.tuning.surrogate import Surrogate

SPACE = Space({"dose": Range(0, 2, False), "bias": Range(-1, 1, False)}, {"dose": 2.0, "bias": 1.0})


def truth(candidates):
    """Within a budget of 0.6, the most reward is 0.6."""
    return np.array([(each["dose"] - each["bias"] ** 2, each["dose"]) for each in candidates])


def searched(space, schedule, totals, seed=0):
    rng = np.random.default_rng(seed)
    played = []

    def measure(candidates, number):
        played.append(len(candidates) * max(1, int(schedule.round_episodes / len(candidates))))
        luck = rng.normal(0, [1, 0.05])  # a round's, which is larger than the rewards' range
        return totals(candidates) + luck + rng.normal(0, 0.02, (len(candidates), 2))

    return *schedule.searcher(space, measure, schedule.sizes, [(0.6,)], rng), sum(played)


@pytest.mark.slow
def test_forty_episodes_find_the_best_within_a_budget():
    candidates, means, played = searched(SPACE, by_surrogate(40), truth)
    reward, cost = truth(candidates).T
    assert played == 40
    assert candidates[0] == SPACE.given
    assert reward[cost <= 0.6].max() > 0.35  # it aims at 85% of the budget, which earns 0.51
    near_budget = cost < 1
    assert means[near_budget, 1] == pytest.approx(cost[near_budget], abs=0.1)


@pytest.mark.parametrize("episodes", [1, 3.5, 5, 13])
def test_a_small_grid_keeps_to_its_episodes(episodes):
    space = Space({"dose": Listed((0.2, 0.5, 1.0)), "bias": Listed((0,))}, None)
    schedule = by_surrogate(episodes) if episodes > 4 else by_evolution(episodes)
    assert 1 <= searched(space, schedule, truth)[-1] <= episodes


def test_a_ruinous_episode_leaves_the_estimates_elsewhere_alone():
    points = np.linspace(0, 1, 21)[:, None]
    costs = np.append(10 * points[:-1, 0], 1e5)
    surrogate = Surrogate.of(points, np.arange(21) % 5, costs)
    assert surrogate.quantiles(np.array([[0.2], [0.5]])) == pytest.approx([2, 5], abs=1.5)


def test_costs_that_are_often_nothing_tie_far_from_the_costly_points():
    points = np.linspace(0, 1, 24)[:, None]
    days = np.arange(24) % 4
    costs = 500 * (points[:, 0] - 0.6).clip(0) * (days < 2)
    estimates = Surrogate.of(points, days, costs).quantiles(np.array([[0], [0.3], [1]]))
    assert estimates[:2] == pytest.approx(0, abs=2)
    assert estimates[2] > 20


def test_poorer_settings_are_kept_where_no_cost_has_shown():
    def never_costs(candidates):
        return truth(candidates) * [1, 0]

    candidates, *_ = searched(SPACE, by_surrogate(20), never_costs)
    rewards = np.sort(truth(candidates[1:])[:, 0])
    assert rewards[2] < rewards[-1] - 0.1
