"""The tensor path, which a GPU takes, run on the CPU against the compiled one."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl.deploy.storage import load_family, save_family
from rl.envs.tasks.slot_filling import SlotFilling
from rl.learners.fitted.bftq import Bftq, budgeted_backup
from rl.learners.fitted.mftq import Mftq
from rl.learners.fitted.on_device import OnDevice
from rl.learners.fitted.targets import bellman_sample, penalised_backup
from rl.learners.problem import resolved
from rl.ops import bellman
from tests.support import play, problem_for

DEVICES = ["cpu:0", *["cuda"] * torch.cuda.is_available()]
SMALL = {"updates": 60, "iterations": 4, "weight_decay": 0.1}


@pytest.mark.slow
@given(st.integers(0, 10**6), st.booleans())
def test_tensor_values_match_the_compiled_ones_with_ties_and_masks(seed, least_first):
    rng = np.random.default_rng(seed)
    q, allowed = rng.integers(0, 6, (20, 3, 4, 2)).astype(np.float32), rng.random((20, 3)) < 0.6
    allowed[:, 1] |= ~allowed.any(axis=1)
    budgets = np.sort(rng.uniform(-1, 6, (20, 4)))
    budgets[:, -1] = np.inf
    if least_first:
        budgets[:, 0] = -np.inf
    for values, arguments in (
        (bellman.budgeted_values, (budgets, 2.5)),
        (bellman.penalised_values, (np.array([[0], [0.5], [1], [9]]),)),
    ):
        found = values(torch.tensor(q), torch.tensor(allowed), *arguments)
        np.testing.assert_allclose(found, values(q, allowed, *arguments), atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "valuation",
    [
        penalised_backup(np.array([[0.0], [30], [300]]), 0.5, np.array([100.0])),
        budgeted_backup(np.array([[-np.inf, 0.1, np.inf]]), 300),
    ],
    ids=["multipliers", "budgets"],
)
def test_targets_stay_on_the_device_and_match(device, valuation):
    problem = problem_for(play(SlotFilling(), 200), gamma=0.9, device=device)
    q = Mftq(multipliers=(0.0, 30, 300), **SMALL).fit_batch(problem).family.q_functions[0]
    rows = np.arange(0, len(problem.batch), 2)
    found = OnDevice(problem, valuation).targets(q, rows)
    assert found.device.type == device.removesuffix(":0")
    expected = bellman_sample(problem, q, valuation, rows).targets
    np.testing.assert_allclose(found.cpu(), expected, atol=2e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("learner", [Mftq(multipliers=(0.0, 50), **SMALL), Bftq(heads=3, **SMALL)])
def test_a_fit_on_tensors_is_the_compiled_fit_and_loads_anywhere(device, learner, tmp_path):
    batch = play(SlotFilling(), 200)
    save_family(tmp_path, learner.fit_batch(problem_for(batch, device=device)).family)
    found, expected = (
        family.values(batch.observation, batch.step)
        for family in (load_family(tmp_path), learner.fit_batch(problem_for(batch)).family)
    )
    spread = expected.std(axis=(0, 1, 2))
    assert (np.abs(found - expected).mean(axis=(0, 1, 2)) < 0.02 * spread).all()


def test_auto_without_a_gpu_is_the_compiled_path(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert resolved("auto") == "cpu"
