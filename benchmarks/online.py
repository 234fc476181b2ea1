"""What the shipped online experiments reach, and the adapter's time beside the library's own."""

import argparse
from contextlib import closing
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

import pandas as pd
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from threadpoolctl import threadpool_limits

from benchmarks.running import Need, run, runnable
from benchmarks.size import ONLINE, few, sized
from benchmarks.timing import Row, seconds
from rl.envs.gym import Gym
from rl.lab.agents.sb3.adapter import arguments_for
from rl.lab.agents.sb3.algorithms import A2c, Ppo, Sac, Td3
from rl.lab.agents.sb3.settings import Sb3
from rl.learners.online.agent import OnlineProblem
from rl.learners.online.training import train

EXPERIMENTS = ("cartpole", "pendulum", "frozen_lake", "minigrid", "bit_flipping", "pendulum_budget")
NEEDS = {"minigrid": Need("minigrid", "minigrid")}
TIMED = (
    (Ppo(steps=24_576), "CartPole-v1"),
    (A2c(steps=50_000), "CartPole-v1"),
    (Sac(steps=3000), "Pendulum-v1"),
    (Td3(steps=4000), "Pendulum-v1"),
)


def experiment(name: str, seeds: str) -> None:
    rows = run(name, [f"experiment={name}", f"seed={seeds}"], ONLINE | {"learner": "dqn"})
    if rows.budget.nunique() == 1:
        print(rows.groupby("trial", sort=False).reward.agg(["mean", list]).to_string())
        return
    certified = rows[rows.certified != "no"]
    rises = rows.groupby("seed").reward.agg(lambda each: each.is_monotonic_increasing)
    table: pd.DataFrame = rows.groupby("budget")[["reward", "cost"]].mean()
    print(table.assign(certified=certified.groupby("budget").size()).round(1).to_string())
    print(f"reward never falls in {rises.sum()} of {len(rises)} seeds")
    print(f"certified rows: {certified.status.value_counts().to_dict()}")


def ours(learner: Sb3, env: Gym) -> None:
    with closing(OnlineProblem(env, 0)) as problem:
        train(learner, problem)


def directly(learner: Sb3, env: Gym) -> None:
    """The same networks, optimiser and normalisation, in one call and with no evaluation."""
    arguments: dict[str, Any] = arguments_for(learner, env.open().task, lambda: 0)
    for key in "features_extractor_class", "features_extractor_kwargs":
        del arguments["policy_kwargs"][key]
    envs = VecNormalize(make_vec_env(env.id, learner.envs, 0), gamma=learner.discount)
    model = resolve_name(learner.algorithm)("MlpPolicy", envs, seed=0, device="cpu", **arguments)
    model.learn(learner.steps)


def timing() -> None:
    """Keep the machine otherwise idle."""
    torch.set_num_threads(1)
    for learner, name in TIMED:
        env = Gym(name, cost="none")
        with threadpool_limits(1):
            ours(replace(learner, steps=64), env)  # imports and compiles
            unjudged = replace(learner, evaluations=1, evaluation_episodes=1)
            work = partial(ours, unjudged, env), partial(directly, learner, env)
            training, direct = map(
                min, zip(*([*map(seconds, work)] for _ in range(2)), strict=True)
            )
            judged = seconds(partial(ours, learner, env))
        what = f"`{type(learner).__name__.lower()}`, {learner.steps:,} steps of {name}"
        row = Row(what, training, direct, "≤ 1.15×", faster=False)
        print(f"{row} evaluations add {judged - training:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    everything = [*EXPERIMENTS, "timing"]
    parser.add_argument("--only", nargs="+", choices=everything, default=few(everything))
    parser.add_argument("--seeds", default=sized("0,1,2", "0"), help="develop on others than these")
    options = parser.parse_args()
    for name in runnable(options.only, NEEDS):
        print(f"\n{name}", flush=True)
        timing() if name == "timing" else experiment(name, options.seeds)


if __name__ == "__main__":
    main()
