"""Pictures for tasks whose observation is a position on a map."""

from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from PIL import Image

from rl.data.costs import Costs
from rl.data.summaries import Exhibit
from rl.data.transitions import Transitions
from rl.deploy.policy import Policy
from rl.envs.base import FloorPlan
from rl.families.base import Situation
from rl.families.predictions import knob_for
from rl.families.q_values import with_q_values
from rl.reporting.behaviour.recordings import save_gif
from rl.reporting.figures.canvas import INK, colour, panels
from rl.types import Array

SIZE = (3.5, 3.3)
DRAWS_PER_ARROW = 24
ARROWS: Any = {"angles": "xy", "scale_units": "xy", "scale": 2.4, "pivot": "middle", "width": 0.008}


def draw_plan(axes: Axes, floor: FloorPlan, rewards: bool = True) -> None:
    cells = np.ones((*floor.wall.shape, 3))
    cells[floor.cost > 0], cells[floor.wall] = (1, 0.88, 0.8), 0.72
    height, width = floor.wall.shape
    axes.imshow(cells, extent=(0, width, height, 0))
    for row, column in np.argwhere(floor.reward * rewards):
        text = f"{floor.reward[row, column]:g}"
        axes.text(column + 0.05, row + 0.05, text, va="top", size=7, color=INK, zorder=5)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)


def paths(folder: Path, floor: FloorPlan, episodes: dict[Costs, Transitions]) -> Exhibit:
    with panels(folder / "paths.png", len(episodes), SIZE) as axes:
        for panel, (budget, batch) in zip(axes, episodes.items(), strict=True):
            _draw_paths(panel, floor, budget, batch)
    count = next(iter(episodes.values())).episodes
    caption = f"{count} paths per budget. Numbers are rewards; tinted cells have a cost."
    return Exhibit(caption, "paths.png")


def animation(folder: Path, floor: FloorPlan, episodes: dict[Costs, Transitions]) -> Exhibit:
    frames = []
    for budget, batch in episodes.items():
        picture = BytesIO()
        with panels(picture, size=SIZE, dpi=100) as (axes,):
            _draw_paths(axes, floor, budget, batch)
        frames.append(Image.open(picture).convert("RGB"))
    save_gif(folder / "budgets.gif", frames, milliseconds=600)
    return Exhibit("Turning the dial.", "budgets.gif")


def policy_map(
    folder: Path, floor: FloorPlan, policy: Policy, episodes: dict[Costs, Transitions]
) -> Exhibit:
    spots = np.argwhere(~floor.wall.repeat(2, axis=0).repeat(2, axis=1))[:, ::-1] / 2 + 0.25
    visited = np.concatenate([batch.observation for batch in episodes.values()])
    times = np.concatenate([batch.step for batch in episodes.values()])
    nearest = np.linalg.norm(spots[:, None] - visited, axis=2).argsort(axis=1)[:, :5]
    arrival = np.median(times[nearest], axis=1).astype(int)
    with panels(folder / "policy-map.png", len(episodes), SIZE) as axes:
        for panel, budget in zip(axes, episodes, strict=True):
            draw_plan(panel, floor, rewards=False)
            arrows = _mean_moves(floor, policy, spots, arrival, budget)
            panel.quiver(*spots.T, *arrows.T, color=colour(0), **ARROWS)
            whole = not with_q_values(policy.family)
            panel.set_title(f"budget {budget[0]:g}" if whole else f"{budget[0]:g} left to spend")
    caption = "The policy's mean move at each place, at the time when it usually gets there."
    return Exhibit(caption, "policy-map.png")


def _mean_moves(
    floor: FloorPlan, policy: Policy, spots: Array, steps: Array, budget: Costs
) -> Array:
    family, moves = policy.family, np.zeros_like(spots)
    rng = np.random.default_rng(0)
    for step in np.unique(steps):
        rows = spots[steps == step].repeat(DRAWS_PER_ARROW, axis=0).astype(np.float32)
        now = Situation(rows, step, np.ones((len(rows), len(floor.moves)), bool))
        dial = partial(knob_for, family, now) if with_q_values(family) else policy.knobs_for
        actions, _ = family.act(now, dial(np.tile(budget, (len(rows), 1)), rng), rng)
        moves[steps == step] = floor.moves[actions].reshape(-1, DRAWS_PER_ARROW, 2).mean(axis=1)
    return moves


def _draw_paths(axes: Axes, floor: FloorPlan, budget: Costs, batch: Transitions) -> None:
    draw_plan(axes, floor)
    costly = (batch.totals(batch.cost).max(axis=1) > 0)[batch.episode]
    steps = np.stack([batch.observation, batch.next_observation], axis=1)
    shades = np.where(costly, colour(1), colour(0)).tolist()
    axes.add_collection(LineCollection(list(steps), colors=shades, lw=1, alpha=0.35), autolim=False)
    axes.set_title(f"budget {budget[0]:g}")
