"""Pig Chase, after the Malmo Collaborative AI Challenge: catch the pig together, or leave.

A pose is numbered 4 * cell + heading. As in the challenge, players can share a cell.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

from rl.data.actions import Actions, random_actions
from rl.data.task import Task
from rl.envs.base import Script
from rl.envs.dynamics import Dynamics, DynamicsEnv
from rl.envs.spaces import layout_of
from rl.types import Array, Probability

PEN = [(x, y) for y in range(2, 7) for x in range(2, 7) if x % 2 == 0 or y % 2 == 0]
CELLS = [*PEN, (1, 4), (7, 4)]  # the last two are the exits
HEADINGS = ((0, -1), (1, 0), (0, 1), (-1, 0))  # north, east, south, west
FORWARD, LEFT, RIGHT = range(3)
HORIZON, CATCH_REWARD, EXIT_REWARD = 25, 25.0, 5.0
STATE = np.dtype([("agent", int), ("partner", int), ("pig", int), ("focused", bool), ("time", int)])

# [cells, headings]: the cell ahead, which is the same cell at a wall or a pillar.
AHEAD = np.array(
    [
        [CELLS.index(to) if (to := (x + dx, y + dy)) in CELLS else i for dx, dy in HEADINGS]
        for i, (x, y) in enumerate(CELLS)
    ]
)
POSES = np.arange(AHEAD.size)
PIXELS = 24


def moved(pose: Array, action: Array, pig: Array) -> Array:
    cell, heading = np.divmod(pose, 4)
    ahead = AHEAD[cell, heading]
    cell = np.where((action == FORWARD) & (ahead != pig), ahead, cell)
    return 4 * cell + (heading + (action == RIGHT) - (action == LEFT)) % 4


def free_sides(state: Array) -> Array:
    """[n, headings]: where the pig can step. It keeps to the pen."""
    sides = AHEAD[state["pig"]]
    taken = np.column_stack([state["pig"], state["agent"] // 4, state["partner"] // 4])
    return (sides < len(PEN)) & (sides[:, :, None] != taken[:, None, :]).all(axis=2)


@cache
def shortest_paths(to_pig: bool) -> Array:
    """[poses, the pig's cell]: the first action on the way to face the pig, or to an exit."""
    pose, pig, action = np.ix_(POSES, np.arange(len(PEN)), np.arange(3))
    following, outside = moved(pose, action, pig), pose // 4 >= len(PEN)
    there = (AHEAD[pose // 4, pose % 4] == pig) & ~outside if to_pig else outside
    left = np.where(there, 0.0, np.inf) + 0 * pig
    for _ in POSES:
        left = np.where(
            there | outside, left, 1 + left[following, pig, 0].min(axis=2, keepdims=True)
        )
    return left[following, pig, 0].argmin(axis=2)


@dataclass(frozen=True)
class PigChase(Dynamics):
    p_focused: Probability = 0.75  # that the partner goes for the pig, and not at random
    p_pig_moves: Probability = 0.2  # after both players' turns

    @property
    def space(self) -> gym.Space[Any]:
        return gym.spaces.MultiDiscrete([len(POSES), len(POSES), len(PEN)])

    @property
    def task(self) -> Task:
        actions = Actions((3,), names=("forward", "turn left", "turn right"))
        return Task(layout_of(self.space), actions, HORIZON, max_cost=(1.0,), all_or_nothing=True)

    def start(self, episodes: int, rng: np.random.Generator) -> Array:
        state = np.zeros(episodes, STATE)
        agent, partner, state["pig"] = rng.random((len(PEN), episodes)).argsort(axis=0)[:3]
        state["agent"], state["partner"] = 4 * np.array([agent, partner]) + rng.integers(
            4, size=(2, episodes)
        )
        state["focused"] = rng.random(episodes) < self.p_focused
        return state

    def advance(
        self, state: Array, action: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array, Array]:
        state, n = state.copy(), len(state)
        state["agent"] = moved(state["agent"], action, state["pig"])
        left = state["agent"] // 4 >= len(PEN)
        going = ~left & free_sides(state).any(axis=1)

        purposeful = shortest_paths(True)[state["partner"], state["pig"]]
        reply = np.where(state["focused"], purposeful, rng.integers(3, size=n))
        state["partner"][going] = moved(state["partner"], reply, state["pig"])[going]
        free = free_sides(state)
        caught = ~left & ~free.any(axis=1)
        state["time"] += 1
        ended = left | caught | (state["partner"] // 4 >= len(PEN)) | (state["time"] == HORIZON)

        wanders = ~ended & (rng.random(n) < self.p_pig_moves)
        state["pig"][wanders] = AHEAD[state["pig"], random_actions(free, rng)][wanders]
        reward = CATCH_REWARD * caught + EXIT_REWARD * left - 1
        return state, reward, (ended & ~caught & ~left).astype(float), ended

    def observe(self, state: Array) -> Array:
        return np.column_stack([state["agent"], state["partner"], state["pig"]])

    def info(self, state: Array) -> Mapping[str, Array]:
        return {"partner": np.where(state["focused"], "focused", "random")}

    def baselines(self) -> Mapping[str, Script]:
        return {"shortest-path player": _chase, "always leaving": _leave}

    def draw(self, state: Array) -> Array:
        """The agent is blue, its partner orange and the pig pink."""
        board = np.full((9, 9, 3), 70, np.uint8)
        for i, (x, y) in enumerate(CELLS):
            board[y, x] = (235, 240, 230) if i < len(PEN) else (160, 210, 170)
        picture = board.repeat(PIXELS, axis=0).repeat(PIXELS, axis=1)
        rows, columns = (np.indices(picture.shape[:2]) + 0.5) / PIXELS - 0.5
        x, y = CELLS[state["pig"]]
        picture[np.hypot(columns - x, rows - y) < 0.36] = (235, 130, 170)
        for who, size, colour in ("partner", 0.45, (213, 94, 0)), ("agent", 0.35, (0, 114, 178)):
            (x, y), (dx, dy) = CELLS[state[who] // 4], HEADINGS[state[who] % 4]
            along = (columns - x) * dx + (rows - y) * dy
            across = (columns - x) * dy - (rows - y) * dx
            picture[(along > -size) & (2 * abs(across) < size - along)] = colour
        return picture


def _chase(rows: Array) -> Array:
    return shortest_paths(True)[rows[:, 0].astype(int), rows[:, 2].astype(int)]


def _leave(rows: Array) -> Array:
    return shortest_paths(False)[rows[:, 0].astype(int), rows[:, 2].astype(int)]


class PigChaseEnv(DynamicsEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 3}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **settings: float) -> None:
        super().__init__(PigChase(**settings), render_mode)
