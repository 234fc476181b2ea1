"""A small result of each kind that a report must serve, with the verdict that it deserves."""

from functools import cache

import gymnasium as gym
import numpy as np
import pandas as pd

import rl
from tests.offers import blurred

QUICK = {"learner": "table", "collect.episodes": 600, "collect.exploration": "random", "workers": 1}
QUICK |= {"calibrate.episodes": 2000, "evaluate.episodes": 200, "autoencoder.updates": 20}
SHOP = QUICK | {"env.horizon": 4, "env.costs": ["refunds"]}
MAIL = {"env.episode_key": "none", "env.prices": {"letter": 0.5, "nothing": 0}}
MAIL |= {"env.reward_key": "sales"}
STEPS = {"learner": "table", "offline.refits": 2, "offline.updates": 10, "autoencoder.updates": 20}


class Shop(gym.Env):
    """Taking an order earns its worth. Half are refunded, and each takes an hour."""

    action_space = gym.spaces.Discrete(2, start=5)
    observation_space = gym.spaces.Dict(
        worth=gym.spaces.Box(0, 1, (), np.float64), noise=gym.spaces.Box(0, 1, (1,), np.float64)
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.order(), {}

    def order(self):
        self.worth, noise = self.np_random.integers(-1, 5, 2).clip(0) / 4
        return {"worth": np.array(self.worth), "noise": np.array([noise])}

    def step(self, action):
        taken, refunded = action - 5, self.np_random.random() < 0.5
        reward, costs = (
            taken * (10 * self.worth - 3),
            {"refunds": taken * refunded, "hours": taken * self.worth},
        )
        return self.order(), reward, False, False, costs


def customers(rows, rng):
    table = pd.DataFrame(
        {"age": rng.integers(18, 80, rows), "tier": rng.choice(["gold", "basic"], rows)}
    )
    return table.assign(month=202_401 + rng.integers(12, size=rows))


def campaign(effect, insider=False, leak=False):
    """Letters work on old gold customers. An insider knows better than any column does."""
    rng = np.random.default_rng(0)
    table, keen = customers(4000, rng), rng.random(4000) < 0.5
    chance = np.where(keen, 0.9, 0.1) if insider else np.full(4000, 0.5)
    sent = rng.random(4000) < chance
    lift = 1.0 * keen if insider else (table.age > 50) * (table.tier == "gold")
    log = table.assign(
        action=np.where(sent, "letter", "nothing"), sales=rng.normal(1 + effect * sent * lift)
    )
    if insider:
        log["propensity"] = np.where(sent, chance, 1 - chance)
    return log.assign(revenue=log.sales + rng.normal(size=4000)) if leak else log


def episodes(effect, skill=0.5):
    """A fix pays where `worn` is odd. `skill` is how often the logging policy does right."""
    rng, rows = np.random.default_rng(0), 4500
    worn = rng.integers(4, size=rows)
    fixed = (rng.random(rows) < skill) == (worn % 2 == 1)
    reward = rng.normal(effect * fixed * (2 * (worn % 2) - 1), 0.5)
    return pd.DataFrame(
        {
            "episode": np.arange(rows) // 3,
            "worn": worn,
            "action": np.where(fixed, "fix", "wait"),
            "reward": reward,
            "cost": 1 * fixed,
        }
    )


BEATS, LOGGER = "The policy beats random and constant actions.", "the logging policy."
CASES = {
    "one cost": (Shop, SHOP, BEATS),
    "several": (
        Shop,
        SHOP
        | {
            "env.costs": ["refunds", "hours"],
            "learner.heads": 6,
            "budgets": [[0.5, 0.5], [1, 1.5], [2, 1.5], [-1, 0.5]],
        },
        BEATS,
    ),
    "a limit": (Shop, SHOP | {"risk.limit": 2, "learner.heads": 4}, BEATS),
    "a rule": (Shop, SHOP | {"rule.function": blurred}, "The policy beats your rule."),
    "no cost": (Shop, QUICK | {"env.horizon": 4, "env.cost": "none"}, BEATS),
    "good rows": (campaign(1), MAIL | {"reward_value": 2}, "Choosing for each row pays."),
    "useless rows": (campaign(0), MAIL, "Cannot tell whether choosing for each row pays."),
    "harmful rows": (campaign(1, insider=True), MAIL, f"The policy does worse than {LOGGER}"),
    "leaking rows": (campaign(1, leak=True), MAIL, "This result may rest on a leak."),
    "good episodes": (episodes(1), STEPS, f"The policy beats {LOGGER}"),
    "useless episodes": (episodes(0), STEPS | {"seed": 1}, f"No gain is shown over {LOGGER}"),
    "harmful episodes": (
        episodes(1, 0.9),
        STEPS
        | {
            "learner": "ftq",
            "learner.updates": 10,
            "offline.caution": 0,
            "learner.learning_rate": 1e-9,
        },
        f"The policy does worse than {LOGGER}",
    ),
}


@cache
def result_of(name):
    return rl.fit(*CASES[name][:2])
