from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from rl.data.transitions import concatenate
from rl.envs.tasks.classic import CartPole
from rl.lab.agents.dqn import Dqn
from rl.lab.transfer.gate import Gate
from rl.lab.transfer.selection import SourceLibrary
from rl.learners.online.agent import OnlineProblem
from rl.learners.online.replay import ReplayBuffer, n_step_returns
from rl.learners.online.training import train
from rl.models.features import Features, fit_scaler
from rl.models.joining import mixed, rescaled
from rl.models.network import Architecture, Network, initial_weights
from tests.learners.test_fitted import Killed, Mortal, stored
from tests.support import play, same_arrays, setting_means, toy

BRIEF = Dqn(steps=900, warmup=100)


def problem(env, seed=0, **more):
    return OnlineProblem(env, seed, **more)


def from_gambler(learner):
    return learner.with_sources(SourceLibrary("random", (gambler(),), (), 0, ("gambler",)))


def gamble(reward):
    return toy("Gamble", {"steps": 10, "reward": reward}, horizon=10)


@cache
def gambler():
    return train(BRIEF, problem(gamble(1))).fit.family


@pytest.mark.slow
@pytest.mark.parametrize("reward", [1e-4, -1e5])
def test_it_learns_a_trivial_task_at_any_scale_with_its_cost(reward):
    learned = train(BRIEF, problem(gamble(reward)))
    best = [10 * reward, 10] if reward > 0 else [0, 0]
    assert setting_means(gamble(reward), learned.fit.family, 20)[0] == pytest.approx(best)
    assert learned.progress["steps"].tolist() == list(range(0, 901, 45))
    assert len(learned.batch) == 900


@pytest.mark.slow
def test_it_obeys_masks_and_balances_a_pole():
    masked = toy("Masked", {"where": "info"}, horizon=5)
    assert setting_means(masked, train(BRIEF, problem(masked)).fit.family, 64)[0, 0] > 7.5
    assert train(Dqn(steps=5000), problem(CartPole(), 100)).progress["reward"].max() > 150


@pytest.mark.slow
def test_a_helpful_source_gives_a_head_start_and_the_gate_closes_on_a_misleading_one():
    late = from_gambler(replace(BRIEF, warmup=450))
    helped, misled = (train(late, problem(gamble(r), 1)).progress for r in (2, -1))
    assert (helped["reward"][6], helped["gate"][6]) == pytest.approx((20, 1))
    assert misled["gate"][6:].max() < 0.01
    assert misled["reward"][-1] == 0


@pytest.mark.slow
@pytest.mark.parametrize("transfer", [False, True])
def test_training_killed_again_and_again_ends_the_same(transfer, tmp_path):
    learner = replace(BRIEF, steps=500, capacity=300)
    if transfer:
        learner = from_gambler(learner)
    expected = train(learner, problem(gamble(3), 0))
    for deaths in range(100):  # noqa: B007
        try:
            mortal = Mortal(tmp_path / "kept", lives=3)
            resumed = train(learner, problem(gamble(3), 0, checkpoints=mortal))
            break
        except Killed:
            continue
    assert deaths == 7
    assert stored(resumed.fit.family, tmp_path) == stored(expected.fit.family, tmp_path)
    assert same_arrays(resumed.batch.columns(), expected.batch.columns())
    np.testing.assert_equal(resumed.progress, expected.progress)


def test_the_replay_forgets_whole_episodes_and_sums_returns_within_one():
    episodes = play(toy("Gamble", {"steps": 3}), 1)
    episodes = replace(episodes, reward=np.array([1.0, 2, 4]), cost=np.array([[0.0], [8], [0]]))
    replay = ReplayBuffer(episodes.task, capacity=10)
    for _ in range(5):
        replay.add(episodes)
    assert same_arrays(replay.batch.columns(), concatenate([episodes] * 3).columns())
    signals, discount, last = n_step_returns(
        replay.batch, np.array([0, 1, 2, 8]), steps=2, gamma=0.5
    )
    assert signals.tolist() == [[2, 4], [4, 8], [4, 0], [4, 0]]
    assert (discount.tolist(), last.tolist()) == ([0.25, 0, 0, 0], [1, 2, 2, 8])


def test_the_gate_is_the_chance_that_the_source_earns_more():
    gate = Gate()
    for by_source, total in (False, 0), (False, 6), (True, 4), (True, 12):
        gate.record(by_source, total, steps=10)
    # The means differ by 5, and so does their standard error.
    assert gate.weight == pytest.approx(0.8413, abs=1e-4)
    assert (gate.sources_turn(steps=40), gate.sources_turn(steps=400)) == (False, True)


@pytest.mark.parametrize("hidden", [(), (5,), (5, 3)])
def test_two_networks_with_their_own_scales_become_one(hidden):
    rng, batch = np.random.default_rng(0), play(CartPole(), 5)
    mine, theirs = (Features(fit_scaler(b), 500) for b in (batch, play(CartPole(length=2), 5)))
    shape = Architecture(mine.width, hidden, 4, "silu")
    own, source = (Network(shape, initial_weights(shape, rng)) for _ in range(2))
    x, their_x = (features(batch.observation, batch.step) for features in (mine, theirs))
    both = mixed(own, rescaled(source, theirs.scaler, mine.scaler), 0.3)
    np.testing.assert_allclose(both(x), 0.7 * own(x) + 0.3 * source(their_x), atol=1e-4)
