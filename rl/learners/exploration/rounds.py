"""Collecting data: rounds of ε-greedy play, with a refit on all data so far between rounds."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le
from numpy.random import Generator

from rl.data.actions import random_actions
from rl.data.costs import Maxima, one_for_each
from rl.data.defaults import is_default
from rl.data.transitions import Transitions, concatenate
from rl.deploy.policy import Policy
from rl.deploy.storage import CERTIFICATE, FAMILY, WEIGHTS, policy_folder, read_policy
from rl.errors import InputError
from rl.families.base import Family, Situation
from rl.families.q_values import ValueFamily, with_q_values
from rl.learners.base import BatchLearner
from rl.learners.counting.grouping import clusters_among, grouped, most_cells
from rl.learners.counting.states import States
from rl.learners.declarations import needs_of
from rl.learners.fitted.ftq import Ftq
from rl.learners.fitted.iteration import FittedQ
from rl.learners.fitted.mftq import Mftq
from rl.learners.pacing import Pacer
from rl.learners.problem import Problem
from rl.learners.table import Table
from rl.logs.source import Logs
from rl.models.features import fit_features
from rl.ops.seeds import derive, stream
from rl.progress import Progress
from rl.rollouts.players import (
    FamilyPlayer,
    Player,
    Strategy,
    at_any_setting,
    at_random,
    with_knobs,
    with_noise,
)
from rl.rollouts.runner import Request, Runner, whole
from rl.types import Array, Count, Discount, Probability

log = logging.getLogger(__name__)

# Where observations do not repeat, cells describe a few numbers well and many poorly. These were
# set by hand on the built-in tasks and on noisy grids.
FEW_NUMBERS = 8
NOVELTY_WITH_FEW = 0.5
NOVELTY_WITH_MANY = 0.1
COARSER = 3  # with as many cells as a learner takes, something untried would always lie near
# So much of the last round follows the counts' best plans, which a learner then has to match.
GREEDY_SHARE = 0.4
INCUMBENT_SHARE = 0.15  # of each round, where the user runs something today
LEAST_ROUND = 6  # episodes, under a cap on steps

Shares = list[tuple[float, Strategy]]  # each strategy, after its share of a round's episodes


@dataclass(frozen=True)
class Collect:
    """The settings under `collect.`."""

    episodes: Count = 5000
    exploration: Literal["risk_sensitive", "risk_neutral", "random"] = "risk_sensitive"
    rounds: Annotated[int, Ge(1), Le(1000)] = 10
    final_epsilon: Probability = 0.1  # ε falls geometrically from 1 in the first round to this
    # The share of each later round that seeks out what has seldom been tried. By default it is
    # all where observations repeat or cluster, since counts then know more than a network does.
    novelty: Probability | None = None
    gamma: Discount = 1.0  # the explorer's own, so that a change to `gamma` collects nothing
    gamma_c: Discount = 1.0
    policy: str | None = None  # a saved one plays instead, with ε at `final_epsilon` throughout
    budget: Maxima = None  # for it; by default, drawn for each episode from its whole dial
    logs: str | None = None  # a path to learn from, in place of exploring

    def __post_init__(self) -> None:
        if self.logs and self.policy:
            raise ValueError("give either collect.logs or collect.policy")

    @property
    def refits(self) -> bool:
        return self.exploration != "random" and not (self.policy or self.logs)

    def files(self) -> list[Path]:
        if self.logs:
            return Logs(self.logs).files()
        folder = policy_folder(self.policy) if self.policy else None
        return [folder / name for name in (FAMILY, WEIGHTS, CERTIFICATE)] if folder else []

    def saved_policy(self) -> Policy | None:
        return read_policy(policy_folder(self.policy)) if self.policy else None

    def within(self, episodes: float) -> "Collect":
        """With fewer rounds, where the default ones would have too few of so many episodes."""
        if not is_default(self, "rounds"):
            return self
        return replace(self, rounds=int(np.clip(episodes / LEAST_ROUND, 2, self.rounds)))

    def schedule(self) -> list[tuple[int, float]]:
        """Each round's episodes and ε."""
        rounds = min(self.rounds, self.episodes)
        sizes = np.diff(np.linspace(0, self.episodes, rounds + 1).round().astype(int))
        final = 1.0 if self.exploration == "random" else self.final_epsilon
        return list(zip(sizes.tolist(), (final ** np.linspace(0, 1, rounds)).tolist(), strict=True))


class Explorer(FamilyPlayer):
    """A player at uniformly drawn budgets, which acts at random with probability ε."""

    def __init__(
        self, family: ValueFamily, ends: Array, epsilon: float, episodes: int, rng: Generator
    ) -> None:
        budgets = rng.uniform(ends[0], ends[1], (episodes, ends.shape[1]))
        super().__init__(family, rng, np.empty(episodes), budgets)
        self._family = family
        self._epsilon = epsilon

    def _act(self, now: Situation) -> tuple[Array, Array]:
        drifted = self._family.exploring_knob(self.knob, self.rng.random(len(now.rows)))
        greedy, knob = super()._act(now)
        explores = self.rng.random(len(knob)) < self._epsilon
        actions = np.where(explores, random_actions(now.allowed, self.rng), greedy)
        return actions, np.where(explores, drifted, knob)


def explore(
    settings: Collect,
    learner: BatchLearner | None,
    runner: Runner,
    seed: int,
    done: Sequence[Transitions] = (),
    max_steps: float = inf,
    incumbent: Family | None = None,
    pacer: Pacer | None = None,
) -> Iterator[Transitions]:
    """Yield each round after those already `done`. A round depends only on the ones before it."""
    rounds = list(done)
    horizon = runner.task.horizon or 0
    schedule = settings.within(max_steps / (horizon or 1)).schedule()
    saved = settings.saved_policy()
    actions = runner.task.actions
    if learner and settings.exploration == "risk_neutral":
        learner = _cost_blind(learner)
    if learner and learner.lacks(needs_of(runner.task)):
        learner = Mftq(**_shared_settings(learner))
    planned = min(max_steps, settings.episodes * (horizon or inf))
    limit = (pacer or Pacer()).loop(planned)
    progress = Progress("episodes", settings.episodes)
    progress.skip(sum(batch.episodes for batch in done))

    for i in range(len(rounds), len(schedule)):
        episodes, epsilon = schedule[i]
        played = sum(batch.episodes for batch in rounds)
        steps_taken = sum(map(len, rounds))
        is_cut = (most := limit(steps_taken)) < planned
        steps_left = (most if is_cut else max_steps) - steps_taken
        if steps_left < horizon:
            return
        length = steps_taken / played if played else horizon or 1
        still_wanted = sum(count for count, _ in schedule[i:])
        progress.revise(played + min(still_wanted, steps_left / length))
        log.debug("round %d of %d, epsilon %.3f", i + 1, len(schedule), epsilon)
        shares: Shares = [(1, at_random(actions))]
        if saved:
            on_its_dial = partial(_across_the_dial, saved, settings.budget)
            shares = [(1, with_noise(on_its_dial, actions, settings.final_epsilon))]
        elif learner and epsilon < 1:
            batch = concatenate(rounds)
            discounts = settings.gamma, settings.gamma_c
            problem = Problem(batch, fit_features(batch), derive(seed, "refit", i), *discounts)
            shares = list(_explorers(settings, learner, problem, epsilon, i == len(schedule) - 1))
        if incumbent and not saved:
            as_today = partial(at_any_setting, incumbent)
            noisy = with_noise(as_today, actions, settings.final_epsilon)
            others = [(share * (1 - INCUMBENT_SHARE), strategy) for share, strategy in shares]
            shares = [(INCUMBENT_SHARE, noisy), *others]

        # What a round leaves of its share of the steps goes to the later ones.
        round_steps = steps_left / (len(schedule) - i)
        seeds = [derive(seed, "collect", i, *[k] * k) for k in range(len(shares))]
        requests = list(_requests(shares, seeds, episodes, runner, round_steps, steps_left))
        chunks = [chunk for each in runner.play_all(requests, progress) for chunk in each.digests]
        if not chunks:
            return
        rounds.append(concatenate(chunks))
        yield rounds[-1]


def _requests(
    shares: Shares,
    seeds: list[int],
    episodes: int,
    runner: Runner,
    round_steps: float,
    steps_left: float,
) -> Iterator[Request[Transitions]]:
    """A round's request for each strategy. They play at once, so each gets its steps beforehand."""
    edges = np.cumsum([0, *(share for share, _ in shares)])
    counts = np.diff(np.round(episodes * edges)).astype(int)
    allowances = np.full(len(shares), inf)
    if round_steps < inf and (horizon := runner.task.horizon):
        affordable = runner.evened(int(round_steps / horizon))
        wanted = horizon * np.minimum(counts, np.maximum(1, np.diff(np.round(affordable * edges))))
        allowances = np.diff(np.minimum(np.cumsum([0, *wanted]), steps_left))
    for (_, strategy), count, seed, steps in zip(shares, counts, seeds, allowances, strict=True):
        yield Request(strategy, int(count), seed, whole, float(steps))


def _explorers(
    settings: Collect, learner: BatchLearner, problem: Problem, epsilon: float, last: bool
) -> Iterator[tuple[float, Strategy]]:
    """Each one's share of a round's episodes, and its strategy."""
    batch = problem.batch
    novelty = 1.0 if isinstance(learner, Table) else settings.novelty
    states = None
    if novelty != 0:
        states, usual_novelty = _counted_states(problem)
        novelty = usual_novelty if novelty is None else novelty
    greedy = GREEDY_SHARE if last and novelty >= NOVELTY_WITH_FEW else 0.0
    if novelty < 1:
        if not (family := with_q_values(learner.fit_batch(problem).family)):
            raise InputError("collect.learner must be table, or predict costs as mftq does.")
        explorer = partial(Explorer, family, _budget_range(family, batch), epsilon)
        yield (1 - novelty) * (1 - greedy), explorer
    if states:
        usual = Table(multipliers=(0.0,) if settings.exploration == "risk_neutral" else None)
        table = learner if isinstance(learner, Table) else usual
        # Optimism does the exploring, and many random actions would keep it from far states.
        optimists = partial(at_any_setting, table.explorers(problem, states))
        noisy = with_noise(optimists, batch.task.actions, settings.final_epsilon)
        yield novelty * (1 - greedy), noisy
        if greedy:
            yield greedy, partial(at_any_setting, table.explorers(problem, states, False))


def _counted_states(problem: Problem) -> tuple[States, float]:
    """The states that the optimists count, and the default share of a round that they play."""
    if problem.states:
        return problem.states, 1.0
    batch = problem.batch
    rng = stream(problem.seed, "cells")
    cells = grouped(batch, most_cells(batch, Table.tuning, COARSER), Table.tuning, rng)
    # In the many cells of one blurred state, something untried would hold an optimist for good.
    if clusters := clusters_among(batch, cells, Table.tuning, rng):
        return clusters, 1.0
    has_few_numbers = batch.observation.shape[1] <= FEW_NUMBERS
    return cells, NOVELTY_WITH_FEW if has_few_numbers else NOVELTY_WITH_MANY


def _across_the_dial(policy: Policy, budget: Any, episodes: int, rng: Generator) -> Player:
    """A player at the given budget, or else at budgets drawn evenly over the dial's range."""
    task = policy.family.task
    bounds = np.array([corner.cost_bound for corner in policy.certificate.corners])
    if budget is not None:
        bounds = np.array([one_for_each(budget, task.costs, "collect.budget")])
    budgets = rng.uniform(bounds.min(axis=0), bounds.max(axis=0), (episodes, task.cost_count))
    return with_knobs(policy.family, policy.knobs_for(budgets, rng), rng)


def _cost_blind(learner: BatchLearner) -> BatchLearner:
    if isinstance(learner, Table):
        return replace(learner, multipliers=(0.0,))
    return Ftq(**_shared_settings(learner), multipliers=(0.0,))


def _shared_settings(learner: BatchLearner) -> dict[str, Any]:
    values = vars(learner.with_q_values())
    return {key.name: values[key.name] for key in fields(FittedQ) if key.name in values}


def _budget_range(family: ValueFamily, batch: Transitions) -> Array:
    """A range a little wider than the family expects to spend, so that both ends are played."""
    first = batch.take(np.flatnonzero(batch.step == 0)[:256])
    costs = family.options(family.values(first.observation, first.step), first.allowed)[..., 1:]
    least, most = (each(costs, 1).mean(axis=0).astype(float) for each in (np.nanmin, np.nanmax))
    return np.array([least - 0.1 * (most - least), most + 0.1 * (most - least)])
