"""What a set of logs holds, and where it is too thin, in words."""

import re
from collections import Counter

import numpy as np

from rl.data.actions import Actions
from rl.data.observations import Part
from rl.data.transitions import Transitions
from rl.data.words import folded, listed
from rl.envs.base import LoggedData
from rl.types import Array

BARELY_ROWS, BARELY_SHARE = 30, 0.01  # the share is of an even split among the actions
FEW_EPISODES = 200
MAX_LISTED = 30
PROPENSITIES = {
    None: "; their propensities will be estimated",
    "logged": ", with logged propensities",
    "randomised": ", drawn at random",
}


def overview(logs: LoggedData) -> str:
    batch = logs.batch
    task, lengths = batch.task, np.bincount(batch.episode)
    counts, thin = _action_counts(batch)
    lines = [
        f"episodes      {batch.episodes:,}, of {lengths.min()} to {lengths.max()} steps; "
        f"{np.count_nonzero(batch.last & ~batch.ended):,} are cut, not ended",
        f"steps         {len(batch):,}; the horizon is {task.horizon}",
        f"observations  {listed(map(_described, task.layout.parts), MAX_LISTED)}",
        f"reward        {signal_ranges(batch, batch.reward)}",
        *(
            f"{name:<13} {signal_ranges(batch, cost)}"
            for name, cost in zip(task.cost_names, batch.cost.T, strict=True)
        ),
        f"actions       {_continuous(task.actions) or len(counts)}"
        + (
            ", whose outcomes are all known"
            if task.outcome_keys
            else PROPENSITIES[task.propensities] * (task.one_step and not task.actions.continuous)
        ),
    ]
    lines += [f"{name:<13} {text}" for name, text in _special_columns(batch).items() if text]
    counts = counts[:0] if task.outcome_keys else counts
    shown = np.sort(np.argsort(counts, kind="stable")[:MAX_LISTED]).tolist()
    width = max((len(task.actions.label(a)) for a in shown), default=0)
    lines += [
        f"  {task.actions.label(a):<{width}}  {counts[a]:>11,} steps  {counts[a] / len(batch):6.1%}"
        + "  barely covered" * bool(thin[a])
        for a in shown
    ]
    lines += ["  … and others, which are more common"] * (len(counts) > MAX_LISTED)
    lines += [f"note: {note}" for note in logs.notes]
    return "\n".join(
        lines + [f"warning: {text}" for text in (*logs.warnings, *coverage_warnings(batch))]
    )


def _special_columns(batch: Transitions) -> dict[str, str]:
    task, weight = batch.task, batch.weight
    limited = enumerate(zip(task.eligibility, batch.allowed.mean(axis=0), strict=False))
    return {
        "dose": "an amount, taken at these levels" * task.is_dose,
        "weights": ""
        if weight is None
        else f"{task.weight_key}, {weight.min():g} to {weight.max():g}",
        "adjusted for": listed(task.adjustment.names),
        "allowed": listed(
            f"{task.actions.label(a)} in {share:.0%} of rows"
            for a, (column, share) in limited
            if column
        ),
    }


def coverage_warnings(batch: Transitions) -> list[str]:
    task, (counts, thin), found = batch.task, _action_counts(batch), []
    if task.max_cost is None and not batch.cost.any():
        found.append(
            "No logged step has a cost: the logs never visit anything risky. They cannot say what "
            "a larger budget would buy, so no reward is promised for one."
        )
    if batch.episodes < FEW_EPISODES:
        found.append(f"With only {batch.episodes} episodes, coverage is too thin to say much.")
    if thin.any():
        names = (
            f"{task.actions.label(a)} ({counts[a]} steps)" for a in np.flatnonzero(thin).tolist()
        )
        found.append(f"These actions are barely covered, so cannot be judged: {listed(names)}.")
    if not task.is_dose and (skipped := _skipped_numbers(task.actions.values)):
        found.append(f"The logs never take action {listed(skipped)}, so the policy never will.")
    for labels in task.actions.values, *(part.labels for part in task.layout.parts):
        if twins := _near_twins(labels):
            found.append(f"These count as different names, but may be one: {listed(twins)}.")
    return found


def _action_counts(batch: Transitions) -> tuple[Array, Array]:
    if batch.task.actions.continuous:
        return np.zeros(0, int), np.zeros(0, bool)
    counts = np.bincount(batch.action, minlength=len(batch.task.actions))
    return counts, counts < max(BARELY_ROWS, BARELY_SHARE * len(batch) / len(counts))


def _continuous(actions: Actions) -> str:
    ranges = (
        f"{low:.4g} to {high:.4g}" for low, high in zip(actions.low, actions.high, strict=True)
    )
    return f"continuous: {listed(ranges)}" if actions.continuous else ""


def _skipped_numbers(values: tuple[int | float | str, ...]) -> list[int]:
    """The gaps in actions that are nearly a count from 0 or 1."""
    numbers = [value for value in values if isinstance(value, int)]
    if not numbers or min(numbers) not in (0, 1) or max(numbers) >= 1.5 * len(numbers):
        return []
    return sorted(set(range(min(numbers), max(numbers))) - set(numbers))


def _near_twins(labels: tuple[int | float | str, ...]) -> list[str]:
    """Names that differ only in punctuation."""
    bare = {
        name: re.sub(r"[\s._,;:'\"]", "", folded(name)) for name in labels if isinstance(name, str)
    }
    counts = Counter(bare.values())
    return [repr(name) for name, letters in bare.items() if counts[letters] > 1]


def _described(part: Part) -> str:
    name = ".".join(map(str, part.path)) or "observation"
    if part.labels:
        return f"{name} ({listed((w or 'missing' for w in part.labels), 5).replace(', ', ' | ')})"
    if part.kind == "words":
        return f"{name} (text, with {len(part.vocabulary):,} words)"
    if traits := ["dates"] * bool(part.dates) + ["with gaps"] * part.has_gaps:
        return f"{name} ({' '.join(traits)})"
    return f"{name} {list(part.shape)}" if part.shape else name


def signal_ranges(batch: Transitions, signal: Array) -> str:
    """Those of a reward or a cost, by step and by episode."""
    totals = batch.totals(signal)
    return (
        f"{signal.min():.6g} to {signal.max():.6g} a step; "
        f"{totals.min():.6g} to {totals.max():.6g} an episode, with a mean of {totals.mean():.6g}"
    )
