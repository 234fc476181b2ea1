"""Tables that are streamed, and totals for groups. The sizes of samples and blocks are shrunk."""

from functools import cache
from math import fsum
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rl
from benchmarks.large_tables import optimum
from rl.cli import main
from rl.deploy.storage import save_policy
from rl.errors import InputError
from rl.logs.formats import blocks
from rl.logs.source import FrameLogs
from rl.ops.group_totals import within_group_totals

PRICES = {"none": 0, "mail": 0.1, "call": 0.3}
PRICED = {"env.episode_key": "none", "env.prices": PRICES}


@pytest.fixture
def _streaming(monkeypatch):
    monkeypatch.setattr(blocks, "LEAST_ROWS", 3000)
    monkeypatch.setattr(blocks, "SHARE", 0)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", (4000, 4000))


def trial(rows, seed=0):
    rng = np.random.default_rng(seed)
    x, action = rng.random(rows), rng.integers(3, size=rows)
    log = pd.DataFrame({"x": x, "action": np.array(list(PRICES))[action]})
    return log.assign(reward=rng.normal(np.array([0, 1, 2])[action] * x))


@cache
def policy():
    return rl.fit(trial(1500), PRICED).policy


@pytest.mark.usefixtures("_streaming")
def test_the_evidence_of_a_streamed_table_is_that_of_all_its_rows():
    """A third of 120,000 rows call, with a noise of 1, so their mean is known to within 0.01."""
    log = trial(120_000)
    result = rl.fit(log, PRICED | {"budgets": [0, 0.3]})
    rows = result.baselines.set_index("baseline")
    for action in PRICES:
        logged = log.reward[log.action == action].mean()
        assert rows.reward[f"always {action}"] == pytest.approx(logged, abs=0.005)
    assert rows.reward["logging policy"] == pytest.approx(log.reward.mean(), abs=0.002)
    again = rl.evaluate(result.policy, trial(120_000, 1), {"budgets": [0, 0.3]})
    x = pd.DataFrame({"x": np.linspace(0, 1, 20_000)})
    played = result.policy.start(np.full(len(x), 0.3), seed=0).act(x)
    truth = (pd.Index(PRICES).get_indexer(played) * x.x).mean()
    for frontier in result.frontier, again:
        halves = (frontier.reward_high - frontier.reward).to_numpy()
        assert halves == pytest.approx([0.01, 0.01], rel=0.35)
        assert frontier.reward.to_numpy() == pytest.approx([0, truth], abs=0.02)


@pytest.mark.usefixtures("_streaming")
def test_each_row_is_in_the_sample_or_in_the_stream_and_a_unit_in_only_one():
    log = trial(20_000).assign(reward=np.arange(20_000), customer=np.arange(20_000) % 5000)
    logs = FrameLogs("", log, episode_key="none", cost="none", unit_key="customer")
    read = logs.read_or_sample()
    further = np.concatenate([batch.reward for batch in read.further()])
    assert sorted([*read.batch.reward, *further]) == list(range(20_000))
    assert len(read.batch) == pytest.approx(3000, rel=0.15)
    assert not set(read.batch.reward % 5000) & set(further % 5000)
    assert len(logs.read().batch) == 20_000  # as an export reads it


@pytest.mark.usefixtures("_streaming")
def test_a_cost_past_its_maximum_is_refused_in_the_stream_too():
    log = trial(20_000).assign(cost=np.arange(20_000) % 2)
    log.loc[12_345, "cost"] = 7
    assert FrameLogs("", log, episode_key="none").read_or_sample().batch.cost.max() == 1
    with pytest.raises(InputError, match="cost 7"):
        rl.fit(log, {"env.episode_key": "none", "env.max_cost": 1})


@pytest.mark.parametrize("seed", range(4))
def test_totals_for_groups_come_within_an_upgrade_each_of_the_linear_program(seed):
    rng, rows = np.random.default_rng(seed), np.arange(600)
    gain, cost = rng.random((2, 600, 3)) * [0, 1, 2]
    group, totals = rng.integers(5, size=600), rng.uniform(5, 40, 5)
    action = within_group_totals(gain, cost, group, totals, total := 0.8 * totals.sum())
    assert (np.bincount(group, cost[rows, action]) <= totals).all()
    assert cost[rows, action].sum() <= total
    best = optimum(gain, cost, group, totals, total)
    assert 0.997 * best <= gain[rows, action].sum() <= best


@pytest.mark.parametrize("groups", [{}, {"by": "shop", "per_group": 30}])
def test_a_plan_in_blocks_of_a_sorted_table_gains_what_one_of_the_whole_does(groups, monkeypatch):
    table = pd.DataFrame({"x": np.linspace(0, 1, 20_000), "shop": np.arange(20_000) // 700})
    whole = policy().allocate(table, 500, **groups)
    monkeypatch.setattr(blocks, "BLOCK_ROWS", (1500, 1500))
    plan = policy().allocate(table, 500, **groups)
    assert plan.expected_gain.sum() == pytest.approx(whole.expected_gain.sum(), rel=1e-3)
    for each in plan, whole:
        assert 499.5 <= fsum(each.expected_cost) <= 500
        assert not groups or 29.8 <= each.groupby("shop").expected_cost.agg(fsum).max() <= 30


@pytest.mark.usefixtures("folder", "_streaming")
@pytest.mark.parametrize("suffix", ["csv", "parquet", "feather", "jsonl"])
def test_the_command_line_streams_the_same_plan(suffix):
    save_policy(Path("policy"), policy())
    table = trial(9000)[["x"]].round(6).assign(shop=["North", "NA", "south"] * 3000)
    table.to_parquet("new.parquet")
    totals = {"north": 10, "NA": 0, "South": 90}
    pd.Series(totals, name="total").rename_axis("shop").to_csv("totals.csv")
    words = "--total", "80", "--by", "shop", "--per-group", "totals.csv", "-o", f"plan.{suffix}"
    assert main(["allocate", "policy", "new.parquet", *words]) == 0
    read = {"jsonl": lambda path: pd.read_json(path, lines=True)}.get(suffix)
    plan = (read or getattr(pd, f"read_{suffix}"))(f"plan.{suffix}")
    theirs = policy().allocate(table, 80, by="shop", per_group=totals)
    assert plan.action.tolist() == theirs.action.tolist()
    assert plan.x.to_numpy() == pytest.approx(table.x)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"by": "shop", "per_group": {"a": 1}}, "no total for 'b'"),
        ({"by": "shop", "per_group": {"a": 1, "b": -1}}, r"total of 'b' \(0 against -1\)"),
        ({"by": "shop", "per_group": {"a": 1, "b": "x"}}, "'b' must be a number"),
        ({"by": "shops", "per_group": 1}, "Did you mean shop"),
        ({"by": "gap", "per_group": 1}, "Row 1 has no 'gap'"),
        ({"by": "shop"}, "together"),
    ],
)
def test_a_group_that_cannot_be_planned_is_named(terms, message):
    table = pd.DataFrame({"x": [0.2, 0.9], "shop": ["a", "b"], "gap": ["a", None]})
    with pytest.raises(InputError, match=message):
        policy().allocate(table, 5, **terms)


def test_a_table_that_would_pass_the_limit_on_memory_is_refused():
    with pytest.raises(InputError, match=r"limit is 1\.0 GB"):
        rl.fit(trial(100_000), PRICED | {"max_memory_gb": 1.02})
