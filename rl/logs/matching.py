"""Logs or a simulator, in the terms of the task that a policy learned.

The two may order their columns differently, and number their actions and categories differently.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rl.data.actions import Actions
from rl.data.model import FiniteModel
from rl.data.observations import Layout, Part
from rl.data.summaries import Reference
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.data.words import folded, listed
from rl.envs.base import Environment, Simulator, Step
from rl.envs.wrappers import SimulatorWrapper
from rl.errors import InputError, Unseen
from rl.types import Array


def in_terms_of(task: Task, batch: Transitions) -> Transitions:
    theirs = batch.task
    check_same_costs(task, theirs)
    now, following = (
        _rows(task.layout, theirs.layout, rows)
        for rows in (batch.observation, batch.next_observation)
    )
    action = _translated(batch.action, theirs.actions, task.actions)
    allowed, later = (
        np.broadcast_to(task.allowed_in(rows), (len(batch), len(task.actions)))
        for rows in (now, following)
    )
    columns = {"observation": now, "next_observation": following, "action": action}
    if batch.outcomes is not None:
        if len(theirs.actions) < len(task.actions):
            raise InputError("env.outcomes needs a column for each of the policy's actions.")
        order = action_numbers(theirs.actions, task.actions)
        columns["outcomes"] = batch.outcomes[:, order]
        if batch.outcome_costs is not None:
            columns["outcome_costs"] = batch.outcome_costs[:, order]
    prices = np.array(task.prices if theirs.prices and task.price_list else ())
    if len(prices):
        prices[action_numbers(task.actions, theirs.actions)] = theirs.prices
    by_row = task.row_prices if theirs.price_list.items() <= task.price_list.items() else ()
    task = replace(task, horizon=theirs.horizon, propensities=theirs.propensities)
    task = replace(task, prices=tuple(prices.tolist()), adjustment=theirs.adjustment)
    task = replace(task, outcome_cost_keys=theirs.outcome_cost_keys)
    task = replace(task, row_prices=by_row * theirs.is_priced, outcome_keys=theirs.outcome_keys)
    return replace(batch, task=task, allowed=allowed, next_allowed=later, **columns)


def _translated(action: Array, theirs: Actions, ours: Actions) -> Array:
    if len(ours.low) != len(theirs.low):
        kinds = (f"{len(a)} continuous numbers" if a.low else "discrete" for a in (ours, theirs))
        raise InputError("An action should be {}, and in these data it is {}.".format(*kinds))
    if ours.continuous:
        return ours.encode(theirs.decode(action)).clip(-1, 1)
    if ((found := action_numbers(ours, theirs)[action]) < 0).any():
        name = theirs.label(int(action[found.argmin()]))
        raise Unseen(f"The logs take the action {name}, which the policy does not know.")
    return found


def check_same_costs(ours: Task, theirs: Task) -> None:
    if ours.cost_names != theirs.cost_names:
        raise InputError(
            f"The policy's costs are {listed(ours.cost_names)}, and these are "
            f"{listed(theirs.cost_names)}. Give the same env.costs, in the same order."
        )


@dataclass(frozen=True)
class Matched(Environment):
    """An environment whose observations and actions are those of another `task`."""

    inner: Environment
    task: Task

    @property
    def batched(self) -> bool:  # type: ignore[override]
        return self.inner.batched

    def open(self, render: bool = False) -> Simulator:
        simulator = self.inner.open(render)
        check_same_costs(self.task, simulator.task)
        same = self.task.difference(replace(simulator.task, horizon=None)) is None
        return simulator if same else _MatchedSimulator(simulator, self.task)

    def reference(self) -> Reference | None:
        return self.inner.reference()

    def model(self) -> FiniteModel | None:
        return self.inner.model()


class _MatchedSimulator(SimulatorWrapper):
    def __init__(self, inner: Simulator, task: Task) -> None:
        super().__init__(inner)
        self.task = replace(inner.task, layout=task.layout, actions=task.actions)
        # Logs may have left some of a simulator's actions untried.
        fewer = len(task.actions) < len(inner.task.actions) and not task.logged
        if fewer or len(task.actions.low) != len(inner.task.actions.low):
            raise InputError(
                f"This task differs from the policy's in its {task.difference(inner.task)}."
            )
        self._actions = np.arange(len(task.actions))
        if not task.actions.continuous:
            self._actions = action_numbers(inner.task.actions, task.actions)
        if (self._actions < 0).any():
            name = task.actions.label(int(self._actions.argmin()))
            raise InputError(
                f"The policy has the action {name}, which this simulator does not take."
            )

    def reset(self, episodes: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return self._translated(*self.inner.reset(episodes, rng))

    def step(self, actions: Array) -> Step:
        if self.task.actions.continuous:
            theirs = _translated(actions, self.task.actions, self.inner.task.actions)
        else:
            theirs = self._actions[actions]
        rows, allowed, *signals = self.inner.step(theirs)
        return Step(*self._translated(rows, allowed), *signals)

    def _translated(self, rows: Array, allowed: Array) -> tuple[Array, Array]:
        return _rows(self.task.layout, self.inner.task.layout, rows), allowed[:, self._actions]


def action_numbers(ours: Actions, theirs: Actions) -> Array:
    """For each of their actions, our number for it, or -1. A value or a name will do."""

    def spelt(actions: Actions) -> list[str]:
        return [folded(value) for value in actions.decode(np.arange(len(actions))).tolist()]

    known = {folded(name): i for i, name in enumerate(ours.names)}
    known |= {name: i for i, name in enumerate(spelt(ours))}
    by_name = [known.get(folded(name), -1) for name in theirs.names] or [-1] * len(theirs)
    return np.array([known.get(value, i) for value, i in zip(spelt(theirs), by_name, strict=True)])


def _rows(ours: Layout, theirs: Layout, rows: Array) -> Array:
    """Columns are matched by name, or in order where the two sides share no name."""
    if ours == theirs:
        return rows
    if ours.images or theirs.images:
        if [part.picture for part in ours.parts if part.kind == "image"] == [
            part.picture for part in theirs.parts if part.kind == "image"
        ] and (ours.measured, ours.counts) == (theirs.measured, theirs.counts):
            return rows
        raise InputError("The policy's observations are of another shape, so this is not its task.")
    in_order = columns_by_name(theirs, rows)
    given = {folded(name): values for name, values in in_order.items()}
    wanted = list(columns_by_name(ours, np.zeros((1, sum(part.columns for part in ours.parts)))))
    given |= {name.removeprefix("obs_"): values for name, values in given.items()}
    missing = [name for name in wanted if folded(name) not in given]
    if missing or not _has_names(theirs):
        both_named = all(_has_names(layout) for layout in (ours, theirs))
        if len(in_order) != len(wanted) or (
            both_named and (len(missing) < len(wanted) or ours.names)
        ):
            raise InputError(
                f"The policy sees {len(wanted)} values: {listed(wanted)}. These data have "
                f"{listed(in_order)}. Name the same columns, in order, in env.observations=[...]."
            )
        given = dict(zip(map(folded, wanted), in_order.values(), strict=True))
    return np.hstack([_part_rows(part, given) for part in ours.parts]).astype(np.float32)


def _has_names(layout: Layout) -> bool:
    return any(isinstance(key, str) for part in layout.parts for key in part.path)


def columns_by_name(layout: Layout, rows: Array) -> dict[str, Array]:
    """Each number or category by name, in the order of the table or of the observation."""
    columns: dict[str, Array] = {}
    for part, values in sorted(layout.split(rows).items(), key=lambda item: item[0].path):
        values = np.array(part.labels)[values] if part.labels else values
        columns |= dict(zip(part.column_names, values.reshape(len(rows), -1).T, strict=True))
    return {name: columns[name] for name in layout.names or columns}


def _part_rows(part: Part, given: Mapping[str, Array]) -> Array:
    values = np.column_stack([given[folded(name)] for name in part.column_names])
    return part.rows(part.coded(values.ravel()).reshape(values.shape))
