"""What surrounds a run changes no number, and what spoils its episodes is named."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import rl

FEW = {"env.horizon": 2, "calibrate.episodes": 40, "evaluate.episodes": 20, "workers": 1}


class Press(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, wears_out_after=np.inf, fails=0.0):
        self.strokes = 0
        self.wears_out_after = wears_out_after
        self.fails = fails

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, fast):
        if self.np_random.random() < self.fails:
            raise RuntimeError("jammed")
        self.strokes += 1
        cost = 0.2 * fast + 0.3 * (self.strokes > self.wears_out_after)
        return self.np_random.random(1, np.float32), float(fast), False, False, {"cost": cost}


def learned(learner):
    settings = {"learner": learner, "learner.steps": 160, "learner.evaluations": 1}
    return rl.fit(Press, FEW | settings).policy


def versus_slow(settings):
    return rl.evaluate(lambda _: 1, Press, FEW | {"rule.function": lambda _: 0} | settings)


@pytest.mark.slow
def test_torch_learners_ignore_the_callers_default_type_and_gradient_mode():
    usual = learned("a2c").family.arrays()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            found = learned("a2c").family.arrays()
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_equal(found, usual)


@pytest.mark.slow
@pytest.mark.every_trial
def test_a_saved_policy_brings_its_horizon_and_is_not_called_kept_where_the_machine_wears():
    policy = learned("q_table")
    settings = {"budgets": [1], "evaluate.episodes": 20, "rule.function": lambda _: 0}
    assert rl.evaluate(policy, Press, settings).status.item() == "kept"
    worn = rl.evaluate(policy, Press, settings | {"env.kwargs.wears_out_after": 5000})
    assert worn.status.item() == "cannot tell"
    assert "depend on those before" in worn.attrs["verdict"]


@pytest.mark.slow
def test_the_verdict_names_failures_only_where_most_episodes_fail():
    settings = {"env.on_failure": "max_cost", "env.max_cost": 1, "budgets": [1]}
    often = versus_slow(settings | {"env.kwargs.fails": 0.6})
    seldom = versus_slow(settings | {"env.kwargs.fails": 0.03})
    assert "the environment failed in at least" in often.attrs["verdict"]
    assert seldom.attrs["verdict"].startswith("The policy beats your rule")


@pytest.mark.slow
def test_a_policy_that_earns_more_and_loses_is_said_to_pass_the_budget():
    verdict = versus_slow({"budgets": [0.1], "env.max_cost": 0.4, "evaluate.episodes": 60})
    assert verdict.attrs["verdict"].startswith("Keep your rule, which does better.")
    assert "The policy does not keep a budget of 0.1." in verdict.attrs["verdict"]
