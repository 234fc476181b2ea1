"""Pictures for tasks whose observation is a position on a map."""

from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from PIL import Image

from rl.data.summaries import Exhibit
from rl.data.transitions import Transitions
from rl.envs.base import FloorPlan
from rl.policy.families.q_values import with_q_values
from rl.policy.policy import Policy
from rl.reporting.behaviour.recordings import save_gif
from rl.reporting.figures.canvas import INK, colour, panels
from rl.types import Array

SIZE = (3.5, 3.3)
DRAWS_PER_ARROW = 24


def draw_plan(axes: Axes, plan: FloorPlan, rewards: bool = True) -> None:
    cells = np.ones((*plan.wall.shape, 3))
    cells[plan.cost > 0], cells[plan.wall] = (1, 0.88, 0.8), 0.72
    height, width = plan.wall.shape
    axes.imshow(cells, extent=(0, width, height, 0))
    for row, column in np.argwhere(plan.reward * rewards):
        text = f"{plan.reward[row, column]:g}"
        axes.text(column + 0.05, row + 0.05, text, va="top", size=7, color=INK, zorder=5)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)


def paths(folder: Path, plan: FloorPlan, episodes: dict[float, Transitions]) -> Exhibit:
    with panels(folder / "paths.png", len(episodes), SIZE) as axes:
        for panel, (budget, batch) in zip(axes, episodes.items(), strict=True):
            _draw_paths(panel, plan, budget, batch)
    count = next(iter(episodes.values())).episodes
    caption = f"{count} paths per budget. Numbers are rewards; tinted cells have a cost."
    return Exhibit(caption, "paths.png")


def animation(folder: Path, plan: FloorPlan, episodes: dict[float, Transitions]) -> Exhibit:
    frames = []
    for budget, batch in episodes.items():
        picture = BytesIO()
        with panels(picture, size=SIZE, dpi=100) as (axes,):
            _draw_paths(axes, plan, budget, batch)
        frames.append(Image.open(picture).convert("RGB"))
    save_gif(folder / "budgets.gif", frames, milliseconds=600)
    return Exhibit("Turning the dial.", "budgets.gif")


def policy_map(
    folder: Path, plan: FloorPlan, policy: Policy, episodes: dict[float, Transitions]
) -> Exhibit:
    spots = np.argwhere(~plan.wall.repeat(2, axis=0).repeat(2, axis=1))[:, ::-1] / 2 + 0.25
    visited = np.concatenate([batch.observation for batch in episodes.values()])
    times = np.concatenate([batch.step for batch in episodes.values()])
    nearest = np.linalg.norm(spots[:, None] - visited, axis=2).argsort(axis=1)[:, :5]
    arrival = np.median(times[nearest], axis=1).astype(int)
    with panels(folder / "policy-map.png", len(episodes), SIZE) as axes:
        for panel, budget in zip(axes, episodes, strict=True):
            draw_plan(panel, plan, rewards=False)
            arrows = _mean_moves(plan, policy, spots, arrival, budget)
            panel.quiver(
                *spots.T,
                *arrows.T,
                angles="xy",
                scale_units="xy",
                scale=2.4,
                pivot="middle",
                color=colour(0),
                width=0.008,
            )
            whole = not with_q_values(policy.family)
            panel.set_title(f"budget {budget:g}" if whole else f"{budget:g} left to spend")
    caption = "The policy's mean move at each place, at the time when it usually gets there."
    return Exhibit(caption, "policy-map.png")


def _mean_moves(
    plan: FloorPlan, policy: Policy, spots: Array, steps: Array, budget: float
) -> Array:
    family, moves = policy.family, np.zeros_like(spots)
    rng = np.random.default_rng(0)
    for step in np.unique(steps):
        rows = spots[steps == step].repeat(DRAWS_PER_ARROW, axis=0).astype(np.float32)
        n = len(rows)
        budgets, allowed = np.full(n, budget), np.ones((n, len(plan.moves)), bool)
        if valued := with_q_values(family):
            knob = valued.knob_for(rows, step, allowed, budgets, rng)
        else:
            knob = policy.knobs_for(budgets, rng)
        actions, _ = family.act(rows, step, allowed, knob, family.blank_memory(n), rng)
        moves[steps == step] = plan.moves[actions].reshape(-1, DRAWS_PER_ARROW, 2).mean(axis=1)
    return moves


def _draw_paths(axes: Axes, plan: FloorPlan, budget: float, batch: Transitions) -> None:
    draw_plan(axes, plan)
    costly = (batch.totals(batch.cost) > 0)[batch.episode]
    steps = np.stack([batch.observation, batch.next_observation], axis=1)
    shades = np.where(costly, colour(1), colour(0)).tolist()
    axes.add_collection(LineCollection(list(steps), colors=shades, lw=1, alpha=0.35), autolim=False)
    axes.set_title(f"budget {budget:g}")
