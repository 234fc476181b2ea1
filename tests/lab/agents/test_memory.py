"""Networks with a memory, and `drqn`'s replay."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from benchmarks.onnx_agreement import disagreements
from rl.envs.tasks.cue import Cue
from rl.envs.tasks.pig_chase import PigChase
from rl.families.controllers import ControllerFamily
from rl.lab.agents.a3c.learner import A3c
from rl.lab.agents.dqn import Dqn
from rl.lab.agents.drqn import Drqn
from rl.lab.agents.priorities import Priorities
from rl.learners.online.agent import OnlineProblem
from rl.learners.online.training import train
from rl.models.controllers import NetworkController
from rl.models.features import plain_features
from rl.models.network import Architecture, Network, initial_weights
from rl.models.sequences import sequences, unrolled
from tests.deploy.test_deploy import with_dial
from tests.support import play, setting_means, toy

FEATURES = plain_features(PigChase().task)
SHAPE = Architecture(FEATURES.width, (9,), 3, "tanh", memory=5)


def untrained(seed):
    weights = initial_weights(SHAPE, np.random.default_rng(seed))
    return Network(SHAPE, {name: 4 * weight for name, weight in weights.items()})


@cache
def policy():
    controllers = tuple(NetworkController(FEATURES, untrained(seed)) for seed in range(3))
    return with_dial(ControllerFamily(PigChase().task, np.arange(3.0), controllers))


@pytest.mark.parametrize("first", [0, 2])
def test_torch_s_own_lstm_gives_what_acting_step_by_step_does(first):
    network, batch, expected, memories = untrained(0), play(PigChase(), 6), [], []
    memory = network.blank_memory(1)
    for row, step in zip(batch.observation, batch.step, strict=True):
        memory *= step > 0
        memories.append(memory.copy())
        expected.append(network(FEATURES(row[None], step[None]), memory)[0])
    rest = batch.take(np.s_[first:])
    weights = {name: torch.from_numpy(weight) for name, weight in network.weights.items()}
    found = unrolled(SHAPE, weights, sequences(FEATURES, rest, torch.from_numpy), memories[first])
    np.testing.assert_allclose(found[: len(rest)], expected[first:], atol=1e-4)


def test_an_actor_holds_its_memory_and_takes_it_through_save_and_restore():
    budgets = np.linspace(0, 1, 200)
    whole, twin, differences = policy().start(budgets, seed=0), policy().start(budgets, seed=0), 0
    first, *later = np.random.default_rng(0).integers(21, size=(6, 200, 3))
    whole.act(first)
    twin.act(0 * first)
    state = whole.save()
    for seen in later:
        actor = policy().restore(state)
        action = whole.act(seen)
        assert np.array_equal(action, actor.act(seen))
        state = actor.save()
        differences += np.sum(action != twin.act(seen))
    assert differences > 5  # all that the twin saw differently was the first step


@pytest.mark.slow
def test_onnx_carries_the_memory_along():
    differing, steps = disagreements(PigChase(), policy(), np.linspace(0, 1, 300))
    assert (differing, steps > 3000) == (0, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "success"),
    [(Drqn(5000), 1), (A3c(16_000, memory=16, learning_rate=0.003), 1), (Dqn(2000), 0.5)],
    ids=["drqn", "a3c", "dqn"],
)
def test_only_a_memory_recalls_the_cue(learner, success):
    env, learner = Cue(delay=4), replace(learner, evaluations=5, evaluation_episodes=50)
    family = train(learner, OnlineProblem(env, 0)).fit.family
    assert setting_means(env, family, 2000)[0, 0] == pytest.approx(success, abs=0.04)


@pytest.mark.slow
def test_drqn_finds_the_value_worked_by_hand():
    env = toy("Lever", {"steps": 3, "reward": 5, "cost": 2}, horizon=3)
    brief = {"warmup": 100, "updates_per_step": 0.2, "target_every": 16, "return_steps": 1}
    learner = Drqn(2000, multipliers=(0.5,), discount=0.5, batch_size=32, evaluations=1, **brief)
    # Pulling is penalised 5 - 0.5 * 2 = 4 at each step.
    expected = train(learner, OnlineProblem(env, 0)).fit.curves["start_reward"][-1]
    assert expected == pytest.approx(4 + 2 + 1, abs=0.2)


def test_episodes_are_drawn_by_their_errors_and_the_weights_undo_it():
    priorities = Priorities(power=0.5, max_error_weight=0.9, min_priority=1e-3)
    priorities.extend(3, kept=3)
    priorities.update(np.array([2, 0]), np.array([0, 2]), np.array([0.0, 80 / 19, 9]))
    assert priorities.errors == pytest.approx([9, 1, 4], abs=0.01)
    drawn, weights = priorities.draw(60_000, 1, np.random.default_rng(0))
    assert np.bincount(drawn) / 60_000 == pytest.approx([3 / 6, 1 / 6, 2 / 6], abs=0.01)
    assert np.bincount(drawn, weights) / 60_000 == pytest.approx([1 / 3] * 3, abs=0.01)
    priorities.extend(1, kept=3)
    assert priorities.errors == pytest.approx([1, 4, 9], abs=0.01)
