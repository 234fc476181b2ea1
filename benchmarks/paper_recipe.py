"""BFTQ as Carrara et al. (2019) describe it, as the baseline for speed.

The budget is an input, so each state needs a pass for each of 101 budgets, and then a hull of its
own. Passes are batched and use every core, and dominated points are dropped before each hull.
"""

import numpy as np
import torch
from scipy.spatial import ConvexHull, QhullError
from torch import nn

from rl.types import Array

BUDGETS = np.linspace(0, 1, 101, dtype=np.float32)
ITERATIONS, STEPS_PER_ITERATION = 11, 5000
STATES_PER_PASS = 64  # the fastest size found


class BudgetedNetwork(nn.Module):
    def __init__(self, inputs: int, actions: int) -> None:
        super().__init__()
        self.encoder = nn.Linear(1, 50)
        self.body = nn.Sequential(
            *(nn.Linear(inputs + 50, 256), nn.ReLU(inplace=True)),
            *(nn.Linear(256, 128), nn.ReLU(inplace=True)),
            *(nn.Linear(128, 64), nn.ReLU(inplace=True)),
            nn.Linear(64, 2 * actions),
        )

    def forward(self, state: torch.Tensor, budget: torch.Tensor) -> torch.Tensor:
        """[n, actions, 2]: (reward, cost)."""
        joined = torch.cat([state, self.encoder(budget[:, None])], dim=1)
        return self.body(joined).view(len(state), -1, 2)

    @torch.inference_mode()
    def points(self, states: Array) -> Array:
        """[n, budgets * actions, 2]."""
        repeated = torch.from_numpy(states).repeat_interleave(len(BUDGETS), dim=0)
        budgets = torch.from_numpy(BUDGETS).repeat(len(states))
        return self(repeated, budgets).view(len(states), -1, 2).numpy()


def mixture(points: Array, budget: float) -> tuple[int, int, float]:
    reward, cost = points.T
    useful = np.flatnonzero(cost <= cost[reward.argmax()])
    try:
        corners = useful[ConvexHull(points[useful]).vertices]
    except QhullError:
        corners = useful
    corners = corners[cost[corners].argsort()]
    rise, run = (values[corners] - values[corners[0]] for values in (reward, cost))
    corners = corners[rise * run[-1] >= rise[-1] * run]
    position = float(np.interp(budget, cost[corners], np.arange(len(corners))))
    low = int(position)
    return corners[low], corners[min(low + 1, len(corners) - 1)], position - low


def next_values(network: BudgetedNetwork, states: Array, budgets: Array) -> Array:
    values = np.empty((len(states), 2), np.float32)
    for at in range(0, len(states), STATES_PER_PASS):
        for i, points in enumerate(network.points(states[at : at + STATES_PER_PASS]), at):
            low, high, p_high = mixture(points, budgets[i])
            values[i] = points[low] + p_high * (points[high] - points[low])
    return values


def act(
    network: BudgetedNetwork, state: Array, budget: float, rng: np.random.Generator
) -> tuple[int, float]:
    """The action, and the budget for the next step."""
    (points,) = network.points(state[None])
    low, high, p_high = mixture(points, budget)
    handed_on, action = divmod(high if rng.random() < p_high else low, len(points) // len(BUDGETS))
    return action, BUDGETS[handed_on]


def regress(network: BudgetedNetwork, data: tuple[Array, Array, Array, Array], steps: int) -> None:
    """Full-batch Adam on (states, budgets, actions, targets)."""
    states, budgets, actions, targets = map(torch.from_numpy, data)
    optimizer, rows = torch.optim.Adam(network.parameters()), torch.arange(len(states))
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(network(states, budgets)[rows, actions], targets)
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
