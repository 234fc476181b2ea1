import gymnasium as gym
import numpy as np
import onnxruntime
import pytest

import rl
from rl.data.context import Context
from rl.data.risk import Risk
from rl.deploy.onnx.graph import to_onnx
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.families.constant import ConstantFamily
from rl.learners.fitted.mftq import Mftq
from rl.planning.config.stand_ins import choice_for
from rl.reporting.results import load
from rl.steps import challenge as step
from tests.support import run_pipeline


class Coins(gym.Env):
    """Action 1 earns 1 at no cost."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1), {}

    def step(self, action):
        return self.np_random.random(1), action, False, False, {"cost": 0}


def coins(horizon):
    return Gym(InMemory.of(Coins), horizon=horizon)


@pytest.mark.parametrize(
    ("horizon", "config", "choice"),
    [
        (10, {}, (None, None)),
        (40, {}, (None, "mppo")),
        (200, {}, ("mppo", "mftq")),
        (200, {"max_steps": 5_000_000}, ("mppo", None)),
    ],
)
def test_the_learner_that_auto_passes_over_gets_a_trial(horizon, config, choice):
    assert choice_for(coins(horizon).open(), config, list(config)) == choice


@pytest.mark.parametrize("name", ["mppo", "mftq"])
def test_a_challenger_trains_in_full_only_if_its_trial_leads(name, monkeypatch):
    monkeypatch.setattr(step, "usual_steps", lambda task: 3000)
    monkeypatch.setattr(step, "STEPS_COMPARED", 0)
    monkeypatch.setattr(step, "Mftq", lambda updates=None: Mftq(updates=200, weight_decay=0.1))
    env, explorer, found = coins(4), Mftq(updates=20, weight_decay=0.1, multipliers=(0.0,)), []
    for action in 0, 1:
        favourite = ConstantFamily(env.open().task, np.array([action]))
        found.append(step.challenge(favourite, name, explorer, env, Context(), Risk(), []))
    (family, taken), (dropped, spared) = found
    assert (family is None, dropped is None) == (False, True)
    assert taken.steps - spared.steps == pytest.approx(3000, abs=50)


def test_a_challenger_that_leads_joins_the_pool_and_its_steps_are_counted(folder, monkeypatch):
    monkeypatch.setattr(step, "usual_steps", lambda task: 3000)
    monkeypatch.setattr(step, "leads", lambda *_: True)
    monkeypatch.setattr(
        "rl.evidence.calibration.certificate.keeping",
        lambda family, settings: (family, {setting: setting for setting in settings}),
    )
    given = "env=gym", f"env.id={__file__}:Coins", "env.horizon=32", "learner=auto"
    results, frontier = run_pipeline(*given, "render.episodes=0")
    policy = rl.load_policy(results / frontier.policy[0])
    assert {"mftq", "mppo"} <= policy.family.members.keys()
    assert onnxruntime.InferenceSession(to_onnx(policy))
    (run,) = load(results).experiment.runs
    assert run.simulator_steps["training"] > run.collected.transitions + 3000


def test_a_budget_that_is_not_met_earns_no_lead():
    bold, safe = np.array([[10.0, 5], [9, 4]]), np.array([[8.0, 5], [4, 0]])
    assert step.leads(bold, safe, [(4.5,)])
    assert not step.leads(bold, safe, [(3.0,)])
