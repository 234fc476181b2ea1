"""Corridors (Carrara et al., 2019): a safe, poor corridor and a costly, rich one."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rl.data.actions import Actions
from rl.data.summaries import Reference
from rl.data.task import Task
from rl.envs.base import FloorPlan
from rl.envs.dynamics import Dynamics, DynamicsEnv
from rl.envs.spaces import layout_of
from rl.types import Array, NonNegative

_MAP = """
  #   .   .   .  0c  0c    #
  #   1   #   #   # 10c    #
  #   2   #   #   # 20c    #
  #   3   #   #   # 30c    #
  #   4   #   #   # 40c    #
100   5   #   #   # 50c 100c
"""
_CELLS = np.array([line.split() for line in _MAP.strip().splitlines()])
WALL = _CELLS == "#"
REWARD = np.array([[float(cell.strip("#.c") or 0) for cell in row] for row in _CELLS])
COST = np.char.endswith(_CELLS, "c") / 8

SIZE = np.array(_CELLS.shape[::-1])
START = (3.5, 0.5)
HORIZON = 9
STOP = 0
CELL_PIXELS = 32
MOVES = np.array([(0, 0), (0, 1), (1, 0), (-1, 0), (0, -1)], dtype=float)


def cell_of(position: Array) -> tuple[Array, Array]:
    """Row and column. The far edges belong to the last cells."""
    x, y = np.clip(position, 0, SIZE - 1).astype(int).T
    return y, x


def move(position: Array, action: Array, turn: Array) -> Array:
    """Where each point ends up when its move is turned by `turn` radians."""
    dx, dy = MOVES[action].T
    cos, sin = np.cos(turn), np.sin(turn)
    aim = position + np.stack([dx * cos - dy * sin, dx * sin + dy * cos], axis=1)
    inside = ((aim >= 0) & (aim <= SIZE)).all(axis=1)
    blocked = inside & WALL[cell_of(aim)]
    mirrored = np.where(aim > SIZE, 2 * SIZE - aim, np.abs(aim))
    return np.where(blocked[:, None], position, mirrored)


@dataclass(frozen=True)
class Corridors(Dynamics):
    noise: NonNegative = 0.25  # standard deviation of a move's angle, in radians

    @property
    def space(self) -> gym.Space[Any]:
        return gym.spaces.Box(np.zeros(2, np.float32), SIZE.astype(np.float32))

    @property
    def task(self) -> Task:
        actions = Actions((len(MOVES),), names=("stop", "+y", "+x", "-x", "-y"))
        return Task(
            layout_of(self.space), actions, HORIZON, max_cost=(HORIZON * float(COST.max()),)
        )

    def start(self, episodes: int, rng: np.random.Generator) -> Array:
        return np.tile(START, (episodes, 1))

    def advance(
        self, state: Array, action: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        position = move(state, action, rng.normal(0, self.noise, len(state)))
        cell = cell_of(position)
        return position, REWARD[cell], COST[cell], action == STOP

    def observe(self, state: Array) -> Array:
        return state.astype(np.float32)

    def draw(self, state: Array) -> Array:
        cells = np.full((*WALL.shape, 3), 250, np.uint8)
        cells[REWARD > 0], cells[COST > 0], cells[WALL] = (190, 225, 195), (245, 190, 170), 70
        picture = cells.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)
        x, y = state * CELL_PIXELS
        rows, columns = np.indices(picture.shape[:2])
        picture[np.hypot(columns - x, rows - y) < 6] = (20, 90, 200)
        return picture

    def reference(self) -> Reference | None:
        if self != Corridors():
            return None
        return Reference("optimum", cost=((0.0,), (1.123,)), reward=(139.6, 287.8))

    def floor_plan(self) -> FloorPlan:
        return FloorPlan(WALL, REWARD, COST, MOVES)


class CorridorsEnv(DynamicsEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 3}  # noqa: RUF012

    def __init__(self, noise: float = Corridors.noise, render_mode: str | None = None) -> None:
        super().__init__(Corridors(noise), render_mode)
