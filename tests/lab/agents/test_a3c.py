import os
from contextlib import closing
from multiprocessing import active_children, get_context

import numpy as np
import psutil
import pytest
import torch

from rl.errors import InputError
from rl.lab.agents.a3c.learner import A3c
from rl.lab.agents.a3c.losses import ActionTerms, advantages, self_imitation_losses
from rl.learners.online.agent import OnlineProblem
from rl.learners.online.training import train
from tests.support import setting_means, toy

QUICK = {"n_steps": 16, "learning_rate": 0.01, "hidden": (16,), "evaluations": 2}


def workers():
    return [psutil.Process(child.pid) for child in active_children()]


def test_advantages_worked_by_hand():
    errors, last = np.array([1.0, 2, 4, 8, 16]), np.array([False, False, True, False, True])
    assert advantages(errors, last, 0.5).tolist() == [3, 4, 4, 16, 16]


def test_self_imitation_moves_only_towards_steps_that_beat_the_critic():
    chance, value = torch.zeros(2, requires_grad=True), torch.zeros(2, requires_grad=True)
    sum(
        self_imitation_losses(
            A3c(), ActionTerms(chance, None, value, torch.tensor([3.0, -3])), unit=1
        )
    ).backward()
    assert chance.grad.tolist() == [-1.5, 0]
    assert (value.grad[0] < 0, value.grad[1]) == (True, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("box", {"shared_body": True}),
        ("dict", {"optimizers": 2, "critic_learning_rate": 0.02}),
        ("image", {"memory": 4}),
        ("discrete", {"self_imitation": 1, "shared_body": True, "optimizers": 2}),
    ],
)
def test_each_body_and_optimiser_learns(form, options):
    env = toy("Signal", {"form": form}, horizon=1)
    family = train(A3c(800, **QUICK, **options), OnlineProblem(env, 0)).fit.family
    assert setting_means(env, family, 40)[0, 0] == 1


@pytest.mark.slow
@pytest.mark.parametrize(("multiplier", "pull"), [(0, 1), (3, 0)])
def test_gaussian_actions_follow_the_price(multiplier, pull):
    env = toy("Lever", {"continuous": True}, horizon=1)
    family = train(A3c(2400, multipliers=(multiplier,), **QUICK), OnlineProblem(env, 0)).fit.family
    assert setting_means(env, family, 2)[0, 0] == pytest.approx(pull, abs=0.05)


@pytest.mark.slow
def test_two_workers_update_the_same_weights_and_end_with_the_training():
    env = toy("Gamble", {"seconds": 0.002})
    with closing(A3c(4000, workers=2, **QUICK).agent(OnlineProblem(env, 0))) as agent:
        agent.train_until(600)
        agent.train_until(1500)
        (steps, updates), adam = agent.training_state()["counts"], agent.parameters()["adam_steps"]
        assert (len(workers()), steps.min() > 100) == (2, True)
        assert adam[0] == pytest.approx(updates.sum(), abs=3)
        assert setting_means(env, agent.family(), 10)[0, 0] == 1
    assert not workers()


@pytest.mark.parametrize(("flaw", "message"), [("dies", "died"), ("raises", "the valve is stuck")])
def test_a_failed_worker_is_explained_and_leaves_no_process(flaw, message, monkeypatch):
    monkeypatch.setenv("TEST_MAIN_PROCESS", str(os.getpid()))
    # A fork has no need to import torch again.
    monkeypatch.setattr("rl.lab.agents.a3c.pool.get_context", lambda: get_context("fork"))
    monkeypatch.setattr("rl.lab.agents.a3c.pool.SECONDS_TO_CLOSE", 0.2)
    problem = OnlineProblem(toy("Gamble", {"flaw": flaw}), 0)
    vars(problem)["eval_simulator"] = toy("Gamble").open()
    with pytest.raises(InputError, match=message):
        train(A3c(1000, workers=2, **QUICK), problem)
    assert not workers()
