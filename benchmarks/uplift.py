"""`uplift` on generated campaigns, whose truth is known.

gain       the share of the best possible gain, beside a T-learner and EconML, if installed
coverage   how often intervals and certificates are wrong
no_effect  the same where all actions earn alike, and how often a gain is claimed there
scale      time and memory at 60,000 rows and at ten times as many
"""

import argparse
import logging
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import rl
from benchmarks.campaigns import OFFERS, Campaign, Truth, numbered
from benchmarks.size import few, sized
from rl.deploy.policy import Policy
from rl.families.base import Situation
from rl.types import Array

ROWS, TEST_ROWS = 50_000, 50_000
KINDS: dict[str, dict[str, Any]] = {
    "smooth": {},
    "steps": {"shape": "steps"},
    "linear, 6 actions": {"shape": "linear", "actions": 6},
    "0 or 1": {"binary": True},
}
ESTIMATED = {"env.episode_key": "none", "env.propensity": "estimated"}
trees = partial(HistGradientBoostingRegressor, max_depth=4, early_stopping=True, random_state=0)


def exact(campaign: Campaign) -> dict[str, Any]:
    return {"env.episode_key": "none", "env.max_cost": campaign.max_cost}


def true_dial(policy: Policy, table: pd.DataFrame, truth: Truth) -> Callable[[Any], Array]:
    """From budgets to their true [budgets, 2]: (reward, cost)."""
    family = policy.family
    rows, settings = family.task.layout.flatten(table, len(table)), policy.certificate.settings
    names = numbered(family.task.actions.decode(np.arange(len(family.task.actions))))
    anything = np.ones((len(rows), len(names)), bool)
    chosen = family.actions_at(Situation(rows, 0, anything), [m.setting for m in settings])
    each = np.array([truth.of(names[action]) for action in chosen])

    def at(budgets: Any) -> Array:
        return policy.certificate.solve(np.array(budgets, float)[:, None]).weights @ each

    return at


def rivals(log: pd.DataFrame, table: pd.DataFrame) -> Iterator[tuple[str, list[Array]]]:
    """Each one's predicted rewards and costs, [rows, actions], with gaps filled as they need."""
    both = pd.get_dummies(pd.concat([log[table.columns], table]), dtype=float)
    both = pd.concat([both.fillna(0), both.isna()], axis=1).to_numpy(float)
    x, new, action = both[: len(log)], both[len(log) :], numbered(log.action.to_numpy())
    arms, signals = range(action.max() + 1), (log.reward.to_numpy(), log.cost.to_numpy())
    each = [[trees().fit(x[action == a], y[action == a]) for a in arms] for y in signals]
    yield "T-learner", [np.column_stack([m.predict(new) for m in models]) for models in each]
    if find_spec("econml"):
        from econml.dr import DRLearner

        chances = HistGradientBoostingClassifier(max_depth=4, early_stopping=True, random_state=0)
        parts = {"model_propensity": chances, "model_regression": trees(), "model_final": trees()}
        fits = (DRLearner(**parts, cv=3, random_state=0).fit(y, action, X=x) for y in signals)
        yield "EconML", [np.pad(m.const_marginal_effect(new), [(0, 0), (1, 0)]) for m in fits]


def shares_of_gain(campaign: Campaign, rows: int) -> dict[str, float]:
    """Over ten budgets, evenly spaced up to what the best policy can usefully spend."""
    rng = np.random.default_rng(campaign.seed)
    log, table = campaign.log(rows, rng), campaign.customers(sized(TEST_ROWS, 200), rng)
    truth, found = campaign.truth(table), dict[str, float]()
    (costs, gains), nothing = truth.frontier(), truth.reward[:, 0].mean()
    budgets = np.linspace(0, costs[-1], 11)[1:]
    best = np.interp(budgets, costs, gains).sum()

    def at_equal_cost(points: Array) -> float:
        reward, cost = points[np.argsort(points[:, 1], kind="stable")].T
        return float(np.interp(budgets, cost, reward - nothing).sum() / best)

    for name, settings in ("approximate", ESTIMATED), ("exact", exact(campaign)):
        policy = rl.fit(log, settings).policy
        assert policy.certificate.kind == name
        dial = true_dial(policy, table, truth)
        found[name] = (dial(budgets)[:, 0] - nothing).sum() / best
        found["overspend"] = max(found.get("overspend", -1), (dial(budgets)[:, 1] - budgets).max())
        found[f"{name}: share spent"] = (dial(budgets)[:, 1] / budgets).mean()
        found.setdefault("equal cost", at_equal_cost(dial(np.linspace(0, 2 * costs[-1], 400))))
    plans = [policy.allocate(table, budget * len(table)) for budget in (*budgets, np.inf)]
    each = [truth.of(numbered(plan.action)) for plan in plans]
    found["plans at equal cost"] = at_equal_cost(np.array([(nothing, 0), *each]))
    real = np.sum(each, axis=0)
    found["plans: true / expected cost"] = real[1] / sum(p.expected_cost.mean() for p in plans)
    found["and gain"] = (real[0] - len(plans) * nothing) / sum(
        p.expected_gain.mean() for p in plans
    )
    for name, (reward, cost) in rivals(log, table):
        cost = np.maximum(cost, 0.01 * np.sign(np.arange(cost.shape[1])))
        prices = np.append(np.geomspace(1e4, 1e-2, 60), 0)
        found[name] = at_equal_cost(
            np.array([truth.of((reward - p * cost).argmax(1)) for p in prices])
        )
    return found


def gain(first: int, count: int | None, rows: int | None) -> None:
    seeds = range(first, first + (count or sized(3, 1)))
    kinds = {
        name: pd.DataFrame(
            [shares_of_gain(Campaign(seed, **kind), rows or sized(ROWS, 400)) for seed in seeds]
        )
        for name, kind in few(KINDS.items())
    }
    table = pd.DataFrame({name: each.mean() for name, each in kinds.items()})
    table.loc["overspend"] = [each.overspend.max() for each in kinds.values()]
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())


def mistakes(seed: int, rows: int, effect: float) -> dict[str, float]:
    """Logs take turns at each kind of campaign, and at known and estimated propensities."""
    kind = list(KINDS.values())[seed // 2 % len(KINDS)]
    campaign, rng = Campaign(seed, effect=effect, **kind), np.random.default_rng(seed)
    result = rl.fit(campaign.log(rows, rng), exact(campaign) if seed % 2 else ESTIMATED)
    truth = campaign.truth(table := campaign.customers(sized(40_000, 200), rng))
    dial, frontier = true_dial(result.policy, table, truth), result.frontier
    found: dict[str, Any] = {"propensities": "known" if seed % 2 else "estimated"}
    for name, true in zip(("reward", "cost"), dial(frontier.budget).T, strict=True):
        low, high = frontier[f"{name}_low"], frontier[f"{name}_high"]
        found[f"{name} covered"] = ((low <= true) & (true <= high)).mean()
    bounds = [m.cost_bound[0] for m in result.policy.certificate.corners]
    certified = np.array([result.policy.certified(bound) != "no" for bound in bounds])
    found["certificate fails"] = (certified & (dial(bounds)[:, 1] > bounds)).any()

    # The true gain is over the dial's true reward at the baseline's true cost.
    reward, cost = dial(np.linspace(0, bounds[-1], 300)).T
    rivals = {
        f"always {name}": truth.of(np.full(len(table), a))
        for a, name in enumerate(OFFERS[: campaign.actions])
    }
    rivals["logging policy"] = tuple((truth.chance * each).sum(1).mean() for each in truth[:2])
    shown = result.baselines.set_index("baseline").loc[list(rivals)]
    gains = [np.interp(c, np.maximum.accumulate(cost), reward) - r for r, c in rivals.values()]
    found["gain covered"] = ((shown.gain_low <= gains) & (gains <= shown.gain_high)).mean()
    verdict = result.verdict
    assert verdict
    found["gain claimed"] = verdict.good or "does better" in verdict.text
    return found


def coverage(first: int, count: int | None, rows: int | None, effect: float = 1.0) -> None:
    each = pd.DataFrame(
        [
            mistakes(first + i, rows or sized(2000, 400), effect)
            for i in range(count or sized(500, 1))
        ]
    )
    print(each.groupby("propensities").mean().round(3).to_string(), flush=True)


def no_effect(first: int, count: int | None, rows: int | None) -> None:
    coverage(first, count, rows or 500, effect=0.0)


def scale(first: int, count: int | None, most: int | None) -> None:
    campaign, rng = Campaign(first), np.random.default_rng(first)
    rl.fit(campaign.log(1000, rng), ESTIMATED)  # so that imports do not count
    for rows in ((most or sized(600_000, 4000)) // part for part in (10, 1)):
        log = campaign.log(rows, rng)
        result, fitting = _measured(partial(rl.fit, log, ESTIMATED))
        _, planning = _measured(partial(result.policy.allocate, log, 0.3 * rows))
        print(f"{rows:>9,} rows: fit {fitting}; allocate {planning}", flush=True)


def _measured(work: Callable[[], Any]) -> tuple[Any, str]:
    """It runs twice, since tracing its memory slows it."""
    began, found, spent = process_time(), work(), process_time()
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return found, f"{spent - began:.2f} CPU s, {peak / 1e6:,.0f} MB"


def main() -> None:
    parts = {part.__name__: part for part in (gain, coverage, no_effect, scale)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts)[: sized(None, 2)])
    parser.add_argument("--logs", type=int, help="by default 3 of each kind, and 500 for coverage")
    parser.add_argument("--first-log", type=int, default=0, help="develop from 10000 up")
    parser.add_argument("--rows", type=int, help="in each log")
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    for name in options.only:
        parts[name](options.first_log, options.logs, options.rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
