"""What a policy would have done in the logs' own states."""

from functools import partial
from pathlib import Path

import numpy as np

from rl.data.costs import Costs, described
from rl.data.summaries import Exhibit
from rl.data.transitions import Transitions
from rl.deploy.policy import Policy, on_dial
from rl.reporting.figures.canvas import COLOURS, colour, panels
from rl.rollouts.logged import chosen_in_logged_states

MAX_EPISODES = 1000


def action_shares(
    folder: Path, policy: Policy, batch: Transitions, budgets: list[Costs]
) -> Exhibit:
    batch, actions = batch.take(batch.episode < MAX_EPISODES), batch.task.actions
    chosen = [
        batch.action,
        *(chosen_in_logged_states(partial(on_dial, policy, budget), batch) for budget in budgets),
    ]
    shares = np.array([np.bincount(each, minlength=len(actions)) / len(batch) for each in chosen])
    common = np.sort(np.argsort(-shares.sum(axis=0), kind="stable")[: len(COLOURS)])
    places, bottom = np.append(-1.5, np.arange(len(budgets))), np.zeros(len(chosen))
    with panels(folder / "actions.png", size=(8, 3.4)) as (axes,):
        bars = []
        for i, action in enumerate(common):
            bars.append(axes.bar(places, shares[:, action], bottom=bottom, color=colour(i)))
            bottom += shares[:, action]
        axes.set_xticks(
            places, ["logs", *(described(b, batch.task.costs).replace(", ", "\n") for b in budgets)]
        )
        axes.set(xlabel="budget", ylabel="share of steps", ylim=(0, 1), title="Actions taken")
        names = [actions.label(int(action))[:30] for action in common]
        axes.legend(bars[::-1], names[::-1], loc="center left", bbox_to_anchor=(1, 0.5))
    caption = f"What each budget would choose in the states of {batch.episodes:,} logged episodes."
    return Exhibit(caption, "actions.png")
