"""How often a sound table is said to have units, a leak, or an unused column that sways actions."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.running import count_outcomes
from rl.logs.source import FrameLogs

KINDS = "randomised", "logged", "estimated", "coarse"
SIZES = 300, 2000, 12_000
UNUSED = "joined", "height", "colour", "serial"


def sound_table(kind: str, seed: int) -> pd.DataFrame:
    """Its rows are independent, and the actions go by nothing but the inputs."""
    rng = np.random.default_rng(seed)
    rows = SIZES[seed % len(SIZES)]
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "income": rng.lognormal(10, 0.7, rows).round(-2),
            "orders": rng.negative_binomial(1, 0.02, rows),
            "balance": rng.normal(0, 3, rows).round(1) * (rng.random(rows) < 0.6),
            "is_new": rng.random(rows) < 0.03,
            "plan": rng.choice(list("abcdefghijkl"), rows),
            "postcode": rng.integers(400, size=rows).astype(str).astype(object) + "X",
            "joined": pd.to_datetime(rng.integers(19_000, 19_400, rows), unit="D"),
            "height": rng.normal(170, 9, rows).round(),
            "colour": rng.choice(list("rgbk"), rows),
            "serial": rng.permutation(rows),
        }
    )
    keen = (table.age - 50) / 20 + np.log1p(table.orders) / 2 - 1.5 + (table.plan < "d")
    chance = np.full(rows, 0.3) if kind == "randomised" else special.expit(keen).clip(0.05, 0.95)
    treated = rng.random(rows) < chance
    bought = rng.random(rows) < special.expit(keen + treated * (table.age > 50) - 3)
    amount = rng.lognormal(3, 1, rows) if seed % 2 else 1
    table = table.assign(action=1 * treated, reward=bought * amount)
    if kind == "logged":
        table["propensity"] = np.where(treated, chance, 1 - chance)
    return coarsened(table, rng) if kind == "coarse" else table


def coarsened(table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Its rows often agree by chance, and it is sorted by up to three of its columns."""
    table = table.drop(columns=["income", "balance", "postcode"])
    table["age"] //= 10
    table["orders"] = np.log1p(table.orders).round()
    table["store"] = rng.integers(6, size=len(table))
    keys = rng.permutation(["age", "plan", "store", "action", "reward"])[: rng.integers(4)]
    return table.sort_values(list(keys))


def trial(kind: str, seed: int) -> dict[str, Any]:
    logs = FrameLogs(
        "",
        sound_table(kind, seed),
        episode_key="none",
        prices={"0": 0, "1": 1},
        propensity="randomised" if kind == "randomised" else "reported",
        ignore=UNUSED,
    ).read()
    return {
        "units": logs.batch.unit is not None,
        "leak": bool(logs.batch.task.suspects),
        "column in doubt": logs.batch.confounders is not None,
    }


def main() -> None:
    count_outcomes(__doc__, trial, KINDS, 100)


if __name__ == "__main__":
    main()
