"""Pictures of a learner's Q-values and of its training data."""

from pathlib import Path

import numpy as np

from rl.data.summaries import Exhibit
from rl.data.transitions import Transitions
from rl.envs.base import FloorPlan
from rl.families.q_values import ValueFamily
from rl.models.features import fit_scaler
from rl.ops.bellman import COST, REWARD
from rl.ops.mixture import upper_hull
from rl.reporting.behaviour.floor_plans import draw_plan
from rl.reporting.figures.canvas import COLOURS, INK, colour, log_scale, panels
from rl.types import Array

SAMPLE_FLOATS = 2**22
WIDENED = " Advantage learning makes all but each head's best action look worse than they are."


def start_hull(folder: Path, family: ValueFamily, batch: Transitions) -> Exhibit:
    (q,), (allowed,) = family.values_and_mask(
        batch.observation[:1], batch.step[:1], batch.allowed[:1]
    )
    actions = np.flatnonzero(allowed)
    reward, cost = q[actions].reshape(-1, 2).T
    corners = upper_hull(cost, reward)
    with panels(folder / "start-hull.png") as (axes,):
        for i, action in enumerate(actions):
            label = family.task.actions.label(int(action))
            axes.plot(
                q[action, :, COST], q[action, :, REWARD], "o", ms=3.5, color=colour(i), label=label
            )
        axes.plot(cost[corners], reward[corners], color=INK, lw=1, label="hull")
        axes.set(xlabel="estimated cost", ylabel="estimated reward", title="The first choice")
        if len(actions) <= len(COLOURS):
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    caption = "Each action and head at a start state. A budget mixes two neighbours on the hull."
    return Exhibit(caption + WIDENED * bool(family.widening), "start-hull.png")


def q_histograms(folder: Path, family: ValueFamily, batch: Transitions) -> Exhibit:
    outputs = sum(q.network.shape.outputs for q in family.q_functions)
    rows = _sample(batch, max(outputs, family.task.layout.inputs))
    q = family.values(rows.observation, rows.step)[np.arange(len(rows)), rows.action]
    names = "reward", *family.task.cost_names
    with panels(folder / "q-values.png", len(names), (2.9, 3.6), len(names)) as axes:
        for signal, (panel, name) in enumerate(zip(axes, names, strict=True)):
            panel.hist(q[..., signal].ravel().astype(float), 40, color=colour(signal))
            panel.set(xlabel=f"Q, {name} part", yticks=[])
    caption = "Q-values of the collected transitions, over all heads."
    return Exhibit(caption + WIDENED * bool(family.widening), "q-values.png")


def replay_rewards(folder: Path, batch: Transitions) -> Exhibit:
    with panels(folder / "replay.png", size=(4.2, 3.6)) as (axes,):
        axes.hist(batch.reward.astype(np.float32).astype(float), 40, color=colour(REWARD))
        log_scale(axes, "y")
        axes.set(xlabel="reward of one step", ylabel="steps", title="The replay's rewards")
    return Exhibit(f"The last {len(batch):,} steps of training.", "replay.png")


def explored_states(folder: Path, batch: Transitions, floor: FloorPlan | None) -> Exhibit:
    layout = batch.task.layout
    rows = _sample(batch, layout.inputs)
    costly = batch.totals(batch.cost).max(axis=1)[rows.episode] > 0
    with panels(folder / "explored.png") as (axes,):
        if floor:
            draw_plan(axes, floor, rewards=False)
            points = rows.next_observation
        elif len(layout.names) == len(layout.parts) == layout.measured == 2 and not layout.counts:
            points = rows.observation
            axes.set(xlabel=layout.parts[0].path[0], ylabel=layout.parts[1].path[0])
        else:
            points = _two_dimensions(fit_scaler(batch)(rows.next_observation), rows.step)
            axes.set(xlabel="first principal component", ylabel="second", xticks=[], yticks=[])
        axes.scatter(
            points[:, 0],
            points[:, 1],
            s=5,
            c=np.where(costly, colour(1), colour(0)),
            alpha=0.35,
            lw=0,
        )
        axes.set_title("Explored states")
    caption = f"{len(rows):,} of {len(batch):,} states. Orange ones come from episodes with a cost."
    return Exhibit(caption, "explored.png")


def _sample(batch: Transitions, width: int) -> Transitions:
    count = min(len(batch), 6000, SAMPLE_FLOATS // width + 1)
    return batch.take(np.random.default_rng(0).choice(len(batch), count, replace=False))


def _two_dimensions(inputs: Array, step: Array) -> Array:
    """Principal components of the state and the clock, jittered so that repeats show."""
    rng = np.random.default_rng(0)
    columns = np.column_stack([inputs, step / max(1, step.max())])
    columns -= columns.mean(axis=0)
    axes = rng.normal(size=(columns.shape[1], 2))
    for _ in range(20):
        axes, _ = np.linalg.qr(columns.T @ (columns @ axes))
    points: Array = columns @ axes
    return points + rng.normal(size=points.shape) * 0.01 * np.ptp(points, axis=0)
