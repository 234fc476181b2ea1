"""A rare, large cost that hides from the pilot must not leave the dial without a certificate."""

import numpy as np
import pytest

from benchmarks import promise
from rl.evidence.simulator import race
from rl.evidence.simulator.few_episodes import Candidates, Plan
from rl.evidence.simulator.hard_episodes import with_tried_start
from rl.evidence.simulator.samples import Samples
from rl.evidence.simulator.worst_costs import plausible_worst

BUDGET = 50.0
OVERLOADS = np.array([0, 0, 1500, 3000.0])  # on every tenth day; the richer settings come later
LOOKS_FREE = np.column_stack([np.arange(4.0), np.zeros(4)])


def tried(overloads, worst_trained):
    def play_round(name, settings, counts, first):
        rounds = []
        for setting, count in zip(settings, counts, strict=True):
            is_hard = np.arange(first, first + count) % 10 == 3
            columns = setting, overloads[setting] * is_hard, 1, np.nan
            rounds.append(np.column_stack(np.broadcast_arrays(*columns)))
        return rounds

    def play(name, setting, count, steps):
        return play_round(name, [setting], [count], 0)[0]

    samples = Samples(play, 4, promise.UNBOUNDED, play_round=play_round)
    samples.worst_seen = np.array([worst_trained])
    candidates = Candidates(np.zeros(4, bool), [(BUDGET,)], None, LOOKS_FREE)
    plan = Plan(np.array([2, 3]), np.array([100, 100]), [3])
    return with_tried_start(samples, candidates, plan, 0.05), samples


def test_the_start_gives_way_to_a_setting_that_survives_its_hardest_episodes():
    plan, samples = tried(OVERLOADS, 3000)
    assert plan.safest == [1]
    assert plan.sizes[plan.corners == 1] > plan.sizes.sum() / 2
    assert samples.episodes + plan.sizes.sum() == 200
    assert [len(totals) for totals in samples.totals] == [0, 0, 0, 30]  # replays are no sample


def test_a_start_that_shows_no_cost_stays():
    plan, samples = tried(0 * OVERLOADS, 3000)
    assert (plan.safest, plan.corners.tolist()) == ([3], [2, 3])
    assert samples.replayed == 0


def test_no_episode_goes_to_a_trial_where_the_worst_cost_is_small():
    plan, samples = tried(OVERLOADS, 2 * BUDGET)
    assert (samples.episodes, plan.sizes.sum()) == (0, 200)


def test_a_steady_cost_does_not_hide_the_incidents_of_a_similar_setting():
    steady = np.full(100, 4.0)
    with_incident = np.append(steady[1:], 2000)

    def worst(other):
        return plausible_worst({0: steady, 1: other}, np.array([0]), np.array([4.0]), 0.0, 0.0)[0]

    assert worst(with_incident) == pytest.approx((99 * 4**2 + 2000**2) / (99 * 4 + 2000), rel=0.01)
    assert worst(with_incident + 100) < 200  # that setting is far bolder on every day


@pytest.mark.slow
def test_hidden_overloads_are_certified_only_because_the_start_is_tried(monkeypatch):
    case = promise.at_size(promise.CASES["hidden overloads"], "frugal")

    def certified():
        found = [promise.calibrated(case, seed)[0] for seed in range(100, 120)]
        assert sum(promise.fails(each, case.true_cost) for each in found) <= 2
        return sum(each.certified((BUDGET,)) != "no" for each in found)

    assert certified() >= 16
    monkeypatch.setattr(race, "with_tried_start", lambda samples, candidates, plan, alpha: plan)
    assert certified() <= 6
