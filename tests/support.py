"""Shortcuts that many tests share."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from rl.data.transitions import concatenate
from rl.envs.gym import Gym
from rl.learners.problem import Problem
from rl.models.features import fit_features
from rl.planning.planner import plan_jobs
from rl.rollouts.players import RandomPlayer, at_setting
from rl.rollouts.runner import Runner
from rl.stages.entry import run_here

ROOT = Path(__file__).parents[1]
TOYS = ROOT / "tests" / "toys.py"
VERSION_1 = ROOT / "tests" / "fixtures" / "format1"


def toy(name, kwargs=None, **settings):
    return Gym(f"{TOYS}:{name}", kwargs or {}, **settings)


def whole(batch):
    return batch


def play(env, episodes, strategy=RandomPlayer, seed=0, workers=1):
    with Runner(env, workers) as runner:
        return concatenate(runner.play(strategy, episodes, seed, whole))


def problem_for(batch, seed=0, **more):
    return Problem(batch, fit_features(batch), seed, **more)


def means(batch):
    return batch.totals(batch.reward).mean(), batch.totals(batch.cost).mean()


def setting_means(env, family, episodes):
    """[settings, 2]: each knob setting's mean reward and cost."""
    settings = range(len(family.knobs))
    return np.array([means(play(env, episodes, partial(at_setting, family, k))) for k in settings])


def run_pipeline(*overrides):
    """Every stage of a small experiment in this process. Returns its folder and frontier."""
    (job,) = run_here(plan_jobs(["experiment=smoke", *overrides]), "analyze")
    return job.folder, pd.read_csv(job.folder / "frontier.csv")


def same_arrays(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)
