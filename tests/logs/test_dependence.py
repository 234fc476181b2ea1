"""Rows that are not independent, trials that changed, and rows that are out of order."""

import numpy as np
import pandas as pd
import pytest

import rl
from rl.errors import InputError
from rl.evidence.bounds import betting_bound, clustered_bound
from rl.evidence.one_step.scores import Scores, Spread
from rl.logs.leaks import column_findings
from rl.logs.source import FrameLogs
from rl.logs.splitting import split
from rl.ops.clusters import Sampling

ROWS = {"episode_key": "none", "cost": "none"}


def read(table, **settings):
    return FrameLogs("DataFrame", table, **ROWS | settings).read().batch


def households(count=300, rows=8, seed=0):
    """Each keeps its measurements, its action and its level of spending."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(count), rows)
    own = {"household_id": np.arange(count), "action": rng.choice(["mail", "none"], count)}
    own |= {name: rng.normal(size=count) for name in ("income", "size", "reward")}
    table = pd.DataFrame(own).iloc[who].reset_index(drop=True)
    return table.assign(reward=table.reward + rng.normal(size=len(who)), week=range(len(who)))


@pytest.mark.parametrize("way", ["stated", "by name", "by repeats"])
def test_a_unit_is_on_one_side_of_the_split(way):
    table = households()
    table = {
        "stated": table.rename(columns={"household_id": "k"}),
        "by name": table,
        "by repeats": table.drop(columns="household_id"),
    }[way]
    batch = read(table, unit_key="k" if way == "stated" else None)
    assert batch.task.layout.names == ("income", "size", "week")
    assert np.bincount(batch.unit).tolist() == [8] * 300
    training, held_out, _ = split(batch, None, np.random.default_rng(0))
    assert not set(training.observation[:, 0]) & set(held_out.observation[:, 0])
    assert len(training) + len(held_out) == len(table)


def test_independent_rows_have_no_units():
    rng = np.random.default_rng(0)
    price = rng.integers(1, 400, 4000)
    table = pd.DataFrame(
        {"price": price, "taxed": 1.2 * price, "age": rng.integers(200, size=4000)}
    )
    table = table.assign(action=rng.integers(2, size=4000), store_id=price % 30, reward=price)
    assert read(table).unit is None
    assert read(households(), unit_key="none").unit is None


def test_two_identifiers_that_cross_are_asked_about():
    table = households()
    shop = np.arange(len(table)) % 150
    with pytest.raises(InputError, match=r"household_id.*shop_id.*env\.unit_key"):
        read(table.assign(shop_id=shop, reward=table.reward + np.sin(shop)))


@pytest.mark.slow
def test_bounds_and_intervals_by_unit_hold_where_those_by_row_fail():
    """Large units cost 1 more often, so the mean of rows is (1 * 0.1 + 9 * 0.4) / 10."""
    rng, truth, misses = np.random.default_rng(0), 0.37, []
    for _ in range(300):
        sizes = rng.choice([1, 9], 150)
        unit = np.repeat(np.arange(150), sizes)
        costs = 1.0 * (rng.random(150) < np.where(sizes == 9, 0.4, 0.1))[unit]
        scores = Scores(costs, np.ones(len(unit)), np.zeros(len(unit)), Sampling(unit), 0 * costs)
        half = Spread.of(costs).half_width(costs, scores, 0.025)
        bounds = clustered_bound(costs, unit, 1, 0.05), betting_bound(costs, 1, 0.05)
        misses.append([*np.less(bounds, truth), abs(costs.mean() - truth) > half, bounds[0]])
    by_unit, by_row, interval, bound = np.mean(misses, axis=0)
    assert max(by_unit, interval) <= 0.05 + 2 * (0.05 * 0.95 / len(misses)) ** 0.5 < 0.4 < by_row
    assert bound < truth + 0.2


def trial(shares, seed=0):
    rng, half = np.random.default_rng(seed), np.arange(6000) // 3000
    action = 1 * (rng.random(6000) < np.array(shares)[half])
    table = pd.DataFrame({"age": rng.random(6000), "action": action, "half": half})
    return table.assign(reward=1 * (rng.random(6000) < 0.1 + 0.6 * action))


@pytest.mark.parametrize("shown_by", ["order", "region", "date"])
def test_a_trial_whose_shares_changed_gets_those_of_each_part(shown_by):
    table = trial([0.1, 0.5]).sample(frac=1, random_state=0)
    table = table.sort_index() if shown_by == "order" else table
    half = table.pop("half")
    more = {"region": half.map({0: "east", 1: "west"}), "date": pd.to_datetime(half, unit="D")}
    table = table.assign(**{name: each for name, each in more.items() if name == shown_by})
    batch = read(table, propensity="randomised", ignore=tuple(more.keys() & {shown_by}))
    treated = np.where(half, 0.5, 0.1)
    true = np.where(table.action, treated, 1 - treated)
    assert np.mean(np.abs(batch.propensity - true) < 0.03) > 0.98


@pytest.mark.parametrize("column", ["action", "reward", "age"])
def test_a_plain_trial_stays_one_however_it_is_sorted(column):
    table = trial([0.3, 0.3]).sort_values(column, kind="stable")
    assert not read(table, propensity="randomised").is_stratified


@pytest.mark.slow
@pytest.mark.parametrize("held_back", [0.03, 0.15])
def test_rows_that_could_not_be_treated_count_at_the_greatest_cost(held_back):
    rng = np.random.default_rng(0)
    certain = rng.random(4000) < held_back
    action = ~certain & (rng.random(4000) < 0.5)
    table = pd.DataFrame({"x": rng.random(4000), "action": 1 * action, "cost": 0.0})
    table = table.assign(reward=1.0 * action, propensity=np.where(certain, 1, 0.5))
    policy = rl.fit(table, {"env.episode_key": "none", "env.max_cost": 1}).policy
    richest = max(policy.certificate.corners, key=lambda corner: corner.dial_reward)
    assert held_back <= richest.cost_bound[0] < held_back + 0.1


def contacts(name):
    times = pd.to_datetime(["2025-01-01", "2025-01-02", "2025-01-03"] * 2)
    columns = {"episode": [0, 0, 0, 1, 1, 1], name: times, "action": 0, "reward": range(6)}
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("name", "order", "settings", "rewards"),
    [
        ("when", [5, 4, 3, 2, 1, 0], {}, [0, 1, 2, 3, 4, 5]),
        ("sent_at", [1, 5, 0, 3, 2, 4], {}, [0, 1, 2, 3, 4, 5]),
        ("due", [1, 5, 0, 3, 2, 4], {"time_key": "due"}, [0, 1, 2, 3, 4, 5]),
        ("sent_at", [1, 5, 0, 3, 2, 4], {"time_key": "none"}, [1, 0, 2, 5, 3, 4]),
    ],
)
def test_an_episode_is_ordered_by_time(name, order, settings, rewards):
    batch = read(contacts(name).iloc[order], episode_key="episode", **settings)
    assert batch.reward.tolist() == rewards


def test_dates_that_may_not_be_the_time_of_a_step_are_asked_about():
    with pytest.raises(InputError, match=r"order of due.*env\.time_key"):
        read(contacts("due").iloc[[1, 5, 0, 3, 2, 4]], episode_key="episode")


def test_the_episodes_of_one_customer_are_one_unit():
    table = households().assign(episode=np.arange(2400) // 2).drop(columns="week")
    batch = read(table.sample(frac=1, random_state=0), episode_key="episode", time_key="none")
    assert np.bincount(batch.unit).tolist() == [8] * 300
    training, held_out, _ = split(batch, None, np.random.default_rng(0))
    assert not set(training.observation[:, 0]) & set(held_out.observation[:, 0])


def test_what_does_not_belong_among_a_trials_columns_is_named():
    rng = np.random.default_rng(0)
    arm = rng.integers(4, size=2000)
    table = pd.DataFrame({"action": arm, "treat": 1 * (arm > 0), "age": rng.normal(40, 9, 2000)})
    table["count_at_20_weeks"] = rng.normal(350, 120, 2000) + 50 * (arm > 0)
    table["enrolment"] = 10_000 * np.sort(rng.integers(99, size=2000)) + np.arange(2000)
    batch = read(table.assign(reward=rng.normal(size=2000)), propensity="randomised")
    assert dict(column_findings(batch)) == {
        "treat": "consequence",
        "count_at_20_weeks": "unbalanced",
        "enrolment": "identifier",
    }
