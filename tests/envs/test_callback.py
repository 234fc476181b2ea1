"""Simulations that call for each decision, as environments."""

import gc
import os
import random
import sys
import types
from contextlib import suppress
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import simpy
from gymnasium.utils.env_checker import check_env

import rl
from rl.data.risk import Risk
from rl.data.task import Task
from rl.deploy.actor import Actor
from rl.envs.gym import Gym
from rl.envs.spaces import actions_of, layout_of
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.families.constant import ConstantFamily
from rl.families.limited import LimitedFamily
from rl.families.totals import layout_with_total

SPACES = gym.spaces.Box(-1000, 1000, (1,)), gym.spaces.Discrete(2)

# As in Ciw, seeding replaces one variable. Another is seeded in place.
library = types.ModuleType("library")
library.rng = None
NOISE = random.Random()


def queue(decide, seed, calls=200, rate=1.0):
    """One server. A call that is let in earns 1, and one that is turned away costs 1."""
    random.seed(seed)
    model = simpy.Environment()
    server = simpy.Resource(model)
    last = [0, 0]

    def call():
        with server.request() as turn:
            yield turn
            yield model.timeout(random.expovariate(1))

    def arrivals():
        for _ in range(calls):
            yield model.timeout(random.expovariate(rate))
            admitted = decide([server.count + len(server.queue)], *last)
            last[:] = admitted, 1 - admitted
            if admitted:
                model.process(call())

    model.process(arrivals())
    model.run()
    return tuple(last)


def below(observation, most=2):
    return int(observation[0] < most)


def draws(decide, seed):
    random.seed(seed)
    np.random.seed(seed)
    NOISE.seed(seed + 1)
    library.rng = np.random.default_rng(seed)
    for _ in range(5):
        decide([random.gauss(0, 1) + np.random.normal() + NOISE.random() + library.rng.random()])


def steps_of(env, seed, action=1):
    """Each (reward, cost) of an episode."""
    env.reset(seed=seed)
    steps = []
    is_over = False
    while not is_over:
        _, reward, is_over, _, info = env.step(action)
        steps.append((reward, info["cost"]))
    return steps


def test_it_passes_gymnasiums_checks():
    check_env(rl.from_callback(queue, *SPACES), skip_render_check=True)


@pytest.mark.slow
def test_a_simpy_queue_loses_the_calls_that_theory_says():
    # With room for 2 and a load of 2, the states have the weights 1, 2 and 4.
    settings = {"env.kwargs": {"rate": 2.0}, "evaluate.episodes": 20, "calibrate.episodes": 20}
    frontier = rl.evaluate(below, rl.from_callback(queue, *SPACES), settings | {"workers": 1})
    (row,) = frontier.itertuples()
    assert row.reward + row.cost == pytest.approx(200)
    assert row.cost / 200 == pytest.approx(4 / 7, abs=0.035)


def test_what_comes_in_before_the_first_decision_and_after_the_last_is_counted():
    def simulate(decide, seed):
        first = decide([0], reward=1, cost=10)
        decide([1], 2 * first, 20)
        return 4, 40

    assert steps_of(rl.from_callback(simulate, *SPACES), 0) == [(3, 30), (4, 40)]
    assert steps_of(rl.from_callback(lambda decide, _: decide([0]) and None, *SPACES), 0) == [
        (0, 0)
    ]


def test_what_is_added_between_decisions_counts_once_towards_its_own_step():
    def simulate(decide, seed):
        decide([0])
        decide.add(cost={"late": np.True_})
        decide.add(1, {"late": np.True_, "lost": 3})
        decide([1], reward=2)
        decide.add(reward=4, cost=1)
        return 8, 1

    env = rl.from_callback(simulate, *SPACES)
    assert steps_of(env, 0) == steps_of(env, 0) == [(3, {"late": 2, "lost": 3}), (12, 2)]


def test_an_episode_with_no_decision_has_one_step():
    def simulate(decide, seed):
        if seed % 2:
            decide([7], mask=[1, 0])
        return seed, 1

    env = rl.from_callback(simulate, *SPACES)
    observation, info = env.reset(seed=4)
    assert (observation.tolist(), info) == ([7], {"action_mask": [1, 0]})
    assert steps_of(env, 4) == [(4, 1)]
    with pytest.raises(InputError, match="never called decide"):
        rl.from_callback(lambda decide, seed: None, *SPACES).reset()


def test_several_costs_masks_and_info_reach_the_simulator():
    def simulate(decide, seed):
        decide([0], cost={"late": 1, "lost": 0}, mask=[1, 1], info={"day": 1})
        decide([0], cost={"late": 2, "lost": 5}, mask=[0, 1], info={"day": 2})

    source = Gym(InMemory.of(rl.from_callback(simulate, *SPACES)), costs=("late", "lost"))
    simulator = source.open()
    simulator.reset(1, np.random.default_rng(0))
    first = simulator.step(np.array([0]))
    assert (first.cost.tolist(), first.allowed.tolist()) == ([[3, 5]], [[False, True]])
    assert simulator.extras()[0]["info"]["day"] == 2
    last = simulator.step(np.array([1]))
    assert (last.cost.tolist(), last.ended.tolist()) == ([[0, 0]], [True])


def test_simulations_that_take_turns_play_as_they_do_alone():
    alone = {seed: [] for seed in (1, 2)}
    for seed, seen in alone.items():
        draws(lambda observation, seen=seen: seen.append(np.float32(observation[0])), seed)
    library.rng = None

    envs = {seed: rl.from_callback(draws, *SPACES) for seed in alone}
    np.random.seed(5)
    random.seed(5)
    together = {seed: [env.reset(seed=seed)[0][0]] for seed, env in envs.items()}
    between = []
    for _ in range(4):
        for seed, env in envs.items():
            between.append((random.random(), np.random.normal()))
            together[seed].append(env.step(0)[0][0])
    assert together == alone
    python = random.Random(5)
    numpy = np.random.RandomState(5)
    assert between == [(python.random(), numpy.normal()) for _ in between]


def test_a_model_that_ignores_its_seed_still_repeats():
    def simulate(decide, seed):
        decide([random.random() + np.random.random() + NOISE.random()])

    env = rl.from_callback(simulate, *SPACES)
    first, other, again = (env.reset(seed=seed)[0][0] for seed in (1, 2, 1))
    assert first == again != other


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_an_episode_that_is_cut_is_unwound(caught):
    ended = []

    def endless(decide, seed):
        try:
            while True:
                with suppress(caught):
                    decide([0])
        finally:
            ended.append(seed)

    tracer = sys.gettrace()
    env = rl.from_callback(endless, *SPACES)
    env.reset(seed=1)
    env.reset(seed=2)
    env.close()
    env.reset(seed=3)
    assert ended == [1, 2]
    del env
    gc.collect(0)
    assert ended == [1, 2, 3]
    assert sys.gettrace() is tracer


def test_an_error_in_a_simpy_process_is_named_with_its_line():
    def simulate(decide, seed):
        def process():
            yield model.timeout(1 / decide([0]))

        model = simpy.Environment()
        model.process(process())
        model.run()

    simulator = Gym(InMemory.of(rl.from_callback(simulate, *SPACES))).open()
    simulator.reset(1, np.random.default_rng(0))
    line = simulate.__code__.co_firstlineno + 2
    with pytest.raises(InputError, match=rf"ZeroDivisionError.*test_callback.py, line {line}\)"):
        simulator.step(np.array([0]))


@pytest.mark.parametrize(
    ("simulate", "message"),
    [
        (lambda decide, seed: decide([0]), r"must return \(reward, cost\)"),
        (lambda decide, seed: decide([0, 1]), "does not fit the observation space"),
        (lambda decide, seed: (decide([0], reward="a"), 0), "A reward is one number"),
        (lambda decide, seed: (yield), "takes a plain function"),
    ],
)
def test_mistakes_are_named(simulate, message):
    with pytest.raises(InputError, match=message):
        steps_of(rl.from_callback(simulate, *SPACES), 0)


@pytest.mark.slow
def test_a_policy_plays_in_the_model_as_in_its_environment(folder):
    env = rl.from_callback(queue, *SPACES)(calls=8)
    settings = {"learner": "rule", "rule.function": below, "workers": 1, "budgets": [8]}
    policy = rl.fit(env, settings | {"calibrate.episodes": 30, "evaluate.episodes": 10}).policy
    actor = policy.start(8, seed=0)
    actions = []

    def decide(*arguments):
        actions.append(actor.decide(*arguments))
        return actions[-1]

    queue(decide, 3, calls=8)
    observation, _ = env.reset(seed=3)
    for action in actions:
        assert action == below(observation)
        observation, _, is_over, _, _ = env.step(action)
    assert is_over
    assert set(actions) == {0, 1}


def test_a_policy_with_a_limit_hears_of_every_cost_in_the_model():
    def simulate(decide, seed):
        decide.add(cost=1)
        decide([0])
        decide.add(cost=2)
        decide([1], cost=4)

    task = Task(layout_of(SPACES[0]), actions_of(SPACES[1]), 2)
    within = ConstantFamily(replace(task, layout=layout_with_total(task.layout)), np.arange(2))
    family = LimitedFamily(task.under(Risk(limit=9)), within, within, np.arange(9), np.zeros(0))
    dial = types.SimpleNamespace(family=family, knobs_for=lambda *_: family.knobs[:1])
    actor = Actor(dial, 1, np.random.default_rng(0), None, None)
    simulate(actor.decide, 0)
    assert actor.last_decision.seen.total.tolist() == [7]


@pytest.mark.slow
def test_workers_give_the_same_numbers_for_a_rule_that_takes_info_and_env(monkeypatch):
    def simulate(decide, seed):
        for _ in range(3):
            luck = random.random() + np.random.random()
            decide.add(reward=luck * decide([0], info={"luck": luck}), cost=luck)
        decide.add(reward=1000 * (os.getpid() != parent))

    def rule(observation, info, env):
        return int(info["luck"] > 1 and env.action_space.n == 2)

    parent = os.getpid()
    monkeypatch.setattr("rl.rollouts.executors.SECONDS_BEFORE_WORKERS", 0)
    settings = {"env.horizon": 3, "evaluate.episodes": 100, "calibrate.episodes": 100}
    env = rl.from_callback(simulate, *SPACES)
    alone, shared = (rl.evaluate(rule, env, settings | {"workers": n}) for n in (1, 2))
    assert shared.cost.tolist() == alone.cost.tolist()
    assert alone.reward[0] == pytest.approx(2, abs=0.4)
    assert shared.reward[0] > 100  # so workers did play


@pytest.mark.parametrize("settings", [{}, {"env.on_failure": "max_cost", "env.max_cost": 20}])
def test_a_model_that_the_horizon_cuts_is_refused(settings):
    env = rl.from_callback(queue, *SPACES)(calls=4)
    for call in rl.fit, rl.check:
        with pytest.raises(InputError, match=r"more than 3 decisions.*Raise env\.horizon"):
            call(env, settings | {"env.horizon": 3, "workers": 1})
    assert len(steps_of(rl.make_env(env, settings | {"env.horizon": 4}), 0)) == 4


def test_a_cut_that_is_first_met_late_stops_the_run_too():
    calls = [3]
    model = rl.from_callback(lambda decide, seed: queue(decide, seed, calls[0]), *SPACES)
    env = rl.make_env(model, {"env.horizon": 3})
    assert len(steps_of(env, 0)) == 3
    calls[0] = 4
    with pytest.raises(InputError, match="the horizon cuts it"):
        steps_of(env, 1)


def test_a_misspelt_argument_is_not_put_down_to_a_failed_episode():
    with pytest.raises(InputError, match="unexpected keyword") as error:
        rl.make_env(rl.from_callback(queue, *SPACES), {"env.kwargs": {"rat": 2}})
    assert "on_failure" not in str(error.value)
