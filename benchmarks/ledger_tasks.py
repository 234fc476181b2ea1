"""A simulator and a campaign for a ledger to pace, in a world whose costs can change."""

from collections.abc import Callable
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy import special

import rl
from rl.deploy.policy import Policy
from rl.types import Array

DAYS, DEAREST = 5, 2.0
# From the share of the period that has passed, to the factor on every cost.
WORLDS: dict[str, Callable[[float], float]] = {
    "unchanged": lambda _: 1.0,
    "twice as dear from midway": lambda time: 1.0 + (time >= 0.5),
    "half as dear": lambda _: 0.5,
    "drifting": lambda time: 0.7 + time,
}

NEVER = 10**9


def _never_if(condition: bool, delay: float = 0) -> float:
    return NEVER if condition else delay


# From an episode's cost, whether it took an action that can cost, and a uniform draw, to the share
# of the period after which it is recorded.
DELAYS: dict[str, Callable[[float, bool, float], float]] = {
    "up to 5% late": lambda cost, paid, luck: 0.05 * luck,
    "5% late": lambda cost, paid, luck: 0.05,
    "paid actions late": lambda cost, paid, luck: 0.25 * paid,
    "costs late, zeros at once": lambda cost, paid, luck: 0.25 * (cost > 0),
    "zeros late, costs at once": lambda cost, paid, luck: 0.25 * (cost == 0),
    "the dearer the later": lambda cost, paid, luck: -0.05 * cost * np.log(1 - luck),
    "zeros never": lambda cost, paid, luck: _never_if(cost == 0, 0.05 * luck),
    "3 in 100 costs never": lambda cost, paid, luck: _never_if(cost > 0 and luck < 0.03),
    "a third of costs never": lambda cost, paid, luck: _never_if(cost > 0 and luck < 1 / 3),
    "all after the period": lambda cost, paid, luck: NEVER,
}


class Pump(gym.Env[Any, Any]):
    """A pump earns less as it wears. A service makes it new, and costs up to 1, at random."""

    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Box(0, 1, (2,), np.float64)

    def __init__(self, flipped: bool = False) -> None:
        self.flipped = flipped  # a service then helps the lightly loaded pumps

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.day, (self.wear, self.load) = 0, self.np_random.random(2)
        return np.array([self.wear, self.load]), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        cost, wear = self.np_random.random(2)
        self.wear = 0.0 if action else self.wear
        reward = (1 - self.load if self.flipped else self.load) * (1 - self.wear)
        self.day, self.wear = self.day + 1, min(1.0, self.wear + 0.2 * wear)
        return (
            np.array([self.wear, self.load]),
            reward,
            self.day == DAYS,
            False,
            {"cost": action * cost},
        )


def customers(count: int, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(
        {"score": rng.normal(size=count).round(2), "member": rng.integers(2, size=count)}
    )


def response(score: Any, member: Any, sent: Any, flipped: bool = False) -> Any:
    """The probability of a sale. A coupon costs 1 when it is used, which is at a sale."""
    return (
        0.2 + 0.05 * member + 0.5 * sent * special.expit(-1.5 * score if flipped else 1.5 * score)
    )


def campaign_log(count: int, seed: int) -> pd.DataFrame:
    table, rng = customers(count, np.random.default_rng(seed)), np.random.default_rng(seed + 1)
    sent = rng.random(count) < 0.5
    sale = rng.random(count) < response(table.score, table.member, sent)
    return table.assign(
        action=np.where(sent, "coupon", "none"), reward=1 * sale, cost=1 * (sale & sent)
    )


@cache
def policy_for(task: str, size: int = 20_000, seed: int = 0) -> Policy:
    if task == "simulator":
        brief = {
            "collect.episodes": size // 10,
            "calibrate.episodes": size,
            "evaluate.episodes": 100,
            "seed": seed,
        }
        return rl.fit(
            Pump, brief | {"env.horizon": DAYS, "env.max_cost": DAYS * DEAREST, "workers": 1}
        ).policy
    log, rows = campaign_log(size, 2 * seed), {"env.episode_key": "none"}
    if task == "campaign":
        return rl.fit(log, rows | {"env.max_cost": DEAREST, "env.propensity": "randomised"}).policy
    log = log.drop(columns="cost").assign(
        postage=np.random.default_rng(2).choice([0.25, 0.5, 1], size)
    )
    return rl.fit(
        log, rows | {"env.prices": {"coupon": "postage", "none": 0}, "env.max_cost": DEAREST}
    ).policy


def play(
    task: str, actor: Any, rng: np.random.Generator, factor: float = 1.0, flipped: bool = False
) -> tuple[Any, Any]:
    """One episode's reward and cost: totals for a campaign, and lists by step for the simulator."""
    if task == "simulator":
        env, signals = Pump(flipped), []
        observation, _ = env.reset(seed=int(rng.integers(2**62)))
        for _ in range(DAYS):
            observation, reward, _, _, info = env.step(actor.act(observation))
            signals.append((float(reward), factor * float(info["cost"])))
        rewards, costs = map(list, zip(*signals, strict=True))
        return rewards, costs
    row = {"score": round(rng.normal(), 2), "member": int(rng.integers(2))}
    postage = factor * float(rng.choice([0.25, 0.5, 1]))
    sent = actor.act(row | {"postage": postage}) == "coupon"
    sale = float(rng.random() < response(row["score"], row["member"], sent, flipped))
    return sale, sent * (postage if task == "known prices" else factor * sale)
