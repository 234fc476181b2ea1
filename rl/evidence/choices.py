"""What each of a family's policies would choose in the states that logs visit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from rl.data.costs import Costs
from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.families.base import Family, Situation
from rl.families.predictions import knob_for
from rl.families.q_values import Choice, ValueFamily, with_q_values
from rl.models.features import Features, blocks, fit_features
from rl.types import Array

MAX_ROW_HEADS = 2**22  # bounds the memory of an estimate at about 1 GB
HAS_MEMORY = (
    "Logs of several steps cannot vouch for a policy or a rule with a memory. Use a simulator."
)


@dataclass(frozen=True)
class LoggedChoices:
    """A family's choices, where a head is a knob that a policy may carry to its next step.

    Each `Choice` here holds arrays of [states, alternatives].
    """

    can_be_refitted: ClassVar[bool] = True  # by fitted-Q evaluation

    family: Family
    batch: Transitions

    def within_memory(self) -> Self:
        """The choices in as many of the first episodes as fit, so their order must be random."""
        batch = self.batch
        episodes = batch.episode[min(len(batch), MAX_ROW_HEADS // self.heads) - 1] + 1
        return replace(self, batch=batch.take(batch.episode < episodes))

    @property
    def critic(self) -> ValueFamily | None:
        """The family's own Q-values, if it offers any. They sharpen an estimate of its choices."""
        return with_q_values(self.family)

    @cached_property
    def features(self) -> Features:
        return self.critic.features if self.critic else fit_features(self.batch)

    @property
    def heads(self) -> int:
        return self.critic.heads if self.critic else len(self.family.knobs)

    @cached_property
    def first(self) -> Transitions:
        return self.batch.take(self.batch.step == 0)

    @property
    def signals(self) -> list[Array]:
        """The reward and each cost, as [rows, 1], or [rows, heads] where they differ by head."""
        return list(self.batch.signals.T[..., None])

    def setting_starts(self, settings: Sequence[int]) -> Choice:
        """The first choice in every episode, under each of these knob settings."""
        return self._starts(np.tile(self._first_knobs(settings), (len(self.first), 1)))

    def raw_starts(self, budgets: Sequence[Costs]) -> Choice:
        """The first choices of the dial that trusts the family's own estimates, at each budget."""
        first, rng = self.first, np.random.default_rng(0)
        now = Situation(first.observation, 0, first.allowed)
        knobs = [knob_for(self.family, now, np.tile(b, (len(first), 1)), rng) for b in budgets]
        return self._starts(np.column_stack(knobs))

    @cached_property
    def following(self) -> Choice:
        """What each head goes on to choose at each next state."""
        batch, knobs = self.batch, self._next_knobs()
        return self._choices(batch.next_observation, batch.step + 1, batch.next_allowed, knobs)

    def _first_knobs(self, settings: Sequence[int]) -> Array:
        return self.family.knobs[list(settings)]

    def _next_knobs(self) -> Array:
        if not (critic := self.critic):
            return np.tile(self.family.knobs, (len(self.batch), 1))
        heads = (np.full(len(self.batch), head) for head in range(self.heads))
        return np.column_stack([critic.next_knob(head, self.batch.step) for head in heads])

    def _starts(self, knobs: Array) -> Choice:
        return self._choices(self.first.observation, self.first.step, self.first.allowed, knobs)

    def _choices(self, rows: Array, step: Array, allowed: Array, knobs: Array) -> Choice:
        choices = Choice(
            *(np.empty(knobs.shape, kind) for kind in (np.int32, np.int32, np.float32))
        )
        choose = self.critic.choices if self.critic else self._sampled
        for at in blocks(len(rows), 2 * allowed.shape[1] * self.heads):
            found = choose(rows[at], step[at], allowed[at], list(knobs[at].T.copy()))
            for k, choice in enumerate(found):
                for column, values in zip(choices, choice, strict=True):
                    column[at, k] = values
        return choices

    def _sampled(
        self, rows: Array, step: Array, allowed: Array, knobs: Sequence[Array]
    ) -> list[Choice]:
        """Choices in which one draw of the action stands in for its distribution."""
        points = np.empty((len(knobs), len(rows)), int)
        for time in np.unique(step).tolist():
            own = np.flatnonzero(step == time)
            for point, knob in zip(points, knobs, strict=True):
                action, head = self._act(Situation(rows[own], time, allowed[own]), knob[own])
                point[own] = action * self.heads + head
        return [Choice(point, point, np.zeros(len(rows))) for point in points]

    def _act(self, now: Situation, knob: Array) -> tuple[Array, Array]:
        """The actions, and the heads that they lead to."""
        action, after = self.family.act(now, knob, np.random.default_rng(now.step))
        if self.family.blank_memory(1).size or not np.isin(after, self.family.knobs).all():
            raise InputError(HAS_MEMORY)
        return action, (after[:, None] == self.family.knobs).argmax(axis=1)
