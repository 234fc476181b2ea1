"""One decision per row, at scale.

scale      CPU time and peak memory of `brl fit` and `brl allocate`, on a Parquet file of 12 columns
groups     plans with a total for each of 1,000 groups, beside the linear program's optimum
coverage   how often the intervals miss, where most of the evidence comes from rows in a stream
"""

import argparse
import logging
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import optimize, sparse, special
from threadpoolctl import threadpool_limits

import rl
from benchmarks.campaigns import Campaign, numbered
from benchmarks.running import mapped
from benchmarks.size import few, sized
from benchmarks.uplift import ESTIMATED, KINDS, true_dial
from rl.families.outcomes import outcomes_of
from rl.logs.formats import blocks
from rl.types import Array

PIECE = 500_000
PRICES = {"none": 0, "mail": 1, "call": 3}
# The sample and the table of `coverage`. It is the ratio of the two that puts it to the test.
SAMPLE, TABLE = 8000, 400_000
TRUE_ROWS = 1_000_000


def chances(table: pd.DataFrame) -> Array:
    """[rows, 2]: those of a purchase without a mail, and with one."""
    level = -2 + 0.5 * table.x0 - 0.3 * np.abs(table.x1) + 0.3 * (table.tier == "gold")
    effect = 0.2 + 0.5 * np.tanh(table.x2) + 0.4 * (table.x3 > 0.5) * (table.x0 < 0)
    return np.asarray(special.expit(np.column_stack([level, level + effect])))


def mailing(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame(rng.standard_normal((rows, 11), np.float32)).add_prefix("x")
    table["tier"] = pd.Categorical.from_codes(rng.integers(3, size=rows), ["new", "gold", "old"])
    action = rng.integers(2, size=rows)
    reward = rng.random(rows) < chances(table)[np.arange(rows), action]
    return table.assign(action=pd.Categorical.from_codes(action, ["none", "mail"]), reward=reward)


def command(folder: Path, *words: str) -> str:
    """Its CPU time and its peak memory, as text."""
    with (folder / "output.txt").open("w+") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "rl.cli", *words], cwd=folder, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        if status:
            sys.exit((folder / "output.txt").read_text())
    return f"{usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss / 1e6:.2f} GB"


def scale(options: argparse.Namespace) -> None:
    for rows in options.rows:
        rng = np.random.default_rng(options.first_seed)
        with TemporaryDirectory() as scratch:
            folder, piece = Path(scratch), min(PIECE, rows)
            schema = pa.Schema.from_pandas(mailing(1, rng))
            with pq.ParquetWriter(folder / "log.parquet", schema, use_dictionary=False) as file:
                for _ in range(rows // piece):
                    file.write_table(pa.Table.from_pandas(mailing(piece, rng), schema))
            reading = "env.episode_key=none", "env.prices={none:0,mail:1}"
            fitting = command(folder, "fit", "log.parquet", *reading)
            policy, total = "results/default/policies/auto/seed0", str(0.3 * rows)
            asked = "--total", total, "--out", "plan.parquet"
            planning = command(folder, "allocate", policy, "log.parquet", *asked)
            mailed, share = _judged(folder / "plan.parquet")
        print(f"{rows:>11,} rows: fit {fitting}; allocate {planning}", end="; ")
        print(f"it mails {mailed:,}, for {share:.3f} of the best gain", flush=True)


def _judged(path: Path) -> tuple[int, float]:
    """The mails in a plan, and what they gain in its first rows as a share of the most possible."""
    with pq.ParquetFile(path) as file:
        actions = (each.to_pandas().action for each in file.iter_batches(columns=["action"]))
        mailed = sum(int((each == "mail").sum()) for each in actions)
        first = next(file.iter_batches(PIECE)).to_pandas()
    gain, is_mailed = np.diff(chances(first))[:, 0], first.action == "mail"
    return mailed, float(gain[is_mailed].sum() / np.sort(gain)[::-1][: is_mailed.sum()].sum())


def optimum(gain: Array, cost: Array, group: Array, totals: Array, total: float) -> float:
    """That of the linear program, for [rows, actions] gains and costs."""
    rows, actions = gain.shape
    one_each = sparse.kron(sparse.eye(rows), np.ones((1, actions)))
    by_group = sparse.csr_array((cost.ravel(), (group.repeat(actions), np.arange(gain.size))))
    spending = sparse.vstack([by_group, cost.reshape(1, -1)])
    limits = np.append(totals, total)
    return -optimize.linprog(-gain.ravel(), spending, limits, one_each, np.ones(rows)).fun


def groups(options: argparse.Namespace) -> None:
    campaign, rng = Campaign(options.first_seed, 3), np.random.default_rng(options.first_seed)
    log = campaign.log(sized(20_000, 400), rng).drop(columns="cost")
    prices = dict(zip(("nothing", "mail", "coupon"), PRICES.values(), strict=True))
    policy = rl.fit(log, {"env.episode_key": "none", "env.prices": prices}).policy
    count, family = sized(1000, 10), policy.family
    for rows in few((20_000, 100_000)):
        table = campaign.customers(rows := sized(rows, 200), rng)
        group = rng.permutation(np.arange(rows) % count)
        totals = np.round(rng.uniform(0.1, 0.8, count) * rows / count)
        total = 0.8 * totals.sum()
        by_group = dict(enumerate(totals))
        plan = policy.allocate(table.assign(shop=group), total, by="shop", per_group=by_group)
        outcomes = outcomes_of(family, family.task.layout.flatten(table, rows))
        assert outcomes
        values = outcomes.cautious
        order = np.argsort(numbered(family.task.actions.decode(np.arange(3))))
        gain, cost = values[:, order, 0] - values[:, order[:1], 0], values[:, order, 1]
        share = gain[np.arange(rows), numbered(plan.action)].sum()
        share /= optimum(gain, cost, group, totals, total)
        over = (np.bincount(group, plan.expected_cost) > totals).sum()
        over += plan.expected_cost.sum() > total
        print(f"{rows:,} rows: {share:.4f} of the optimum, and {over} totals passed", flush=True)


def misses(seed: int) -> dict[str, Any]:
    """Logs take turns at each kind of campaign, and at known and estimated propensities."""
    logging.disable()
    kind: dict[str, Any] = list(KINDS.values())[seed // 2 % len(KINDS)] | {"actions": 3}
    campaign, rng = Campaign(seed, **kind), np.random.default_rng(seed)
    settings = {"env.episode_key": "none"} if seed % 2 else ESTIMATED
    with patch.multiple(blocks, LEAST_ROWS=sized(SAMPLE, 400), SHARE=0):
        result = rl.fit(campaign.log(sized(TABLE, 2000), rng), settings)
    truth = campaign.truth(table := campaign.customers(sized(TRUE_ROWS, 200), rng))
    dial, frontier = true_dial(result.policy, table, truth), result.frontier
    found: dict[str, Any] = {"propensities": "known" if seed % 2 else "estimated"}
    noises = truth.reward.std() / len(table) ** 0.5, truth.cost.std() / len(table) ** 0.5
    for name, true, noise in zip(("reward", "cost"), dial(frontier.budget).T, noises, strict=True):
        half = frontier[f"{name}_high"] - frontier[name]
        found[f"{name} missed"] = (np.abs(frontier[name] - true) > np.hypot(half, 2 * noise)).mean()
        found[f"{name} ±"] = half.mean()
    bounds = [m.cost_bound[0] for m in result.policy.certificate.corners]
    found["certificate fails"] = (dial(bounds)[:, 1] > bounds + 2 * noises[1]).any()
    return found


def coverage(options: argparse.Namespace) -> None:
    seeds = range(options.first_seed, options.first_seed + options.logs)
    each = pd.DataFrame(mapped(misses, [(seed,) for seed in seeds]))
    print(each.groupby("propensities").mean().round(4).to_string(), flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (groups, coverage, scale)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts)[: sized(None, 2)])
    parser.add_argument("--rows", nargs="+", type=int, default=[10**6, 10**7, 5 * 10**7])
    parser.add_argument("--logs", type=int, default=sized(64, 1), help="for coverage")
    parser.add_argument("--first-seed", type=int, default=0, help="develop from 10000 up")
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
