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
from rl.policy.totals import Levels, with_total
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
        found, times = (
            [],
            [(time, np.flatnonzero(step == time)) for time in np.unique(step).tolist()],
        )
        for knob in knobs:
            point = np.empty(len(rows), int)
            for time, own in times:
                action, head = self._act(rows[own], time, allowed[own], knob[own])
                point[own] = action * self.heads + head
            found.append(Choice(point, point, np.zeros(len(rows))))
        return found

    def _act(self, rows: Array, time: int, allowed: Array, knob: Array) -> tuple[Array, Array]:
        """The actions, and the heads that they lead to."""
        memory, rng = self.family.blank_memory(len(rows)), np.random.default_rng(time)
        action, after = self.family.act(rows, time, allowed, knob, memory, rng)
        if memory.size or not np.isin(after, self.knobs).all():
            raise InputError("A policy with a memory cannot be judged from logs. Use a simulator.")
        return action, (after[:, None] == self.knobs).argmax(axis=1)


@dataclass(frozen=True)
class LimitedChoices(SampledChoices):
    """A family with a limit, seen as one with a head for each of some settings at each total.

    So a logged step stands in for the policy's whatever its own episode had cost by then.
    """

    settings: tuple[int, ...]
    levels: Levels

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.settings) * len(self.levels.inputs))

    def first_knobs(self, settings: Sequence[int]) -> Array:
        return np.array([self.settings.index(k) for k in settings]) * len(self.levels.inputs)

    def after(self, cost: Array) -> tuple[Array, Array]:
        """[steps, heads]: the head that each of these steps leads to, and its derived cost."""
        level = self.knobs % len(self.levels.inputs)
        position, derived = self.levels.after(level, cost[:, None])
        position += np.random.default_rng(0).random((len(cost), 1))  # to round without bias
        return self.knobs - level + position.astype(int), derived

    def _act(self, rows: Array, time: int, allowed: Array, knob: Array) -> tuple[Array, Array]:
        setting, level = np.divmod(knob, len(self.levels.inputs))
        total = np.append(self.levels.totals, np.inf)[level]
        rows, own = with_total(self.family.task.layout, rows, total), self.settings[setting[0]]
        family, knobs = self.family.narrowed(np.full(len(rows), self.family.knobs[own]))
        memory, rng = family.blank_memory(len(rows)), np.random.default_rng(0)
        return family.act(rows, time, allowed, knobs, memory, rng)[0], knob


@dataclass(frozen=True)
class LoggedChoices:
    """Each `Choice` here holds arrays of [states, alternatives]."""

    family: ValueFamily | SampledChoices
    batch: Transitions

    @classmethod
    def of(
        cls, family: Family, batch: Transitions, settings: Sequence[int] = ()
    ) -> "LoggedChoices":
        """It uses the first episodes, as many as it can hold, so their order must be random.

        If only some `settings` will be asked about, it may hold more.
        """
        choosing = with_q_values(family) or SampledChoices(family, fit_features(batch))
        if family.tracks_total and (risk := family.task.risk):
            asked = tuple(settings or range(len(family.knobs)))
            choosing = LimitedChoices(family, choosing.features, asked, Levels.of(risk, batch.cost))
        episodes = batch.episode[min(len(batch), MAX_ROW_HEADS // choosing.heads) - 1] + 1
        return cls(choosing, batch.take(batch.episode < episodes))

    @cached_property
    def first(self) -> Transitions:
        return self.batch.take(self.batch.step == 0)

    def setting_starts(self, settings: Sequence[int]) -> Choice:
        """The first choice in every episode, under each of these knob settings."""
        first, family = self.first, self.family
        if isinstance(family, LimitedChoices):
            knobs = family.first_knobs(settings)
        else:
            knobs = family.knobs[list(settings)]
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
        if isinstance(family, LimitedChoices):
            knobs = family.after(batch.cost)[0]
        else:
            heads = (np.full(len(batch), head) for head in range(family.heads))
            knobs = np.column_stack([family.next_knob(head, batch.step) for head in heads])
        return self._choices(batch.next_observation, batch.step + 1, batch.next_allowed, knobs)

    @property
    def signals(self) -> list[Array]:
        """The reward and each cost, as [rows, 1], or [rows, heads] where they differ by head."""
        if isinstance(self.family, LimitedChoices):
            return [self.batch.reward[:, None], self.family.after(self.batch.cost)[1]]
        return list(self.batch.signals.T[..., None])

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
