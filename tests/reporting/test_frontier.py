import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rl.reporting.tables.frontier import across_seeds
from rl.reporting.tables.intervals import cost_interval, mean_interval


def test_ordinary_totals_get_students_interval():
    values = np.array([4.0, 5, 7, 8])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values, 8) == pytest.approx((6, *expected))


def test_the_upper_end_never_falls_as_an_episode_gets_costlier():
    rng = np.random.default_rng(0)
    for _ in range(100):
        values = np.zeros(rng.integers(30, 1000))
        highs = [cost_interval(values, 5)[2]]
        for size in rng.choice([1e-3, 0.1, 2, 5], 10):
            at = rng.integers(len(values))
            values[at] = max(values[at], size)
            highs.append(cost_interval(values, 5)[2])
        assert (np.diff(highs) >= -1e-12).all()


@pytest.mark.parametrize("shape", [0.02, 0.3, 3])
def test_the_upper_end_is_wrong_in_at_most_one_case_of_forty(shape):
    samples = np.random.default_rng(0).beta(shape, 3, (1000, 100))
    wrong = sum(cost_interval(values, 1)[2] < shape / (shape + 3) for values in samples)
    assert wrong <= 25


def test_a_run_without_incidents_does_not_claim_certainty():
    assert mean_interval(np.zeros(100), 5) == pytest.approx((0, 0, 5 * (1 - 0.025**0.01)))


def seeds(rewards, half_width, status="kept"):
    rows = pd.DataFrame({"seed": range(len(rewards)), "reward": rewards, "cost": 1.0})
    rows = rows.assign(task="t", trial="a", budget=1, certified="exact", status="kept")
    rows.loc[0, "status"] = status
    ends = {
        f"{name}_{side}": rows[name] + sign * half_width
        for name in ("reward", "cost")
        for side, sign in (("low", -1), ("high", 1))
    }
    return across_seeds(rows.assign(**ends, evidence="simulation")).iloc[0]


def test_intervals_across_seeds_are_students_and_the_worst_status_wins():
    row = seeds([10.0, 12, 17], 0.1, status="budget not met")
    expected = stats.ttest_1samp([10, 12, 17], 0).confidence_interval()
    assert (row.reward_low, row.reward_high) == pytest.approx(expected)
    assert row.status == "budget not met"


@pytest.mark.parametrize(("count", "half_width"), [(1, 2), (4, 1)])
def test_agreeing_seeds_keep_their_sampling_error(count, half_width):
    assert seeds([10.0] * count, 2).reward_high == 10 + half_width
