"""Rules that take `info` or `env`, and the policies that play them."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import rl
from rl.data.task import Task
from rl.deploy.onnx.graph import to_onnx
from rl.deploy.storage import save_policy
from rl.envs.gym import Gym
from rl.envs.spaces import actions_of, layout_of
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.families.base import Situation
from rl.families.pool import PooledFamily
from rl.families.rules.family import RuleFamily
from rl.families.user_code import needs_of
from rl.learners.rule import variants
from rl.rollouts.players import at_setting
from rl.rollouts.runner import Runner

FEW = {"env.horizon": 4, "calibrate.episodes": 40, "evaluate.episodes": 20, "workers": 1}


class Patient(gym.Env):
    """A dose earns 1 if it matches the meal, which the observation does not show."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def look(self):
        self.meal = int(self.np_random.random() < 0.5)
        return self.np_random.random(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.doses = 0
        return self.look(), {"meal": self.meal, "engine": object()}

    def step(self, dose):
        reward = float(dose == self.meal)
        self.doses += 1
        observation = self.look()
        return observation, reward, False, False, {"cost": float(dose), "meal": self.meal}


TASK = Task(layout_of(Patient.observation_space), actions_of(Patient.action_space), 4)


def from_info(observation, info, obeys=True):
    return info["meal"] if obeys else 0


class Heuristic:
    def __call__(self, observation, *, info, env):
        return info["meal"] * env.meal

    def get_action(self, env):
        return env.meal


class Attached:
    def __init__(self, env):
        self.env = env
        self.calls = 0

    def __call__(self, observation):
        self.calls += 1
        return self.env.meal if self.calls < 3 else 0


def looks_ahead(env):
    return int(copy.deepcopy(env).step(1)[1])


def family_of(rule, **parameters):
    return RuleFamily.of(TASK, rule, "rule", [parameters], True)


def runner_of(make=Patient):
    return Runner(Gym(InMemory.of(make), horizon=4))


@pytest.mark.parametrize(
    ("rule", "needs"),
    [
        (from_info, ("info",)),
        (partial(from_info, obeys=1), ("info",)),
        (lambda observation, info, /: info["meal"], ("info",)),
        (lambda env, observation: env.meal * len(observation), ("env",)),
        (lambda observation, info: info.pop("meal"), ("info",)),
        (Heuristic, ("info", "env")),
        (Heuristic(), ("info", "env")),
        (Heuristic().get_action, ("env",)),
        (looks_ahead, ("env",)),
    ],
)
def test_each_form_of_rule_is_given_what_belongs_to_its_own_episode(rule, needs):
    family = family_of(rule)
    pool = PooledFamily.of({"rule": family, "again": family})
    assert needs_of(pool) == needs
    with runner_of() as runner:
        variants.first_episode(family, runner, 0)
        batch = runner.play_here(partial(variants._Watched, family, None), 3, 1)
        assert batch.reward.tolist() == [1] * 12
        assert runner.play_batch(partial(at_setting, pool, 1), 3, 2).reward.tolist() == [1] * 12


def test_a_parameter_with_a_default_or_a_tuned_value_keeps_it():
    now = Situation(np.zeros((1, 1), np.float32), 0, np.ones((1, 2), bool))
    with_default = family_of(lambda _, env="live", info=None: int(env == "live" and info is None))
    tuned = family_of(lambda _, info: info, info=1)
    for family in with_default, tuned:
        assert needs_of(family) == ()
        assert family.actions_at(now, [0]).tolist() == [[1]]
    assert variants.space_of(lambda _, info: info, {}, {"info": (0, 1)}).given is None


def test_a_rule_that_steps_its_environment_is_refused_however_seldom_it_does():
    def steps(observation, env):
        return int(observation[0] > 0.98 and env.step(1)[1])

    step = Patient.step
    with runner_of() as runner, pytest.raises(InputError, match=r"environment's step.*deepcopy"):
        runner.play_here(partial(at_setting, family_of(steps), 0), 100, 0)
    assert Patient.step is step


def test_a_rule_may_step_its_environment_if_it_puts_it_back():
    def tries(env):
        before = copy.deepcopy(vars(env))
        reward = env.step(1)[1]
        vars(env).update(before)
        return int(reward)

    with runner_of() as runner:
        assert variants.first_episode(family_of(tries), runner, 0)[0].reward.sum() == 4


def test_a_change_to_the_environment_is_refused_only_if_it_matters():
    def cancels_the_meal(env):
        env.meal = 0
        return 0

    def counts(env):
        env.doses += 1
        return env.meal

    def draws(env):
        return counts(env) * int(env.np_random.random() < 2)

    with runner_of() as runner:
        for harmless in counts, draws:
            assert variants.first_episode(family_of(harmless), runner, 0)[0].reward.sum() == 4
        with pytest.raises(InputError, match=r"The rule changes env\.meal"):
            variants.first_episode(family_of(cancels_the_meal), runner, 0)


@pytest.mark.parametrize("name", ["info", "env"])
def test_a_state_that_episodes_would_share_is_found(name):
    calls = [0]

    def alternate(meal):
        calls[0] += 1
        return int(calls[0] % 5 == 0 or meal > 1)

    rules = {
        "info": lambda _, info: alternate(info["meal"]),
        "env": lambda env: alternate(env.meal),
    }
    with runner_of() as runner, pytest.raises(InputError, match="keeps a state in 'calls'"):
        variants.first_episode(family_of(rules[name]), runner, 0)


def test_an_instance_that_was_made_with_its_environment_is_saved_without_it():
    family = family_of(Attached)
    env = Patient()
    env.meal = 1
    knob = np.zeros(1, int)
    memory = family.blank_memory(1)
    actions = []
    for step in range(3):
        now = Situation(np.zeros((1, 1)), step, np.ones((1, 2), bool), memory)
        actions += family.act(now._replace(extras=[{"env": env}]), knob, None)[0].tolist()
        memory = family.memory_from_plain(family.memory_as_plain(memory), knob)
    assert actions == [1, 1, 0]


def test_sources_that_cannot_give_them_say_so():
    def vector():
        return gym.vector.SyncVectorEnv([Patient] * 2)

    with runner_of(vector) as runner:
        assert variants.first_episode(family_of(from_info), runner, 0)[0].reward.sum() == 4
        with pytest.raises(InputError, match="a VectorEnv has no environment for each"):
            variants.first_episode(family_of(Heuristic), runner, 0)
    bare = Situation(np.zeros((1, 1)), 0, np.ones((1, 2), bool))
    with pytest.raises(InputError, match="takes `info`, which only a Gymnasium environment"):
        family_of(from_info).actions_at(bare, [0])


@pytest.mark.slow
def test_the_users_own_object_reaches_the_rule_as_it_is():
    env = Patient()
    settings = FEW | {"env.cost": lambda *_: float(env.meal)}  # so a copy will not do
    assert rl.evaluate(Heuristic().get_action, env, settings).reward.tolist() == [4]


@pytest.mark.slow
def test_a_fitted_policy_needs_the_same_wherever_it_acts(folder):
    tuned = {"learner": "rule", "rule.function": from_info, "rule.grid": {"obeys": [True, False]}}
    result = rl.fit(Patient, FEW | tuned | {"rule.steps": 400, "budgets": [4]})
    assert result.frontier.reward.tolist() == [4]
    save_policy(folder / "policy", result.policy)
    with pytest.raises(InputError, match="decides otherwise"):
        rl.load_policy("policy", rule=lambda _, info, obeys: obeys * (1 - info["meal"]))
    with pytest.raises(InputError, match="which takes `info`"):
        rl.load_policy("policy", rule=lambda _, obeys: 0)
    policy = rl.load_policy("policy", rule=from_info)
    assert policy.needs == ("info",)

    seen = np.float32([0.5])
    for actor in policy.start(4), policy.ledger("spend.db", total=40, episodes=10).start():
        with pytest.raises(InputError, match=r"call act\(observation, info=info\)"):
            actor.act(seen)
        assert [actor.act(seen, info={"meal": m}, env="unused") for m in (1, 0)] == [1, 0]
    batch = policy.start([4, 4])
    assert batch.act([seen, seen], info=[{"meal": 0}, {"meal": 1}]).tolist() == [0, 1]
    assert batch.act([seen, seen], info={"meal": np.array([1, 0])}).tolist() == [1, 0]

    with pytest.raises(InputError, match="Python code"):
        to_onnx(policy)
    log = pd.DataFrame({"x": np.arange(60) / 60, "action": [0, 1] * 30, "reward": 1.0, "cost": 0})
    for played in policy, from_info:
        with pytest.raises(InputError, match="takes `info`, which only a Gymnasium"):
            rl.evaluate(played, log, {"env.episode_key": "none"})


@pytest.mark.slow
def test_the_report_deploys_a_corrected_rule_with_the_rule_and_its_info(folder):
    class Dosed(Patient):
        action_space = gym.spaces.Box(0, 1, (1,))

        def step(self, dose):
            return super().step(float(dose[0]))

    def half(observation, info):
        return [info["meal"] / 2]

    settings = {"learner": "residual", "rule.function": half, "learner.steps": 400, "budgets": [4]}
    page = (rl.fit(Dosed, FEW | settings).save("results") / "report.html").read_text()
    assert "rule=half)" in page
    assert ".act(observation, info=info)" in page
