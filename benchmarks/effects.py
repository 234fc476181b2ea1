"""How often the verdict's mean effect, and its gain over the user's scores, miss a known truth.

Each log is a mailing of 2,000 rows. The user's scores are the true effects, with or without noise.

trial        the mail is drawn at random
confounded   those who would buy anyway get it more often
excluded     the same, but the gold tier always gets it
"""

import logging
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import rl
from benchmarks.running import count_outcomes
from benchmarks.size import sized
from rl.types import Array

ROWS, TRUE_ROWS = 2000, 20_000
SETTINGS = {
    "env.episode_key": "none",
    "env.prices": {"none": 0, "mail": 1},
    "env.scores": {"mail": "own"},
}


def customers(rows: int, noise: float, rng: np.random.Generator) -> tuple[pd.DataFrame, Array]:
    """The table, and each row's true effect."""
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    table["tier"] = rng.choice(["gold", "new", "old"], rows)
    effect = (0.2 + 0.4 * np.tanh(table.b) + 0.2 * (table.tier == "gold")).to_numpy()
    return table.assign(own=rng.normal(effect, noise)), effect


def gains_by(ranked: Array, effect: Array, shares: Array) -> Array:
    """The true gain of mailing each share of the rows, from the top, while `ranked` is above 0."""
    order = np.argsort(-ranked)[: (ranked > 0).sum()]
    sums = np.append(0, effect[order].cumsum())
    return np.interp(shares * len(effect), np.arange(len(sums)), sums) / len(effect)


def trial(kind: str, seed: int) -> dict[str, Any]:
    logging.disable()
    rng, noise = np.random.default_rng(seed), 0.5 * (seed % 2)
    log, effect = customers(sized(ROWS, 400), noise, rng)
    level = log.a + (log.tier == "gold")
    is_mailed = rng.random(len(log)) < (0.5 if kind == "trial" else special.expit(0.7 * level))
    is_mailed |= (kind == "excluded") & (log.tier == "gold")
    reward = rng.normal(level + is_mailed * effect)
    log = log.assign(action=np.where(is_mailed, "mail", "none"), reward=reward)
    result = rl.fit(log, SETTINGS | {"seed": seed})
    assert result.verdict

    table, effect = customers(TRUE_ROWS, noise, rng)
    has_overlap = ((table.tier != "gold") | (kind != "excluded")).to_numpy()
    (stated,) = result.effects.itertuples()
    plan = result.policy.allocate(table, len(table))
    ours = np.where(plan.action == "mail", plan.expected_gain, 0)
    theirs = table.own.to_numpy() * has_overlap
    shares = np.linspace(0.1, 1, 10) * max((ours > 0).mean(), (theirs > 0).mean())
    gain = np.mean(gains_by(ours, effect, shares) - gains_by(theirs, effect, shares))
    row = result.baselines.set_index("baseline").loc["your scores, over all budgets"]
    return {
        "effect missed": not stated.gain_low <= effect[has_overlap].mean() <= stated.gain_high,
        "gain over scores missed": not row.gain_low <= gain <= row.gain_high,
        "true scores beaten": not noise and result.verdict.good,
        "noisy scores beaten": noise > 0 and result.verdict.good,
    }


def main() -> None:
    count_outcomes(__doc__, trial, ("trial", "confounded", "excluded"), 100)


if __name__ == "__main__":
    main()
