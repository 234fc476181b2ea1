"""How often a certificate or a claim of gain is false, on one-step logs with awkward designs.

Even seeds allow no gain from targeting. The true cost is worked out on new rows.
"""

import argparse
import logging
from typing import Any

import numpy as np
import pandas as pd
from loky import ProcessPoolExecutor

import rl
from rl.ops.threads import ONE_THREAD, allowed_cores

KINDS = "plain", "named units", "repeated rows", "ramp", "regions", "never treated"
ROWS, NEW_ROWS, UNITS = 6000, 20_000, 400
BUDGETS = 0.05, 0.1, 0.15, 0.2, 0.3


def columns(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))


def awkward_log(kind: str, seed: int) -> tuple[pd.DataFrame, dict[str, Any], float]:
    """A log, its settings, and the true mean cost of treating a new row."""
    rng, by_unit = np.random.default_rng(seed), kind in ("named units", "repeated rows")
    who = rng.integers(UNITS, size=ROWS) if by_unit else np.arange(ROWS)
    log, late = columns(rng, ROWS).iloc[who].reset_index(drop=True), np.arange(ROWS) >= ROWS / 2
    chance, risk, true_cost = np.full(ROWS, 0.5), np.full(ROWS, 0.3), 0.3
    settings: dict[str, Any] = {"env.episode_key": "none", "env.max_cost": 1}
    if kind in ("ramp", "regions"):
        chance, risk = np.where(late, 0.6, 0.15), np.where(late, 0.1, 0.5)
    if kind == "never treated":
        chance = np.where(rng.random(ROWS) < 0.1, 0, 0.5)
        risk, true_cost = np.where(chance, 0.3, 1), 0.37
    treated = rng.random(ROWS)[who] < chance
    effect = 0.5 + (seed % 2) * np.sign(log.a)
    log["action"], log["cost"] = 1 * treated, 1.0 * treated * (rng.random(ROWS)[who] < risk)
    log["reward"] = treated * effect + rng.normal(size=ROWS)[who] + 0.3 * rng.normal(size=ROWS)
    if kind in ("plain", "ramp", "regions"):
        settings["env.propensity"] = "randomised"
    else:
        log["propensity"] = np.where(treated, chance, 1 - chance)
    if kind == "named units":
        log["customer_id"] = who
    if kind == "regions":
        log = log.assign(region=np.where(late, "east", "west")).sample(frac=1, random_state=seed)
        settings["env.ignore"] = ["region"]
    return log, settings, true_cost


def trial(kind: str, seed: int) -> dict[str, Any]:
    logging.disable()
    log, settings, true_cost = awkward_log(kind, seed)
    result, new = rl.fit(log, settings), columns(np.random.default_rng([seed, 1]), NEW_ROWS)
    policy, noise = result.policy, 3 * true_cost * 0.5 / NEW_ROWS**0.5
    certified = [budget for budget in BUDGETS if policy.certified(budget) != "no"]
    shares = [policy.start(np.full(NEW_ROWS, b), seed=seed).act(new).mean() for b in certified]
    claimed = bool(result.baselines.gain_low.iloc[-1] > 0)
    return {
        "kind": kind,
        "logs": 1,
        "certified": bool(certified),
        "exact": policy.certified(BUDGETS[-1]) == "exact",
        "false certificate": bool((true_cost * np.array(shares) > np.add(certified, noise)).any()),
        "false gain": claimed and not seed % 2,
        "true gain": claimed and bool(seed % 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=40, help="of each kind")
    parser.add_argument("--first-seed", type=int, default=100)
    given = parser.parse_args()
    runs = [(kind, given.first_seed + i) for kind in KINDS for i in range(given.logs)]
    with ProcessPoolExecutor(allowed_cores(), env=ONE_THREAD) as pool:
        table = pd.DataFrame(pool.map(trial, *zip(*runs, strict=True)))
    print(table.groupby("kind", sort=False).sum().to_string())


if __name__ == "__main__":
    main()
