from functools import partial

import numpy as np
import pytest
import torch

from rl.errors import InputError
from rl.models.compiled_mlp import CompiledMlp
from rl.models.compiled_trainer import CompiledTrainer
from rl.models.network import Architecture, Network, forward, initial_weights
from rl.models.schedule import minibatches
from rl.models.torch_mlp import TorchMlp
from rl.models.torch_trainer import TORCH, TorchTrainer, pick_device
from rl.models.training import OptimizerSettings, make_mlp, trainer_for


@pytest.mark.parametrize("activation", ["relu", "silu", "tanh"])
@pytest.mark.parametrize("images", [(), ((4, 16),)])
def test_numpy_and_torch_run_a_network_alike(activation, images):
    rng = np.random.default_rng(0)
    shape = Architecture(4 * 16 + 3, (8, 5), 2, activation, images)
    weights, x = initial_weights(shape, rng), 3 * rng.normal(size=(193, 67)).astype(np.float32)
    tensors = {name: torch.tensor(array) for name, array in weights.items()}
    expected = forward(shape, tensors, torch.tensor(x), TORCH).numpy()
    np.testing.assert_allclose(Network(shape, weights)(x), expected, atol=1e-4)


@pytest.mark.parametrize("activation", ["relu", "silu"])
@pytest.mark.parametrize("hidden", [(), (9, 7)])
def test_the_compiled_loop_takes_the_same_steps_as_torch(activation, hidden):
    rng = np.random.default_rng(0)
    actions, outputs = 4, 6
    shape = Architecture(5, hidden, (actions + 1) * outputs, activation)
    weights = initial_weights(shape, rng)
    inputs, targets = (2 * rng.normal(size=(90, n)).astype(np.float32) for n in (5, outputs))
    data = inputs, rng.choice([0, 1, 3], 90), targets
    batches, rates = minibatches(90, 15, 16, rng), np.linspace(0.02, 0.01, 15)
    outcomes = []
    for kind in CompiledTrainer, TorchTrainer:
        trainer = kind(weights, OptimizerSettings(weight_decay=0.5), shape, actions)
        losses = [trainer.fit(data, batches, rates) for _ in range(2)]
        outcomes.append((losses, trainer.arrays()))
    (compiled_losses, compiled), (torch_losses, expected) = outcomes
    assert compiled_losses == pytest.approx(torch_losses, rel=1e-4)
    for name in weights:
        assert not np.allclose(compiled[name], weights[name], atol=0.01)
        np.testing.assert_allclose(compiled[name], expected[name], atol=5e-4)


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("device", ["cpu:0", *["cuda"] * torch.cuda.is_available()])
def test_from_a_learner_s_gradients_both_learn_alike_and_share_a_state(layer_norm, device):
    rng = np.random.default_rng(0)
    ours, our_target, theirs, their_target, resumed = (
        make_mlp((5, 16, 8, 2), each, np.random.default_rng(1), layer_norm)
        for each in ("cpu", "cpu", device, device, device)
    )
    assert (type(ours), type(theirs)) == (CompiledMlp, TorchMlp)
    for x, grad in zip(rng.normal(size=(6, 32, 5)), rng.normal(size=(6, 32, 2)), strict=True):
        slopes = [each.input_gradient(each.forward(x), grad) for each in (ours, theirs)]
        np.testing.assert_allclose(*slopes, atol=1e-4)
        resumed.restore(ours.state())
        for each, target in (ours, our_target), (theirs, their_target), (resumed, resumed):
            each.backward(each.forward(x), grad)
            each.step(0.01)
            each.scale_outputs(np.array([1.5, 0.5]))
            target.polyak_update(each, 0.3)
    for other in theirs, resumed:
        np.testing.assert_allclose(
            ours.state()["adam"], other.state()["adam"], rtol=1e-3, atol=1e-4
        )
    np.testing.assert_allclose(our_target(x), their_target(x), atol=1e-4)


def test_a_missing_gpu_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pick_device("auto").type == "cpu"
    with pytest.raises(InputError, match="no CUDA GPU"):
        pick_device("cuda")


@pytest.mark.parametrize(
    ("name", "theirs"),
    [
        ("adamw", torch.optim.AdamW),
        ("adam", torch.optim.Adam),
        ("rmsprop", torch.optim.RMSprop),
        ("sgd", partial(torch.optim.SGD, momentum=0.9)),
    ],
)
def test_each_optimiser_steps_as_the_class_in_torch_does(name, theirs):
    start = np.float32([1, -2, 3])
    ours, weight = (
        trainer_for({"weight": start}, OptimizerSettings(name, 0.1)),
        torch.tensor(start).requires_grad_(),
    )
    optimizer = theirs([weight], lr=0.01, weight_decay=0.1)
    for _ in range(5):
        ours.step((ours.weights["weight"] ** 4).sum(), 0.01)
        optimizer.zero_grad()
        (weight**4).sum().backward()
        optimizer.step()
    np.testing.assert_allclose(ours.arrays()["weight"], weight.detach(), rtol=1e-5)


@pytest.mark.parametrize("steps_before", [0, 3])
@pytest.mark.parametrize("name", ["adamw", "adam", "rmsprop", "sgd"])
def test_each_optimiser_resumes_exactly(name, steps_before):
    def train(trainer, steps):
        for _ in range(steps):
            trainer.step(sum((weight**4).sum() for weight in trainer.weights.values()), 0.01)

    start = {"bias": np.float32([2, 1]), "weight": np.float32([[1, -2, 3], [0.5, 1, 2]]).T}
    whole = trainer_for(start, OptimizerSettings(name, 0.1))
    resumed = trainer_for(start, OptimizerSettings(name, 0.1))
    train(whole, steps_before)
    resumed.restore({key: array.copy(order="C") for key, array in whole.state().items()})
    train(whole, 2)
    train(resumed, 2)
    np.testing.assert_equal(resumed.state(), whole.state())
    assert not np.allclose(whole.arrays()["weight"], start["weight"])
