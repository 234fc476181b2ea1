"""Playing policies in models of the logs, from the logged episodes' own starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from rl.data.costs import Costs
from rl.data.task import Task
from rl.data.transitions import Transitions, concatenate
from rl.errors import InputError
from rl.families.base import Family
from rl.families.totals import totals_before, under_limit
from rl.learners.mbppo.imagination import Imagination
from rl.models.dynamics.history import past_actions
from rl.models.dynamics.steps import StepModel
from rl.ops.seeds import derive, stream
from rl.rollouts.players import FamilyPlayer, Player, with_knobs
from rl.rollouts.runner import Runner, whole
from rl.types import MAX_HORIZON, Array

HAS_MEMORY = (
    "Logs of several steps cannot vouch for a policy or a rule with a memory. Use a simulator."
)
# Set by hand. They bound the time and the memory.
LEAST_EPISODES = 64  # for each policy in each model
STEPS_KEPT = 100_000  # over all policies and models
FLOATS_KEPT = 2**24
FLOATS_PLAYED = 2**26
NEGLIGIBLE_TAIL = 0.002  # of an endless task's discounted total


class Policies(NamedTuple):
    """So many policies, and how to play any of them side by side."""

    number: int
    player: Callable[[Array, np.random.Generator], Player]  # from each episode's policy

    @classmethod
    def at_settings(cls, family: Family, settings: Sequence[int]) -> Self:
        if family.blank_memory(1).size:
            raise InputError(HAS_MEMORY)
        knobs = family.knobs[list(settings)]
        return cls(len(knobs), lambda policy, rng: with_knobs(family, knobs[policy], rng))

    @classmethod
    def on_raw_dial(cls, family: Family, budgets: Sequence[Costs]) -> Self:
        """The dial that trusts the family's own estimates, at each budget."""

        def player(policy: Array, rng: np.random.Generator) -> Player:
            return FamilyPlayer(family, rng, np.empty(len(policy)), np.array(budgets)[policy])

        return cls(len(budgets), player)


class Steps(NamedTuple):
    """A fair sample of imagined steps. Each has a row."""

    policy: Array
    episode: Array  # the logged one that it replays
    step: Array
    observation: Array
    action: Array
    cost_so_far: Array  # the plain one
    signals: Array  # [n, 1 + costs]
    to_come: Array  # likewise, discounted
    past: Array  # see `past_actions`


@dataclass(frozen=True)
class Imagined:
    """What some policies did in some models."""

    totals: Array  # [models, policies, episodes, 1 + costs]
    lengths: Array  # [policies, 1 + costs]: an episode's discounted number of steps
    steps: Steps

    @classmethod
    def of(
        cls,
        policies: Policies,
        task: Task,
        models: Sequence[StepModel],
        logs: Transitions,
        discounts: Array,
        most_steps: int,
        seed: int,
    ) -> Self:
        """Each policy replays the first of the `logs` in each model. `task` is the policies'."""
        horizon = _horizon(task, discounts)
        length = horizon if task.continuing else len(logs) / logs.episodes
        width = task.layout.width + len(task.actions)
        affordable = min(most_steps / len(models) / policies.number, FLOATS_PLAYED / width) / length
        episodes = int(min(logs.episodes, max(LEAST_EPISODES, affordable)))
        replayed = logs.take(logs.episode < episodes)
        kept = min(STEPS_KEPT, FLOATS_KEPT // task.layout.inputs) / len(models) / policies.number
        totals = np.empty((len(models), policies.number, episodes, len(discounts)))
        lengths = np.zeros((policies.number, len(discounts)))
        samples = []
        for k, model in enumerate(models):
            # The noise of a cost matters only under a limit, where it adds to the total so far.
            env = Imagination(model, replayed, 0, is_expected=not task.risk, steps=horizon)
            runner = Runner.on(env.open())
            together = max(1, min(runner.capacity, int(FLOATS_PLAYED / width / length)) // episodes)
            for first in range(0, policies.number, together):
                group = np.arange(first, min(first + together, policies.number))
                strategy = partial(_side_by_side, policies, group)
                own_seed = derive(seed, k, first)
                plain = concatenate(runner.play(strategy, len(group) * episodes, own_seed, whole))
                if task.risk:
                    plain = replace(plain, cost=plain.cost.clip(0))
                batch = under_limit(task, plain)
                to_come = batch.to_come(batch.signals, discounts)
                totals[k, group] = to_come[batch.step == 0].reshape(len(group), episodes, -1)
                policy = group[batch.episode // episodes]
                for i, discount in enumerate(discounts):
                    lengths[:, i] += np.bincount(policy, discount**batch.step, policies.number)
                rows = _sampled(batch, policy, discounts, int(kept) + 1, stream(own_seed, "sample"))
                before = totals_before(plain)[rows] if task.risk else plain.cost[rows, :0]
                seen = batch.step[rows], batch.observation[rows], batch.action[rows], before
                own = policy[rows], batch.episode[rows] % episodes
                brought = batch.signals[rows], to_come[rows], past_actions(batch, logs)[rows]
                samples.append(Steps(*own, *seen, *brought))
        steps = Steps(*map(np.concatenate, zip(*samples, strict=True)))
        # The steps after an endless task was cut are taken to be like those before.
        share = 1 - discounts**horizon if task.continuing else 1
        return cls(totals / share, lengths / share / len(models) / episodes, steps)


def _side_by_side(
    policies: Policies, group: Array, episodes: int, rng: np.random.Generator
) -> Player:
    return policies.player(group.repeat(episodes // len(group)), rng)


def _horizon(task: Task, discounts: Array) -> int:
    """The most steps that an imagined episode takes."""
    if not task.continuing:
        return task.horizon or MAX_HORIZON
    return int(min(MAX_HORIZON, np.ceil(np.log(NEGLIGIBLE_TAIL) / np.log(max(*discounts, 0.5)))))


def _sampled(
    batch: Transitions, policy: Array, discounts: Array, count: int, rng: np.random.Generator
) -> Array:
    """Up to so many rows of each policy. Without a clock, later steps must be drawn less often."""
    odds = discounts.max() ** batch.step if batch.task.continuing else np.ones(len(batch))
    rows = []
    for own in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(policy)) + 1):
        ends = np.cumsum(odds[own])
        size = min(count, len(own))
        if batch.task.continuing:
            rows.append(own[np.searchsorted(ends, rng.random(size) * ends[-1])])
        else:
            rows.append(rng.choice(own, size, replace=False))
    return np.concatenate(rows)
