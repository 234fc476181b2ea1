"""Gymnasium's pendulum for many episodes at once, where any torque above 1 is a cost."""

from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.size import sized
from rl.ops.mixture import upper_hull
from rl.types import Array

HORIZON = 200
MAX_SPEED = 8.0
TORQUES = np.array([-2, -1.5, -1, -0.5, -0.2, 0, 0.2, 0.5, 1, 1.5, 2])
MULTIPLIERS = (0, 1, 2, 4, 7, 12, 20, 50, 1000)


def strain(observation: Any, action: Any, following: Any, info: Any) -> float:
    """The cost of one step, for `env.cost`."""
    return max(0.0, abs(float(action[0])) - 1)


def _advance(angle: Array, speed: Array, torque: Any) -> tuple[Array, Array, Array]:
    """The next angle and speed, and the reward."""
    angle = (angle + np.pi) % (2 * np.pi) - np.pi
    reward = -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2)
    speed = np.clip(speed + 0.05 * (15 * np.sin(angle) + 3 * torque), -MAX_SPEED, MAX_SPEED)
    return angle + 0.05 * speed, speed, reward


class PendulumModel:
    """The dynamics of Pendulum-v1. Actions are [episodes, 1]."""

    horizon = HORIZON

    def reset(self, episodes: int, rng: np.random.Generator) -> Array:
        self.angle = rng.uniform(-np.pi, np.pi, episodes)
        self.speed = rng.uniform(-1, 1, episodes)
        return self._observe()

    def step(self, action: Array) -> tuple[Array, Array, Array]:
        torque = action[:, 0].clip(-2, 2)
        self.angle, self.speed, reward = _advance(self.angle, self.speed, torque)
        return self._observe(), reward, np.maximum(np.abs(torque) - 1, 0)

    def _observe(self) -> Array:
        return np.column_stack([np.cos(self.angle), np.sin(self.angle), self.speed])


def _interpolation(angle: Array, speed: Array, points: int) -> Any:
    """The bilinear weights of these states on the grid, as a sparse [states, points²] matrix."""
    row = angle % (2 * np.pi) / (2 * np.pi) * points
    column = (speed + MAX_SPEED) / (2 * MAX_SPEED) * (points - 1)
    low_row = row.astype(int)
    low_column = np.minimum(column.astype(int), points - 2)
    matrix = sparse.csr_array((len(angle), points**2))
    for near_row in low_row, low_row + 1:
        for near_column in low_column, low_column + 1:
            weight = (1 - np.abs(row - near_row)) * (1 - np.abs(column - near_column))
            cell = near_row % points * points + near_column
            matrix += sparse.csr_array((weight, (np.arange(len(angle)), cell)), matrix.shape)
    return matrix


def grid_optimum() -> Array:
    """The (cost, reward) corners of the frontier, by backward induction on a grid: [corners, 2]."""
    points = sized(101, 9)
    angles = np.arange(points) * 2 * np.pi / points
    speeds = np.linspace(-MAX_SPEED, MAX_SPEED, points)
    angle, speed, torque = np.meshgrid(angles, speeds, TORQUES, indexing="ij")
    angle, speed, reward = _advance(angle.ravel(), speed.ravel(), torque.ravel())
    moves = _interpolation(angle, speed, points)
    signals = np.column_stack([np.maximum(np.abs(torque.ravel()) - 1, 0), reward])
    first_action = np.arange(points**2) * len(TORQUES)
    starts = np.tile(np.abs(speeds) <= 1, points)
    found = []
    for multiplier in MULTIPLIERS:
        values = np.zeros((points**2, 2))
        for _ in range(HORIZON):
            q = signals + moves @ values
            best = (q @ (-multiplier, 1.0)).reshape(-1, len(TORQUES)).argmax(axis=1)
            values = q[first_action + best]
        found.append(values[starts].mean(axis=0))
    corners = np.array(found)
    return corners[upper_hull(*corners.T)]
