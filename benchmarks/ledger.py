"""A ledger on a simulator and on a one-step campaign, over periods of 1,000 episodes.

delays     what it spends and gains where the delay of a record depends on the outcome
worlds     the same where costs change, and come up to 5% of the period late
hard       hard=True, where every episode that may cost anything costs the most that it can
clock      with an end time, and arrivals that follow the day
abandoned  where a fifth of the requests never act

Each episode is drawn from a stock that the policy's settings have already played, and the ledger
is kept in memory. The periods take turns among several policies, each with its own certificate.
"told" is the share of the periods that spent under 90% whose status was off track at midway.
"""

import argparse
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.ledger_tasks import DAYS, DELAYS, WORLDS, Pump, customers, policy_for, response
from benchmarks.running import mapped
from benchmarks.size import few, sized
from rl.deploy.ledger.actor import Proposal
from rl.deploy.ledger.journal import Journal
from rl.deploy.ledger.ledger import Ledger
from rl.deploy.policy import Policy
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.families.base import Situation
from rl.ops.threads import allowed_cores
from rl.rollouts.players import at_setting
from rl.rollouts.runner import Runner
from rl.types import Array

EPISODES = 1000
STOCK = 20_000
DAY = 86_400.0
SHARE = 0.3  # the total, as a share of what the boldest setting would spend
ABANDONED = 0.2
SOMEWHAT_LATE = "up to 5% late"


class Case(NamedTuple):
    world: str = "unchanged"
    delay: str = SOMEWHAT_LATE
    kind: str = "plain"


CASES = {
    "delays": [Case(delay=delay) for delay in DELAYS if delay != "5% late"],
    "worlds": [Case(world) for world in WORLDS if world != "unchanged"],
    **{kind: [Case(kind=kind)] for kind in ("hard", "clock", "abandoned")},
}


class Memory:
    """Stands in for a ledger's transactions, which would take most of the benchmark's time."""

    place = "memory"

    def __init__(self, ledger: Ledger) -> None:
        with ledger.changing() as stored:
            self.journal = Journal(self, ledger.terms, stored.accounts, stored.policies)  # type: ignore[arg-type]
        self.episodes: dict[str, Any] = {}
        self.steps: list[Any] = []
        self.looks: dict[int, Any] = {}
        vars(ledger).update(changing=self.transaction, reading=self.transaction)

    @contextmanager
    def transaction(self) -> Iterator[Journal]:
        yield self.journal

    def rows(self, statement: str, **values: Any) -> list[Any]:
        if statement == "add episode":
            self.episodes[values["id"]] = SimpleNamespace(**values)
        elif statement == "set episode":
            vars(self.episodes[values["of_id"]]).update(values)
        elif statement == "episode":
            return [self.episodes[values["of_id"]]] if values["of_id"] in self.episodes else []
        elif statement == "add step":
            self.steps.append(SimpleNamespace(**values))
        elif statement in ("add look", "set look"):
            look = values["look" if statement == "add look" else "of_look"]
            self.looks[look] = SimpleNamespace(look=look, bets=values["bets"])
        elif statement == "look":
            return [self.looks[values["of_look"]]] if values["of_look"] in self.looks else []
        everything = {
            "episodes": self.episodes.values(),
            "steps": self.steps,
            "looks": self.looks.values(),
        }
        return list(everything.get(statement, ()))


def stock_of(task: str, policy: Policy) -> Array:
    """[settings, episodes, 3]: the reward, the unchanged world's cost, and if it could cost."""
    settings = [m.setting for m in policy.certificate.settings]
    family = policy.family
    if task == "simulator":
        with Runner(Gym(InMemory.of(Pump), horizon=DAYS), 1) as runner:
            played = (
                runner.play_here(partial(at_setting, family, k), STOCK // 4, 5) for k in settings
            )
            totals = np.array([batch.totals(batch.signals) for batch in played])
        return np.dstack([totals, totals[..., 1] > 0])
    rng = np.random.default_rng(5)
    table = customers(STOCK, rng).assign(postage=rng.choice([0.25, 0.5, 1], STOCK))
    now = Situation(family.task.layout.flatten(table, STOCK), 0, np.ones((STOCK, 2), bool))
    sent = family.task.actions.decode(family.actions_at(now, settings)) == "coupon"
    chance = response(table.score.to_numpy(), table.member.to_numpy(), sent)
    cost = table.postage.to_numpy() if task == "known prices" else rng.random(STOCK) < chance
    return np.dstack([chance, sent * cost, sent])


def best_steady(policy: Policy, means: Array, factor: float, cost: float) -> float:
    """The gain at the one position of the dial whose mean cost is this, in hindsight."""
    budgets = np.linspace(0, policy.certificate.corners[-1].cost_bound[0], 400)[:, None]
    gains, costs, _ = (policy.certificate.solve(budgets).weights @ means).T
    return float(np.interp(cost, factor * costs, np.maximum.accumulate(gains)))


def arrival_times(rng: np.random.Generator, episodes: int) -> Array:
    """About so many in 30 days, five times as often at noon as at midnight."""
    times = np.sort(rng.random(rng.poisson(episodes * 5 / 3))) * 30 * DAY
    return times[rng.random(len(times)) < 0.6 - 0.4 * np.cos(2 * np.pi * times / DAY)]


def period(
    seed: int, task: str, policy: Policy, stock: Array, case: Case, episodes: int = EPISODES
) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    means = stock.mean(axis=1)
    safest = means[:, 1].argmin()
    total = float(round(SHARE * episodes * means[:, 1].max()))
    times = arrival_times(rng, episodes) if case.kind == "clock" else np.zeros(episodes)
    terms: dict[str, Any] = {"until": 30 * DAY} if case.kind == "clock" else {"episodes": episodes}
    now = 0.0
    terms |= {"hard": case.kind == "hard", "seed": seed, "clock": lambda: now}
    with TemporaryDirectory() as folder, policy.ledger(f"{folder}/l.db", total, **terms) as ledger:
        memory = Memory(ledger)
    free = int(task != "simulator")  # a campaign's first action is the coupon
    factors = [WORLDS[case.world](i / len(times)) for i in range(len(times))]
    due = defaultdict[int, list[tuple[str, float]]](list)
    lotteries: dict[float, Array] = {}
    gain = spent = 0.0
    acted = 0
    alarm = np.inf
    for i, factor in enumerate(factors):
        now = times[i]
        for record in due.pop(i, ()):
            ledger.record(*record)
        if i == len(times) // 2:
            is_told = not ledger.status()["on_track"]
        is_watched = case.world != "unchanged" and i % 10 == 0 and i > len(times) // 2
        if (is_watched or i == len(times) - 1) and alarm > i:
            alarm = i if memory.journal.alarm_after(policy.fingerprint) else alarm
        actor = ledger.start()
        if case.kind == "abandoned" and rng.random() < ABANDONED:
            continue
        if actor.budget not in lotteries:
            (weights,) = policy.certificate.solve(np.array([[actor.budget]])).weights
            lotteries[actor.budget] = weights.cumsum() / weights.sum()
        row = rng.integers(stock.shape[1])
        reward, cost, paid = stock[lotteries[actor.budget].searchsorted(rng.random()), row].tolist()
        cost *= factor
        if case.kind == "hard":
            paid, cost = True, policy.family.task.maxima[0]
        prices = np.array([cost or 1, 0]) if task == "known prices" else None
        wanted = np.array([1 - free if paid else free])
        if actor.commit(Proposal("", wanted, np.ones(2), np.ones(2, bool), prices, None)) == free:
            reward, cost, paid = stock[safest, row, 0], 0.0, False
        gain += reward - stock[safest, row, 0]
        spent += cost
        acted += 1
        delay = DELAYS[case.delay](cost, paid, rng.random())
        due[i + 1 + int(delay * episodes)].append((actor.id, float(cost)))
    gains = means - means[safest] * [1, 0, 0]
    return {
        "spent": spent / total,
        "passes": float(spent > total),
        "gain": gain / acted / best_steady(policy, gains, float(np.mean(factors)), total / acted),
        "told": float(is_told) if spent < 0.9 * total else np.nan,
        "off track": float(is_told),
        "alarms": float(alarm < np.inf),
        "alarm after midway": alarm - len(times) // 2,
    }


def periods(
    task: str, stocked: list[tuple[Policy, Array]], seeds: range, episodes: int, case: Case
) -> dict[str, float]:
    logging.getLogger("rl").setLevel(logging.ERROR)
    table = pd.DataFrame(
        [period(seed, task, *stocked[seed % len(stocked)], case, episodes) for seed in seeds]
    )
    return dict(table.mean()) | {"alarm after midway": table["alarm after midway"].median()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=few(CASES), choices=list(CASES))
    parser.add_argument(
        "--tasks", nargs="+", default=few(["campaign", "simulator", "known prices"])
    )
    parser.add_argument("--repeats", type=int, default=sized(200, 1))
    parser.add_argument("--episodes", type=int, default=sized(EPISODES, 40))
    parser.add_argument("--policies", type=int, default=10)
    parser.add_argument(
        "--size", type=int, default=sized(8000, 400), help="of each policy's log or calibration"
    )
    parser.add_argument("--first-seed", type=int, default=0, help="develop from 10000 up")
    parser.add_argument("--cores", type=int, default=allowed_cores())
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    for task in options.tasks:
        cases = [case for kind in options.only for case in CASES[kind]]
        if task == "known prices":  # a price is counted at once, however late it is recorded
            cases = [case for case in cases if case.delay == SOMEWHAT_LATE and case.kind != "hard"]
        policies = [policy_for(task, options.size, seed) for seed in seeds[: options.policies]]
        stocked = [(policy, stock_of(task, policy)) for policy in policies]
        work = partial(periods, task, stocked, seeds, options.episodes)
        results = mapped(work, [(case,) for case in cases], options.cores)
        for case, found in zip(cases, results, strict=True):
            figures = ", ".join(f"{name} {value:.3f}" for name, value in found.items())
            print(f"{task}; {'; '.join(case)}: {figures}", flush=True)


if __name__ == "__main__":
    main()
