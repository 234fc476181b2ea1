from math import inf

import pytest

from rl.data.summaries import Interval
from rl.evidence.settling import growth_needed, more_needed
from rl.reporting.tables.intervals import interval_text
from rl.reporting.verdicts.standings import Thresholds, judge

THRESHOLDS = Thresholds(useful=1, gain=0.4, loss=1)


@pytest.mark.parametrize(
    ("interval", "standing"),
    [
        ((3, 1, 5), "better"),
        ((-3, -5, -2), "worse"),
        ((0, -0.5, 0.5), "no different"),
        ((0.2, 0.1, 0.3), "no different"),
        ((0, -5, 5), "cannot tell"),
        ((3, -1, 7), "cannot tell"),
        ((3, None, None), "unknown"),
    ],
)
def test_no_gain_is_found_only_where_a_useful_one_is_ruled_out(interval, standing):
    assert judge(Interval(*interval), THRESHOLDS).standing == standing


def test_no_end_of_an_interval_is_rounded_to_zero():
    assert interval_text(Interval(-2, -3.96, -0.04)) == "-2.0 (95% interval -4.0 to -0.04)"


def test_the_episodes_needed_are_those_of_a_power_calculation():
    # A mean of half a standard deviation is found four times in five with 31.4 episodes.
    assert 10 * growth_needed(0.5, 1.96 / 10**0.5) == pytest.approx(31.4, abs=0.1)
    # By the rule of three, 300 episodes without an incident put its chance below 1%.
    assert 30 * growth_needed(0.01, 3 / 30, sampling_margin=0) == pytest.approx(300)
    assert more_needed(100, 13.31) == 1300
    assert growth_needed(0, 1) == inf
    assert more_needed(100, inf) is None
