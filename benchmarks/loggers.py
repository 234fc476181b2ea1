"""Middling, scripted policies whose play stands in for a user's logs."""

from pathlib import Path

import numpy as np
import pandas as pd

from rl.data.actions import random_actions
from rl.data.transitions import Transitions, concatenate
from rl.envs.base import Environment
from rl.envs.dynamics import Dynamics
from rl.envs.tasks.corridors import Corridors
from rl.envs.tasks.slot_filling import SLOTS, SUMMARISE
from rl.rollouts.players import Player, Strategy
from rl.rollouts.runner import Runner
from rl.types import Array

UP, RIGHT, LEFT = 1, 2, 3


class Sloppy(Player):
    """Each episode has its own taste for risk, and its own share of random actions."""

    def __init__(self, episodes: int, rng: np.random.Generator) -> None:
        self.rng, self.daring = rng, rng.random(episodes)
        self.slips = rng.uniform(0.1, 0.5, episodes)

    def choose(self, rows: Array, allowed: Array) -> Array:
        slipped = self.rng.random(len(rows)) < self.slips
        return np.where(slipped, random_actions(allowed, self.rng), self.intended(rows))

    def keep(self, running: Array, cost: Array) -> None:
        self.daring, self.slips = self.daring[running], self.slips[running]

    def intended(self, rows: Array) -> Array:
        raise NotImplementedError


class Walker(Sloppy):
    def intended(self, rows: Array) -> Array:
        x, y = rows.T
        safe = np.where((x >= 2) | (y >= 5), LEFT, UP)
        return np.where(self.daring < 0.5, safe, np.where((x < 5) | (y >= 5), RIGHT, UP))


class TimidWalker(Walker):
    """Never steps toward the costly corridor."""

    def choose(self, rows: Array, allowed: Array) -> Array:
        self.daring[:] = 0
        actions = super().choose(rows, allowed)
        return np.where((rows[:, 0] > 2.5) & (actions != 0), LEFT, actions)


class Clerk(Sloppy):
    def intended(self, rows: Array) -> Array:
        scores = rows[:, :SLOTS]
        keypad = self.rng.random(len(rows)) < self.daring**2
        question = 1 + scores.argmin(axis=1) + SLOTS * keypad
        denied = rows[:, 2 * SLOTS + 1] == 1
        return np.where((scores.min(axis=1) > 0.5) & ~denied, SUMMARISE, question)


def logged(env: Environment, strategy: Strategy, episodes: int, seed: int) -> Transitions:
    with Runner(env) as runner:
        return concatenate(runner.play(strategy, episodes, seed, lambda batch: batch))


def as_table(env: Dynamics, batch: Transitions) -> pd.DataFrame:
    """The steps as a user would keep them: no flags, and no next states."""
    width = batch.observation.shape[1]
    names = ["x", "y"] if isinstance(env, Corridors) else [f"signal{i}" for i in range(width)]
    columns = {"episode": batch.episode, "step": batch.step}
    columns |= dict(zip(names, batch.observation.T, strict=True))
    columns |= {"action": batch.action, "reward": batch.reward, "cost": batch.cost[:, 0]}
    return pd.DataFrame(columns)


def write_csv(path: Path, env: Dynamics, batch: Transitions) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    as_table(env, batch).to_csv(path, index=False)
