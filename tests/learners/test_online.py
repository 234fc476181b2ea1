"""What every online learner must do, beyond the contract of all learners."""

import os
from contextlib import closing
from dataclasses import replace
from multiprocessing import active_children

import numpy as np
import pytest
from stable_baselines3.common.vec_env import SubprocVecEnv

from rl.envs.gym import Gym
from rl.envs.tasks.bit_flipping import BitFlipping
from rl.envs.tasks.classic import CartPole, Pendulum
from rl.errors import InputError
from rl.lab.agents.a3c.learner import A3c
from rl.lab.agents.dqn import Dqn
from rl.lab.agents.drqn import Drqn
from rl.lab.agents.q_table import QTable
from rl.lab.agents.sb3.algorithms import A2c, Ddpg, Ppo, Sac, Td3, Tqc
from rl.lab.agents.sb3.vec_env import NormalizedVecEnv
from rl.learners.continuous.msac import Msac
from rl.learners.online.agent import OnlineProblem
from rl.learners.online.training import train
from rl.rollouts.players import at_random
from rl.rollouts.runner import Runner
from tests.learners.test_fitted import Killed, Mortal, stored
from tests.support import play, same_arrays, setting_means, toy

BRIEF = {"steps": 96, "hidden": (8,), "evaluations": 4, "evaluation_episodes": 2}
REPLAYED = BRIEF | {"warmup": 40, "batch_size": 8, "capacity": 70}
ROLLED = BRIEF | {"envs": 2, "n_steps": 8}
SWING, POLE = Pendulum(free_torque=1, horizon=7), CartPole(horizon=11)


def signal(form):
    return toy("Signal", {"form": form}, horizon=1)


# Between them, these use every option of the adapter.
VARIETY = {
    "ppo": (Ppo(**ROLLED, batch_size=8, learning_rate_schedule="linear"), POLE),
    "ppo sde": (Ppo(**ROLLED, use_sde=True, sde_sample_freq=4, activation="silu"), SWING),
    "ppo image": (Ppo(**ROLLED, normalize_rewards=False), signal("image")),
    "ppo masks": (Ppo(**ROLLED), toy("Masked", {"where": "info"}, horizon=5)),
    "a2c dict": (A2c(**ROLLED, normalize_observations=False), signal("dict")),
    "sac sde": (Sac(**REPLAYED, use_sde=True, train_freq=4, ent_coef=0.2), SWING),
    "sac hindsight": (Sac(**REPLAYED, hindsight="final", multipliers=(1,)), BitFlipping(3)),
    "tqc": (Tqc(**REPLAYED, n_quantiles=5, envs=2, noise="normal"), SWING),
    "td3": (Td3(**REPLAYED, train_freq="episode", noise="linear"), SWING),
    "ddpg": (Ddpg(**REPLAYED, envs=3, noise="ornstein_uhlenbeck"), SWING),
}
OURS = {
    "msac": (Msac(**REPLAYED), SWING),
    "q_table": (QTable(300, evaluations=4), Gym("FrozenLake-v1", cost="none")),
    "drqn": (Drqn(**REPLAYED, memory=4, updates_per_step=0.5, target_every=5), POLE),
    "a3c": (A3c(**BRIEF, n_steps=5, memory=4, self_imitation=1, good_episodes=2), POLE),
    "a3c gaussian": (A3c(**BRIEF, n_steps=5, optimizers=2), SWING),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", VARIETY | OURS)
def test_training_killed_at_every_checkpoint_ends_the_same(name, tmp_path):
    learner, env = (VARIETY | OURS)[name]
    expected = train(learner, OnlineProblem(env, 0))
    for deaths in range(10):  # noqa: B007
        try:
            resumed = train(
                learner, OnlineProblem(env, 0, checkpoints=Mortal(tmp_path / "kept", lives=1))
            )
            break
        except Killed:
            continue
    assert deaths == 5
    assert stored(resumed.fit.family, tmp_path) == stored(expected.fit.family, tmp_path)
    assert same_arrays(resumed.batch.columns(), expected.batch.columns())
    np.testing.assert_equal(resumed.fit.curves, expected.fit.curves)
    assert expected.progress["updates"][-1] > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", VARIETY)
def test_the_saved_policy_acts_as_the_library_s_model_does(name):
    learner, env = VARIETY[name]
    with closing(learner.agent(OnlineProblem(env, 0))) as agent:
        agent.train_until(learner.steps)
        model, (controller,) = agent.model, agent.family().controllers
    seen = play(env, 12, at_random(env.open().task.actions))
    inputs = controller.features(seen.observation, seen.step)
    if "hindsight" in name:
        goals = {"achieved_goal": inputs[:, :3], "desired_goal": inputs[:, 3:6]}
        inputs = goals | {"observation": inputs}
    masks = {"action_masks": seen.allowed} if "masks" in name else {}
    theirs, _ = model.predict(model.env.normalize_obs(inputs), deterministic=True, **masks)
    ours = controller.act(seen.observation, seen.step, seen.allowed)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.slow
def test_the_critic_is_in_the_task_s_own_units():
    env = toy("Lever", {"continuous": True, "reward": 500}, horizon=1)
    learner = Td3(400, warmup=100, batch_size=32, hidden=(16,), learning_rate=0.01, evaluations=1)
    assert train(learner, OnlineProblem(env, 0)).fit.curves["start_reward"][-1] == pytest.approx(
        500, rel=0.15
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "sizes"), [("none", [0, 0]), ("normal", [0.2, 0.2]), ("linear", [0.153, 0.058])]
)
def test_action_noise_has_its_size_in_each_half_of_the_run(noise, sizes):
    still = {"warmup": 1, "gradient_steps": 0, "normalize_observations": False, "evaluations": 3}
    learner = Ddpg(800, noise=noise, noise_size=0.2, **still)
    actions = train(
        learner, OnlineProblem(toy("Lever", {"continuous": True}, horizon=1), 0)
    ).batch.action
    assert [half.std() for half in np.array_split(actions[1:], 2)] == pytest.approx(sizes, abs=0.02)


@pytest.mark.slow
def test_hindsight_pays_for_the_goal_that_was_reached():
    def share_paid(hindsight):
        learner = Sac(
            600, warmup=600, gradient_steps=0, hindsight=hindsight, normalize_rewards=False
        )
        with closing(learner.agent(OnlineProblem(BitFlipping(12), 0))) as agent:
            agent.train_until(600)
            return agent.model.replay_buffer.sample(1000).rewards.mean()

    assert share_paid("none") < 0.01
    # Four in five are relabelled, and of 12 steps only the last is sure to reach the final state.
    assert 0.8 / 12 < share_paid("final") + 0.01 < share_paid("future")


@pytest.mark.slow
def test_subprocesses_change_nothing_and_their_errors_come_through(tmp_path, monkeypatch):
    learner, before = A2c(**ROLLED), set(active_children())
    here, there = (
        train(replace(learner, subprocesses=s), OnlineProblem(POLE, 0)) for s in (False, True)
    )
    assert stored(here.fit.family, tmp_path) == stored(there.fit.family, tmp_path)
    monkeypatch.setenv("TEST_MAIN_PROCESS", str(os.getpid()))
    # A fork has no need to import torch again.
    monkeypatch.setattr(
        "rl.lab.agents.sb3.vec_env.SubprocVecEnv", lambda makers, _: SubprocVecEnv(makers, "fork")
    )
    for flaw, message in ("raises", "the valve is stuck"), ("dies", "worker process died"):
        one = replace(learner, subprocesses=True, envs=1)
        problem = OnlineProblem(toy("Gamble", {"flaw": flaw}), 0)
        vars(problem)["runner"] = Runner.on(problem.env.open())  # examining would meet the flaw
        agent = one.agent(problem)
        with closing(agent), pytest.raises(InputError, match=message):
            agent.train_until(16)
    assert set(active_children()) <= before


@pytest.mark.slow
@pytest.mark.parametrize(
    "learner",
    [
        QTable(200),
        Dqn(400, warmup=50),
        Drqn(400, warmup=50),
        A3c(512, n_steps=16),
        Ppo(512, learning_rate=0.01, n_steps=16),
    ],
)
def test_training_on_starts_from_the_saved_policy_and_keeps_the_best_point(learner):
    env, reverse = (toy("Lever", {"reward": reward}, horizon=1) for reward in (1, -1))
    first = train(learner, OnlineProblem(env, 0))
    assert first.progress["reward"][-1] == 1
    again = train(learner, OnlineProblem(reverse, 1, start=first.parameters))
    assert again.progress["reward"][0] == -1
    assert setting_means(reverse, again.fit.family, 9)[0, 0] == again.progress["reward"].max()


def test_the_best_checkpoint_is_kept_and_not_the_last():
    env, reverse = (toy("Lever", {"reward": reward}, horizon=1) for reward in (1, -1))
    misled = OnlineProblem(reverse, 0, start=train(QTable(200), OnlineProblem(env, 0)).parameters)
    vars(misled)["runner"] = Runner(env)
    learned = train(QTable(200), misled)
    rewards, steps = learned.progress["reward"], learned.progress["steps"]
    assert (rewards[0], rewards[-1]) == (1, 0)
    assert learned.fit.chosen["steps_kept"] == steps[rewards == 1][-1]
    assert setting_means(env, learned.fit.family, 4)[0, 0] == 1


@pytest.mark.slow
def test_a_table_finds_the_values_worked_by_hand():
    env = toy("Lever", {"steps": 3, "reward": 5, "cost": 2}, horizon=3)
    table = train(QTable(3000, multipliers=(0.5,), discount=0.5), OnlineProblem(env, 0)).fit.family
    # Pulling is penalised 5 - 0.5 * 2 = 4 at each step.
    assert table.controllers[0].q[0].tolist() == [
        pytest.approx(row, abs=0.01) for row in ([0, 4], [2, 6], [3, 7])
    ]


def test_divergence_is_reported():
    with pytest.raises(InputError, match="diverged"):
        train(Sac(**REPLAYED, learning_rate=1e30), OnlineProblem(SWING, 0))


@pytest.mark.slow
def test_masked_ppo_copes_with_a_last_minibatch_of_one():
    learner = Ppo(**BRIEF, envs=1, n_steps=9, batch_size=8)
    with closing(OnlineProblem(toy("Masked", {"where": "info"}, horizon=5), 0)) as problem:
        assert len(train(learner, problem).batch) > 80


def test_a_rare_cost_keeps_its_whole_price():
    learner = Ppo(**ROLLED, multipliers=(100.0,))
    with closing(OnlineProblem(toy("Gamble"), 0)) as problem:
        envs = NormalizedVecEnv(learner, problem, problem.eval_simulator.task, goals=False)
        envs.ret_rms.var = 0.01
        assert envs.normalize_reward(np.array([-100.0])) * envs.reward_unit == pytest.approx(-100)
