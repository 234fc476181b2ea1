"""Draw a policy's behaviour per budget, its values, and the data that it learned from."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rl.data.costs import Costs
from rl.data.summaries import ActionGroup, Exhibit, Rendered, Trace
from rl.data.transitions import Transitions
from rl.deploy.policy import Policy, on_dial
from rl.envs.base import Environment, Source
from rl.errors import InputError
from rl.evidence.one_step.models import is_tabular
from rl.families.base import Family
from rl.families.parts import parts_of
from rl.families.q_values import with_q_values
from rl.families.user_code import code_name, needs_of
from rl.ops.seeds import derive
from rl.reporting.behaviour import choices, floor_plans, portraits, recordings, values
from rl.reporting.behaviour.examples import example_of
from rl.reporting.behaviour.surrogate import action_groups
from rl.reporting.behaviour.traces import traces
from rl.rollouts.allowances import episodes_to_record
from rl.rollouts.runner import Runner
from rl.types import Array

PATHS_PER_BUDGET = 60
MAX_ANIMATED_BUDGETS = 11


def render(
    folder: Path,
    policy: Policy,
    env: Source,
    batch: Transitions,
    budgets: list[Costs],
    episodes: int,
    seed: int,
    online: bool,
    incumbent: Family | None,
    max_steps: int | None,
) -> Rendered:
    """Write the pictures into `folder`. `batch` is the data that the policy learned from.

    A run whose steps are capped has no room for typical episodes, and may have none for videos.
    """
    seed = derive(seed, "render")
    floor = env.floor_plan()
    affordable = episodes_to_record(max_steps, batch.task.horizon)
    behaviour = []
    if not isinstance(env, Environment) and not batch.task.actions.continuous:
        spread = _spread(budgets, MAX_ANIMATED_BUDGETS // batch.task.cost_count)
        behaviour = [choices.action_shares(folder, policy, batch, spread)]
    elif isinstance(env, Environment) and episodes and floor:
        with closing(env.open()) as simulator:
            paths = {
                budget: Runner.on(simulator).play_batch(
                    partial(on_dial, policy, budget), PATHS_PER_BUDGET, seed
                )
                for budget in _spread(budgets, MAX_ANIMATED_BUDGETS)
            }
        shown = {budget: paths[budget] for budget in _spread(list(paths), 3)}
        behaviour = [
            floor_plans.paths(folder, floor, shown),
            floor_plans.policy_map(folder, floor, policy, shown),
            floor_plans.animation(folder, floor, paths),
        ]
    elif isinstance(env, Environment) and episodes and affordable:
        recorded = _spread(budgets, int(min(3, affordable)))
        takes = int(min(episodes, affordable / len(recorded)))
        try:
            behaviour = _recordings(folder, env, policy, recorded, takes, seed)
        except InputError as error:
            # A missing display library should not cost the user a finished policy's report.
            behaviour = [Exhibit("No recordings, since rendering failed.", text=str(error))]
    # The user's code may fail in made-up states, and its user knows what it does.
    if not (floor or code_name(policy.family)) and (plane := portraits.plane_of(batch)):
        behaviour.append(portraits.portraits(folder, policy, plane))
    learning = []
    if family := next(filter(None, map(with_q_values, parts_of(policy.family))), None):
        learning += (
            [values.start_hull(folder, family, batch)] if not policy.certificate.costs else []
        )
        learning.append(values.q_histograms(folder, family, batch))
    if online:
        learning.append(values.replay_rewards(folder, batch))
    if batch.task.layout.inputs:  # text alone has no coordinates to draw
        learning.append(values.explored_states(folder, batch, floor))
    groups: tuple[ActionGroup, ...] = ()
    if batch.task.logged and is_tabular(batch.task):
        groups = tuple(action_groups(policy, batch, _spread(budgets[1:-1] or budgets, 3)))
    typical: tuple[Trace, ...] = ()
    if isinstance(env, Environment) and episodes and not max_steps:
        with closing(env.open()) as simulator:
            typical = tuple(traces(Runner.on(simulator), policy, incumbent, budgets, seed))
    return Rendered(
        tuple(behaviour),
        tuple(learning),
        groups,
        typical,
        example_of(batch),
        needs_of(policy.family),
        runs_code=code_name(policy.family) is not None,
    )


def _recordings(
    folder: Path, env: Environment, policy: Policy, budgets: list[Costs], episodes: int, seed: int
) -> list[Exhibit]:
    exhibits = []
    with closing(env.open(render=True)) as simulator:
        for i, budget in enumerate(budgets):
            for take in range(episodes):
                frames: list[Array | str] = []
                strategy = partial(on_dial, policy, budget)
                episode = Runner.on(simulator).play_batch(
                    strategy, 1, derive(seed, take), frames.append
                )
                if not frames:
                    return []
                path = folder / f"budget{i}-episode{take}.gif"
                exhibits.append(recordings.exhibit(path, frames, budget, episode))
    return exhibits


def _spread(budgets: list[Any], count: int) -> list[Any]:
    """Up to `count` of the budgets, with both ends among them."""
    return [
        budgets[i] for i in np.unique(np.linspace(0, len(budgets) - 1, count).round().astype(int))
    ]
