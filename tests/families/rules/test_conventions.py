"""Stable-Baselines3's conventions, and rules whose state lives outside them."""

import itertools
from collections import deque
from functools import partial

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest

from rl.data.rows import Row
from rl.data.task import Task
from rl.envs.gym import Gym
from rl.envs.spaces import actions_of, layout_of
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.families.base import Situation
from rl.families.rules.calling import may_remember
from rl.families.rules.family import RuleFamily
from tests.support import play

BOX, TWO = gym.spaces.Box(-9, 9, (2,)), gym.spaces.Discrete(2)


def family_of(rule, observations=BOX, actions=TWO):
    task = Task(layout_of(observations), actions_of(actions), 8)
    return RuleFamily(task, "rule", ({},), has_memory=may_remember(rule), rule=rule)


class Noise(gym.Env):
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        self.last_action = action
        return self.observation_space.sample(), 0.0, False, False, {}


def behind_wrappers(name):
    from stable_baselines3.common import vec_env

    class Halves(vec_env.VecEnvWrapper):
        def reset(self):
            return -self.venv.reset()

        def step_async(self, actions):
            self.venv.step_async(actions / 2)

        def step_wait(self):
            observations, *rest = self.venv.step_wait()
            return -observations, *rest

    space = {
        "dict": gym.spaces.Dict(near=BOX, far=gym.spaces.Box(50, 90, (1,))),
        "image": gym.spaces.Box(0, 255, (8, 8, 1), np.uint8),
    }.get(name, gym.spaces.Box(50, 90, (2,)))
    env = vec_env.VecMonitor(vec_env.DummyVecEnv([partial(Noise, space)]))
    if name == "custom":
        return space, Halves(env)
    return space, vec_env.VecFrameStack(env if name == "image" else vec_env.VecNormalize(env), 3)


@pytest.mark.parametrize("name", ["box", "dict", "image", "custom", "recurrent"])
def test_an_agent_acts_as_it_does_behind_its_own_wrappers_even_when_saved_midway(name):
    from sb3_contrib import RecurrentPPO
    from stable_baselines3 import A2C

    space, env = behind_wrappers(name)
    kind = {"dict": "MultiInputPolicy", "recurrent": "MlpLstmPolicy"}.get(name, "MlpPolicy")
    small = {"net_arch": [4]} | ({"lstm_hidden_size": 4} if name == "recurrent" else {})
    agent = (RecurrentPPO if name == "recurrent" else A2C)(kind, env, policy_kwargs=small, seed=0)
    env = agent.get_env()
    env.reset()
    for _ in range(10):
        env.step(np.zeros((1, 1), np.float32))
    if normaliser := agent.get_vec_normalize_env():
        normaliser.training = False
    family = cloudpickle.loads(cloudpickle.dumps(family_of(agent, space, Noise.action_space)))

    env.seed(5)
    seen, state, expected = env.reset(), None, []
    for step in range(6):
        action, state = agent.predict(seen, state, np.array([step == 0]), deterministic=True)
        seen = env.step(action)[0]
        expected.append(env.get_attr("last_action")[0])

    space.seed(5)
    memory, knob = family.blank_memory(1), np.zeros(1, int)
    for step, action in enumerate(expected):
        now = Situation(np.zeros((1, 0)), step, np.ones((1, 1), bool), memory, [space.sample()])
        assert family.act(now, knob, None)[0][0] == pytest.approx(action, abs=1e-6)
        if step == 3:
            memory = family.memory_from_plain(family.memory_as_plain(memory), knob)


def test_an_agent_that_has_lost_its_normaliser_is_refused(tmp_path):
    from stable_baselines3 import A2C

    A2C("MlpPolicy", behind_wrappers("box")[1]).learn(5).save(tmp_path / "agent")
    with pytest.raises(InputError, match="trained behind VecNormalize"):
        family_of(A2C.load(tmp_path / "agent"))


def test_an_agent_with_a_dict_space_takes_a_row_by_name():
    class Agent:
        observation_space = gym.spaces.Dict(load=BOX, day=gym.spaces.Discrete(7))

        def predict(self, observation):
            return int(observation["load"][1] > observation["day"]), None

    rows = [Row(day=3, load_0=9.0, load_1=load) for load in (2.0, 4.0)]
    assert family_of(Agent()).decisions_in(0, rows).tolist() == [[0], [1]]


@pytest.mark.parametrize(
    ("space", "mask", "allowed"),
    [
        (gym.spaces.MultiBinary(2), [0, 1, 1, 1], {(1, 0), (1, 1)}),
        (gym.spaces.MultiDiscrete([2, 3]), [1, 0, 0, 1, 1], {(0, 1), (0, 2)}),
        (gym.spaces.MultiDiscrete([2, 2]), ([1, 1], [0, 1]), {(0, 1), (1, 1)}),
        (gym.spaces.MultiDiscrete([2, 3]), [1, 0, 0, 0, 0, 1], {(0, 0), (1, 2)}),
    ],
)
def test_a_mask_may_list_the_options_of_each_choice(space, mask, allowed):
    class Panel(Noise):
        action_space = space

        def action_masks(self):
            return mask

    batch = play(Gym(InMemory.of(partial(Panel, BOX)), horizon=2, cost="none"), 20)
    actions = batch.task.actions
    assert set(map(tuple, actions.decode(batch.action).tolist())) == allowed
    assert (actions.allowed_by(actions.as_mask(batch.allowed[0])) == batch.allowed[0]).all()


class Tracker:
    peak = 0.0

    def __call__(self, observation):
        Tracker.peak = max(Tracker.peak, observation[0])
        return int(Tracker.peak > 5)


def with_a_default(observation, window=deque(maxlen=2)):  # noqa: B006
    window.append(observation[0])
    return int(sum(window) > 5)


def taking_turns():
    turns = itertools.cycle([0, 1])
    return lambda observation: next(turns)


def with_a_quota():
    sent = {"count": 0}

    def rule(observation):
        sent["count"] += 1
        return int(sent["count"] < 50_000)

    return rule


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        (Tracker, "Tracker.peak"),
        (with_a_default, "window"),
        (taking_turns(), "turns"),
        (with_a_quota(), "sent"),
    ],
)
def test_state_that_episodes_would_share_is_found_though_one_episode_hides_it(rule, name):
    with pytest.raises(InputError, match=f"keeps a state in .*{name}"):
        family_of(rule).check_shares_no_state([np.ones(2)] * 8)


@pytest.mark.parametrize("luck", [np.random.default_rng(0).random, np.random.random, None])
def test_a_rule_may_count_cache_log_and_draw(luck):
    calls, answers, log = [0], {}, []

    def rule(observation):
        calls[0] += 1
        log.append(observation[0])
        chance = answers.setdefault(observation[0], 1 / (1 + observation[0] ** 2))
        return int((luck or np.random.default_rng().random)() < chance)

    family_of(rule).check_shares_no_state([np.ones(2), np.zeros(2)])
    assert set(log) == {0, 1}
