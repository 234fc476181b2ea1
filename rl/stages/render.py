"""Draw a policy's behaviour per budget, its values, and the data that it learned from."""

from contextlib import closing
from functools import partial

import numpy as np

from rl.data.files import write_record
from rl.data.summaries import POLICY, PROGRESS, SUMMARY, TRANSITIONS, Exhibit, Rendered
from rl.data.transitions import read_transitions
from rl.envs.base import Environment
from rl.errors import InputError
from rl.kinds import Array
from rl.ops.seeds import derive
from rl.planning.job import Job
from rl.policy.families import ValueFamily
from rl.policy.policy import Policy, on_dial
from rl.policy.rollout import roll_out
from rl.policy.storage import read_policy
from rl.reporting import choices, floor_plans, insides, portraits, recordings
from rl.stages.budgets import budgets_of
from rl.stages.entry import main

PATHS_PER_BUDGET = 60
MAX_ANIMATED_BUDGETS = 11


def run(job: Job, threads: int) -> None:
    env, budgets = job.choice("env"), budgets_of(job)
    policy = read_policy(job.input("calibrate") / POLICY)
    batch = read_transitions(job.input("data") / TRANSITIONS)
    seed, episodes = derive(job.settings["seed"], "render"), job.settings["render"]["episodes"]
    plan, behaviour = env.floor_plan(), []
    if batch.task.logged:
        spread = _spread(budgets, MAX_ANIMATED_BUDGETS)
        behaviour = [choices.action_shares(job.folder, policy, batch, spread)]
    elif episodes and plan:
        with closing(env.open()) as simulator:
            paths = {
                budget: roll_out(
                    simulator, partial(on_dial, policy, budget), PATHS_PER_BUDGET, seed
                )
                for budget in _spread(budgets, MAX_ANIMATED_BUDGETS)
            }
        shown = {budget: paths[budget] for budget in _spread(list(paths), 3)}
        behaviour = [
            floor_plans.paths(job.folder, plan, shown),
            floor_plans.policy_map(job.folder, plan, policy, shown),
            floor_plans.animation(job.folder, plan, paths),
        ]
    elif episodes:
        try:
            behaviour = _recordings(job, env, policy, _spread(budgets, 3), episodes, seed)
        except InputError as error:
            # A missing display library should not cost the user a finished policy's report.
            behaviour = [Exhibit("No recordings, since rendering failed.", text=str(error))]
    if not plan and (plane := portraits.plane_of(batch)):
        behaviour.append(portraits.portraits(job.folder, policy, plane))
    learning = []
    if isinstance(family := policy.family, ValueFamily):
        learning.append(insides.start_hull(job.folder, family, batch))
        learning.append(insides.q_histograms(job.folder, family, batch))
    if (job.input("data") / PROGRESS).exists():
        learning.append(insides.replay_rewards(job.folder, batch))
    learning.append(insides.explored_states(job.folder, batch, plan))
    write_record(job.folder / SUMMARY, Rendered(tuple(behaviour), tuple(learning)))


def _recordings(
    job: Job, env: Environment, policy: Policy, budgets: list[float], episodes: int, seed: int
) -> list[Exhibit]:
    exhibits = []
    with closing(env.open(render=True)) as simulator:
        for i, budget in enumerate(budgets):
            for take in range(episodes):
                frames: list[Array | str] = []
                strategy = partial(on_dial, policy, budget)
                episode = roll_out(simulator, strategy, 1, derive(seed, take), frames.append)
                if not frames:
                    return []
                path = job.folder / f"budget{i}-episode{take}.gif"
                exhibits.append(recordings.exhibit(path, frames, budget, episode))
    return exhibits


def _spread(budgets: list[float], count: int) -> list[float]:
    """Up to `count` of the budgets, with both ends among them."""
    return [
        budgets[i] for i in np.unique(np.linspace(0, len(budgets) - 1, count).round().astype(int))
    ]


if __name__ == "__main__":
    main("render", run)
