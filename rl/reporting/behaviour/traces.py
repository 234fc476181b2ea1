"""A typical episode of each of the dial's settings, and the user's rule on the same seed."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rl.data.costs import Costs
from rl.data.summaries import Trace
from rl.data.transitions import Transitions
from rl.deploy.policy import Policy
from rl.envs.base import Simulator
from rl.families.base import Family
from rl.families.incumbents import incumbent_setting
from rl.logs.matching import columns_by_name
from rl.rollouts.players import at_setting
from rl.rollouts.runner import Runner
from rl.types import Array

MOST_EPISODES, MOST_STEPS = 5, 1000  # for each setting
MAX_POINTS, MAX_OBSERVED, MAX_AMOUNTS = 150, 4, 3


def traces(
    simulator: Simulator, policy: Policy, rule: Family | None, budgets: list[Costs], seed: int
) -> Iterator[Trace]:
    """For each budget's likeliest setting, the one of a few episodes that is nearest their mean."""
    likeliest = (max(policy.certificate.lottery(b), key=lambda each: each[1])[0] for b in budgets)
    count = int(
        np.clip(
            MOST_STEPS / (simulator.task.horizon or MOST_STEPS),
            1,
            min(MOST_EPISODES, simulator.capacity),
        )
    )

    def played(family: Family, setting: int) -> Transitions:
        return Runner.on(simulator).play_batch(partial(at_setting, family, setting), count, seed)

    as_given = incumbent_setting(rule) if rule else None
    theirs = played(rule, as_given) if rule and as_given is not None else None
    for setting in sorted({m.setting for m in likeliest}):
        batch = played(policy.family, setting)
        totals = batch.totals(batch.signals)
        typical = (np.abs(totals - totals.mean(0)) / totals.std(0).clip(1e-9)).sum(axis=1).argmin()
        both = [each.take(each.episode == typical) for each in (batch, theirs) if each]
        own, *other = _series(both)
        yield Trace(setting, own, other[0] if other else {}, _action_names(batch))


def _series(episodes: list[Transitions]) -> list[dict[str, tuple[float, ...]]]:
    """By title, the same few series of each episode, at the same steps."""
    task, stride = episodes[0].task, -(-max(map(len, episodes)) // MAX_POINTS)
    seen = [
        {} if task.layout.images else columns_by_name(task.layout, e.observation) for e in episodes
    ]
    numeric = [name for name, values in seen[0].items() if values.dtype.kind in "biuf"]
    shown = sorted(numeric, key=lambda name: not np.ptp(seen[0][name]))[:MAX_OBSERVED]
    found = []
    for episode, observed in zip(episodes, seen, strict=True):
        series: dict[str, Array] = {f"observation {name}": observed[name] for name in shown}
        if task.actions.continuous:
            amounts = task.actions.decode(episode.action).reshape(len(episode), -1).T[:MAX_AMOUNTS]
            series |= {
                f"action {i}" if amounts[1:].size else "action": x for i, x in enumerate(amounts)
            }
        else:
            series["action"] = episode.action
        sums = zip(
            (*(task.costs or ["cost"]), "reward"), (*episode.cost.T, episode.reward), strict=True
        )
        series |= {
            f"{name} so far": each.cumsum()
            for name, each in sums
            if name == "reward" or not task.is_free
        }
        at = np.unique(np.append(np.arange(0, len(episode), stride), len(episode) - 1))
        found.append(
            {
                name: tuple(float(f"{x:.5g}") for x in each[at])
                for name, each in ({"step": episode.step} | series).items()
            }
        )
    return found


def _action_names(batch: Transitions) -> dict[int, str]:
    actions = batch.task.actions
    return (
        {} if actions.continuous else {a: actions.label(a) for a in range(min(len(actions), 100))}
    )
