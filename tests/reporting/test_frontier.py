import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rl.reporting.tables.frontier import across_seeds, mean_interval


def test_ordinary_totals_get_students_interval():
    values = np.array([4.0, 5, 7, 8])
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values, 8) == pytest.approx((6, *expected))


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
