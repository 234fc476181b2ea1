"""One fit of one task, measured without the product's own report."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from time import process_time
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import rl
from benchmarks.quality.tasks import MEASURING_SEED, TASKS, Case
from benchmarks.size import is_tiny, shrunk, sized, tiny_size
from rl.envs.dynamics import Dynamics

Row = dict[str, Any]


def reference_load() -> float:
    """The CPU seconds of a fixed mix of torch, NumPy and plain Python, in about equal parts."""
    rounds = sized(300, 1)
    rng = np.random.default_rng(0)
    inputs = torch.tensor(rng.normal(size=(256, 64)), dtype=torch.float32)
    weights = torch.tensor(rng.normal(size=(64, 64)), dtype=torch.float32, requires_grad=True)
    numbers = rng.normal(size=20_000)
    began = process_time()
    for _ in range(rounds):
        for _ in range(3):
            torch.autograd.grad(((inputs @ weights).relu() @ weights).square().mean(), weights)
        np.sort(np.exp(numbers)).cumsum()
        for _ in range(100):
            np.clip(numbers[:4] + 1, 0, 1)
        table = {index: str(index) for index in range(4000)}
        sum(len(text) for text in table.values())
    return process_time() - began


@contextmanager
def counted_steps(simulator: type | None) -> Iterator[Iterator[int]]:
    """A counter that moves on by one for each step of any instance of this class.

    It is opaque, so that `rl.fit` does not take it for state that the instances share.
    """
    counter = count()
    if simulator is None:
        yield counter
        return
    batched = issubclass(simulator, Dynamics)
    name = "advance" if batched else "step"
    method = getattr(simulator, name)

    def counting(self: Any, first: Any, *others: Any) -> Any:
        for _ in range(len(first) if batched else 1):
            next(counter)
        return method(self, first, *others)

    with patch.object(simulator, name, counting):
        yield counter


def measured_policy(case: Case, policy: Any) -> Row:
    """What a policy earns and spends at the case's budgets, on fresh episodes.

    `spent` is the total cost over the total budget. `overspend` is the most by which a cost passes
    its budget, as a share of the largest budget. With several costs, each is of the tightest one.
    """
    rewards = []
    costs = []
    limits = []
    for index, budget in enumerate(case.budgets):
        reward, cost = case.measure(policy, budget, MEASURING_SEED + 2 * index)
        rewards.append(reward.mean())
        costs.append(cost.mean(axis=0))
        limits.append(list(budget.values()) if isinstance(budget, dict) else [budget])
    reward = np.array(rewards)
    cost = np.array(costs)
    limit = np.array(limits)
    return {
        "score": (reward - case.floor).sum() / (case.reference - case.floor).sum(),
        "spent": (cost.sum(axis=0) / limit.sum(axis=0)).max(),
        "overspend": max(((cost - limit) / limit.max(axis=0)).max(), 0.0),
        "certified": np.mean([policy.certified(budget) != "no" for budget in case.budgets]),
        "rewards": " ".join(f"{each:.5g}" for each in reward),
        "costs": " ".join(f"{each:.4g}" for each in cost.ravel()),
    }


def _fitted_and_measured(task: str, seed: int) -> Row:
    case = TASKS[task].case(seed)
    settings = shrunk(case.settings, case.tiny) | {"seed": seed, "workers": 1}
    load_before = reference_load()
    with counted_steps(case.simulator) as counter:
        began = process_time()
        result = rl.fit(case.source, settings)
        seconds = process_time() - began
    load = (load_before + reference_load()) / 2
    effort = {
        "steps": next(counter),
        "reported_steps": sum(result.simulator_steps.values()),
        "cpu": seconds / load,
        "cpu_seconds": seconds,
    }
    return measured_policy(case, result.policy) | effort


@cache
def _warm_up(task: str) -> None:
    """Fit the task at the tiny size, so that imports and compilation are not timed."""
    with tiny_size():
        _fitted_and_measured(task, 0)


def measured(task: str, seed: int) -> Row:
    """One row of raw results. If the fit or its policy raises, `error` says what."""
    logging.getLogger("rl").setLevel(logging.ERROR)
    row = {"task": task, "seed": seed}
    try:
        with threadpool_limits(1):
            if not is_tiny():
                _warm_up(task)
            return row | _fitted_and_measured(task, seed)
    except Exception as error:
        traceback.print_exc()
        return row | {"error": repr(error)}
