"""Comparing fits with the expected table, task by task and pooled over the tasks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

# A loss is counted in standard errors. Were the errors normal, with the spreads that are assumed,
# chance would pass one of these limits in about 1 run of 100.
TASK_LIMIT = 4.0
POOLED_LIMIT = 3.0
ALL_TASKS = "all tasks"


@dataclass(frozen=True)
class Metric:
    """One column of the raw rows, and what counts as a loss in it.

    A few fits can agree by luck, so the standard deviation of one fit is taken to be at least
    `floor`, or the task's entry in `floors`. A `relative` floor is a share of the expected value.
    """

    name: str
    more_is_better: bool
    floor: float
    floors: Mapping[str, float] = field(default_factory=dict)
    relative: bool = False
    pooled_limit: float = POOLED_LIMIT


# The floors were set by hand, from the spread between seeds here and in docs/results.md.
SCORE_FLOORS = {
    "battery": 0.003,
    "beside_rule": 0.04,
    "campaign": 0.01,
    "continuous": 0.03,
    "corridor_logs": 0.005,
    "lake": 0.03,
    "limit": 0.02,
    "rule": 0.01,
    "slot_filling": 0.006,
    "two_costs": 0.01,
}
SPENT_FLOORS = {
    "beside_rule": 0.02,
    "campaign": 0.02,
    "continuous": 0.2,
    "lake": 0.2,
    "limit": 0.08,
    "rule": 0.025,
    "slot_filling": 0.015,
    "two_costs": 0.015,
}
OVERSPEND_FLOORS = {"continuous": 0.02, "lake": 0.03, "limit": 0.02}  # their costs are rare
CERTIFIED_FLOORS = {"continuous": 0.15, "lake": 0.2, "limit": 0.12}
STEPS_FLOORS = {"slot_filling": 0.18}  # its calibration stops early with some seeds

METRICS = (
    Metric("score", more_is_better=True, floor=0.004, floors=SCORE_FLOORS),
    Metric("spent", more_is_better=True, floor=0.008, floors=SPENT_FLOORS),
    Metric("overspend", more_is_better=False, floor=0.01, floors=OVERSPEND_FLOORS),
    Metric("certified", more_is_better=True, floor=0.08, floors=CERTIFIED_FLOORS),
    Metric("steps", more_is_better=False, floor=0.08, floors=STEPS_FLOORS, relative=True),
    # Another processor moves all the tasks together, so their mean must rise by about a quarter.
    Metric("cpu", more_is_better=False, floor=0.12, relative=True, pooled_limit=6.0),
)


class Comparison(NamedTuple):
    """One metric of one task, or of all. `loss` is in standard errors, and below 0 for a gain."""

    task: str
    metric: str
    loss: float
    limit: float
    found: float = np.nan
    expected: float = np.nan

    @property
    def failed(self) -> bool:
        return not self.loss <= self.limit  # a missing figure fails too


class Judgement(NamedTuple):
    """All the comparisons, and by task what kept one from being made."""

    comparisons: list[Comparison]
    errors: dict[str, str]

    @property
    def losses(self) -> list[Comparison]:
        return [each for each in self.comparisons if each.failed]

    @property
    def passed(self) -> bool:
        return bool(self.comparisons) and not self.errors and not self.losses


def errors_in(rows: pd.DataFrame) -> dict[str, str]:
    """What each task raised, for those with a fit that did."""
    if "error" not in rows:
        return {}
    raised = rows.dropna(subset="error")
    return dict(zip(raised.task, raised.error, strict=True))


def expected_from(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each task: its number of fits, and each metric's mean and standard deviation."""
    by_task = rows.groupby("task")
    table = pd.DataFrame({"fits": by_task.size()})
    for metric in METRICS:
        table[metric.name] = by_task[metric.name].mean()
        table[f"{metric.name}_sd"] = by_task[metric.name].std().fillna(0)
    return table


def _compared(task: str, metric: Metric, values: pd.Series, expected: pd.Series) -> Comparison:
    found = values.mean(skipna=False)
    mean = expected[metric.name]
    floor = metric.floors.get(task, metric.floor)
    if metric.relative:
        floor *= max(mean, 1)
    deviation = max(expected[f"{metric.name}_sd"], floor)
    error = deviation * np.sqrt(1 / len(values) + 1 / expected["fits"])
    loss = mean - found if metric.more_is_better else found - mean
    return Comparison(task, metric.name, loss / error, TASK_LIMIT, found, mean)


def _pooled(metric: Metric, comparisons: list[Comparison]) -> Comparison:
    """The tasks' losses together. Each is clipped, so that one great gain hides no losses."""
    losses = np.clip([each.loss for each in comparisons], -TASK_LIMIT, TASK_LIMIT)
    loss = losses.sum() / np.sqrt(len(losses))
    return Comparison(ALL_TASKS, metric.name, loss, metric.pooled_limit)


def judged(rows: pd.DataFrame, expected: pd.DataFrame) -> Judgement:
    """Judge raw rows, one for each fit, against a table that `expected_from` made."""
    errors = errors_in(rows)
    for task in set(rows.task) - set(expected.index):
        errors.setdefault(task, "the expected table lacks this task, so record it")
    sound = rows[~rows.task.isin(errors)].groupby("task")
    comparisons = []
    for metric in METRICS:
        each = [
            _compared(task, metric, fits[metric.name], expected.loc[task]) for task, fits in sound
        ]
        comparisons += each
        if len(each) > 1:
            comparisons.append(_pooled(metric, each))
    return Judgement(comparisons, errors)
