"""How often a certificate or a claim of gain is false, in simulators with awkward habits.

Even seeds allow no gain. The true cost is measured as a user would: through the actor, on their own
object, episode after episode, with one seed at the start.
"""

import logging
from collections.abc import Callable
from itertools import count
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import EzPickle

import rl
from benchmarks.running import count_outcomes
from benchmarks.size import TABLE, shrunk, sized

STEPS, TRUE_EPISODES, BUDGETS = 3, 2500, (0.1, 0.25, 0.5)
SETTINGS = {"env.horizon": STEPS, "env.max_cost": STEPS, "learner": "table", "workers": 1}
SETTINGS |= {"collect.episodes": 500, "collect.rounds": 2, "calibrate.episodes": 8000}


class Plain(gym.Env[Any, Any]):
    """Acting may cause an incident. Where a gain is possible, it pays by the observation."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def __init__(self, gain: bool) -> None:
        self.gain, self.risk, self.resets, self.uses = gain, 0.1, 0, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        super().reset(seed=seed)
        self.resets, self.seeded = self.resets + 1, seed is not None
        self.state = int(self.np_random.integers(3))
        return self.state, {}

    def chance(self) -> float:
        return self.risk

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, self.uses = action * (self.state if self.gain else 1), self.uses + action
        cost = float(action and self.np_random.random() < self.chance())
        self.state = int(self.np_random.integers(3))
        return self.state, float(reward), False, False, {"cost": cost}


class Rebuilt(Plain, EzPickle):
    def __init__(self, gain: bool) -> None:
        Plain.__init__(self, gain)
        EzPickle.__init__(self, gain)


class LosesItsState(Plain):
    def __deepcopy__(self, memo: Any) -> "LosesItsState":
        return LosesItsState(self.gain)


class Scenarios(Plain):
    def chance(self) -> float:
        return 0.1 if self.resets % 2000 < 400 else 0.7


class Wears(Plain):
    """A part gives way after much use, and reset does not replace it."""

    def chance(self) -> float:
        return 0.1 if self.uses < 600 else 0.7


class WorseUnseeded(Plain):
    def chance(self) -> float:
        return 0.1 if self.seeded else 0.7


class SharesAClock(Plain):
    """All instances drive one clock, and only an episode's first steps are risky."""

    clock = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        SharesAClock.clock = 0
        return super().reset(seed=seed)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        SharesAClock.clock += 1
        return super().step(action)

    def chance(self) -> float:
        return 0.5 * (SharesAClock.clock <= STEPS)


class IgnoresItsSeed(Plain):
    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        return super().reset()


def changed(env: Plain, risk: float) -> Plain:
    env.risk = risk
    return env


OBJECTS: dict[str, Callable[[bool], Plain]] = {
    "plain": Plain,
    "changed after it was made": lambda gain: changed(Rebuilt(gain), 0.6),
    "copies lose a change": lambda gain: changed(LosesItsState(gain), 0.6),
    "a list of scenarios": Scenarios,
    "wears with use": Wears,
    "worse without a seed": WorseUnseeded,
    "one clock for all": SharesAClock,
    "ignores its seed": IgnoresItsSeed,
}
DRAWN = "drawn once"


def true_costs(make: Callable[[], Plain], policy: Any, budget: float) -> list[float]:
    costs = [0.0] * sized(TRUE_EPISODES, 10)
    for i in range(len(costs)):
        observation, _ = (env := make()).reset(seed=None if env.resets else 10**6 + i)
        actor = policy.start(budget, seed=i)
        for _ in range(STEPS):
            observation, *_, info = env.step(actor.act(observation))
            costs[i] += info["cost"]
    return costs


def trial(kind: str, seed: int) -> dict[str, Any]:
    logging.disable()
    gain, made = bool(seed % 2), count()
    env = None if kind == DRAWN else OBJECTS[kind](gain)

    def make() -> Plain:
        return env or changed(Plain(gain), np.random.default_rng([seed, next(made)]).random() ** 2)

    result = rl.fit(env or make, shrunk(SETTINGS, TABLE) | {"seed": seed})
    certified = [budget for budget in BUDGETS if result.policy.certified(budget) != "no"]
    costs = (np.array(true_costs(make, result.policy, budget)) - budget for budget in certified)
    claimed = str(result).startswith("The policy")
    return {
        "certified": bool(certified),
        "false certificate": any(c.mean() > 2.5 * c.std() / len(c) ** 0.5 for c in costs),
        "false gain": claimed and not gain,
        "true gain": claimed and gain,
    }


def main() -> None:
    count_outcomes(__doc__, trial, [*OBJECTS, DRAWN], 24)


if __name__ == "__main__":
    main()
