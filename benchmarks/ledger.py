"""A ledger on a simulator and on a one-step campaign, over periods of 2,000 episodes.

pacing    what it spends and gains in four worlds, with costs on time and up to 100 episodes late
hard      hard=True, where every episode that may cost anything costs the most that it can
clock     with an end time, and arrivals that follow the day
refit     a policy refitted from the ledger's log, after a change in who responds

The first three draw each episode from a stock that the policy's settings have already played, and
keep the ledger in memory. Half of the late runs are always 100 episodes late, and half at random.
"""

import argparse
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from loky import ProcessPoolExecutor

import rl
from benchmarks.ledger_tasks import DAYS, WORLDS, Pump, customers, play, policy_for, response
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.ledger.accounts import Accounts
from rl.ledger.actor import Proposal
from rl.ledger.ledger import Ledger
from rl.ops.threads import ONE_THREAD, allowed_cores
from rl.policy.families.base import Situation
from rl.policy.players import at_setting
from rl.policy.policy import Policy
from rl.policy.runner import Runner
from rl.types import Array

EPISODES, LATEST, STOCK, DAY = 2000, 100, 20_000, 86_400.0
SHARE = 0.3  # the total, as a share of what the boldest setting would spend


class Memory:
    """Stands in for a ledger's transactions, which would take most of the benchmark's time."""

    def __init__(self, ledger: Ledger) -> None:
        with ledger.changing() as (_, self.accounts):
            self.episodes: dict[str, list[Any]] = {}
        vars(ledger)["changing"] = self.changing

    @contextmanager
    def changing(self) -> Iterator[tuple["Memory", Accounts]]:
        yield self, self.accounts

    def rows(self, statement: str, **values: Any) -> list[Any]:
        if statement == "add episode":
            self.episodes[values["id"]] = [values["episode"], None, None, None]
        elif statement in ("set outcome", "set actor"):
            self.episodes[values["of_id"]][0] = values["episode"]
        return [self.episodes[values["of_id"]]] if statement == "episode" else []


def stock_of(task: str, policy: Policy) -> Array:
    """[settings, episodes, 2]: each episode's reward, and its cost in the unchanged world."""
    settings, rng = [m.setting for m in policy.certificate.settings], np.random.default_rng(5)
    if task == "simulator":
        with Runner(Gym(InMemory.of(Pump), horizon=DAYS), 1) as runner:
            played = (
                runner.play_here(partial(at_setting, policy.family, k), STOCK // 4, 5)
                for k in settings
            )
            return np.array([batch.totals(batch.signals) for batch in played])
    table, family = (
        customers(STOCK, rng).assign(postage=rng.choice([0.25, 0.5, 1], STOCK)),
        policy.family,
    )
    now = Situation(family.task.layout.flatten(table, STOCK), 0, np.ones((STOCK, 2), bool))
    sent = family.task.actions.decode(family.actions_at(now, settings)) == "coupon"
    chance = response(table.score.to_numpy(), table.member.to_numpy(), sent)
    cost = table.postage.to_numpy() if task == "known prices" else rng.random(STOCK) < chance
    return np.dstack([chance, sent * cost])


def best_steady(policy: Policy, stock: Array, factor: float, cost: float) -> float:
    """The gain at the one position of the dial whose mean cost is this, in hindsight."""
    budgets = np.linspace(0, policy.certificate.corners[-1].cost_bound[0], 400)[:, None]
    gains, costs = (policy.certificate.solve(budgets).weights @ stock.mean(axis=1)).T
    return float(np.interp(cost, factor * costs, np.maximum.accumulate(gains)))


def arrival_times(rng: np.random.Generator) -> Array:
    """About 2,000 in 30 days, five times as often at noon as at midnight."""
    times = np.sort(rng.random(rng.poisson(EPISODES * 5 / 3))) * 30 * DAY
    return times[rng.random(len(times)) < 0.6 - 0.4 * np.cos(2 * np.pi * times / DAY)]


def period(
    seed: int, task: str, policy: Policy, stock: Array, world: str, late: int, kind: str
) -> dict[str, float]:
    rng, certificate = np.random.default_rng(seed), policy.certificate
    total, now = float(round(SHARE * EPISODES * stock[..., 1].mean(axis=1).max())), [0.0]
    times = arrival_times(rng) if kind == "clock" else np.zeros(EPISODES)
    terms: dict[str, Any] = {"until": 30 * DAY} if kind == "clock" else {"episodes": EPISODES}
    with (
        TemporaryDirectory() as folder,
        policy.ledger(
            f"{folder}/l.db", total, **terms, hard=kind == "hard", seed=seed, clock=lambda: now[0]
        ) as ledger,
    ):
        accounts = Memory(ledger).accounts
    due, sums, alarm, weights = defaultdict(list), np.zeros(2), np.inf, dict[float, Array]()
    factors = [WORLDS[world](i / len(times)) for i in range(len(times))]
    safest = stock[..., 1].mean(axis=1).argmin()
    stock = stock - stock[safest] * [1, 0]  # gains, on the same rows and the same luck
    draws, picks = (
        rng.random(len(times)) * (1 - 1e-9),
        rng.integers(stock.shape[1], size=len(times)),
    )
    delays = np.full(len(times), late) if seed % 2 else rng.integers(late + 1, size=len(times))
    for i, (now[0], factor) in enumerate(zip(times, factors, strict=True)):
        actor = ledger.start()
        if actor.budget not in weights:
            weights[actor.budget] = (
                certificate.solve(np.array([[actor.budget]])).weights[0].cumsum()
            )
        reward, cost = stock[weights[actor.budget].searchsorted(draws[i]), picks[i]].tolist()
        reward, cost = (0.0, 0.0) if actor._episode.sits_out else (reward, factor * cost)
        if kind == "hard" and not actor._episode.sits_out:
            cost = policy.family.task.maxima[0]
        if task == "known prices":  # the first action is the coupon
            wanted, prices = np.array([int(not cost)]), np.array([cost or 1, 0])
            if actor.commit(Proposal("", wanted, prices, prices >= 0, prices, None))[0]:
                reward = cost = 0.0
        sums += reward, cost
        due[i + delays[i]].append((actor.id, float(cost)))
        for each in due.pop(i, ()):
            ledger.record(*each)
        alarm = min(alarm, i) if accounts.alarms else alarm
    found = {
        "spent": sums[1] / total,
        "passes": 1.0 * (sums[1] > total),
        "alarms": 1.0 * (alarm < np.inf),
    }
    gain = (
        sums[0]
        / len(times)
        / best_steady(policy, stock, float(np.mean(factors)), total / len(times))
    )
    return found | {"gain": gain, "episodes from midway to the alarm": alarm - len(times) // 2}


def periods(arguments: tuple[Any, ...], seeds: range) -> dict[str, float]:
    logging.getLogger("rl").setLevel(logging.ERROR)
    table = pd.DataFrame([period(seed, *arguments) for seed in seeds])
    return dict(table.iloc[:, :-1].mean()) | {
        "median alarm, from midway": table.iloc[:, -1].median()
    }


def refit(task: str, seed: int) -> dict[str, float]:
    """After a period that explores the changed world, each policy runs one with the same total."""
    policy = policy_for(task)
    total = SHARE * EPISODES * policy.certificate.corners[-1].cost[0]

    def run(own: Policy, explore: float) -> pd.DataFrame:
        rng = np.random.default_rng([seed, bool(explore)])
        with TemporaryDirectory() as folder:
            ledger = own.ledger(f"{folder}/l.db", total, EPISODES, explore=explore, seed=seed)
            with ledger:
                for _ in range(EPISODES):
                    reward, cost = play(task, actor := ledger.start(), rng, flipped=True)
                    ledger.record(actor.id, cost, reward)
                return ledger.log()

    both = {"old": policy, "refitted": rl.fit(run(policy, 0.2)).policy}
    sums = {name: run(own, 0)[["reward", "cost"]].sum() for name, own in both.items()}
    return {f"{name} {key}": x for name, own in sums.items() for key, x in own.items()} | {
        "total": total
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=["pacing", "hard", "clock", "refit"])
    parser.add_argument("--tasks", nargs="+", default=["simulator", "campaign", "known prices"])
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0, help="develop from 10000 up")
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    cases = {
        "pacing": [(world, 0) for world in list(WORLDS)[:2]]
        + [(world, LATEST) for world in WORLDS],
        **{kind: [("unchanged", LATEST)] for kind in ("hard", "clock")},
    }
    for task in options.tasks:
        policy, priced = policy_for(task), task == "known prices"
        # A known price is counted at once, however late it is recorded.
        rows = [
            (*case, kind)
            for kind in options.only
            for case in cases.get(kind, ())
            if not priced or (case[1] and kind != "hard")
        ]
        work: Callable[..., Any] = partial(periods, seeds=seeds)
        with ProcessPoolExecutor(allowed_cores(), env=ONE_THREAD) as pool:
            found = list(
                pool.map(
                    work,
                    [
                        (task, policy, stock, *row)
                        for stock in [stock_of(task, policy)]
                        for row in rows
                    ],
                )
            )
        table = pd.DataFrame(found, pd.Index(rows)).round(3).to_string() if rows else ""
        print(task, table, sep="\n", flush=True)
        if "refit" in options.only and not priced:
            print(
                pd.DataFrame([refit(task, seed) for seed in seeds[:3]]).round(3).to_string(),
                flush=True,
            )


if __name__ == "__main__":
    main()
