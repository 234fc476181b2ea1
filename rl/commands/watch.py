"""Play a policy's episodes in a window, or save them as a video."""

import argparse
from contextlib import closing
from functools import partial
from math import inf, isnan
from pathlib import Path
from typing import TYPE_CHECKING

from rl.commands.options import add_force, budget, check_replaceable
from rl.data.costs import described
from rl.errors import InputError

if TYPE_CHECKING:
    from rl.envs.base import Source

EXAMPLES = """
  brl watch results/default/policies/mftq/seed0 --budget 0.3 --fps 3
  brl watch results/pendulum/policies/sac/seed0 --video pendulum.gif
  brl watch results/default/policies/mftq/seed0 env.noise=0.5     in a changed task
  brl watch copied_policy env=corridors                           away from its results
"""
MAX_FPS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("policy", type=Path, help="a policy folder")
    parser.add_argument("-b", "--budget", type=budget, help="default: no limit")
    parser.add_argument("--episodes", type=int, default=3, help="default: 3")
    parser.add_argument("--fps", type=float, help="default: 30, or 3 for short episodes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--video", type=Path, help="a .gif, or with ffmpeg a .mp4 or .webm")
    add_force(parser)


def main(arguments: argparse.Namespace) -> int:
    from rl.api.incumbents import with_named_code
    from rl.deploy.budgets import one_budget
    from rl.deploy.policy import on_dial
    from rl.deploy.storage import policy_folder, read_policy
    from rl.envs.base import Environment
    from rl.lab.screens import Closed, VideoFile, Window
    from rl.ops.seeds import derive
    from rl.rollouts.runner import Runner

    if (isinstance(arguments.budget, float) and isnan(arguments.budget)) or arguments.episodes < 1:
        raise InputError("--budget must be a number, and --episodes at least 1.")
    if arguments.fps is not None and not 0.01 <= arguments.fps <= MAX_FPS:
        raise InputError(f"--fps must be from 0.01 to {MAX_FPS}.")
    if video := arguments.video:
        check_replaceable(video, arguments.force)
    folder = policy_folder(arguments.policy)
    policy, overrides = with_named_code(read_policy(folder), arguments.overrides)
    env = _task_of(folder.resolve(), overrides)
    if not isinstance(env, Environment):
        raise InputError("This policy learned from logs. Name a simulator for it, with env=.")
    names = policy.family.task.costs
    given = dict.fromkeys(names or ["cost"], inf) if arguments.budget is None else arguments.budget
    limit = one_budget(given, names)
    shown = described(limit, names)
    fps = arguments.fps or (3 if (policy.family.task.horizon or inf) <= 30 else 30)
    # The window comes first, since a simulator that renders turns the display off.
    screen = VideoFile(video, fps) if video else Window(f"{folder}, budget {shown}", fps)
    with closing(screen), closing(env.open(render=True)) as simulator:
        if part := simulator.task.difference(policy.family.task):
            raise InputError(f"This task differs from the policy's in its {part}.")
        print(f"Budget {shown}; certified: {policy.certified(given)}.")
        runner = Runner.on(simulator)
        strategy = partial(on_dial, policy, limit)
        for i in range(arguments.episodes):
            seed = derive(arguments.seed, "watch", i)
            try:
                episode = runner.play_batch(strategy, 1, seed, screen.show)
            except Closed:
                return 0
            if not screen.frames:
                raise InputError(
                    "This task draws nothing. Give it an rgb_array or ansi render mode."
                )
            reward = episode.reward.sum()
            cost = described(episode.cost.sum(axis=0), names, 4)
            print(f"Episode {i + 1}: reward {reward:.4g}, cost {cost}, {len(episode)} steps.")
        if isinstance(screen, VideoFile):
            screen.save()
            print(f"Wrote {video}.")
    return 0


def _task_of(policy: Path, overrides: list[str]) -> "Source":
    """The one that the overrides name, or else the policy's own with their changes."""
    from rl.planning.config.composing import apply
    from rl.planning.config.expanding import expand
    from rl.planning.config.overrides import parse
    from rl.planning.config.validation import build_choice
    from rl.reporting.results import run_behind

    typed = parse(overrides)
    if any(key.partition(".")[0] != "env" or len(values) > 1 for key, values in typed.items()):
        raise InputError("Only env and its keys can be set here, each to one value.")
    if "env" in typed:
        return expand(overrides, Path("conf"))[0].env
    if (run := run_behind(policy)) is None:
        raise InputError(f"{policy} is not in a results folder, so name its task: add env=NAME.")
    changes = {key: value for key, (value,) in typed.items()}
    return build_choice(apply({"env": run.settings["env"]}, changes)["env"], "env")
