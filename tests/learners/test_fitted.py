"""What every learner from a batch must do."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from rl.data.checkpoints import Checkpoints
from rl.deploy.storage import WEIGHTS, load_family, save_family
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.errors import InputError
from rl.learners.fitted.bftq import Bftq
from rl.learners.fitted.iteration import FittedQ
from rl.learners.fitted.mftq import Mftq
from rl.learners.fitted.sampling import row_sampler
from rl.planning.config.expanding import expand
from tests.support import ROOT, play, problem_for, setting_means, toy

EVERY = ",".join(sorted(path.stem for path in (ROOT / "conf" / "learner").glob("*.yaml")))
RUNS = expand([f"learner={EVERY}"], ROOT / "conf")
LEARNERS = [r.files["learner"] for r in RUNS if isinstance(r.choices["learner"], FittedQ)]


def learner_named(name, *overrides):
    (run,) = expand([f"learner={name}", "learner.updates=600", *overrides], ROOT / "conf")
    return run.choices["learner"]


def stored(family, folder):
    save_family(folder, family)
    return (folder / WEIGHTS).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize(("reward", "cost"), [(1, 1), (1e-4, 1e5), (1e5, 1e-4)])
def test_spans_a_trivial_frontier_at_any_scale_after_saving(name, reward, cost, tmp_path):
    env = toy("Gamble", {"steps": 2, "reward": reward, "cost": cost})
    learner = learner_named(name, "learner.heads=3")
    save_family(tmp_path, learner.fit_batch(problem_for(play(env, 300))).family)
    found = setting_means(env, load_family(tmp_path), 32) / (reward, cost)
    assert [*found.min(axis=0), *found.max(axis=0)] == pytest.approx([0, 0, 2, 2])


@pytest.mark.slow
@pytest.mark.parametrize("name", LEARNERS)
def test_the_seed_decides_the_result(name, tmp_path):
    batch, learner = play(toy("Gamble"), 50), learner_named(name, "learner.updates=60")
    first, again, other = (
        stored(learner.fit_batch(problem_for(batch, s)).family, tmp_path) for s in (0, 0, 1)
    )
    assert first == again != other


class Killed(Exception):
    pass


class Mortal(Checkpoints):
    def __init__(self, folder, lives):
        super().__init__(folder, every_seconds=0)
        self.lives = lives

    def save(self, name, arrays):
        super().save(name, arrays)
        self.lives -= 1
        if self.lives == 0:
            raise Killed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "optimizer"), [*((n, "adamw") for n in LEARNERS), ("bftq", "adam")]
)
def test_a_fit_killed_again_and_again_ends_with_the_same_weights(name, optimizer, tmp_path):
    learner = learner_named(name, "learner.updates=90", f"learner.optimizer={optimizer}")
    problem = problem_for(play(toy("Gamble", {"steps": 2}), 50))
    expected = learner.fit_batch(problem)
    for deaths in range(100):  # noqa: B007
        try:
            resumed = learner.fit_batch(
                replace(problem, checkpoints=Mortal(tmp_path / "kept", lives=3))
            )
            break
        except Killed:
            continue
    assert 3 < deaths < 99
    assert stored(resumed.family, tmp_path) == stored(expected.family, tmp_path)
    np.testing.assert_array_equal(resumed.curves["loss"], expected.curves["loss"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "setting",
    ["optimizer=rmsprop", "optimizer=sgd", "loss=huber", "activation=tanh", "hidden=[16]"],
)
def test_other_networks_and_optimisers_learn_too(setting):
    env = toy("Gamble")
    learner = learner_named(
        "mftq", f"learner.{setting}", "learner.multipliers=[0,9]", "learner.weight_decay=0"
    )
    family = learner.fit_batch(problem_for(play(env, 200))).family
    assert setting_means(env, family, 32).tolist() == [[1, 1], [0, 0]]


@pytest.mark.slow
def test_discounts_and_the_clamp_shape_the_values():
    problem = problem_for(play(toy("Gamble", {"steps": 3}), 300), gamma=0.5, gamma_c=0.9)
    learner = Mftq(updates=1500, multipliers=(0.0,), weight_decay=0.0)

    def bold_start(learner):
        return learner.fit_batch(problem).family.values(np.full((1, 1), 0.5), np.zeros(1, int))[
            0, 1, 0
        ]

    assert bold_start(learner) == pytest.approx([1.75, 2.71], abs=0.03)
    assert bold_start(replace(learner, cost_clamp=(0, 1.5)))[1] == 1.5


@pytest.mark.slow
def test_a_continuing_task_is_valued_past_its_cut():
    env = toy("Gamble", {"steps": 99}, horizon=3, continuing=True)
    problem = problem_for(play(env, 300), gamma=0.8, gamma_c=0.8)
    family = Mftq(updates=2000, multipliers=(0.0,), weight_decay=0.0).fit_batch(problem).family
    assert family.values(np.full((1, 1), 0.5), np.array([2]))[0, 1, 0] == pytest.approx(
        [5, 5], abs=0.15
    )


def test_a_listed_budget_grid_is_used():
    fit = Bftq(updates=60, budget_grid=(1, 0, 0.5)).fit_batch(problem_for(play(toy("Gamble"), 50)))
    assert fit.family.grid.tolist() == [[0, 0.5, 1]]


@pytest.mark.slow
def test_divergence_is_reported():
    with pytest.raises(InputError, match="diverged"):
        Mftq(optimizer="sgd", learning_rate=1e6).fit_batch(problem_for(play(toy("Gamble"), 50)))


class Hallway(gym.Env):
    """Action 0 walks on and the others stay. The far end pays 10, and every step costs 1 of it."""

    observation_space, action_space = gym.spaces.Discrete(7), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place += int(action == 0)
        return self.place, 10.0 * (self.place == 6) - 1, self.place == 6, False, {}


@pytest.mark.slow
def test_over_a_long_horizon_values_stay_possible_and_the_best_action_s_is_true():
    problem = problem_for(play(Gym(InMemory.of(Hallway), horizon=60, cost="none"), 200))
    family = Mftq(multipliers=(0.0,), weight_decay=0.01, updates=2500).fit_batch(problem).family
    assert family.q_functions[0].limits[:, 0].tolist() == [-60, 9]
    q = family.values(np.arange(6, dtype=np.float32)[:, None], np.arange(6))[:, :, 0, 0]
    assert q.argmax(axis=1).tolist() == [0] * 6
    assert q[:, 0] == pytest.approx(np.arange(4, 10), abs=1)
    # Staying truly loses 1.
    assert (q[:, :1] - q[:, 1:]).mean() == pytest.approx(1 / (1 - family.widening), rel=0.3)


def test_a_rare_step_is_drawn_more_often_only_where_there_is_no_luck():
    batch, rng = (
        play(Gym(InMemory.of(Hallway), horizon=8, cost="none"), 4000),
        np.random.default_rng(0),
    )
    lucky = replace(batch, next_observation=rng.permutation(batch.next_observation))
    far = batch.observation[:, 0] == 5
    sure, unsure = (
        far[row_sampler(problem_for(b), Mftq.tuning)(20_000, 1, rng)].mean() for b in (batch, lucky)
    )
    assert sure > 5 * far.mean()
    assert unsure == pytest.approx(far.mean(), rel=0.2)
