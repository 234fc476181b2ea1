"""FSRL's SAC- and PPO-Lagrangian, at its own settings for the circles, on one core.

It needs an environment of its own, so it imports nothing of the product.
"""

import argparse
import sys
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from time import process_time
from typing import Any

import gymnasium
import torch

from benchmarks.size import sized

PEERS = {"sac": ("SACLagAgent", "sacl_cfg"), "ppo": ("PPOLagAgent", "ppol_cfg")}
EPISODES = 100
PACKAGES = (
    "--no-deps fast-safe-rl tianshou==0.5.1 pyrallis==0.3.1 "
    "bullet-safety-gym==1.4.0 pybullet==3.2.7"
)


def call(function: Any, settings: dict[str, Any], *arguments: Any) -> Any:
    names = list(signature(function).parameters)[len(arguments) :]
    return function(*arguments, **{name: settings[name] for name in names if name in settings})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", nargs="?", choices=PEERS, default="sac")
    parser.add_argument("--task", default="SafetyBallCircle-v0")
    parser.add_argument("--steps", type=int, default=sized(150_000, 10_000))
    parser.add_argument("--limit", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not all(map(find_spec, ("fsrl", "tianshou", "bullet_safety_gym"))):
        sys.exit(f"In an environment of its own, and with what they import: pip install {PACKAGES}")
    import_module("bullet_safety_gym")
    torch.set_num_threads(1)
    agent_name, config = PEERS[options.peer]
    settings = vars(import_module(f"fsrl.config.{config}").TrainCfg())
    settings |= {"cost_limit": options.limit, "seed": options.seed, "thread": 1}
    settings |= {"epoch": options.steps // settings["step_per_epoch"], "reward_threshold": 1e9}
    settings |= {"save_ckpt": False, "verbose": False, "show_progress": False}
    copies = [lambda: gymnasium.make(options.task, disable_env_checker=True)]
    in_process = import_module("tianshou.env").DummyVectorEnv
    agent = call(getattr(import_module("fsrl.agent"), agent_name), settings, copies[0]())
    training = in_process(copies * min(settings["training_num"], settings["episode_per_collect"]))
    began = process_time()
    call(agent.learn, settings, training, in_process(copies))
    seconds = process_time() - began
    reward, _, cost = agent.evaluate(in_process(copies), eval_episodes=EPISODES)
    print(f"{vars(options)}: reward {reward:.0f}, cost {cost:.1f}, {seconds:.0f} CPU s")


if __name__ == "__main__":
    main()
