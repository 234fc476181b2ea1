"""Somebody else's simulator runs with no wrapper: old Gym, keys in place of glue, and repairs."""

from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rl
from rl.data.findings import Fault
from rl.envs.gym import Gym
from rl.envs.old_gym import as_gymnasium
from rl.envs.user_code import InMemory
from rl.evidence.assumptions import told

SMALL = {"learner": "table", "workers": 1, "calibrate.episodes": 300, "evaluate.episodes": 50}
SMALL |= {"collect.episodes": 50, "collect.rounds": 1, "render.episodes": 0, "env.horizon": 4}


class Plain(gym.Env):
    observation_space = gym.spaces.Discrete(5)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        self.options = options
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, self.np_random.random(), False, False, {"cost": float(action)}


class Old:
    observation_space = gym.spaces.Discrete(5)
    action_space = gym.spaces.Discrete(2)

    def seed(self, seed):
        self.rng = np.random.RandomState(seed)

    def reset(self):
        self.time = 0
        return 0

    def step(self, action):
        self.time += 1
        info = {"cost": float(action), "TimeLimit.truncated": not action}
        return self.time, self.rng.rand(), self.time == 2, info


class Leaky(Plain):
    def __init__(self):
        self.forecast = np.ones(5)

    def step(self, action):
        observation, luck, *ends, info = super().step(action)
        reward = luck + action * self.forecast[self.time]
        self.forecast[self.time] = 0
        return observation, reward, *ends, info


def seeded_when_built(default):
    class Day(Plain):
        def __init__(self, seed=default):
            self.weather = np.random.default_rng(seed).random()

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, self.weather, *rest

    return Day


def findings_of(kind, **settings):
    with closing(Gym(InMemory.of(kind), horizon=4, **settings).open()) as simulator:
        return simulator.examine(brief=False)


def episode(env, seed, action=1):
    """Each step's reward, cost and two ends."""
    env.reset(seed=seed)
    steps = []
    while not steps or not any(steps[-1][2:]):
        _, reward, terminated, truncated, info = env.step(action)
        steps.append((reward, info["cost"], terminated, truncated))
    return steps


@pytest.mark.parametrize("source", [Old, Old()], ids=["class", "object"])
def test_old_gym_is_seeded_and_its_time_limit_is_a_cut(source):
    env = rl.make_env(source, {"env.horizon": 4})
    assert episode(env, 1) == episode(env, 1) != episode(env, 2)
    assert episode(env, 1, action=1)[-1][1:] == (1, True, False)
    assert episode(env, 1, action=0)[-1][1:] == (0, False, True)


def test_old_gym_passes_the_trial():
    assert findings_of(Old).each == ()


def test_spaces_of_old_gym_are_read_as_gymnasiums():
    def old(name, **attributes):
        return type(name, (), attributes | {"__module__": f"gym.spaces.{name.lower()}"})()

    parts = [old("Box", low=np.zeros(2), high=np.ones(2)), old("Discrete", n=3)]
    expected = gym.spaces.Tuple([gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(3)])
    assert as_gymnasium(old("Tuple", spaces=parts)) == expected


def test_a_step_that_wants_a_number_gets_one():
    class Pump(Plain):
        action_space = gym.spaces.Box(0, 1, (1,))

        def step(self, action):
            assert type(action) is float
            return super().step(action)

    assert [each.fault for each in findings_of(Pump).each] == [Fault.WANTS_A_NUMBER]
    steps = episode(rl.make_env(Pump, {"env.horizon": 4}), 1, np.float32([0.5]))
    assert [cost for _, cost, *_ in steps] == [0.5] * 4


def test_functions_get_what_they_name_and_the_cost_of_an_early_end_persists():
    class Fragile(Plain):
        def step(self, action):
            return super().step(action)[0], 7.0, self.time == 2, False, {"heat": 3}

    settings = {"env.horizon": 5, "env.cost_persists": True}
    settings["env.reward"] = lambda reward, env: reward + env.time
    settings["env.cost"] = lambda info, terminated: info["heat"] * terminated
    assert episode(rl.make_env(Fragile, settings), 1) == [
        (8, 0, False, False),
        (9, 12, True, False),
    ]


def test_an_attribute_gives_the_cost_that_info_lacks():
    class Quiet(Plain):
        def step(self, action):
            *values, info = super().step(action)
            self.cost = 9.0
            return *values, info if self.time == 1 else {}

    with pytest.raises(ValueError, match=r"env\.cost_attribute=cost"):
        episode(rl.make_env(Quiet, {"env.horizon": 2}), 1)
    env = rl.make_env(Quiet, {"env.horizon": 2, "env.cost_attribute": "cost"})
    assert [cost for _, cost, *_ in episode(env, 1)] == [1, 9]


def test_each_episode_draws_its_options():
    ranges = {"first hour": [1, 3], "level": [0.0, 1.0]}
    env = rl.make_env(Plain, {"env.horizon": 2, "env.reset_ranges": ranges})
    drawn = []
    for seed in [*range(40), 0]:
        env.reset(seed=seed)
        drawn.append(env.simulator.options)
    assert drawn[0] == drawn[-1]
    assert {each["first hour"] for each in drawn} == {1, 2, 3}
    assert len({each["level"] for each in drawn if 0 <= each["level"] <= 1}) == 40


def test_the_constructor_runs_in_its_folder(tmp_path):
    class Reader(Plain):
        def __init__(self, file):
            self.text = Path(file).read_text()

    (tmp_path / "site.txt").write_text("north")
    here = Path.cwd()
    env = Gym(InMemory.of(Reader), {"file": "site.txt"}, build_in=str(tmp_path))
    assert env.open().first_env().text == "north"
    assert tmp_path / "site.txt" in env.files()
    assert Path.cwd() == here


def test_the_remedy_for_a_leak_is_named_and_works():
    assert "'env.restore=[forecast]'" in told(findings_of(Leaky).get(Fault.REMEMBERS))
    repaired = findings_of(Leaky, restore=("forecast",))
    assert [each.fault for each in repaired.each] == [Fault.RESTORED]


def test_a_leak_is_blamed_on_its_attribute_among_hundreds_that_change():
    class Site(Leaky):
        def __init__(self):
            self.meters = {f"meter {i}": 0 for i in range(250)}
            self.gauges = [0] * 250
            super().__init__()

        def step(self, action):
            self.meters = dict.fromkeys(self.meters, 1)
            self.gauges = [1] * 250
            return super().step(action)

    assert findings_of(Site).get(Fault.REMEMBERS).restorable == ("forecast",)


@pytest.mark.slow
def test_a_repaired_certificate_says_what_the_users_loop_must_do():
    mine = Leaky()
    policy = rl.fit(Leaky, SMALL | {"env.restore": ["forecast"], "env.max_cost": 4}).policy
    assert policy.certified(2) == "exact"
    assert any("value of forecast" in line for line in policy.certificate.caveats)
    env = rl.make_env(mine, {"env.horizon": 4, "env.restore": ["forecast"]})
    assert episode(env, 1) == episode(env, 1)


def test_a_constructors_fixed_seed_is_replaced_only_on_request():
    kind = seeded_when_built(default=0)
    assert "env.rebuild=true" in told(findings_of(kind).get(Fault.ONE_EPISODE))
    assert [each.fault for each in findings_of(kind, rebuild=True).each] == [Fault.REBUILT]
    env = rl.make_env(kind, {"env.horizon": 4, "env.rebuild": True})
    assert episode(env, 1) == episode(env, 1) != episode(env, 2)


def test_a_constructor_that_was_left_to_luck_gets_each_episodes_seed():
    def weather(simulator, seed):
        simulator.reset(1, np.random.default_rng(seed))
        return simulator.first_env().weather

    with closing(Gym(InMemory.of(seeded_when_built(None)), horizon=4).open()) as simulator:
        assert simulator.examine().has(Fault.VARIES)
        assert weather(simulator, 1) == weather(simulator, 1) != weather(simulator, 2)


@pytest.mark.parametrize(
    ("source", "settings", "words"),
    [
        (Leaky, {"env.restore": ["forcast"]}, "forecast"),
        (Leaky(), {"env.rebuild": True}, "in place of the object"),
        (Plain, {"env.rebuild": True, "env.kwargs.seed": 1}, "leave out env.kwargs.seed"),
        (Plain, {"env.build_in": "nowhere"}, "must name a folder"),
        (Plain, {"env.reset_ranges": {"hour": [3, 1]}}, r"\[least, greatest\]"),
        (Plain, {"env.reward": lambda speed: speed}, "name some of those"),
        (Plain, {"env.cost_persists": True}, "needs env.horizon"),
    ],
)
def test_bad_settings_are_refused_with_the_remedy(source, settings, words):
    with pytest.raises(ValueError, match=words):
        rl.make_env(source, settings)


def test_an_object_that_is_not_copied_is_not_said_to_have_copies():
    text = str(rl.check(Old(), {"env.horizon": 3, "max_steps": 3000}))
    assert "is played itself" in text
    assert "disturb" not in text
    assert "sets a limit" not in text
