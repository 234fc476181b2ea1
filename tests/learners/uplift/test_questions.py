"""What pays best, who gains, and how many rows would tell, each against an answer by hand."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import rl
from benchmarks.conditions import rows_with
from rl.errors import InputError
from rl.evidence.one_step.groups import groups_by
from rl.logs.source import FrameLogs
from tests.learners.uplift.test_learning import PRICED, ROWS, trial


@pytest.fixture(scope="module")
def result():
    """Mail costs 2, and gains 2x."""
    return rl.fit(trial(12_000, lambda x: 2 * x).drop(columns="cost"), PRICED)


@pytest.mark.slow
def test_the_most_profitable_budget_is_the_one_worked_by_hand(result):
    """At a value of 2, mail pays above x = 1/2, for a budget of 1 and a profit of 1/2."""
    best, table = result.most_profitable(2), pd.DataFrame({"x": np.linspace(0, 1, 1000)})
    assert best.budget == pytest.approx(1, abs=0.1)
    assert best.profit_low < 0.5 < best.profit_high < best.profit_low + 0.12
    plan = result.policy.allocate(table, value=2)
    assert plan.expected_cost.mean() == pytest.approx(best.budget, abs=0.05)
    assert (2 * plan.expected_gain >= plan.expected_cost).all()
    assert result.policy.allocate(table, 100, value=2).expected_cost.sum() == 100
    assert result.most_profitable(0.5) == (0, 0, 0, 0)
    for value in 0, -1, np.nan, "2":
        with pytest.raises(InputError, match="number above 0"):
            result.most_profitable(value)


def test_segments_cover_all_rows_and_hold_their_true_gains(result):
    table, segments = pd.DataFrame({"x": np.linspace(0, 1, 10_000)}), result.segments
    inside = np.array([rows_with(table, text) for text in segments.segment])
    assert (inside.sum(axis=0) == 1).all()
    assert segments.share.to_numpy() == pytest.approx(inside.mean(axis=1), abs=0.03)
    gains = [2 * table.x[each].mean() for each in inside]
    assert segments.gain.to_numpy() == pytest.approx(gains, abs=0.1)
    assert (segments.gain_high - segments.gain_low < 0.25).all()


@pytest.mark.slow
def test_the_rows_that_are_asked_for_would_narrow_the_interval_enough():
    def said(rows):
        return rl.fit(trial(rows, lambda x: 0.1).drop(columns="cost"), PRICED)

    verdict = said(1000).verdict
    (gain,) = re.findall(r"useful gain would be ([\d.]+\d)", verdict.text)
    more = said(1000 + verdict.needed)
    overall = more.baselines.iloc[-1]
    # Four times in five takes an interval of 0.7 times the gain.
    assert (overall.gain_high - overall.gain) / float(gain) < 0.9
    assert more.verdict.standing == "no different"
    assert said(1000 + verdict.needed // 6).verdict.standing == "cannot tell"


def test_every_row_teaches_the_plan_and_a_dial_that_needs_none_apart(result):
    assert {m.episodes for m in result.policy.certificate.settings} == {5000}
    approximate = rl.fit(trial(3000, np.sin).drop(columns="propensity"), ROWS).policy
    assert {m.episodes for m in approximate.certificate.settings} == {3000}


def test_small_codes_are_tried_as_categories():
    rng = np.random.default_rng(0)
    log = trial(4000, lambda x: 0).drop(columns="cost").assign(code=rng.integers(1, 6, 4000))
    log["reward"] += (log.action == "mail") * (log.code % 2 == 0)
    policy = rl.fit(log, PRICED | {"learner": "uplift", "learner.trees": False}).policy
    plan = policy.allocate({"x": [0.5] * 5, "code": range(1, 6)}, 4)
    assert plan.code[plan.action == "mail"].tolist() == [2, 4]


@pytest.mark.parametrize("column", ["month", "joined", "age", "tier", "share", "serial"])
def test_a_printed_condition_selects_the_rows_that_it_was_measured_on(column):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "month": 202_401 + rng.integers(12, size=2000),
            "joined": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(1000, size=2000), "D"),
            "age": rng.integers(18, 80, 2000) * np.where(rng.random(2000) < 0.1, np.nan, 1),
            "tier": rng.choice(["gold", "basic", "new", None], 2000),
            "share": rng.integers(10, size=2000) / 10,
            "serial": 10**12 + rng.integers(50, size=2000),
        }
    )[[column]]
    batch = (
        FrameLogs("", table.assign(action=0, reward=1), episode_key="none", cost="none")
        .read()
        .batch
    )
    target = table[column].rank(na_option="top").to_numpy()
    tree = DecisionTreeRegressor(max_leaf_nodes=4, random_state=0)
    groups = groups_by(tree, batch.task.layout, batch.observation, target)
    assert len(groups) == 4
    for group in groups:
        assert (rows_with(table, str(group)) == group.holds(batch.observation)).all(), str(group)
