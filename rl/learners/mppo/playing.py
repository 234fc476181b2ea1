"""How `mppo` plays a round of episodes, and what it sees of them under any limit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rl.data.task import Task
from rl.data.transitions import Transitions, concatenate
from rl.envs.base import Simulator
from rl.errors import InputError
from rl.families.base import Family
from rl.families.limited import LimitedFamily
from rl.families.on_policy import OnPolicyFamily, best_actions
from rl.families.totals import Levels, layout_with_total, totals_before, under_limit, with_total
from rl.learners.limits import prices_for_a_cap
from rl.learners.mppo.imitation import outputs_for
from rl.learners.online.agent import OnlineProblem
from rl.models.features import Features
from rl.models.network import Network
from rl.ops.seeds import derive
from rl.rollouts.players import FamilyPlayer, Observer, Player, at_random
from rl.rollouts.runner import Runner
from rl.types import Array


@dataclass(frozen=True)
class View:
    """The task as the networks see it. Under a limit, the cost so far joins the observation."""

    problem: OnlineProblem
    levels: Levels | None

    @classmethod
    def of(cls, problem: OnlineProblem, batch: Transitions) -> "View":
        limited = problem.risk.limit is not None
        # Random actions may never show the small costs that a trained policy has.
        known = np.array(batch.task.prices) if batch.task.prices else batch.cost
        return cls(problem, Levels.of(problem.risk, known) if limited else None)

    @classmethod
    def load(cls, problem: OnlineProblem, arrays: Mapping[str, Array]) -> "View":
        if (problem.risk.limit is None) == ("levels" in arrays):
            raise InputError("learner.start_from needs a run that also has, or lacks, risk.limit.")
        return cls(problem, Levels(problem.risk, arrays["levels"]) if "levels" in arrays else None)

    def arrays(self) -> dict[str, Array]:
        return {"levels": self.levels.totals} if self.levels else {}

    @cached_property
    def task(self) -> Task:
        task = self.problem.simulator.task.under(self.problem.risk)
        return replace(task, layout=layout_with_total(task.layout)) if self.levels else task

    @property
    def discounts(self) -> list[float]:
        """The user's, for the reward, each cost, and under a limit the cost beyond it."""
        costs = self.task.cost_count + bool(self.levels)
        return [self.problem.gamma, *[self.problem.gamma_c] * costs]

    @property
    def plain(self) -> Array:
        """The signals whose totals the policy predicts."""
        return np.arange(1 + self.task.cost_count)

    def cost(self, batch: Transitions) -> Array:
        return under_limit(self.task, batch).cost

    def has_passed(self, batch: Transitions) -> Array:
        if not self.levels:
            return np.zeros(len(batch), bool)
        return totals_before(batch)[:, 0] > self.levels.risk.threshold

    def seen(self, batch: Transitions) -> Transitions:
        if not self.levels:
            return batch
        rows = self._rows(batch.observation, totals_before(batch)[:, 0])
        return replace(under_limit(self.task, batch), observation=rows, next_observation=rows)

    def inputs(
        self, features: Features, rows: Array, step: Array, total: Array, conditions: Array
    ) -> Array:
        if self.levels:  # past the limit there is one policy for all multipliers
            conditions = conditions * (total <= self.levels.risk.threshold)[:, None]
        return np.hstack([features(self._rows(rows, total), step), conditions], dtype=np.float32)

    def wrapped(self, within: OnPolicyFamily) -> Family:
        if not self.levels:
            return within
        plain = self.problem.simulator.task
        safest = within.with_fixed_input(plain, plain.layout.measured, self.levels.inputs[-1])
        only = {name: getattr(safest, name)[:1] for name in ("multipliers", "scales")}
        safest = replace(safest, conditions=0 * safest.conditions[:1], **only)
        prices = prices_for_a_cap(plain, self.levels.risk)
        return LimitedFamily(
            plain.under(self.levels.risk), within, safest, self.levels.totals, prices
        )

    def _rows(self, rows: Array, total: Array) -> Array:
        if not self.levels:
            return rows
        seen = self.levels.inputs[self.levels.position(total).round().astype(int)]
        return with_total(self.problem.simulator.task.layout, rows, seen)


class Actor(NamedTuple):
    view: View
    features: Features
    network: Network
    deviation: Array  # of each amount


class Round(NamedTuple):
    """Episodes, with a row for each step."""

    batch: Transitions
    inputs: Array
    following: Array  # the inputs after the step
    outputs: Array  # the actor's, with the noise that chose the action
    is_lesson: bool  # `outputs` then stand for what the rule would do


class Lesson(NamedTuple):
    rule: Family
    settings: Array  # for each episode
    share: float  # of the steps, at which the rule's action is the one that is played


class _Sampler(Player):
    """A player that draws its actions, and keeps what it drew."""

    def __init__(self, actor: Actor, conditions: Array, lesson: Lesson | None) -> None:
        self._actor, self._conditions, self._lesson = actor, conditions, lesson
        self._running, self._total = np.arange(len(conditions)), np.zeros(len(conditions))
        self._drawn: list[tuple[Array, Array]] = []

    def begin(self, episodes: int, rng: np.random.Generator) -> "_Sampler":
        self._rng, lesson = rng, self._lesson
        self._teacher = lesson and FamilyPlayer(lesson.rule, rng, lesson.settings)
        return self

    def watch(self, observer: Observer) -> None:
        if self._teacher:
            self._teacher.watch(observer)

    def choose(self, rows: Array, allowed: Array) -> Array:
        (view, features, network, deviation), step = (
            self._actor,
            np.full(len(rows), len(self._drawn)),
        )
        outputs = network(view.inputs(features, rows, step, self._total, self._conditions))
        amounts, logits = outputs[:, : len(deviation)], outputs[:, len(deviation) :]
        amounts += deviation * self._rng.standard_normal(amounts.shape)
        logits += self._rng.gumbel(size=logits.shape)
        actions = best_actions(view.task.actions, outputs, allowed)
        if self._lesson and self._teacher:
            outputs = outputs_for(view.task.actions, theirs := self._teacher.choose(rows, allowed))
            follows = self._rng.random(len(rows)) < self._lesson.share
            actions[follows] = theirs[follows]
        self._drawn.append((self._running, outputs))
        return actions

    def keep(self, running: Array, cost: Array) -> None:
        self._running, self._conditions = self._running[running], self._conditions[running]
        self._total = (self._total + cost[:, 0])[running]
        if self._teacher:
            self._teacher.keep(running, cost)

    def outputs(self) -> Array:
        episode, outputs = map(np.concatenate, zip(*self._drawn, strict=True))
        return outputs[np.argsort(episode, kind="stable")]


def _groups(simulator: Simulator, episodes: int) -> list[Array]:
    return np.array_split(np.arange(episodes), -(-episodes // simulator.capacity))


def random_round(simulator: Simulator, episodes: int, seed: int) -> Transitions:
    strategy, groups = at_random(simulator.task.actions), enumerate(_groups(simulator, episodes))
    return concatenate(
        [Runner.on(simulator).play_batch(strategy, len(at), derive(seed, i)) for i, at in groups]
    )


def play_round(
    simulator: Simulator, actor: Actor, conditions: Array, seed: int, lesson: Lesson | None
) -> Round:
    """An episode under each row of `conditions`."""
    batches, outputs = [], []
    for i, at in enumerate(_groups(simulator, len(conditions))):
        own = lesson and lesson._replace(settings=lesson.settings[at])
        sampler = _Sampler(actor, conditions[at], own)
        batches.append(Runner.on(simulator).play_batch(sampler.begin, len(at), derive(seed, i)))
        outputs.append(sampler.outputs())
    batch = concatenate(batches)
    before = totals_before(batch)[:, 0] if actor.view.levels else np.zeros(len(batch))
    inputs, following = (
        actor.view.inputs(actor.features, *each, conditions[batch.episode])
        for each in (
            (batch.observation, batch.step, before),
            (batch.next_observation, batch.step + 1, before + batch.cost[:, 0]),
        )
    )
    return Round(batch, inputs, following, np.concatenate(outputs), bool(lesson))
