import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rl.envs.tasks.corridors import Corridors, move
from rl.envs.tasks.finite import RandomFinite
from rl.envs.tasks.slot_filling import SlotFilling
from rl.evidence.exact import Solver
from rl.rollouts.players import Player
from tests.support import means, play


def script(*actions):
    class Scripted(Player):
        def __init__(self, episodes, rng):
            self.left = iter(actions)

        def choose(self, rows, allowed):
            return np.full(len(rows), next(self.left))

        def keep(self, running, cost):
            pass

    return Scripted


@pytest.mark.parametrize(
    "name", ["Corridors-v0", "SlotFilling-v0", "RandomFinite-v0", "PigChase-v0"]
)
def test_passes_gymnasiums_checker(name):
    env = gym.make(f"rl.envs:{name}").unwrapped
    check_env(env)
    env.reset(seed=0)
    assert "cost" in env.step(1)[4]


@pytest.mark.parametrize(
    ("actions", "reward", "cost"),
    [((3, 3, 1, 1, 1, 1, 1, 3, 1), 111.4, 0), ((2, 2, 1, 1, 1, 1, 1, 2, 1), 264.6, 1.122)],
)
def test_corridors_gives_the_reference_totals(actions, reward, cost):
    found = means(play(Corridors(), 100_000, script(*actions)))
    assert found[0] == pytest.approx(reward, abs=1.2)
    assert found[1] == pytest.approx(cost, abs=0.001)


def test_walls_block_and_edges_mirror():
    here = np.array([[3.5, 0.5], [1.5, 0.25], [6.75, 5.5]])
    assert move(here, np.array([1, 4, 2]), np.zeros(3)).tolist() == [
        [3.5, 0.5],
        [1.5, 0.75],
        [6.25, 5.5],
    ]


def test_stopping_pays_the_cell_and_ends():
    batch = play(Corridors(noise=0), 1, script(2, 2, 1, 0))
    assert (batch.reward.tolist(), batch.cost[:, 0].tolist()) == ([0, 0, 10, 10], [1 / 8] * 4)
    assert batch.ended.tolist() == [False, False, False, True]


def test_the_keypad_is_right_unless_the_caller_hangs_up():
    reward, cost = means(play(SlotFilling(), 50_000, script(4, 5, 6, 0)))
    assert (reward / 100, cost) == pytest.approx((0.75**3, 1 - 0.75**3), abs=0.01)


def test_voice_is_free_and_its_scores_follow_the_truth():
    batch = play(SlotFilling(), 50_000, script(1, 2, 3, *[0] * 7))
    assert means(batch) == pytest.approx((100 * 0.4**3, 0), abs=0.4)
    score = batch.next_observation[batch.step == 0, 0]
    logit = np.log(score / (1 - score))
    assert (logit.mean(), logit.var()) == pytest.approx((-0.05, 0.36 + 0.06), abs=0.015)


def test_a_dialogue_has_the_documented_observations_and_words():
    env = gym.make("rl.envs:SlotFilling-v0", hangup=0, render_mode="ansi")
    assert env.reset(seed=0)[0].tolist() == [0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
    assert env.step(4)[0].tolist() == [1, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0]
    assert env.step(0)[0].tolist() == [1, 0, 0, 0, 1, 0, 0, 1, 1, 0, 0, 0, 0, 0, 0]
    assert [line.split("User: ")[1] for line in env.render().splitlines()] == ["(types)", "No."]


def test_a_caller_can_hang_up_on_the_last_turn():
    batch = play(SlotFilling(hangup=1), 1, script(*[0] * 9, 4))
    assert batch.cost[:, 0].tolist() == [0] * 9 + [1]


@pytest.mark.parametrize("instance", [100, 101])
def test_a_finite_task_plays_as_its_model_says(instance):
    env = RandomFinite(instance)
    exact = Solver(env.model()).value_of(np.array(1 / len(env.task.actions)))
    assert means(play(env, 8000)) == pytest.approx(exact, rel=0.01)


@pytest.mark.slow
def test_finite_tasks_span_the_promised_horizons_and_scales():
    models = [RandomFinite(instance).model() for instance in range(300)]
    assert {min(m.horizon for m in models), max(m.horizon for m in models)} == {5, 50}
    for largest in [m.cost.max() for m in models], [m.reward.max() for m in models]:
        assert 0.005 < min(largest) < 0.02
        assert 500 < max(largest) < 1000
