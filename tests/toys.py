"""Small environments with known answers, written as users write theirs."""

import os
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Gamble(gym.Env):
    """Each step, action 1 earns `reward` and costs `cost`. Action 0 does neither."""

    steps_taken = 0  # by all instances with the flaw "raises_late"

    def __init__(self, steps=1, reward=1.0, cost=1.0, flaw=None, seconds=0.0):
        self.steps, self.reward, self.cost = steps, reward, cost
        self.flaw, self.seconds = flaw, seconds
        self.observation_space = spaces.Box(0, 1, (1,))
        self.action_space = spaces.Box(0, np.inf) if flaw == "unbounded" else spaces.Discrete(2)

    def observe(self):
        if self.flaw == "unseeded":
            return np.random.default_rng().random(1, np.float32)
        return self.np_random.random(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        if self.seconds:
            time.sleep(self.seconds)
        info, last = {"cost": self.cost * action}, self.t >= self.steps
        Gamble.steps_taken += self.flaw == "raises_late"
        is_worn = self.flaw == "raises_late" and Gamble.steps_taken > 20_000
        if is_worn or (last and self.flaw == "raises"):
            raise RuntimeError("the valve is stuck")
        if self.flaw == "dies" and os.getpid() != int(os.environ["TEST_MAIN_PROCESS"]):
            os._exit(1)
        info = {"missing": {"risk": action}, "nan": {"cost": np.nan}}.get(self.flaw, info)
        cut = last and self.flaw == "truncates"
        return self.observe(), self.reward * action, last and not cut, cut, info


class Lever(gym.Env):
    """One state. Pulling all the way earns `reward` and costs `cost`."""

    observation_space = spaces.Discrete(1)

    def __init__(self, continuous=False, steps=1, reward=1.0, cost=1.0):
        self.steps, self.reward, self.cost = steps, reward, cost
        self.action_space = spaces.Box(0, 1, (1,)) if continuous else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, {}

    def step(self, action):
        self.t, pull = self.t + 1, float(np.sum(action))
        return 0, self.reward * pull, self.t >= self.steps, False, {"cost": self.cost * pull}


class Throttle(gym.Env):
    """Each of 5 steps offers a price x. A throttle of a sells x * a, paid at the end, and costs a².

    The best throttle is proportional to x, and earns sqrt(5 * E[x²] * budget). The action's second
    part must steer to -x, or it loses reward.
    """

    observation_space = spaces.Box(0, 20, (2,))
    action_space = spaces.Box(np.float32([0, -3]), np.float32([2, 1]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.sold = 0, 0.0
        return self.offer(), {}

    def offer(self):
        self.x = self.np_random.uniform(0, 2)
        return np.float32([self.x, self.sold])

    def step(self, action):
        throttle, steering = map(float, action)
        self.t, self.sold = self.t + 1, self.sold + self.x * throttle
        reward = self.sold * (self.t == 5) - (steering + self.x) ** 2 / 2
        return self.offer(), reward, self.t == 5, False, {"cost": throttle**2}


class SixValues(Gamble):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, info["cost"], terminated, truncated, {}


class LateCost(Gamble):
    """One unit of cost at step 50, whatever is done."""

    def __init__(self):
        super().__init__(steps=50)

    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {"cost": float(self.t == 50)}


class Signal(gym.Env):
    """One step. The observation shows a side, in some form, and naming that side earns 1."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, form, render_mode=None):
        self.form, self.render_mode = form, render_mode
        self.action_space = spaces.Discrete(2, start=5)
        noise = spaces.Box(0, 1, (2,))
        self.observation_space = {
            "box": spaces.Box(0, 2e6, (1,)),
            "discrete": spaces.Discrete(2, start=3),
            "dict": spaces.Dict(noise=noise, inner=spaces.Dict(side=spaces.Discrete(2))),
            "tuple": spaces.Tuple([spaces.MultiBinary(1), noise]),
            "image": spaces.Box(0, 255, (40, 50, 3), np.uint8),
            "text": spaces.Text(5),
        }[form]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.observe(), {}

    def observe(self):
        noise = self.np_random.random(2, np.float32)
        return {
            "box": lambda: np.float32([1e6 + 100 * self.side]),
            "discrete": lambda: 3 + self.side,
            "dict": lambda: {"noise": noise, "inner": {"side": self.side}},
            "tuple": lambda: (np.int8([self.side]), noise),
            "image": self.render,
            "text": lambda: ("left", "right")[self.side],
        }[self.form]()

    def render(self):
        picture = np.zeros((40, 50, 3), np.uint8)
        picture[10:20, 5 + 30 * self.side : 15 + 30 * self.side] = 255
        return picture

    def step(self, action):
        return self.observe(), float(action == 5 + self.side), True, False, {"cost": 0}


class Masked(gym.Env):
    """Higher actions pay more, but one of them is forbidden at each step."""

    def __init__(self, where):
        self.where, self.action_space = where, spaces.Discrete(3)
        self.observation_space = spaces.Dict(x=spaces.Discrete(1))
        if where == "observation":
            self.observation_space["action_mask"] = spaces.MultiBinary(3)
        if where == "method":
            self.action_masks = lambda: self.mask

    def look(self):
        self.mask = np.arange(3) != self.np_random.integers(3)
        shown = {"action_mask": self.mask}
        observation = {"x": 0} | (shown if self.where == "observation" else {})
        return observation, {"cost": 0} | (shown if self.where == "info" else {})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look()

    def step(self, action):
        assert self.mask[action], "a forbidden action"
        observation, info = self.look()
        return observation, float(action), False, False, info


def word_length(observation):
    return [len(observation)]


def double_action(observation, action, next_observation, info):
    return 2 * action


if "ToySixValues-v0" not in gym.registry:  # tests import this file both by name and by path
    gym.register("ToySixValues-v0", SixValues, max_episode_steps=15, kwargs={"steps": 100})


class OneEngine(Gamble):
    """Every instance drives the same clock. Action 1 costs 0.1 in its first ten ticks."""

    clock = 0

    def __init__(self):
        super().__init__(steps=10)

    def reset(self, **given):
        OneEngine.clock = 0
        return super().reset(**given)

    def step(self, action):
        OneEngine.clock += 1
        *rest, _ = super().step(action)
        return *rest, {"cost": 0.1 * action * (OneEngine.clock <= 10)}


class Wears(Gamble):
    """Its reset leaves the wear of earlier episodes."""

    def step(self, action):
        self.cost *= 0.999
        return super().step(action)


class GlobalDice(Gamble):
    def observe(self):
        return np.random.random(1).astype(np.float32)


class Unreliable(Gamble):
    """Its second step fails in about one episode in `odds`."""

    def __init__(self, how, odds=5):
        super().__init__(steps=3, cost=0.1)
        self.how, self.odds = how, odds

    def reset(self, *, seed=None, options=None):
        self.doomed = seed > 1000 and seed % self.odds == 0
        if self.doomed and self.how == "reset":
            raise OSError("no licence")
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.doomed and self.t == 2:
            if self.how == "raises":
                raise RuntimeError("the solver diverged")
            if self.how == "aborts":
                os.abort()
            observation = observation * (np.nan if self.how == "observation" else 1)
            reward = np.nan if self.how == "reward" else reward
        return observation, reward, *rest


class Objectives(Gamble):
    """Its reward is a vector, as in mo-gymnasium."""

    def step(self, action):
        observation, _, *ends, _ = super().step(action)
        return observation, np.float32([5 * action, -2 * action, 1, 100]), *ends, {}
