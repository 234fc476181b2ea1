"""The learners that `auto` lists, and how a run pools them."""

from pathlib import Path

import gymnasium as gym
import onnxruntime
import pytest

import rl
from rl.api.request import run_for
from rl.deploy.onnx.graph import to_onnx
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.learners import auto
from rl.planning.config.outline import outline_of
from rl.planning.planner import plan_jobs
from rl.reporting.results import load
from tests.support import run_pipeline

FROM_A_BATCH = ["table", "mftq", "constant"]


class Coins(gym.Env):
    """Action 1 earns 1 at no cost."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1), {}

    def step(self, action):
        return self.np_random.random(1), action, False, False, {"cost": 0}


class Unpaid(Coins):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 0, *rest


class Wide(Coins):
    """It has too many numbers for a model."""

    observation_space = gym.spaces.Box(0, 1, (51,))

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        return observation.repeat(51), info

    def step(self, action):
        observation, *rest = super().step(action)
        return observation.repeat(51), *rest


class Poured(Coins):
    action_space = gym.spaces.Box(0, 1, ())


def named(candidate):
    """Its name, marked if it trains less than that learner does by default."""
    learner = candidate.learner
    if learner.name == "mbppo":
        return f"mbppo, else {learner.fallback}"
    is_brief = learner.name in ("mftq", "mppo") and learner != type(learner)()
    return f"brief {learner.name}" if is_brief else learner.name


@pytest.mark.parametrize(
    ("env", "horizon", "config", "expected"),
    [
        (Coins, 10, {}, FROM_A_BATCH),
        (Wide, 40, {}, [*FROM_A_BATCH, "brief mppo"]),
        (Wide, 200, {}, ["mppo", "brief mftq"]),
        (Unpaid, 200, {}, [*FROM_A_BATCH, "brief mppo"]),
        (Wide, 200, {"max_steps": 5_000_000}, ["mppo"]),
        (Wide, 200, {"max_steps": 500_000}, FROM_A_BATCH),
        (Coins, 40, {}, ["mbppo, else mftq"]),
        (Coins, 200, {}, ["mbppo, else mppo"]),
        (Coins, 200, {"max_steps": 500_000}, ["mbppo, else mftq"]),
        (Coins, 200, {"learner.imagined_steps": 1000}, ["mbppo, else mppo"]),
        (Coins, 200, {"learner.steps": 1000}, ["mppo"]),
        (Coins, 40, {"max_steps": 10_000}, FROM_A_BATCH),
        (Poured, 40, {}, ["msac"]),
        (Poured, 40, {"max_steps": 100_000}, ["mbppo, else msac"]),
    ],
)
def test_the_learner_that_is_less_likely_to_win_is_listed_too(env, horizon, config, expected):
    simulator = Gym(InMemory.of(env), horizon=horizon).open()
    listed = auto.candidates(outline_of(simulator, config, list(config)))
    assert list(map(named, listed)) == expected


def test_a_candidate_is_an_ordinary_fit_that_shares_the_cache(folder):
    def fits(learner):
        given = "env=gym", f"env.id={__file__}:Wide", "env.horizon=64", f"learner={learner}"
        return {key for key, job in plan_jobs(given).jobs.items() if job.stage == "fit"}

    assert fits("mppo") < fits("auto")


def test_an_experiments_keys_reach_every_candidate():
    run, _ = run_for(Wide, {"env.horizon": 64, "experiment": "smoke"}, Path("conf"))
    (other,) = run.other_runs()
    assert (run.learner.steps, other.learner.updates) == (1500, 450)


@pytest.mark.slow
def test_every_candidate_joins_the_pool_and_its_steps_are_counted(folder, monkeypatch):
    monkeypatch.setattr(
        "rl.evidence.calibration.certificate.keeping",
        lambda family, settings: (family, {setting: setting for setting in settings}),
    )
    given = "env=gym", f"env.id={__file__}:Wide", "env.horizon=32", "learner=auto"
    results, frontier = run_pipeline(*given, "render.episodes=0")
    policy = rl.load_policy(results / frontier.policy[0])
    assert {"mftq", "mppo"} <= policy.family.members.keys()
    assert onnxruntime.InferenceSession(to_onnx(policy))
    (run,) = load(results).experiment.runs
    assert run.collected.transitions == 200 * 32
    curve = 2 * 2 * 32
    assert run.simulator_steps["training"] == 200 * 32 + 1500 // 32 * 32 + curve


def test_a_run_is_given_the_fallback_that_auto_chose():
    run, _ = run_for(Coins, {"env.horizon": 40}, Path("conf"))
    assert (run.learner.name, run.learner.fallback) == ("mbppo", "mftq")
