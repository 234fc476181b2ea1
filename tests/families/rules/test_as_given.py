"""A rule is played as its user has it: with their parameters, their wrappers and their state."""

import json
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import rl
from rl.api.request import run_for
from rl.data.task import Task
from rl.envs.spaces import actions_of, layout_of
from rl.errors import InputError
from rl.families.rules.calling import begun
from rl.families.rules.family import RuleFamily
from rl.families.rules.parameters import restored

FEW = {"env.horizon": 2, "calibrate.episodes": 20, "evaluate.episodes": 10, "workers": 1}


class Valve(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Box(0, 10, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, flow):
        return self.np_random.random(1, np.float32), float(flow[0]), False, False, {"cost": 1.0}


def family_of(rule, parameters=({},)):
    task = Task(layout_of(Valve.observation_space), actions_of(Valve.action_space), 2)
    return RuleFamily(task, "rule", parameters, rule=rule)


def test_grid_values_reach_the_rule_as_they_were_given():
    values = [(6, 18), np.array([0.5, 2]), {1: [(2, 3)]}, float("inf"), "???", "a\\${b}", [1, 2]]
    settings = {"rule.function": lambda _, hours=(6, 18): 0, "rule.grid": {"hours": values}}
    run, _ = run_for(Valve, FEW | settings | {"learner": "rule"}, Path("conf"))
    reloaded = json.loads(json.dumps(run.incumbent.grid["hours"], allow_nan=False))
    assert repr([restored({"hours": each})["hours"] for each in reloaded]) == repr(values)
    assert restored(run.incumbent.space().given) == {"hours": (6, 18)}


def test_each_instance_gets_a_copy_of_its_parameters():
    parameters = {"plan": [1, 2]}
    begun(SimpleNamespace, parameters).plan.pop()
    assert parameters == {"plan": [1, 2]}


def smoothing_rule():
    level = [0.0]

    def smoothed(observation, weight=0.9):
        level[0] = weight * level[0] + (1 - weight) * observation[0]
        return np.array([abs(level[0]) % 10])

    return smoothed


def test_shared_state_is_found_at_any_setting():
    observations = list(np.float32([[0.1], [0.7], [0.4]]))
    family_of(smoothing_rule(), ({"weight": 0},)).check_shares_no_state(observations)
    both = family_of(smoothing_rule(), ({"weight": 0}, {"weight": 0.5}))
    with pytest.raises(InputError, match="state in 'level'"):
        both.check_shares_no_state(observations)


def test_the_rule_that_a_policy_is_compared_with_is_checked_too():
    with pytest.raises(InputError, match="state in 'level'"):
        rl.evaluate(lambda _: np.ones(1), Valve, FEW | {"rule.function": smoothing_rule()})


def test_an_agent_needs_the_wrappers_and_the_bounds_of_its_training():
    from stable_baselines3 import A2C

    def rescaled():
        return gym.wrappers.RescaleAction(Valve(), np.float32([-1]), np.float32([1]))

    agent = A2C("MlpPolicy", rescaled(), policy_kwargs={"net_arch": []})
    family_of(agent.predict).check_suits(rescaled())
    with pytest.raises(InputError, match="trained inside RescaleAction"):
        family_of(agent.predict).check_suits(Valve())
    agent.env = None  # as after loading
    family_of(agent).check_suits(rescaled())
    with pytest.raises(InputError, match=r"actions are Box\(-1.0"):
        family_of(agent).check_suits(Valve())
