"""The learned model and `mbppo`, on tasks whose dynamics and best policies are known."""

from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import rl
from rl.data.checkpoints import Checkpoints
from rl.data.transitions import concatenate
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.families.parts import parts_of
from rl.learners.continuous.msac import Msac
from rl.learners.exploration.collecting import collect
from rl.learners.exploration.rounds import Collect
from rl.learners.fitted.mftq import Mftq
from rl.learners.goal import Goal
from rl.learners.mbppo import learner as mbppo
from rl.learners.mbppo.checks import Check, relative_error
from rl.learners.mbppo.imagination import Imagination
from rl.learners.mbppo.learner import Mbppo
from rl.learners.mppo.learner import Mppo
from rl.learners.mppo.positions import near_budgets
from rl.learners.mppo.statistics import mean_of_siblings
from rl.learners.online.agent import OnlineProblem
from rl.learners.source import Source
from rl.models.dynamics.exogenous import exogenous_columns
from rl.models.dynamics.model import DynamicsModel
from rl.models.dynamics.regressor import Examples, Regressor, Size
from rl.rollouts.metering import metered
from rl.rollouts.players import ScriptedPlayer, at_random, at_setting, held_at_random
from rl.rollouts.runner import Runner, whole
from tests.learners.test_mppo import Offers
from tests.support import same_arrays

SMALL = Size(members=2, updates=600, width=32)


class Tank(gym.Env):
    """Action 1 adds a unit, up to 5, and action 0 takes one. A full tank bars action 1.

    The weather goes its own way. The lamp shows the action before, wrongly one time in five. Each
    unit held earns the weather, and an empty tank costs 1 and then cracks one time in four.
    """

    observation_space = Dict(level=Box(0, 5, ()), weather=Box(-9, 9, ()), lamp=Discrete(3))
    action_space = Discrete(2)

    def __init__(self, draws_by_action=False):
        self.draws_by_action = draws_by_action

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.weather, self.lamp = 3, self.np_random.normal(), 2
        return self.look(), {"action_mask": np.array([1, 1])}

    def look(self):
        numbers = {"level": np.float32(self.level), "weather": np.float32(self.weather)}
        return numbers | {"lamp": self.lamp}

    def step(self, action):
        self.np_random.random(action * self.draws_by_action)
        self.level = min(5, max(0, self.level + 2 * action - 1))
        self.weather = 0.8 * self.weather + self.np_random.normal(0, 0.6)
        self.lamp = int(action) ^ int(self.np_random.random() < 0.2)
        cracks = self.np_random.random() < 0.25 and self.level == 0
        info = {"cost": float(self.level == 0), "action_mask": np.array([1, self.level < 5])}
        return self.look(), self.level * self.weather, bool(cracks), False, info


class Delayed(gym.Env):
    """The observation is the action of two steps before, with noise of 0.1."""

    observation_space, action_space = Box(-9, 9, (1,)), Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pipe = [0.0, 0.0]
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.pipe.append(float(action[0]))
        seen = self.pipe.pop(0) + self.np_random.normal(0, 0.1)
        return np.float32([seen]), seen, False, False, {"cost": 0.0}


class Reckoning(gym.Env):
    """Each of the first 5 actions earns its size, and costs it unseen, 35 steps later."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.debt = 0
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        self.time += 1
        gain = int(action) * (self.time <= 5)
        self.debt += gain
        info = {"cost": self.debt * (self.time == 40)}
        return self.np_random.random(1, np.float32), gain, False, False, info


def played(env, horizon, episodes, strategy=at_random, seed=0, **kwargs):
    runner = Runner.on(Gym(InMemory.of(env), kwargs, horizon).open())
    return concatenate(runner.play(strategy(runner.task.actions), episodes, seed, whole))


def imagined(model, strategy, episodes=1000):
    return Runner.on(Imagination(model).open()).play_batch(strategy, episodes, 1)


def test_a_saturating_sum_is_predicted_exactly_without_a_network():
    level, change = np.random.default_rng(0).uniform(-1, 1, (2, 500, 1)).astype(np.float32)
    examples = Examples(np.hstack([level, change]), (level + change).clip(-1, 1), level)
    regressor = Regressor.fit(examples, SMALL, np.random.default_rng(0))
    mean, deviation = regressor.predict(np.float32([[0.5, 0.9], [0.5, -0.9]]), 0.5, 0)
    assert mean.ravel() == pytest.approx([1, -0.4], abs=1e-3)
    assert not regressor.networks
    assert not deviation.any()


def test_the_mean_of_a_rare_large_cost_and_the_size_of_noise_are_learned():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (20_000, 1))
    rare = 10.0 * (rng.random(x.shape) < 0.1 * (x > 0))
    noisy = rng.normal(0, np.where(x > 0, 1, 0.2))
    targets = np.hstack([rare, noisy], dtype=np.float32)
    regressor = Regressor.fit(Examples(np.float32(x), targets, 0 * targets), SMALL, rng)
    mean, deviation = regressor.predict(np.float32([[-0.5], [0.5]]), 0.0, 0)
    assert mean[:, 0] == pytest.approx([0, 1], abs=0.15)
    assert deviation[:, 1] == pytest.approx([0.2, 1], rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("draws_by_action", [False, True])
def test_exogenous_columns_are_found_by_twins_or_else_from_the_data(draws_by_action):
    one, other = (
        played(Tank, 20, count, strategy, draws_by_action=draws_by_action)
        for count, strategy in ((4, at_random), (200, held_at_random))
    )
    batch = concatenate([one, other])
    twins = np.arange(8).reshape(2, 4).T
    found = exogenous_columns(batch, twins, np.random.default_rng(0))
    assert np.array(batch.task.layout.column_names)[found].tolist() == ["weather"]


@pytest.mark.slow
def test_a_column_is_not_replayed_because_rare_jolts_dwarf_the_actions_effect():
    class Jolted(Reckoning):
        def step(self, action):
            is_jolt = self.np_random.random() < 0.02
            seen = 0.1 * action + self.np_random.normal(0, 0.02) + 5 * is_jolt
            return np.float32([seen]), 0, False, False, {"cost": 0}

    batch = played(Jolted, 20, 400)
    assert not exogenous_columns(batch, np.zeros((0, 2), int), np.random.default_rng(0)).any()


@pytest.mark.slow
def test_imagined_steps_keep_whole_numbers_codes_masks_and_ends():
    real = played(Tank, 20, 600)
    is_exogenous = real.task.layout.columns_named(["weather"], "")
    model = DynamicsModel.fit(real, is_exogenous, SMALL, np.random.default_rng(0))
    batch = imagined(model, at_random(real.task.actions))
    level, weather, lamp = batch.next_observation.T
    assert not model.has_history
    assert np.mean(level == (batch.observation[:, 0] + 2 * batch.action - 1).clip(0, 5)) > 0.999
    assert np.isin(weather, real.next_observation[:, 1]).all()
    assert np.mean(lamp != batch.action) == pytest.approx(0.2, abs=0.02)
    assert np.mean(batch.next_allowed[:, 1] == (level < 5)) > 0.99
    is_early = batch.step < 19
    assert batch.ended[is_early & (level == 0)].mean() == pytest.approx(0.25, abs=0.04)
    assert batch.ended[is_early & (level > 0)].mean() < 0.005
    assert np.mean(batch.cost[:, 0] == (level == 0)) > 0.99


@pytest.mark.slow
def test_past_steps_are_seen_where_an_action_has_a_delay():
    real = played(Delayed, 10, 500)
    model = DynamicsModel.fit(real, np.zeros(1, bool), SMALL, np.random.default_rng(0))
    batch = imagined(model, partial(ScriptedPlayer, lambda rows: np.full_like(rows, 0.5)))
    seen = batch.next_observation.reshape(-1, 10)
    assert model.has_history
    assert seen.mean(axis=0) == pytest.approx([0, 0, *[0.5] * 8], abs=0.06)
    assert seen[:, 5].std() == pytest.approx(0.1, rel=0.25)


def test_an_error_counts_only_beyond_luck_and_beside_the_spread():
    def checks(error):
        return [Check(*np.array([[real], [real + 5], [error], [0]])) for real in (-10, 10)]

    assert relative_error(checks(3)) == pytest.approx(0.4)
    assert relative_error(checks(6)) == 0


def test_a_column_that_is_not_observed_is_refused():
    with pytest.raises(ValueError, match=r"lists 'wether', which is no .* level, weather, lamp"):
        rl.fit(Tank, {"env.horizon": 20, "env.exogenous": ["wether"]})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"learner.fallback": "msac"}, "fallback=msac does not take discrete .* mppo, mftq, none"),
        ({"env.exogenous": [1.5]}, r"env.exogenous=1.5 is not allowed"),
        ({"env.exogenous": "none"}, r"An empty one is env.exogenous=\[\]"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_training(settings, words):
    with pytest.raises(ValueError, match=words):
        rl.fit(Tank, {"env.horizon": 20, "learner": "mbppo"} | settings)


def test_a_model_that_was_never_tested_is_not_trusted():
    source = Source(Gym(InMemory.of(Offers), horizon=4))
    fit = Mbppo(steps=4, imagined_steps=40).fit(source, Goal())
    collected = source.experience(fit.family, Goal()).collected
    assert not collected.is_modelled
    assert mbppo.NO_FALLBACK.format(mbppo.UNTESTED_MODEL, mbppo.NOT_ASKED) in collected.warnings


def test_siblings_share_their_luck_and_each_is_judged_by_the_others():
    batch = played(Tank, 20, 20)
    model = DynamicsModel.fit(
        batch, np.array([0, 1, 0], bool), Size(1, 1, 4), np.random.default_rng(0)
    )
    runner = Runner.on(Imagination(model, siblings=3).open())
    imagined = runner.play_batch(at_random(batch.task.actions), 6, 0)
    first = imagined.take(imagined.step == 0)
    assert np.ptp(first.next_observation[:, 1].reshape(2, 3), axis=1).tolist() == [0, 0]
    values = np.array([1, 2, 6, 10, 20, 60.0])
    assert mean_of_siblings(values, first, 3).tolist() == [4, 3.5, 1.5, 40, 35, 15]
    assert mean_of_siblings(values, first, 5)[-1] == 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["discrete", "box", "mixed"])
def test_two_thousand_real_steps_come_near_the_best_frontier(kind):
    env = Gym(InMemory.of(Offers), {"kind": kind}, horizon=4)
    source = Source(env)
    family = Mbppo(steps=2000, imagined_steps=60_000).fit(source, Goal(budgets=[(2.0,)])).family
    setting = np.abs(family.means[:, 1] - 2).argmin()
    strategy = partial(at_setting, family, setting)
    batch = concatenate(Runner.on(env.open()).play(strategy, 1500, 0, whole))
    reward, cost = batch.totals(batch.signals).mean(axis=0)
    assert source.usage.steps < 2100
    assert reward > 0.94 * (cost - cost**2 / 8)
    assert [reward, cost] == pytest.approx(family.means[setting], rel=0.1)


@pytest.mark.slow
def test_the_report_shows_the_models_test_and_that_a_wrongly_named_column_was_not_replayed(folder):
    settings = {"env.horizon": 20, "env.exogenous": ["weather", "level"], "max_steps": 6000}
    settings |= {"workers": 1}
    result = rl.fit(Tank, settings | {"learner": "mbppo", "learner.imagined_steps": 20_000})
    page = (result.save(folder / "tank") / "report.html").read_text(encoding="utf-8")
    assert "as ones that no action affects: weather." in page
    assert "does not replay them: level." in page
    assert sum(result.simulator_steps.values()) <= 6000


@pytest.mark.slow
def test_it_resumes_as_if_never_stopped_and_imagined_steps_are_not_timed(folder):
    env = Gym(InMemory.of(Offers), horizon=4)
    learner = Mbppo(steps=240, imagined_steps=3000)
    whole_run, resumed = (learner.agent(OnlineProblem(env, 0)) for _ in range(2))
    with metered() as rounds:
        whole_run.train_until(120)
    assert sum(each.steps for each in rounds) == 120
    checkpoints = Checkpoints(folder)
    checkpoints.save("state", whole_run.training_state())
    resumed.load_training_state(checkpoints.load("state"))
    resumed.load_parameters(whole_run.parameters())
    for agent in whole_run, resumed:
        agent.train_until(240)
    assert same_arrays(resumed.family().arrays(), whole_run.family().arrays())
    assert resumed.chosen() == whole_run.chosen()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fallback", "beside"), [(Mppo(steps=400), []), (Mftq(updates=10, iterations=2), ["constant"])]
)
def test_real_steps_take_over_where_the_model_cannot_see_a_costs_cause(
    fallback, beside, monkeypatch
):
    tuning = replace(Mbppo.model_tuning, usual_episodes=150, steps_range=(1, 10_000))
    monkeypatch.setattr(mbppo.MbppoSettings, "model_tuning", tuning)
    monkeypatch.setitem(mbppo.FALLBACKS, fallback.name, fallback)
    explore = partial(collect, Collect(episodes=20, rounds=1), None)
    source = Source(Gym(InMemory.of(Reckoning), horizon=40), explore=explore)
    fit = Mbppo(imagined_steps=60_000, fallback=fallback.name).fit(source, Goal())
    assert not fit.chosen["model_is_trusted"]
    assert list(fit.family.members) == ["mbppo", fallback.name, *beside]
    collected = source.experience(fit.family, Goal()).collected
    assert mbppo.FELL_BACK.format(mbppo.WRONG_MODEL, fallback.name) in collected.warnings
    assert not collected.is_modelled


def test_the_final_settings_have_costs_that_are_evenly_spread_around_the_budgets():
    positions = np.linspace(-7, 7, 21)
    moved = near_budgets(positions, np.exp(-positions), np.array([2, 8]))[:, 0]
    assert moved[[0, -1]].tolist() == [-7, 7]
    assert np.exp(-moved[1:-1]) == pytest.approx(np.geomspace(9.2, 0.7, 21)[1:-1], rel=0.04)
    for budgets in [0], [-1], [1e6]:  # nothing lies between the costs and these
        assert (positions == near_budgets(positions, np.exp(-positions), np.array(budgets)).T).all()


@pytest.mark.slow
@pytest.mark.parametrize(("replayed", "trains"), [([], True), ([0], False)])
def test_msac_trains_beside_a_trusted_model_that_replays_nothing(replayed, trains, monkeypatch):
    tuning = replace(Mbppo.model_tuning, usual_episodes=60, steps_range=(1, 240), tolerance=np.inf)
    monkeypatch.setattr(mbppo.MbppoSettings, "model_tuning", tuning)
    monkeypatch.setitem(mbppo.FALLBACKS, "msac", Msac(steps=200, warmup=150))
    source = Source(Gym(InMemory.of(Offers), {"kind": "box"}, horizon=4, exogenous=replayed))
    fit = Mbppo(imagined_steps=500, fallback="msac").fit(source, Goal())
    assert fit.chosen["model_is_trusted"]
    assert len(parts_of(fit.family)) == 1 + trains
    assert source.experience(fit.family, Goal()).collected.is_modelled != trains
