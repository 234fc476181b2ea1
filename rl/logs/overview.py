"""What a set of logs holds, and where it is too thin, in words."""

import re
from collections import Counter

import numpy as np

from rl.data.observations import Part
from rl.data.transitions import Transitions
from rl.data.words import folded, listed
from rl.envs.base import LoggedData
from rl.logs.settings import NEXT
from rl.types import Array

BARELY_ROWS, BARELY_SHARE = 30, 0.01  # the share is of an even split among the actions
FEW_EPISODES = 200
MAX_LISTED = 30
ROWS_CHECKED = 20_000
PROPENSITY_NAMES = (
    r"propensit|^p_?scores?$|(action|logging|behaviou?r).?(log_?)?prob|^(log_?)?prob$"
)
OUTCOME_NAMES = {"done", "dones", "ended", "terminal", "terminals", "timeout", "timeouts", "return"}


def overview(logs: LoggedData) -> str:
    batch = logs.batch
    task, lengths = batch.task, np.bincount(batch.episode)
    counts, thin = _action_counts(batch)
    lines = [
        f"episodes      {batch.episodes:,}, of {lengths.min()} to {lengths.max()} steps; "
        f"{np.count_nonzero(batch.last & ~batch.ended):,} are cut, not ended",
        f"steps         {len(batch):,}; the horizon is {task.horizon}",
        f"observations  {listed(map(_described, task.layout.parts), MAX_LISTED)}",
        f"reward        {_ranges(batch, batch.reward)}",
        f"cost          {_ranges(batch, batch.cost)}",
        f"actions       {len(counts)}",
    ]
    shown = np.sort(np.argsort(counts, kind="stable")[:MAX_LISTED]).tolist()
    width = max(len(task.actions.label(a)) for a in shown)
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
    if skipped := _skipped_numbers(task.actions.values):
        found.append(f"The logs never take action {listed(skipped)}, so the policy never will.")
    for labels in task.actions.values, *(part.labels for part in task.layout.parts):
        if twins := _near_twins(labels):
            found.append(f"These count as different names, but may be one: {listed(twins)}.")
    known = {folded(name) for name in task.layout.names}
    if late := [
        name
        for name in task.layout.names
        if folded(name) in OUTCOME_NAMES or folded(name) in {NEXT + other for other in known}
    ]:
        found.append(
            f"These columns count as observations, but look like outcomes: {listed(late)}. A "
            "policy must not see what follows its decision. List the others in env.observations, "
            "or name an end flag with env.terminated_key."
        )
    if telling := _giving_the_action_away(batch):
        found.append(
            f"These columns count as observations, but give the logged action away: "
            f"{listed(telling)}. If one was recorded with the decision, as a propensity is, leave "
            "it out. If the decision followed from it, the logs cannot show what another would do."
        )
    return found


def _giving_the_action_away(batch: Transitions) -> list[str]:
    """Columns named like a propensity, and those from which alone the action can be told."""
    rows, layout = batch.take(np.s_[:: -(-len(batch) // ROWS_CHECKED)]), batch.task.layout
    guessing = 1 - np.bincount(rows.action).max() / len(rows)
    found = []
    for part, values in layout.split(rows.observation).items() if layout.names else ():
        # A row's action is predicted by that of its neighbour in the column's order.
        order = np.lexsort((np.random.default_rng(0).random(len(rows)), values))
        wrong = np.count_nonzero(np.diff(rows.action[order])) - len(set(rows.action.tolist())) + 1
        told = guessing * len(rows) >= BARELY_ROWS and wrong < 0.05 * guessing * len(rows)
        if told or re.search(PROPENSITY_NAMES, folded(part.path[0])):
            found.append(str(part.path[0]))
    return found


def _action_counts(batch: Transitions) -> tuple[Array, Array]:
    counts = np.bincount(batch.action, minlength=len(batch.task.actions))
    return counts, counts < max(BARELY_ROWS, BARELY_SHARE * len(batch) / len(counts))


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
        return f"{name} ({listed(part.labels, 5).replace(', ', ' | ')})"
    return f"{name} {list(part.shape)}" if part.shape else name


def _ranges(batch: Transitions, signal: Array) -> str:
    totals = batch.totals(signal)
    return (
        f"{signal.min():.6g} to {signal.max():.6g} a step; "
        f"{totals.min():.6g} to {totals.max():.6g} an episode, with a mean of {totals.mean():.6g}"
    )
