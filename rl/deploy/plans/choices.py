"""What each row of a block may get, and what the policy expects that to bring."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rl.data.summaries import PlanPoint
from rl.data.task import Task
from rl.deploy.plans.blocks import Block
from rl.deploy.plans.terms import Terms, loses_at
from rl.errors import InputError
from rl.families.base import Family
from rl.families.outcomes import outcomes_of
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.knapsack import cheapest
from rl.types import Array


class Choices(NamedTuple):
    """The first four are for each unit, which is a row unless several must share one action."""

    values: Array  # [units, actions, 1 + costs], by which the plan chooses
    allowed: Array
    order: Array  # in which they win ties
    group: Array
    unit: Array  # [rows]
    gains: Array  # [rows, actions]: the predicted reward, over that of the cheapest action
    costs: Array  # [rows, actions, costs]

    @property
    def masked(self) -> tuple[Array, Array]:
        """For one cost: the rewards and the costs, with a barred action's at their worst."""
        reward, cost = self.values[..., REWARD], self.values[..., COST]
        return np.where(self.allowed, reward, -np.inf), np.where(self.allowed, cost, np.inf)

    @property
    def least(self) -> Array:
        """[units, costs]: the least of each cost that each may have."""
        costs = self.values[..., COSTS]
        return np.asarray(costs.min(axis=1, where=self.allowed[..., None], initial=np.inf))


def follows_thrift(terms: Terms, curve: Sequence[PlanPoint], has_shared_rows: bool) -> bool:
    """Whether the logs show no spending to pay. Their curve is for rows that each pay in full."""
    is_shared = terms.pay_once and has_shared_rows
    return bool(terms.value and not is_shared and loses_at(terms.value, curve))


def choices_in(
    family: Family, curve: Sequence[PlanPoint], block: Block, terms: Terms, mask: Any
) -> Choices:
    task, count = family.task, len(block)
    # These are read first, in full precision, so that errors name rows.
    eligible = task.allowed_in(block.numbers, block.place)
    prices = task.prices_in(block.numbers, block.place)
    allowed = _allowed_by_mask(task, count, mask) & eligible
    if not allowed.any(axis=1).all():
        raise InputError("The mask allows some row none of the actions that its columns do.")
    rows = block.observed()
    if not (outcomes := outcomes_of(family, rows)):
        raise InputError("This policy has no model of each action's outcome. Use learner=uplift.")
    unit = block.units(task.unit_key) if task.unit_key else None
    has_shared_rows = unit is not None and unit.max() + 1 < count
    values = outcomes.cautious.copy()
    if task.is_priced or task.is_free:
        values[..., COST] = prices
    if unit is not None and terms.pay_once:
        values[..., COSTS] /= np.bincount(unit)[unit, None, None]
    costs = values[..., COSTS]
    in_all = costs @ (1 / np.maximum(np.abs(costs).mean(axis=(0, 1)), 1e-300))
    least = cheapest(values[..., REWARD], np.where(allowed, in_all, np.inf))
    if follows_thrift(terms, curve, has_shared_rows):
        values[..., REWARD] = _rewards_of_thrift(values, allowed)
    elif terms.value:
        values[..., REWARD] -= values[..., COST] / terms.value
    predicted = outcomes.predicted[..., REWARD]
    gains = predicted - predicted[np.arange(count), least, None]
    group = terms.groups.numbered(block) if terms.groups else np.zeros(count, np.int32)
    if unit is None:
        unit = np.arange(count, dtype=np.int32)
    else:
        rows, values = _by_unit(unit, rows), _by_unit(unit, values)
        allowed = _by_unit(unit, ~allowed) == 0
        group = _checked_units(task, block, unit, allowed, group)
    return Choices(values, allowed, _shuffled_by_content(rows), group, unit, gains, costs)


def _checked_units(task: Task, block: Block, unit: Array, allowed: Array, group: Array) -> Array:
    """Each unit's group."""
    own = np.empty(len(allowed), group.dtype)
    own[unit] = group
    if (stuck := ~allowed[unit].any(axis=1)).any():
        raise InputError(
            f"{block.place(int(stuck.argmax()))}: no action is allowed for all the rows with its "
            f"'{task.unit_key}', and they must share one. Allow them one."
        )
    if (split := own[unit] != group).any():
        raise InputError(
            f"{block.place(int(split.argmax()))}: the rows with its '{task.unit_key}' lie in "
            "several groups, and they must share one action. Put them in one group."
        )
    return own


def _by_unit(unit: Array, values: Array) -> Array:
    sums = np.zeros((unit.max() + 1, *values.shape[1:]))
    np.add.at(sums, unit, values)
    return sums


def _allowed_by_mask(task: Task, rows: int, mask: Any) -> Array:
    shape = rows, len(task.actions)
    if mask is None and task.mask_key is None:
        return np.ones(shape, bool)
    if np.shape(mask) != shape or not (allowed := np.array(mask, bool)).any(axis=1).all():
        raise InputError(
            f"A plan needs to know the allowed actions. Give allocate a mask of shape {shape}, "
            "with at least one true entry in each row."
        )
    return allowed


def _rewards_of_thrift(values: Array, allowed: Array) -> Array:
    """Rewards under which no action is worth a higher cost, and equal costs keep their order."""
    reward = values[..., REWARD]
    cost = values[..., COST]
    extra = cost - cost.min(axis=1, where=allowed, initial=np.inf, keepdims=True)
    return np.where(extra > 0, reward.min() - 1 - np.ptp(reward) * len(reward) - extra, reward)


def _shuffled_by_content(rows: Array) -> Array:
    """Ties then favour neither the top of the table nor the column that it is sorted by."""
    odd = np.random.default_rng(0).bit_generator.random_raw(int(rows.shape[1])) | 1
    mixed = rows.astype(np.float32).view(np.uint32).astype(np.uint64) @ odd
    among_equals = np.random.default_rng(0).permutation(len(rows))
    return np.lexsort((among_equals, (mixed ^ (mixed >> 29)) * odd[0]))
