"""A generated campaign for each kind of column that real tables have, with a known truth.

gain       a plan's share of the best possible gain, and its expected gain over its true one
coverage   how often the intervals miss, and how often a certificate fails
"""

import argparse
import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import rl
from benchmarks.conditions import rows_with
from benchmarks.running import mapped
from benchmarks.size import sized
from rl.families.base import Situation
from rl.types import Array

DOSES, SHARES = np.linspace(0, 30, 301), (0.15, 0.35, 0.6)
FILLER = [f"word{i}" for i in range(400)]
ANGRY, CALM = ["cancel", "refund", "angry", "leaving"], ["thanks", "curious", "praise", "hello"]


class Case(NamedTuple):
    log: pd.DataFrame
    settings: dict[str, Any]
    table: pd.DataFrame  # new rows
    actions: list[Any]  # the first is the cheapest
    reward: Array  # [new rows, actions], given what a policy may see
    cost: Array
    allowed: Array | None = None
    unit: Array | None = None

    def of(self, chosen: Any) -> tuple[Array, Array]:
        """Each row's true reward and cost."""
        if isinstance(self.actions[0], str):
            at = pd.Index(self.actions).get_indexer(chosen)
        else:
            at = np.searchsorted(self.actions, np.asarray(chosen, float) - 1e-9)
        rows = np.arange(len(at))
        assert self.allowed is None or self.allowed[rows, at].all()
        return self.reward[rows, at], self.cost[rows, at]

    def frontier(self) -> tuple[Array, Array]:
        """The best possible (cost, gain) for a row, by rising cost."""
        gain = np.where(True if self.allowed is None else self.allowed, self.reward, -np.inf)
        both = [gain - self.reward[:, :1], self.cost]
        if self.unit is not None:
            both = [pd.DataFrame(each).groupby(self.unit).sum().to_numpy() for each in both]
        rows, rates = np.arange(len(both[0])), np.append(np.geomspace(1e3, 1e-3, 150), 0)
        best = ((both[0] - rate * both[1]).argmax(axis=1) for rate in rates)
        gains, costs = np.array([[each[rows, a].sum() for each in both] for a in best]).T
        return costs / len(self.table), gains / len(self.table)


def _people(count: int, rng: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame(rng.normal(size=(count, 4)).round(2), columns=["a", "b", "c", "d"])
    return table.assign(region=rng.choice(["north", "south", "east"], count))


def _response(table: pd.DataFrame, seed: int) -> Array:
    """[rows, 3]: the mean reward of nothing, mail and a call."""
    k, (a, b, c) = (
        np.random.default_rng(seed).uniform(0.7, 1.3, 4),
        table[["a", "b", "c"]].to_numpy().T,
    )
    mail = 0.3 + 0.5 * k[0] * np.tanh(a) + 0.3 * k[1] * (table.region == "north").to_numpy()
    call = 0.5 + 0.6 * k[2] * b + 0.4 * k[3] * (c > 0)
    return (0.5 * a - 0.4 * c)[:, None] + np.column_stack([0 * a, mail, call])


def _drawn(chance: Array, rng: np.random.Generator) -> Array:
    chance = chance / chance.sum(axis=1, keepdims=True)
    return (rng.random((len(chance), 1)) > chance.cumsum(axis=1)[:, :-1]).sum(axis=1)


def offers(kind: str, seed: int, rows: int, new: int) -> Case:
    rng, names = np.random.default_rng(seed), ["nothing", "mail", "call"]
    count = rows * (5 if kind == "weights" else 1)
    table = _people(count + new, rng)
    settings: dict[str, Any] = {
        "env.episode_key": "none",
        "env.prices": dict(zip(names, (0, 1, 2), strict=True)),
    }
    cost, allowed, unit = (
        np.tile([0.0, 1, 2], (len(table), 1)),
        np.ones((len(table), 3), bool),
        None,
    )
    truth, chance, noise = _response(table, seed), np.ones(cost.shape), rng.normal(size=len(table))
    mean, hidden = truth, dict[str, Any]()
    if kind == "allowed":
        allowed[:, 1:] = rng.random((len(table), 2)) < special.expit(0.5 - table[["a", "b"]])
        table = table.assign(opted_in=np.where(allowed[:, 1], "yes", "no"), has_phone=allowed[:, 2])
        chance, settings["env.allowed"] = (
            chance * allowed,
            {"mail": "opted_in", "call": "has_phone"},
        )
    elif kind == "prices":
        cost[:, 1] = table["postage"] = rng.lognormal(-0.2, 0.6, len(table)).clip(0, 5).round(2)
        settings |= {"env.prices": {"nothing": 0, "mail": "postage", "call": 2}, "env.max_cost": 5}
    elif kind == "adjust":
        # The group raises the reward, and drew the calls, but only where `d` is high.
        share = special.expit(table.c.to_numpy())
        hidden["group"] = group = 1 * (rng.random(len(table)) < share)
        chance[:, 2] = np.exp(1.5 * (2 * group - 1) * np.sign(table.d))
        mean, truth, settings["env.adjust"] = (
            truth + 2 * group[:, None],
            truth + 2 * share[:, None],
            ["group"],
        )
    elif kind == "weights":
        mean = truth = special.expit(1.5 * truth - 3.2)
        settings["env.weight_key"] = "stands_for"
    action = _drawn(chance, rng)
    if kind == "units":
        table["household"] = household = np.repeat(
            np.arange(len(table)), rng.integers(1, 5, len(table))
        )[: len(table)]
        action, noise = (
            action[household],
            0.8 * noise + 0.6 * rng.normal(size=len(table))[household],
        )
        unit, settings["env.unit_key"] = household[count:], "household"
    own = mean[np.arange(len(table)), action]
    reward = 1 * (rng.random(len(table)) < own) if kind == "weights" else own + noise
    log = table.assign(**hidden, action=np.array(names)[action], reward=reward)[:count]
    if kind == "weights":
        log = log.assign(stands_for=np.where(log.reward, 1, 8))
        log = log[rng.random(count) * log.stands_for < 1]
    if kind == "outcomes":
        known = (truth + noise[:, None] + rng.normal(size=truth.shape))[:count]
        log = table[:count].assign(**{f"if_{name}": known[:, a] for a, name in enumerate(names)})
        settings["env.outcomes"] = {name: f"if_{name}" for name in names}
    return Case(
        log, settings, table[count:], names, truth[count:], cost[count:], allowed[count:], unit
    )


def dose(kind: str, seed: int, rows: int, new: int) -> Case:
    rng = np.random.default_rng(seed)
    table = _people(rows + new, rng)
    level, strength = (
        _response(table, seed)[:, 0],
        2 * special.expit(1.5 * table.b.to_numpy()) - 0.2,
    )

    def response(amount: Array) -> Array:
        return level + strength * (1 - np.exp(-amount / 10))

    given = (30 * rng.random(len(table)) ** np.exp(0.25 * table.a)).round(2).to_numpy()
    given = given * (rng.random(len(table)) > 0.15)
    log = table.assign(discount=given, reward=rng.normal(response(given)))[:rows]
    settings = {
        "env.episode_key": "none",
        "env.action_key": "discount",
        "env.prices": {"discount": 0.1},
    }
    truth = response(DOSES[:, None]).T[rows:]
    return Case(log, settings, table[rows:], DOSES.tolist(), truth, np.tile(0.1 * DOSES, (new, 1)))


def messages(kind: str, seed: int, rows: int, new: int) -> Case:
    """What a customer wrote tells whether a call helps, as text or as an embedding of it."""
    rng, count = np.random.default_rng(seed), rows + new
    table, mood = _people(count, rng)[["a", "region"]], rng.choice([-1, 0, 1], count)
    if kind == "text":
        often = 1 / np.arange(5, len(FILLER) + 5)
        words = rng.choice(FILLER, (count, 12), p=often / often.sum()).astype(object)
        words[mood > 0, 3], words[mood < 0, 3] = (
            rng.choice(each, np.sum(mood == m)) for each, m in ((ANGRY, 1), (CALM, -1))
        )
        table["message"] = [" ".join(each).capitalize() + "." for each in words]
    else:
        topics = np.column_stack([mood, rng.normal(size=(count, 9))])
        table["embedding"] = list(
            (topics @ rng.normal(size=(10, 128)) + rng.normal(size=(count, 128))) / 40
        )
    truth = 0.5 * table.a.to_numpy()[:, None] + np.column_stack([0 * mood, 0.3 + 0.6 * mood])
    action, names = rng.integers(2, size=count), ["nothing", "call"]
    log = table.assign(
        action=np.array(names)[action], reward=rng.normal(truth[np.arange(count), action])
    )
    settings = {"env.episode_key": "none", "env.prices": {"nothing": 0, "call": 1}}
    return Case(
        log[:rows], settings, table[rows:], names, truth[rows:], np.tile([0.0, 1], (new, 1))
    )


KINDS: dict[str, Callable[[str, int, int, int], Case]] = {
    **dict.fromkeys(("weights", "allowed", "prices", "adjust", "units", "outcomes"), offers),
    "dose": dose,
    **dict.fromkeys(("text", "embedding"), messages),
}


def case_of(kind: str, seed: int, rows: int, new: int = 10_000) -> Case:
    return KINDS[kind](kind, seed, rows, new)


def plan_quality(case: Case, policy: Any) -> dict[str, float]:
    costs, gains = case.frontier()
    budgets = np.array(SHARES) * costs[-1]
    plans = [policy.allocate(case.table, budget * len(case.table)) for budget in budgets]
    reward, cost = np.mean([case.of(plan.action) for plan in plans], axis=2).T
    assert (cost <= budgets * (1 + 1e-9)).all()
    gain = (reward - case.reward[:, 0].mean()).sum()
    return {
        "share of the best gain": gain / np.interp(budgets, costs, gains).sum(),
        "expected / true gain": sum(plan.expected_gain.mean() for plan in plans) / gain,
    }


def gain(kind: str, seed: int, rows: int | None) -> dict[str, float]:
    logging.getLogger("rl").setLevel(logging.ERROR)
    case = case_of(kind, seed, rows or sized(20_000, 400), sized(10_000, 400))
    return plan_quality(case, rl.fit(case.log, case.settings).policy)


def misses(case: Case, result: Any) -> dict[str, float]:
    """The share of each kind of interval that lacks the truth."""
    policy, table, found = result.policy, case.table, dict[str, float]()
    task, settings = policy.family.task, policy.certificate.settings
    rows = task.layout.flatten(table, len(table))
    allowed = np.broadcast_to(task.allowed_in(rows), (len(table), len(task.actions)))
    chosen = policy.family.actions_at(Situation(rows, 0, allowed), [m.setting for m in settings])
    each = np.mean([case.of(task.actions.decode(action)) for action in chosen], axis=2)
    frontier = result.frontier
    truth = policy.certificate.solve(frontier[["budget"]].to_numpy()).weights @ each

    def missed(low: Any, true: Any, high: Any) -> float:
        return float(np.mean((true < low - 1e-9) | (true > high + 1e-9)))

    for name, true in zip(("reward", "cost"), truth.T, strict=True):
        found[name] = missed(frontier[f"{name}_low"], true, frontier[f"{name}_high"])
    gains = []
    for segment in result.segments.itertuples():
        at = [str(a) for a in task.actions.values].index(segment.action)
        own = case.of(task.actions.decode(np.where(allowed[:, at], at, _cheapest(case, task))))
        gains.append((own[0] - case.reward[:, 0])[rows_with(table, segment.segment)].mean())
    found["segment"] = missed(result.segments.gain_low, np.array(gains), result.segments.gain_high)
    value = 3 / np.ptp(case.reward, axis=1).mean()
    best, plan = (
        result.most_profitable(value),
        policy.allocate(table.drop(columns="household", errors="ignore"), value=value),
    )
    reward, cost = case.of(plan.action)
    found["profit"] = missed(
        best.profit_low, np.mean(value * (reward - case.reward[:, 0]) - cost), best.profit_high
    )
    return found | {
        "certificate": float(any(each[:, 1] > [m.cost_bound[0] + 1e-9 for m in settings]))
    }


def _cheapest(case: Case, task: Any) -> int:
    return int(task.actions.values.index(case.actions[0]))


def coverage(kind: str, seed: int, rows: int | None) -> dict[str, float]:
    logging.getLogger("rl").setLevel(logging.ERROR)
    case = case_of(kind, seed, rows or sized(2000, 400), sized(20_000, 400))
    return misses(case, rl.fit(case.log, case.settings))


def main() -> None:
    parts = {"gain": (gain, 8), "coverage": (coverage, 60)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=sized(list(KINDS), ["prices"]))
    parser.add_argument("--logs", type=int, help="of each kind; by default 8, and 60 for coverage")
    parser.add_argument("--first-log", type=int, default=0, help="develop from 10000 up")
    parser.add_argument("--rows", type=int, help="by default 20,000, and 2,000 for coverage")
    options = parser.parse_args()
    for work, logs in map(parts.__getitem__, options.only):
        seeds = range(options.first_log, options.first_log + (options.logs or sized(logs, 1)))
        cases = [(kind, seed, options.rows) for kind in options.kinds for seed in seeds]
        table = pd.DataFrame(mapped(work, cases))
        means = table.groupby(pd.Series([kind for kind, *_ in cases]), sort=False).mean()
        means.loc["all"] = means.mean()
        print(means.round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
