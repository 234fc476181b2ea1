"""A correction to the user's rule, which is scaled to the rule's actions."""

from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import rl
from rl.api.request import run_for
from rl.data.actions import Actions
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.families.corrected import CorrectedFamily, Scales, task_of_corrections
from rl.learners.residual.learner import NO_CORRECTION
from rl.learners.residual.linear import LinearCorrections
from rl.learners.residual.simulator import CorrectedSimulator
from rl.learners.rule.tuner import RuleTuner
from rl.rollouts.players import ScriptedPlayer, at_setting
from rl.rollouts.runner import Runner


class Pump(gym.Env):
    """It can give 30, and the need is about 0.02 times a size that only `info` tells."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Box(0, 30, (1,))

    def look(self):
        self.need = self.np_random.uniform(0.01, 0.03)
        self.size = int(self.np_random.integers(1, 3))
        return np.float32([self.need])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {"size": self.size}

    def step(self, rate):
        error = float(rate[0] / self.size - self.need) / 0.01
        return self.look(), -abs(error), False, False, {"cost": error > 0.8, "size": self.size}


def steady(observation, info):
    return np.float32([0.02 * info["size"]])


SETTINGS = {"env.horizon": 10, "rule.function": steady, "budgets": [3], "workers": 1}


def test_a_change_is_in_proportion_to_the_action():
    actions = Actions((), (), (2,), low=(0, -1), high=(30, 1))
    taken = actions.encode(np.array([[0.02, 0], [0.02, 0], [0, 0], [2, 0]]))
    scales = Scales.of(actions, taken)
    half_as_much_again = np.arcsinh(1) / 3
    corrected = actions.decode(scales.corrected(taken, np.full((4, 2), half_as_much_again)))
    assert corrected[:, 0] == pytest.approx([0.03, 0.03, 0.01, 3], rel=1e-3)
    assert corrected[:, 1] == pytest.approx(0.01 / 15, rel=1e-3)  # as the first, for its range


def test_a_rule_that_never_acts_can_be_corrected_to_either_end():
    actions = Actions((), (), (1,), low=(0,), high=(4,))
    taken = actions.encode(np.zeros((3, 1)))
    corrected = Scales.of(actions, taken).corrected(taken, np.array([[-1], [0], [1]]))
    assert actions.decode(corrected).ravel().tolist() == [0, 0, 4]


def test_the_corrector_meets_in_training_what_it_meets_in_use():
    simulator = Gym(InMemory.of(Pump), horizon=5).open()
    task = simulator.task
    rule = RuleTuner(InMemory.of(steady)).as_given(task)
    plain = Runner.on(simulator).play_batch(partial(at_setting, rule, 0), 3, 0)
    scales = Scales.of(task.actions, plain.action)
    wrapped = Runner.on(CorrectedSimulator(rule, 0, scales, simulator))
    untouched = wrapped.play_batch(partial(ScriptedPlayer, lambda rows: 0 * rows[:, :1]), 3, 0)
    assert untouched.task == task_of_corrections(task)
    assert untouched.reward == pytest.approx(plain.reward)

    corrections = LinearCorrections.of(task, untouched.observation, 100)
    linear = corrections.family([dict.fromkeys(corrections.space.axes, 0.2)])
    family = CorrectedFamily(task, rule, 0, scales, linear)
    trained = wrapped.play_batch(partial(at_setting, linear, 0), 3, 0)
    used = Runner.on(simulator).play_batch(partial(at_setting, family, 0), 3, 0)
    assert used.reward == pytest.approx(trained.reward)
    assert used.reward != pytest.approx(plain.reward)


@pytest.mark.parametrize(
    ("more", "expected"),
    [({}, "residual"), ({"risk.limit": 2}, "mppo"), ({"rule.function": None}, "msac")],
)
def test_auto_corrects_a_rule_with_continuous_actions(more, expected):
    run, _ = run_for(Pump, SETTINGS | more, Path("conf"))
    assert run.learner.name == expected


def test_it_is_refused_without_a_rule():
    with pytest.raises(ValueError, match="learner=residual needs your rule"):
        rl.fit(Pump, {"env.horizon": 10, "learner": "residual"})


@pytest.mark.slow
def test_a_hundred_episodes_of_training_halve_the_rules_loss(folder):
    few = {"learner.steps": 800, "calibrate.episodes": 200, "evaluate.episodes": 20}
    result = rl.fit(Pump, SETTINGS | few | {"render.episodes": 0})
    saved = result.save(folder / "pump")
    policy = rl.load_policy(saved / pd.read_csv(saved / "frontier.csv").policy[0], rule=steady)
    env = Pump()
    errors = []
    for seed in range(20):
        observation, info = env.reset(seed=seed)
        actor = policy.start(3, seed)
        for _ in range(10):
            observation, reward, _, _, info = env.step(actor.act(observation, info=info))
            errors.append(-reward)
    assert np.mean(errors) < 0.25  # the rule's is 0.5


class Spills(Pump):
    """It counts its steps, and one step in fifty costs far more than any budget."""

    steps = 0

    def step(self, rate):
        Spills.steps += 1
        *outcome, info = super().step(rate)
        return *outcome, info | {"cost": 500.0 * (self.np_random.random() < 0.02)}


def scaled(observation, info, rate=0.02):
    return np.float32([rate * info["size"]])


@pytest.mark.slow
def test_few_episodes_of_rare_large_costs_go_to_the_bound_and_not_to_a_correction():
    Spills.steps = 0
    tuned = {"rule.function": scaled, "rule.ranges": {"rate": [0.0, 0.04]}}
    result = rl.fit(Spills, SETTINGS | tuned | {"max_steps": 1500, "render.episodes": 0})
    assert NO_CORRECTION in str(result)
    assert 0.9 * 1500 < Spills.steps <= 1500
