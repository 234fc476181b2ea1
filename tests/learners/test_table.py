"""`table` against exact optima, and on tasks where counting could go wrong."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import rl
from rl.envs.tasks.corridors import Corridors
from rl.envs.tasks.finite import RandomFinite
from rl.errors import InputError
from rl.evidence.exact import Solver
from rl.families.base import Situation
from rl.learners.counting.counts import CountedModel
from rl.learners.counting.planning import Planner
from rl.learners.counting.states import States
from rl.learners.table import Table
from rl.logs.source import FrameLogs
from tests import toys
from tests.support import VERSION_1, play, problem_for, setting_means


def fitted(steps, **settings):
    columns = ["episode", "x", "action", "reward", "cost"]
    batch = FrameLogs("", pd.DataFrame(steps, columns=columns)).read().batch
    return Table(**settings).fit_batch(problem_for(batch)).family


def chosen(family, xs, setting=0, allowed=True):
    rows, knob = np.float32(xs)[:, None], np.full(len(xs), setting)
    allowed = np.broadcast_to(allowed, (len(xs), len(family.task.actions)))
    return family.act(Situation(rows, 0, allowed), knob, None)[0].tolist()


@pytest.mark.slow
def test_it_reaches_the_frontier_of_a_random_finite_task():
    env = RandomFinite(100)
    family = Table(heads=5).fit_batch(problem_for(play(env, 4000))).family
    reward, cost = setting_means(env, family, 4000).T
    costs, rewards = Solver(env.model()).frontier()
    assert reward == pytest.approx(np.interp(cost, costs, rewards), abs=0.06 * np.ptp(rewards))
    assert np.ptp(cost) > 0.85 * np.ptp(costs)


class Lock(gym.Env):
    """Only one sequence of 8 actions pays, which random play finds once in 6,561 episodes."""

    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        right = action == (2 * self.place + 1) % 3
        self.place += int(right)
        return self.place, float(self.place == 8), not right or self.place == 8, False, {}


class BlurredLock(Lock):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        return self.blurred(*super().reset(seed=seed))

    def step(self, action):
        return self.blurred(*super().step(action))

    def blurred(self, place, *rest):
        return np.float32([place + self.np_random.uniform(-0.05, 0.05)]), *rest


LOCK = {"learner": "table", "env.cost": "none", "env.horizon": 10, "collect.episodes": 300}
LOCK |= {"evaluate.episodes": 5}


@pytest.mark.slow
def test_optimism_finds_a_reward_that_random_play_does_not():
    assert rl.fit(Lock, LOCK).frontier.reward.tolist() == [1]
    at_random = rl.fit(Lock, LOCK | {"collect.exploration": "random"})
    assert at_random.frontier.reward.tolist() == [0]
    assert "Every training episode earned 0" in repr(at_random).splitlines()[0]


def test_an_untried_last_action_may_earn_more_than_any_so_far():
    steps = pd.DataFrame({"episode": range(50), "x": 0, "action": 0, "reward": 1.0, "cost": 0})
    steps.loc[0, ["x", "action", "reward"]] = 1, 1, 0.0
    batch = FrameLogs("", steps).read().batch
    model = CountedModel.of(batch, States.repeating(batch, 10))
    planner = Planner(model, 1, np.ones(2), 0.5, np.ones((2, 2), bool))
    common = model.start.argmax()
    assert planner.plan(np.zeros(1)).actions[0, common] == 0
    hopeful = replace(planner, optimistic=True).plan(np.zeros(1))
    assert hopeful.actions[0, common] == 1
    assert hopeful.values[0, common, 0] > 1.2


@pytest.mark.slow
def test_a_network_gets_the_same_exploration():
    settings = LOCK | {"learner": "mftq", "learner.updates": 600, "learner.heads": 3}
    assert rl.fit(Lock, settings).frontier.reward.tolist() == [1]


@pytest.mark.slow
def test_cells_find_it_where_no_observation_repeats():
    settings = LOCK | {"learner.cells": "auto", "collect.episodes": 1000, "collect.rounds": 20}
    assert rl.fit(BlurredLock, settings).frontier.reward.tolist() == [1]


@pytest.mark.slow
def test_it_predicts_what_is_to_come_and_takes_a_new_budget_midway():
    """Each of 3 steps earns 1 at a cost of 1, or nothing."""
    policy = rl.fit(toys.Lever(steps=3), {"learner": "table", "experiment": "smoke"}).policy
    actor = policy.start(np.full(4000, 9.0), seed=0)
    assert actor.act(np.zeros(4000)).all()
    assert (actor.explain()[0]["reward_to_come"], actor.explain()[0]["cost_to_come"]) == (
        pytest.approx((3, 3), abs=0.01)
    )
    actor.set_budget(0.5)
    assert sum(actor.act(np.zeros(4000)) for _ in range(2)).mean() == pytest.approx(0.5, abs=0.05)


def test_from_logs_one_lucky_try_does_not_outweigh_many():
    steps = [(i, 0, 0, 1, 0) for i in range(30)] + [(30, 0, 1, 9, 0)]
    assert chosen(fitted(steps), [0]) == [0]
    assert chosen(fitted(steps, least_tries=1), [0]) == [1]


def test_the_horizon_is_not_taken_for_an_end_of_the_task():
    """Staying pays 1 a step for 3 steps, and leaving 2.6 once. A third of all stays come last."""
    stays = [(i, 0, 0, 1, 0) for i in range(20) for _ in range(3)]
    assert chosen(fitted(stays + [(i, 0, 1, 2.6, 0) for i in range(20, 40)]), [0]) == [0]


def test_a_new_state_acts_as_its_neighbour_and_a_mask_gets_the_next_best():
    pays = {0: (3, 2, 1), 10: (1, 2, 3)}
    steps = [(x, a, pay, 0) for x in pays for a, pay in enumerate(pays[x])] * 10
    family = fitted([(i, *step) for i, step in enumerate(steps)])
    assert chosen(family, [0, -0.0, 2, 9, 10, 50]) == [0, 0, 0, 2, 2, 2]
    assert chosen(family, [0, 10], allowed=[False, True, False]) == [1, 1]
    assert chosen(family, [0, 10], allowed=[False, True, True]) == [1, 2]


def test_observations_that_never_repeat_are_refused():
    with pytest.raises(InputError, match="observations that repeat"):
        Table().fit_batch(problem_for(play(Corridors(), 1000)))


def test_a_stored_table_opens_and_still_opens_the_lock():
    actor = rl.load_policy(VERSION_1 / "table").start(0)
    assert [actor.act(place) for place in range(8)] == [1, 0, 2, 1, 0, 2, 1, 0]
