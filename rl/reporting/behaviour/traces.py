"""A typical episode of each of the dial's settings, and any incumbent's on the same seed."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rl.data.costs import Costs
from rl.data.summaries import Trace
from rl.data.transitions import Transitions
from rl.deploy.policy import Policy
from rl.families.base import Family
from rl.families.incumbents import incumbent_setting
from rl.logs.matching import columns_by_name
from rl.rollouts.players import at_setting
from rl.rollouts.runner import Runner
from rl.types import Array

MOST_EPISODES = 5  # for each setting
MOST_STEPS = 1000  # likewise
MAX_POINTS = 150  # of one series
MAX_OBSERVED = 4  # series of the observation
MAX_AMOUNTS = 3  # series of a continuous action

Series = dict[str, tuple[float, ...]]  # by title


def traces(
    runner: Runner, policy: Policy, incumbent: Family | None, budgets: list[Costs], seed: int
) -> Iterator[Trace]:
    """For each budget's likeliest setting, the one of a few episodes that is nearest their mean."""
    likeliest = (max(policy.certificate.lottery(b), key=lambda each: each[1])[0] for b in budgets)
    affordable = MOST_STEPS / (runner.task.horizon or MOST_STEPS)
    count = int(np.clip(affordable, 1, min(MOST_EPISODES, runner.capacity)))

    def played(family: Family, setting: int) -> Transitions:
        return runner.play_batch(partial(at_setting, family, setting), count, seed)

    as_given = incumbent_setting(incumbent) if incumbent else None
    theirs = played(incumbent, as_given) if incumbent and as_given is not None else None
    for setting in sorted({m.setting for m in likeliest}):
        batch = played(policy.family, setting)
        totals = batch.totals(batch.signals)
        distances = np.abs(totals - totals.mean(0)) / totals.std(0).clip(1e-9)
        typical = distances.sum(axis=1).argmin()
        episodes = [each.take(each.episode == typical) for each in (batch, theirs) if each]
        ours, *others = _series(episodes)
        sums = tuple(_running_sums(episodes[0]))
        yield Trace(setting, ours, others[0] if others else {}, _action_names(batch), sums)


def _series(episodes: list[Transitions]) -> list[Series]:
    """The same few series of each episode, at the same steps."""
    layout = episodes[0].task.layout
    stride = -(-max(map(len, episodes)) // MAX_POINTS)
    seen = [{} if layout.images else columns_by_name(layout, e.observation) for e in episodes]
    numeric = [name for name, values in seen[0].items() if values.dtype.kind in "biuf"]
    shown = sorted(numeric, key=lambda name: not np.ptp(seen[0][name]))[:MAX_OBSERVED]
    found = []
    for episode, observed in zip(episodes, seen, strict=True):
        series = {"step": episode.step} | {f"observation {name}": observed[name] for name in shown}
        series |= _actions(episode) | _running_sums(episode)
        at = np.unique(np.append(np.arange(0, len(episode), stride), len(episode) - 1))
        found.append({title: _rounded(values[at]) for title, values in series.items()})
    return found


def _actions(episode: Transitions) -> dict[str, Array]:
    actions = episode.task.actions
    if not actions.continuous:
        return {"action": episode.action}
    amounts = actions.decode(episode.action).reshape(len(episode), -1).T[:MAX_AMOUNTS]
    if len(amounts) == 1:
        return {"action": amounts[0]}
    return {f"action {i}": values for i, values in enumerate(amounts)}


def _running_sums(episode: Transitions) -> dict[str, Array]:
    task = episode.task
    costs = {} if task.is_free else dict(zip(task.costs or ["cost"], episode.cost.T, strict=True))
    signals = costs | {"reward": episode.reward}
    return {f"{name} so far": values.cumsum() for name, values in signals.items()}


def _rounded(values: Array) -> tuple[float, ...]:
    return tuple(float(f"{value:.5g}") for value in values)


def _action_names(batch: Transitions) -> dict[int, str]:
    actions = batch.task.actions
    return (
        {} if actions.continuous else {a: actions.label(a) for a in range(min(len(actions), 100))}
    )
