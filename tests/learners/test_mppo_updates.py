"""`mppo`'s updates, beside autograd's on the losses as they are usually written."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal

from rl.data.files import nested, under
from rl.learners.mppo.learner import Mppo
from rl.learners.mppo.networks import ActorCritic
from rl.learners.mppo.objective import FORBIDDEN_LOGIT, Minibatch, Objective
from rl.models.network import Architecture, Network, forward, initial_weights
from rl.models.torch_trainer import TORCH
from rl.models.training import OptimizerSettings, trainer_for

STEPS, BONUS, TUNING = 200, 0.3, Mppo.tuning
ACTIONS = {"a choice": (0, [slice(0, 7)]), "mixed": (2, [slice(2, 4), slice(4, 7)])}
ACTOR, CRITIC = Architecture(3, (8, 6), 7, "silu"), Architecture(3, (8, 6), 4, "silu")


def textbook_loss(weights, inputs, batch, amounts, choices, imitates):
    mask, taken, advantage, targets, old = (torch.tensor(each.T) for each in batch)
    outputs = forward(ACTOR, under("actor", weights), torch.tensor(inputs), TORCH)
    log_std = weights["log_deviation"]
    log_std = log_std if amounts and not imitates else log_std.detach()
    means = outputs[:, :amounts]
    log_probability = Normal(means, log_std.exp()).log_prob(taken[:, :amounts]).sum(1)
    log_probability = log_probability + amounts * np.log(2 * np.pi) / 2
    entropy = TUNING.amount_entropy_weight * log_std.sum() / max(1, amounts)
    for options in choices:
        choice = Categorical(logits=outputs[:, options] + mask[:, options])
        log_probability = log_probability + choice.log_prob(taken[:, options].argmax(1))
        barrier = (choice.logits * (mask[:, options] == 0)).mean()
        entropy = entropy + choice.entropy().mean() + TUNING.log_barrier_weight * barrier

    values = forward(CRITIC, under("critic", weights), torch.tensor(inputs), TORCH)
    errors = (values - targets).square().mean(0)
    loss = errors[:2].sum() / 2 + TUNING.totals_weight * errors[2:].sum()
    if imitates:
        return loss - log_probability.mean() - TUNING.imitation_entropy_bonus * entropy
    ratio = (log_probability - old).clamp(max=5).exp()
    surrogate = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
    beyond = (means.abs() - TUNING.max_mean).relu().square().sum() / max(1, means.numel())
    return loss + beyond - surrogate - BONUS * entropy


@pytest.mark.parametrize("kind", ACTIONS)
@pytest.mark.parametrize("imitates", [False, True])
@pytest.mark.parametrize("device", ["cpu", "cpu:0", *["cuda"] * torch.cuda.is_available()])
def test_updates_and_the_stored_state_are_those_of_autograd_and_adam(kind, imitates, device):
    rng = np.random.default_rng(0)
    amounts, choices = ACTIONS[kind]
    objective = Objective(Mppo(), amounts, choices, totals=2)
    actor, critic = (Network(shape, initial_weights(shape, rng, 3)) for shape in (ACTOR, CRITIC))
    log_std = np.full(amounts, 0.5, np.float32)
    weights = nested("actor", actor.weights) | nested("critic", critic.weights)
    theirs = trainer_for(weights | {"log_deviation": log_std}, OptimizerSettings("adam"))
    ours = ActorCritic(actor, critic, log_std, device)
    ppo = partial(objective.ppo_gradient, entropy_bonus=BONUS)

    for size in 1, 0.01, 10:  # of the advantages, so that the clipping of gradients varies
        inputs = rng.standard_normal((STEPS, 3), np.float32)
        mask = np.zeros((7, STEPS), np.float32)
        mask[6, ::3] = FORBIDDEN_LOGIT
        drawn, (advantage, old), targets = np.split(rng.standard_normal((13, STEPS), "f"), [7, 9])
        batch = Minibatch(mask, objective.taken(drawn, mask), size * advantage, targets, old - 2)
        assert not batch.taken[6, ::3].any()
        loss = textbook_loss(theirs.weights, inputs, batch, amounts, choices, imitates)
        theirs.step(loss, 0.01, TUNING.max_grad_norm)
        actor_loss = objective.imitation_gradient if imitates else ppo
        ours.update(objective, actor_loss, inputs, batch, 0.01)
        state = ours.state()
        ours = ActorCritic(actor, critic, log_std, device)
        ours.restore(state)

    expected = theirs.state()
    assert expected.keys() <= state.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(state[name], array, rtol=5e-3, atol=2e-5, err_msg=name)
