from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rl.envs.tasks.two_way import TwoWay

LEFT, IDLE, FASTER, SLOWER = 0, 1, 3, 4


def costs(actions):
    env, spent = gym.make("rl.envs:TwoWay-v0", simulation_frequency=5), []
    env.reset(seed=0)
    for action in actions:
        *_, crashed, _, info = env.step(action)
        spent.append(info["cost"])
        if crashed:
            break
    return spent


def test_our_own_lane_is_free_and_the_oncoming_lane_costs_by_the_step_and_the_crash():
    assert costs([SLOWER] * 5) == [0] * 5
    *steps, crash = costs([LEFT] + [FASTER] * 14)
    assert steps == pytest.approx([1 / 15] * len(steps))
    assert crash == pytest.approx(1 + 1 / 15)


@pytest.mark.filterwarnings("ignore")
def test_it_is_a_valid_environment_and_draws_a_picture():
    check_env(gym.make("rl.envs:TwoWay-v0", simulation_frequency=2), skip_render_check=True)
    with closing(TwoWay(2).open(render=True)) as simulator:
        simulator.reset(1, np.random.default_rng(0))
        assert simulator.frame().std() > 5
