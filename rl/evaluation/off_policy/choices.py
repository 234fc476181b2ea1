"""What each of a family's policies would choose in the states that logs visit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.nets.features import Features, blocks, fit_features
from rl.policy.families.base import Family
from rl.policy.families.q_values import Choice, ValueFamily, with_q_values
from rl.policy.players import Strategy
from rl.types import Array

MAX_ROW_HEADS = 2**22  # bounds the memory of an estimate at about 1 GB


@dataclass(frozen=True)
class SampledChoices:
    """A family that has no Q-values, seen as one with a head for each knob setting."""

    family: Family
    features: Features

    @property
    def knobs(self) -> Array:
        return self.family.knobs

    @property
    def heads(self) -> int:
        return len(self.knobs)

    def next_knob(self, head: Array, step: Array | int) -> Array:
        return self.knobs[head]

    def choices(
        self, rows: Array, step: Array, allowed: Array, knobs: Sequence[Array]
    ) -> list[Choice]:
        """One draw of its action stands in for the action's distribution."""
        rng, found = np.random.default_rng(0), []
        for knob in knobs:
            point = np.empty(len(rows), int)
            for time in np.unique(step).tolist():
                own = step == time
                memory = self.family.blank_memory(int(own.sum()))
                action, after = self.family.act(
                    rows[own], time, allowed[own], knob[own], memory, rng
                )
                if memory.size or not np.isin(after, self.knobs).all():
                    raise InputError(
                        "A policy with a memory cannot be judged from logs. Use a simulator."
                    )
                point[own] = action * self.heads + (after[:, None] == self.knobs).argmax(axis=1)
            found.append(Choice(point, point, np.zeros(len(rows))))
        return found


@dataclass(frozen=True)
class LoggedChoices:
    """Each `Choice` here holds arrays of [states, alternatives]."""

    family: ValueFamily | SampledChoices
    batch: Transitions

    @classmethod
    def of(cls, family: Family, batch: Transitions) -> "LoggedChoices":
        """It uses the first episodes, as many as it can hold, so their order must be random."""
        choosing = with_q_values(family) or SampledChoices(family, fit_features(batch))
        episodes = batch.episode[min(len(batch), MAX_ROW_HEADS // choosing.heads) - 1] + 1
        return cls(choosing, batch.take(batch.episode < episodes))

    @cached_property
    def first(self) -> Transitions:
        return self.batch.take(self.batch.step == 0)

    def setting_starts(self, settings: Sequence[int]) -> Choice:
        """The first choice in every episode, under each of these knob settings."""
        first, knobs = self.first, self.family.knobs[list(settings)]
        knobs = np.broadcast_to(knobs, (len(first), len(knobs)))
        return self._choices(first.observation, first.step, first.allowed, knobs)

    def raw_starts(self, budgets: Sequence[float]) -> Choice:
        """The same for a policy that trusts the network's own cost estimate, at each budget."""
        family, first, found = self.family, self.first, []
        assert isinstance(family, ValueFamily)
        q, allowed = family.values_and_mask(first.observation, first.step, first.allowed)
        for budget in budgets:
            *knobs, p_high = family.knobs_within(q, allowed, np.full(len(q), budget))
            low, high = (family.choice(q, allowed, knob) for knob in knobs)
            # A family mixes either two knobs or two points under one knob, and never both.
            found.append(Choice(low.low, high.high, p_high + low.p_high))
        return Choice(*map(np.column_stack, zip(*found, strict=True)))

    @cached_property
    def following(self) -> Choice:
        """What each head goes on to choose at each next state."""
        batch, family = self.batch, self.family
        knobs = [family.next_knob(np.full(len(batch), h), batch.step) for h in range(family.heads)]
        return self._choices(
            batch.next_observation, batch.step + 1, batch.next_allowed, np.column_stack(knobs)
        )

    def _choices(self, rows: Array, step: Array, allowed: Array, knobs: Array) -> Choice:
        kinds = np.int32, np.int32, np.float32
        choices = Choice(*(np.empty(knobs.shape, kind) for kind in kinds))
        for at in blocks(len(rows), 2 * allowed.shape[1] * self.family.heads):
            found = self.family.choices(rows[at], step[at], allowed[at], list(knobs[at].T.copy()))
            for k, choice in enumerate(found):
                for column, values in zip(choices, choice, strict=True):
                    column[at, k] = values
        return choices


def expected(choice: Choice, q: Array) -> Array:
    """[states, alternatives, 2]: each one's (reward, cost), according to `q`."""
    flat, rows = q.reshape(len(q), -1, q.shape[-1]), np.arange(len(q))[:, None]
    low, high = flat[rows, choice.low], flat[rows, choice.high]
    return low + choice.p_high[..., None] * (high - low)


def chosen_in_logged_states(strategy: Strategy, batch: Transitions) -> Array:
    """The action that a player would take in each row, if the episodes went on as logged."""
    player = strategy(batch.episodes, np.random.default_rng(0))
    rows, last, actions = np.flatnonzero(batch.step == 0), batch.last, np.empty_like(batch.action)
    while len(rows):
        actions[rows] = player.choose(batch.observation[rows], batch.allowed[rows])
        player.keep(~last[rows], batch.cost[rows])
        rows = rows[~last[rows]] + 1
    return actions
