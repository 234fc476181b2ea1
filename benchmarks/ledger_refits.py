"""Policies that are refitted from a ledger's log.

delays   how often a refit's intervals miss the truth, where an outcome's delay depends on it
change   what a refit earns after a change in who responds

Where a log has empty cells because zeros are never recorded, they are filled as its warning says.
"""

import argparse
import logging
from collections import defaultdict
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import rl
from benchmarks.ledger import SHARE, Memory
from benchmarks.ledger_tasks import DELAYS, customers, play, policy_for, response
from benchmarks.size import few, sized
from rl.deploy.policy import Policy

EPISODES = 2000
EXPLORE = 0.3
CUSTOMERS = 20_000  # on whom a refitted policy's true means are worked out


def logged(policy: Policy, delay: str, seed: int, episodes: int) -> pd.DataFrame:
    """The log at the end of a period. What decides a record's delay is whether there was a sale."""
    rng = np.random.default_rng(seed)
    total = 2 * SHARE * episodes * policy.certificate.corners[-1].cost[0]
    now = 0
    terms = {"explore": EXPLORE, "seed": seed, "clock": lambda: now}
    with TemporaryDirectory() as folder:
        ledger = policy.ledger(f"{folder}/l.db", total, episodes, **terms)  # type: ignore[arg-type]
        Memory(ledger)
    due = defaultdict[int, list[tuple[str, float, float]]](list)
    for now in range(episodes):
        for record in due.pop(now, ()):
            ledger.record(*record)
        actor = ledger.start()
        sale, cost = play("campaign", actor, rng)
        is_paid = actor._episode.exposed[0]
        late = int(DELAYS[delay](sale, is_paid, rng.random()) * episodes)
        due[now + 1 + late].append((actor.id, cost, sale))
    return ledger.log()


def misses(policy: Policy, delay: str, seed: int, episodes: int) -> dict[str, float]:
    try:
        log = logged(policy, delay, seed, episodes)
        if delay == "zeros never":
            log = log.fillna({"reward": 0, "cost": 0})
        result = rl.fit(log, {"seed": seed})
    except ValueError:
        return {"refused": 1}
    table = customers(sized(CUSTOMERS, 200), np.random.default_rng(seed + 1))
    found = []
    for row in result.frontier.dropna(subset=["reward_low", "cost_low"]).itertuples():
        sent = result.policy.start(np.full(len(table), row.budget), seed=0).act(table) == "coupon"
        chance = response(table.score.to_numpy(), table.member.to_numpy(), sent)
        cost = np.mean(chance * sent)
        found.append(
            {
                "reward misses": not row.reward_low <= chance.mean() <= row.reward_high,
                "cost misses": not row.cost_low <= cost <= row.cost_high,
                "false certificates": row.certified != "no" and cost > row.budget,
            }
        )
    return {"refused": 0, "rows": len(log)} | dict(pd.DataFrame(found).mean())


def change(task: str, seed: int) -> dict[str, float]:
    """After a period that explores the changed world, each policy runs one with the same total."""
    old = policy_for(task)
    total = SHARE * EPISODES * old.certificate.corners[-1].cost[0]

    def run(policy: Policy, explore: float) -> pd.DataFrame:
        rng = np.random.default_rng([seed, bool(explore)])
        with TemporaryDirectory() as folder:
            ledger = policy.ledger(f"{folder}/l.db", total, EPISODES, explore=explore, seed=seed)
            Memory(ledger)
        for _ in range(EPISODES):
            actor = ledger.start()
            reward, cost = play(task, actor, rng, flipped=True)
            ledger.record(actor.id, cost, reward)
        return ledger.log()

    found = {"total": total}
    for name, policy in {"old": old, "refitted": rl.fit(run(old, 0.2)).policy}.items():
        log = run(policy, 0)
        found |= {f"{name} reward": log.reward.sum(), f"{name} cost": log.cost.sum()}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", nargs="+", default=few(["delays", "change"]))
    parser.add_argument("--delays", nargs="+", default=few(DELAYS), choices=list(DELAYS))
    parser.add_argument("--repeats", type=int, default=sized(20, 1))
    parser.add_argument("--episodes", type=int, default=sized(EPISODES, 300))
    parser.add_argument("--first-seed", type=int, default=0, help="develop from 10000 up")
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    if "delays" in options.only:
        policy = policy_for("campaign", sized(8000, 400))
        for index, delay in enumerate(options.delays):
            runs = [misses(policy, delay, 1000 * index + seed, options.episodes) for seed in seeds]
            print(delay, pd.DataFrame(runs).mean().round(3).to_dict(), flush=True)
    if "change" in options.only:
        for task in "campaign", "simulator":
            print(task, pd.DataFrame([change(task, seed) for seed in seeds[:3]]).round(3), sep="\n")


if __name__ == "__main__":
    main()
