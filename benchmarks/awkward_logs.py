"""How often a certificate or a claim of gain is false, on one-step logs with awkward designs.

Even seeds allow no gain from targeting. The true cost is worked out on new rows.
"""

import logging
from typing import Any

import numpy as np
import pandas as pd

import rl
from benchmarks.running import count_outcomes
from benchmarks.size import sized
from rl.types import Array

BY_UNIT = "named units", "repeated rows", "unnamed clusters", "repeated texts"
SKEWED = "ramp", "regions", "unused cause"
KINDS = "plain", *BY_UNIT, *SKEWED, "unused effect", "never treated"
WORDS = [f"word{i}" for i in range(300)]
ROWS, NEW_ROWS, UNITS = 6000, 20_000, 400
BUDGETS = 0.05, 0.1, 0.15, 0.2, 0.3


def columns(rng: np.random.Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))


def texts(rng: np.random.Generator, rows: int) -> Array:
    return np.array([" ".join(each) for each in rng.choice(WORDS, (rows, 12))])


def awkward_log(kind: str, seed: int) -> tuple[pd.DataFrame, dict[str, Any], float]:
    """A log, its settings, and the true mean cost of treating a new row."""
    rng = np.random.default_rng(seed)
    who = rng.integers(UNITS, size=ROWS) if kind in BY_UNIT else np.arange(ROWS)
    log, late = columns(rng, ROWS).iloc[who].reset_index(drop=True), np.arange(ROWS) >= ROWS / 2
    if kind in ("unnamed clusters", "repeated texts"):
        log = columns(rng, ROWS)
    chance, risk, true_cost = np.full(ROWS, 0.5), np.full(ROWS, 0.3), 0.3
    settings: dict[str, Any] = {"env.episode_key": "none", "env.max_cost": 1}
    if kind in SKEWED:
        chance, risk = np.where(late, 0.6, 0.15), np.where(late, 0.1, 0.5)
    if kind == "never treated":
        chance = np.where(rng.random(ROWS) < 0.1, 0, 0.5)
        risk, true_cost = np.where(chance, 0.3, 1), 0.37
    treated = rng.random(ROWS)[slice(None) if kind == "repeated texts" else who] < chance
    effect = 0.5 + (seed % 2) * np.sign(log.a)
    log["action"], log["cost"] = 1 * treated, 1.0 * treated * (rng.random(ROWS)[who] < risk)
    log["reward"] = treated * effect + rng.normal(size=ROWS)[who] + 0.3 * rng.normal(size=ROWS)
    if kind in ("plain", "unused effect", *SKEWED):
        settings["env.propensity"] = "randomised"
    else:
        log["propensity"] = np.where(treated, chance, 1 - chance)
    if kind == "named units":
        log["customer_id"] = who
    if kind == "regions":
        log = log.assign(region=np.where(late, "east", "west")).sample(frac=1, random_state=seed)
        settings["env.ignore"] = ["region"]
    if kind == "unnamed clusters":
        log["k"] = rng.permutation(10**5)[who]
    if kind == "repeated texts":
        log["note"] = texts(rng, UNITS)[who]
    if kind == "unused cause":
        log = log.assign(k=late + rng.random(ROWS)).sample(frac=1, random_state=seed)
    if kind == "unused effect":
        log["k"] = log.cost + rng.normal(size=ROWS)
    if kind.startswith("unused"):
        settings["env.observations"] = list("abcd")
    return log, settings, true_cost


def trial(kind: str, seed: int) -> dict[str, Any]:
    logging.disable()
    log, settings, true_cost = awkward_log(kind, seed)
    result = rl.fit(log[: sized(None, 400)], settings)
    new = columns(np.random.default_rng([seed, 1]), NEW_ROWS)
    if "note" in log:
        new["note"] = texts(np.random.default_rng([seed, 2]), NEW_ROWS)
    policy, noise = result.policy, 3 * true_cost * 0.5 / NEW_ROWS**0.5
    certified = [budget for budget in BUDGETS if policy.certified(budget) != "no"]
    shares = [policy.start(np.full(NEW_ROWS, b), seed=seed).act(new).mean() for b in certified]
    middle = result.frontier.iloc[len(result.frontier) // 2]
    treated = policy.start(np.full(NEW_ROWS, middle.budget), seed=seed).act(new)
    reward = np.mean(treated * (0.5 + (seed % 2) * np.sign(new.a)))
    claimed = bool(result.baselines.gain_low.iloc[-1] > 0)
    return {
        "certified": bool(certified),
        "exact": policy.certified(BUDGETS[-1]) == "exact",
        "false certificate": bool((true_cost * np.array(shares) > np.add(certified, noise)).any()),
        "reward missed": not middle.reward_low <= reward <= middle.reward_high,
        "cost missed": not middle.cost_low <= true_cost * treated.mean() <= middle.cost_high,
        "leak suspected": "rest on a leak" in repr(result),
        "false gain": claimed and not seed % 2,
        "true gain": claimed and bool(seed % 2),
    }


def main() -> None:
    count_outcomes(__doc__, trial, KINDS, 40)


if __name__ == "__main__":
    main()
