"""A task whose best rule is known, and rules of each kind for it."""

from collections import deque

import gymnasium as gym
import numpy as np
import pandas as pd

STEPS = 4


class Offers(gym.Env):
    """Taking an offer earns its worth, uniform on [0, 1], and costs 1. A threshold t is optimal.

    It earns STEPS * (1 - t²) / 2 at a cost of STEPS * (1 - t).
    """

    action_space = gym.spaces.Discrete(2, start=5)
    observation_space = gym.spaces.Dict(
        worth=gym.spaces.Box(0, 1, (), np.float64), noise=gym.spaces.Box(0, 1, (2,), np.float64)
    )
    steps_taken = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.offer(), {}

    def offer(self):
        self.worth, *noise = self.np_random.random(3)
        return {"worth": np.array(self.worth), "noise": np.array(noise)}

    def step(self, action):
        assert self.action_space.contains(action)
        Offers.steps_taken += 1
        self.time, taken = self.time + 1, action - 5
        reward = taken * self.worth
        return self.offer(), reward, self.time == STEPS, False, {"cost": taken}


def best_reward(cost):
    return STEPS * (1 - (1 - cost / STEPS) ** 2) / 2


def threshold(observation, least=0.5):
    return 6 if observation["worth"] > least else 5


def blurred(observation, least=0.5, blur=0.8):
    return 6 if (1 - blur) * observation["worth"] + blur * observation["noise"][0] > least else 5


def blind(observation, least=0.5):
    return blurred(observation, least, blur=1)


class FirstFew:
    def __init__(self, count=2):
        self.left, self.seen = count, deque(maxlen=2)

    def __call__(self, observation):
        self.left -= 1
        self.seen.append(observation["noise"])
        return 6 if self.left >= 0 else 5


class Recurrent:
    """It takes only the first offer, and counts in the state that Stable-Baselines3 passes on."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        assert episode_start[0] == (state is None)
        return np.array(5 if state else 6), (np.ones(1),)


def campaign(rows, seed):
    """A letter raises the chance of a sale by half the score, and only for members."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"score": rng.integers(10, size=rows) / 10})
    table["member"] = rng.choice(["Yes", "No"], rows)
    table["action"] = rng.choice(["letter", "nothing"], rows)
    sent = table.action == "letter"
    chance = 0.2 + sent * (table.member == "Yes") * table.score / 2
    return table.assign(reward=1.0 * (rng.random(rows) < chance), cost=1.0 * sent)


def mail(row, least=0.3):
    return "letter" if row["member"] == "Yes" and row.score > least else "nothing"
