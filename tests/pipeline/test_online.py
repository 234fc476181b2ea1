"""Online learners through the pipeline: the dial, the cache, saved runs, and watching them."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

import rl
from rl.cli import main
from rl.data.transitions import read_transitions
from rl.errors import InputError
from rl.planning.planner import plan_jobs
from rl.stages.entry import run_here
from tests.pipeline.test_results import Page
from tests.support import TOYS, run_pipeline

pytestmark = pytest.mark.usefixtures("folder")

LEVER = "env=gym", f"env.id={TOYS}:Lever", "env.horizon=1", "env.max_cost=1", "budgets=[0,1]"
TABLE = *LEVER, "learner=q_table", "learner.steps=100", "calibrate.episodes=400"
SWING = (
    *("env=pendulum", "env.horizon=12", "env.free_torque=0", "calibrate.episodes=200"),
    *("learner=sac", "learner.steps=160", "learner.hidden=[8]", "learner.evaluations=4"),
    *("learner.multipliers=[0,9]", "evaluate.episodes=10", "budgets=[1,20]"),
)


def logged(board, tag):
    events = EventAccumulator(str(board), {"tensors": 0}).Reload().Tensors(tag)
    return [make_ndarray(event.tensor_proto).item() for event in events]


def fits(*overrides):
    return {job.key for job in plan_jobs(overrides).jobs.values() if job.stage == "fit"}


def test_each_multiplier_is_a_job_of_its_own_and_nothing_is_collected():
    two, three = (fits(*TABLE, f"learner.multipliers={m}") for m in ("[0,2]", "[2,1,0,1.0]"))
    assert (len(two), len(three), two < three) == (2, 3, True)
    stages = {job.stage for job in plan_jobs(TABLE).jobs.values()}
    assert stages == {"fit", "calibrate", "evaluate", "render", "analyze"}


@pytest.mark.slow
@pytest.mark.pictures
def test_a_continuous_policy_is_reported_deployed_and_watched(capsys, monkeypatch):
    folder, frontier = run_pipeline(*SWING, "tensorboard=true")
    place, curves = folder / frontier.policy[0], pd.read_csv(folder / "curves.csv")
    assert curves.groupby("multiplier").steps.agg(list).to_dict() == {
        multiplier: [0, 40, 80, 120, 160] for multiplier in (0, 9)
    }
    for words in "smoothed mean", "the critic's estimate", "steps of training":
        assert words in Page(folder).text
    (board,) = folder.glob("tensorboard/*/*")
    assert logged(board, "λ = 9/reward") == pytest.approx(
        curves.reward[curves.multiplier == 9].tolist()
    )

    policy, env = rl.load_policy(place), gym.make("Pendulum-v1")
    actor, (observation, _) = policy.start(5, seed=0), env.reset(seed=0)
    assert env.action_space.contains(action := actor.act(observation))
    assert json.loads(json.dumps(actor.explain()))["action"] == pytest.approx(action.tolist())
    assert policy.restore(actor.save()).act(observation) == actor.act(observation)
    with pytest.raises(InputError, match="only before an episode's first action"):
        actor.set_budget(1)

    assert main(["export", str(place), "policy.onnx"]) == 0
    seen, budgets = np.random.default_rng(0).random((200, 3), np.float32), np.linspace(0, 20, 200)
    draws = np.random.default_rng(1).random(200)[:, None].repeat(2, axis=1)
    feed = {"observation": seen, "budget": budgets, "draws": draws, "knob": 0 * budgets}
    actions, _ = onnxruntime.InferenceSession("policy.onnx").run(
        None, feed | {"step": np.zeros(200, int)}
    )
    np.testing.assert_allclose(actions, policy.start(budgets, seed=1).act(seen), atol=1e-5)

    watch = ["watch", str(place), "--budget", "3", "--episodes", "2"]
    assert main([*watch, "--video", "swing.gif", "--fps", "10"]) == 0
    with Image.open("swing.gif") as video:
        assert (video.n_frames, video.info["duration"]) == (26, 100)
    assert main([*watch, "--video", "swing.gif"]) == 2
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert main([*watch, "--fps", "500", "env.gravity=3"]) == 0
    assert "Episode 2: reward" in capsys.readouterr().out
    assert main([*watch, "env=corridors"]) == 2
    assert "differs from the policy's in its observations" in capsys.readouterr().err


@pytest.mark.slow
def test_a_live_board_is_written_while_it_trains():
    run_here(plan_jobs(["name=live", *TABLE, "tensorboard=true"]), "fit")
    (board,) = Path("results/live/tensorboard/live").iterdir()
    assert len(logged(board, "reward")) == 21


@pytest.mark.slow
def test_a_saved_policy_collects_data_and_trains_on():
    folder, frontier = run_pipeline(*TABLE, "learner.multipliers=[0,2]")
    saved = folder / frontier.policy[0]

    def pulls(*more):
        settings = *LEVER, "name=other", f"collect.policy={saved}", "collect.episodes=2000", *more
        (job,) = run_here(plan_jobs(settings, last="collect"), "collect")
        return read_transitions(job.folder / "transitions.parquet").action.mean()

    assert pulls("collect.budget=1", "collect.final_epsilon=0.4") == pytest.approx(0.8, abs=0.03)
    assert pulls("collect.budget=0", "collect.final_epsilon=0") == 0
    assert pulls() == pytest.approx(0.5, abs=0.04)

    onward = *TABLE, f"learner.start_from={saved}", "learner.multipliers=[0.1,3]"
    later, _ = run_pipeline(*onward, "name=later")
    assert pd.read_csv(later / "curves.csv").query("steps == 0").reward.tolist() == [1, 0]
    for change, message in (
        ("name=smoke", "would replace"),
        ("learner=dqn", "trained by QTable"),
        ("learner.clock=false", "learner.clock=None"),
        ("env.horizon=2", "differs from this one in its horizon"),
    ):
        with pytest.raises(InputError, match=message):
            plan_jobs([*onward, "name=third", change])


@pytest.mark.slow
@pytest.mark.parametrize("observation", ["flat", "image"])
def test_a_minigrid_policy_takes_minigrid_s_own_observations(observation):
    from minigrid.wrappers import RGBImgPartialObsWrapper

    brief = "learner.steps=60", "learner.evaluations=1", "learner.evaluation_episodes=1"
    few = "env.horizon=6", "calibrate.episodes=4", "evaluate.episodes=2"
    folder, frontier = run_pipeline(
        "env=minigrid", f"env.observation={observation}", "learner=dqn", *brief, *few
    )
    env = gym.make("MiniGrid-Empty-5x5-v0")
    env = RGBImgPartialObsWrapper(env) if observation == "image" else env
    action = rl.load_policy(folder / frontier.policy[0]).start(0).act(env.reset(seed=0)[0])
    assert env.action_space.contains(action)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("env=pendulum learner=dqn", "dqn does not take continuous actions"),
        ("learner=sac", "sac does not take discrete actions"),
        ("learner=q_table", "states that repeat"),
        ("learner=ppo learner.use_sde=true", "continuous actions for learner.use_sde"),
        ("env=pendulum learner=td3 learner.hindsight=future", "compute_reward"),
        ("env=pendulum learner=td3 learner.train_freq=episode learner.envs=2", "learner.envs=1"),
        ("env=gym env.id=Taxi-v4 env.cost=none learner=a2c", "action masks"),
        ("env=minigrid env.id=MiniGrid-Emtpy-5x5-v0", "Did you mean MiniGrid-Empty-5x5-v0"),
        ("learner=ppo variants.grid.noise=[0,1]", "ppo does not take transfer"),
        ("learner=ppo learner.start_from=nowhere", "not a policy folder"),
    ],
)
def test_what_cannot_work_is_refused_before_any_job(overrides, message):
    with pytest.raises(InputError, match=message):
        plan_jobs(overrides.split())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("rl.errors.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"learner=ppo needs the 'sb3' extra"):
        plan_jobs(["learner=ppo"])
