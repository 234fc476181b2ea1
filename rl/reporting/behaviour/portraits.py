"""Phase portraits: the action and the critic at every point of a two-dimensional state."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from rl.data.summaries import Exhibit
from rl.data.transitions import Transitions
from rl.deploy.policy import Policy
from rl.families.base import Family, Situation
from rl.families.predictions import expected_totals
from rl.ops.bellman import REWARD
from rl.reporting.figures.canvas import COLOURS, panels
from rl.types import Array

GRID = 80


class Plane(NamedTuple):
    names: tuple[str, str]
    seen: Array  # [n, 2]
    rows: Callable[[Array], Array]  # from such points to observation rows


def plane_of(batch: Transitions) -> Plane | None:
    """Two numbers, or the cosine and the sine of an angle and one more."""
    layout, seen = batch.task.layout, batch.observation[:: -(-len(batch) // 50_000)]
    if layout.counts or layout.images or layout.texts or layout.measured not in (2, 3):
        return None
    if any(part.dates or part.has_gaps for part in layout.parts):
        return None
    names = [str(part.path[-1]) for part in layout.parts if part.path and part.columns == 1]
    if len(names) != layout.measured:
        names = [f"observation[{i}]" for i in range(layout.measured)]
    plane = None
    if layout.measured == 2:
        plane = Plane((names[0], names[1]), seen, lambda points: points)
    elif np.allclose(np.hypot(seen[:, 0], seen[:, 1]), 1, atol=1e-4):
        points = np.column_stack([np.arctan2(seen[:, 1], seen[:, 0]), seen[:, 2]])
        plane = Plane(("angle", names[2]), points, _on_the_circle)
    return plane if plane and np.ptp(plane.seen, axis=0).all() else None


def portraits(folder: Path, policy: Policy, plane: Plane) -> Exhibit:
    corners, actions = policy.certificate.corners, policy.family.task.actions
    shown = [corners[i] for i in np.unique([0, len(corners) // 2, len(corners) - 1])]
    low, high = plane.seen.min(axis=0), plane.seen.max(axis=0)
    grid = np.stack(np.meshgrid(*np.linspace(low, high, GRID).T), axis=2).reshape(-1, 2)
    rows, extent = plane.rows(grid).astype(np.float32), (low[0], high[0], low[1], high[1])

    def draw(axes: Axes, values: Array, title: str, **style: object) -> object:
        picture = values.reshape(GRID, GRID)
        image = axes.imshow(picture, origin="lower", extent=extent, aspect="auto", **style)  # type: ignore[arg-type]
        axes.set(xlabel=plane.names[0], ylabel=plane.names[1], title=title)
        axes.grid(False)
        return axes.figure.colorbar(image, ax=axes)

    found = [_action_and_value(policy.family, measured.setting, rows) for measured in shown]
    has_critic = not np.isnan(found[0][1]).all()
    size = (1 + has_critic) * len(shown), (3.8, 2.8), max(2, len(shown))
    with panels(folder / "portraits.png", *size) as axes:
        for i, (measured, (action, value)) in enumerate(zip(shown, found, strict=True)):
            title, count = f"Action, {measured.label}", len(actions)
            if actions.continuous:
                first = actions.decode(action).reshape(len(rows), -1)[:, 0]
                draw(
                    axes[i], first, title, cmap="RdBu_r", vmin=actions.low[0], vmax=actions.high[0]
                )
            elif count <= len(COLOURS):
                shades = {"cmap": ListedColormap(COLOURS[:count]), "interpolation": "nearest"}
                bar = draw(axes[i], action, title, vmin=-0.5, vmax=count - 0.5, **shades)
                bar.set_ticks(range(count), labels=map(actions.label, range(count)))  # type: ignore[attr-defined]
            else:
                draw(axes[i], action, title, cmap="turbo", interpolation="nearest")
            if has_critic:
                draw(axes[len(shown) + i], value, f"Critic, {measured.label}", cmap="viridis")
    part = "first part of the action" if actions.continuous and len(actions) > 1 else "action"
    critic = " and the critic's estimate" * has_critic
    caption = f"The {part}{critic}, over the states seen, at an episode's start."
    return Exhibit(caption, "portraits.png")


def _on_the_circle(points: Array) -> Array:
    return np.column_stack([np.cos(points[:, 0]), np.sin(points[:, 0]), points[:, 1]])


def _action_and_value(family: Family, setting: int, rows: Array) -> tuple[Array, Array]:
    knob = np.full(len(rows), family.knobs[setting])
    now = Situation(rows, 0, np.ones((len(rows), len(family.task.actions)), bool))
    return family.act(now, knob, np.random.default_rng(0))[0], expected_totals(family, now, knob)[
        :, REWARD
    ]
