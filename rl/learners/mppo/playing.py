"""How `mppo` plays a round of episodes."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rl.data.actions import Actions
from rl.data.transitions import Transitions
from rl.families.base import Family
from rl.families.on_policy import best_actions
from rl.learners.mppo.imitation import outputs_for
from rl.models.features import Features
from rl.models.network import Network
from rl.rollouts.players import FamilyPlayer, Observer, Player, Strategy, at_random
from rl.rollouts.runner import Runner
from rl.types import Array


class Actor(NamedTuple):
    """The stochastic policy that is being trained."""

    actions: Actions
    features: Features
    network: Network
    std: Array  # of each amount

    def inputs(self, rows: Array, step: Array, conditions: Array) -> Array:
        """[n, features + costs], from [n, width] rows, [n] steps and [n, costs] conditions."""
        return np.hstack([self.features(rows, step), conditions], dtype=np.float32)


class Round(NamedTuple):
    """Episodes, with a row for each step."""

    batch: Transitions
    inputs: Array
    final_inputs: Array  # [episodes, inputs]: those after each episode's last step
    means: Array  # the actor's outputs
    outputs: Array  # those with the noise that chose the action
    is_lesson: bool  # `outputs` then stand for what the incumbent would do


class Lesson(NamedTuple):
    """What to imitate in a round."""

    incumbent: Family
    settings: Array  # for each episode
    share: float  # of the steps, at which the incumbent's action is the one that is played


class _Sampler(Player):
    """A player that draws its actions, and keeps what it drew."""

    def __init__(
        self,
        actor: Actor,
        conditions: Array,
        lesson: Lesson | None,
        episodes: int,
        rng: np.random.Generator,
    ) -> None:
        self._actor = actor
        self._conditions = conditions
        self._lesson = lesson
        self._rng = rng
        self._teacher = lesson and FamilyPlayer(lesson.incumbent, rng, lesson.settings)
        self._running = np.arange(episodes)
        self._drawn: list[tuple[Array, ...]] = []  # for each step, its episodes and `notes`

    def watch(self, observer: Observer) -> None:
        if self._teacher:
            self._teacher.watch(observer)

    def choose(self, rows: Array, allowed: Array) -> Array:
        actor = self._actor
        step = np.full(len(rows), len(self._drawn))
        inputs = actor.inputs(rows, step, self._conditions)
        means = actor.network(inputs)
        outputs = means.copy()
        amounts = outputs[:, : len(actor.std)]
        logits = outputs[:, len(actor.std) :]
        if amounts.size:
            amounts += actor.std * self._rng.standard_normal(amounts.shape, np.float32)
        logits -= np.log(self._rng.standard_exponential(logits.shape))  # adds Gumbel noise
        actions = best_actions(actor.actions, outputs, allowed)
        if self._lesson and self._teacher:
            taught = self._teacher.choose(rows, allowed)
            outputs = outputs_for(actor.actions, taught)
            follows = self._rng.random(len(rows)) < self._lesson.share
            actions[follows] = taught[follows]
        self._drawn.append((self._running, inputs, means, outputs))
        return actions

    def keep(self, running: Array, cost: Array) -> None:
        self._running = self._running[running]
        self._conditions = self._conditions[running]
        if self._teacher:
            self._teacher.keep(running, cost)

    def notes(self) -> list[Array]:
        """A round's `inputs`, `means` and `outputs`, in the order of the batch that it played."""
        episode, *columns = map(np.concatenate, zip(*self._drawn, strict=True))
        order = np.argsort(episode, kind="stable")
        return [column.take(order, axis=0) for column in columns]


def random_round(runner: Runner, episodes: int, seed: int) -> Transitions:
    """Episodes of random actions."""
    batch, _ = runner.play_noted(lambda _: at_random(runner.task.actions), episodes, seed)
    return batch


def play_round(
    runner: Runner, actor: Actor, conditions: Array, seed: int, lesson: Lesson | None
) -> Round:
    """An episode under each row of [episodes, costs] conditions."""

    def sampler_for(episodes: slice) -> Strategy:
        their_lesson = lesson and lesson._replace(settings=lesson.settings[episodes])
        return partial(_Sampler, actor, conditions[episodes], their_lesson)

    batch, notes = runner.play_noted(sampler_for, len(conditions), seed)
    inputs, means, outputs = map(np.concatenate, zip(*notes, strict=True))
    last = batch.last
    final_inputs = actor.inputs(batch.next_observation[last], batch.step[last] + 1, conditions)
    return Round(batch, inputs, final_inputs, means, outputs, bool(lesson))
