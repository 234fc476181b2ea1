"""`msac` and `miql`, on a task whose best reward at each budget is known."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import rl
from rl.deploy.onnx.graph import to_onnx
from rl.deploy.policy import on_dial
from rl.learners.continuous import miql_training, msac_agent
from rl.learners.continuous.miql import Miql
from rl.learners.continuous.msac import Msac
from rl.learners.continuous.networks import ActorAndCritics, Minibatch
from rl.learners.continuous.positions import GRID, shares_of_trade_off
from rl.learners.continuous.settings import MsacSettings
from rl.logs.formats.writing import write_steps
from rl.models.training import make_mlp
from rl.ops.mixture import upper_hull
from rl.rollouts.players import at_random
from tests.learners.test_fitted import Killed, Mortal
from tests.support import means, play, problem_for, same_arrays, setting_means, toy
from tests.toys import Throttle

BUDGETS = np.array([1, 3, 6])
BEST = np.sqrt(5 * 4 / 3 * BUDGETS)
QUICK = {"budgets": BUDGETS, "env.horizon": 5, "evaluate.episodes": 400, "workers": 1}
ONLINE = {"learner.steps": 12_000, "learner.hidden": [32, 32], "learner.batch_size": 128}


@cache
def learned():
    return rl.fit(Throttle, QUICK | ONLINE)


@cache
def random_play():
    return play(env := toy("Throttle", horizon=5), 2000, at_random(env.open().task.actions))


@pytest.mark.slow
def test_auto_learns_a_dial_near_the_best_and_calibrates_within_the_training_steps():
    result = learned()
    assert result.policy.family.kind == "conditioned"
    assert (result.frontier.reward > 0.9 * np.sqrt(5 * 4 / 3 * result.frontier.cost)).all()
    # The brief calibration's margin is half of the least budget, so this is without the margin.
    reward, cost = setting_means(toy("Throttle", horizon=5), result.policy.family, 400).T
    corners = upper_hull(cost, reward)
    assert (np.interp(BUDGETS, cost[corners], reward[corners]) > 0.92 * BEST).all()
    assert (result.frontier.cost > BUDGETS - 0.7).all()  # the rest is the bound's margin
    assert (result.frontier.cost_low <= BUDGETS).all()
    assert result.simulator_steps["calibration"] <= result.simulator_steps["training"]


@pytest.mark.slow
def test_onnx_and_a_stored_policy_act_alike(folder):
    learned().save("saved")
    policy = rl.load_policy(folder / "saved" / learned().frontier.policy[0])
    seen = np.float32([[0.1, 0], [1.9, 0]])
    actions = [p.start([3, 3], seed=0).act(seen) for p in (policy, learned().policy)]
    np.testing.assert_array_equal(*actions)
    assert actions[0][:, 1] == pytest.approx(-seen[:, 0], abs=0.4)
    seen, budgets = random_play().observation[:1000], np.linspace(0, 8, 1000)
    draws = np.random.default_rng(0).random((2, 1000)).T
    feed = {"budget": budgets, "step": np.zeros(1000, int), "knob": np.zeros(1000)}
    (exported,) = onnxruntime.InferenceSession(to_onnx(policy)).run(
        ["action"], feed | {"draws": draws, "observation": seen}
    )
    np.testing.assert_allclose(exported, policy.start(budgets, seed=0).act(seen), atol=1e-5)


@pytest.mark.slow
def test_miql_learns_from_a_table_and_is_certified_in_the_simulator(folder):
    write_steps(folder / "logs.csv", random_play())
    result = rl.fit(Throttle, QUICK | {"collect.logs": "logs.csv", "learner.updates": 1500})
    assert result.simulator_steps["training"] == 0
    assert result.policy.certified(3) == "approximate"
    assert (result.frontier.reward[1:] > 0.6 * BEST[1:]).all()  # random play earns 0.5, at 6.7
    assert (result.frontier.cost_low[1:] <= BUDGETS[1:]).all()


@pytest.mark.slow
def test_from_logs_alone_the_certificate_is_approximate_and_the_figures_are_true(folder):
    write_steps(folder / "logs.csv", random_play())
    table = pd.read_csv("logs.csv").rename(columns={"action_0": "throttle", "action_1": "wheel"})
    settings = {
        "env.actions": ["throttle", "wheel"],
        "learner.updates": 300,
        "offline.updates": 300,
        "offline.refits": 4,
    }
    result = rl.fit(table, settings)
    row = result.frontier.query("certified == 'approximate'").iloc[-1]
    at_its_budget = partial(on_dial, result.policy, (row.budget,))
    reward, cost = means(play(toy("Throttle", horizon=5), 500, at_its_budget, seed=1))
    assert row.reward_low <= reward <= row.reward_high
    assert row.cost_low <= cost <= row.cost_high <= row.budget + 1e-6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"risk.limit": 3, "learner": "msac"},
            "msac does not take risk.limit. Use auto, mbppo, mppo",
        ),
        ({"learner": "miql"}, "miql does not take a simulator to explore. Use .*msac"),
        ({"learner": "msac", "collect.logs": "logs.csv"}, "msac does not take logs"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        rl.fit(Throttle, QUICK | settings)


def test_miql_resumes_exactly(tmp_path):
    learner = Miql(hidden=(8,), batch_size=8, updates=500)
    with pytest.raises(Killed):
        learner.fit_batch(problem_for(random_play(), checkpoints=Mortal(tmp_path, lives=1)))
    resumed = learner.fit_batch(problem_for(random_play(), checkpoints=Mortal(tmp_path, lives=9)))
    whole = learner.fit_batch(problem_for(random_play()))
    assert same_arrays(resumed.family.arrays(), whole.family.arrays())


@pytest.mark.parametrize(("logged", "steps"), [(0.1, {1, 2, 3}), (0.9, {1})])
def test_a_return_stops_before_an_action_unlike_the_actors(logged, steps):
    batch, rng = random_play(), np.random.default_rng(0)
    batch = replace(batch, action=0 * batch.action + logged, cost=0 * batch.cost + 1)
    features = problem_for(batch).features
    nets = ActorAndCritics(Msac(discount=1), batch.task, features, "cpu", rng)
    (minibatch,) = nets.minibatches(batch, 1, rng)  # a new actor's actions are near 0
    assert set(minibatch.returns[:, 1]) == steps


def test_training_goes_where_the_cost_changes_in_either_direction():
    cost = np.interp(GRID, [0.25, 0.5, 0.75], [9, 0, 9])
    shares = np.interp([0.25, 0.5, 0.75], GRID, shares_of_trade_off(cost, uniform_share=0.4))
    assert shares == pytest.approx([0.1, 0.5, 0.9])


def test_the_actors_gradient_is_that_of_the_soft_value():
    rng = np.random.default_rng(0)
    critic = make_mlp((5, 16, 2), "cpu", rng)
    tuning = MsacSettings.tuning
    state, weights, noise, outputs = (rng.normal(size=(40, width)) for width in (3, 2, 4, 4))
    batch = Minibatch(state, noise[:, :2], None, None, None, 30 * weights, noise[:, 2:], None)
    free, network = torch.tensor(outputs, requires_grad=True), critic.network().weights
    policy = torch.distributions.Normal(free[:, :2], free[:, 2:].clamp(*tuning.log_std_range).exp())
    action = (policy.loc + policy.scale * torch.tensor(noise[:, 2:])).tanh()
    entropy = policy.entropy() + (1 - action**2).log()
    w = {name: torch.tensor(each).double() for name, each in network.items()}
    hidden = torch.cat([torch.tensor(state), action], 1) @ w["dense0.weight"] + w["dense0.bias"]
    value = hidden.relu() @ w["dense1.weight"] * torch.tensor(batch.signal_weights)
    (-(value.sum(1) + 0.3 * entropy.sum(1)).mean()).backward()
    error, mean_entropy = msac_agent.actor_gradient(outputs, critic, batch, 0.3, tuning)
    np.testing.assert_allclose(error, free.grad, atol=1e-5)
    assert mean_entropy == pytest.approx(entropy.mean().item(), abs=0.05)


def test_miqls_gradients_are_those_of_its_losses():
    rng = np.random.default_rng(0)
    q, values, outputs, logged = (rng.normal(size=(40, width)) for width in (2, 2, 4, 2))
    advantage = rng.normal(size=(40, 1))
    free_values = torch.tensor(values, requires_grad=True)
    free_outputs = torch.tensor(outputs, requires_grad=True)
    expectile_weight = torch.tensor(abs(0.8 - (advantage < 0)))
    value_loss = (expectile_weight * (torch.tensor(q) - free_values) ** 2).sum(1).mean() / 2
    weight = torch.tensor(np.exp(3 * advantage / advantage.std()).clip(max=100))
    distances = (free_outputs[:, :2].tanh() - torch.tensor(logged)) ** 2
    actor_loss = (weight * distances).sum() / weight.sum() / 2
    (value_loss + actor_loss).backward()
    value_gradient = miql_training.value_gradient(q - values, advantage, 0.8)
    actor_gradient = miql_training.actor_gradient(outputs, logged, advantage, Miql())
    np.testing.assert_allclose(value_gradient, free_values.grad, atol=1e-7)
    np.testing.assert_allclose(actor_gradient, free_outputs.grad, atol=1e-7)
