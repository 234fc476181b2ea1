"""Several learners' families as one, so that they compete in one calibration."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from rl.data.files import joined, under
from rl.data.task import Task
from rl.families.base import KINDS, Family, Situation, described
from rl.families.outcomes import ModelsOutcomes
from rl.families.predictions import expected_totals
from rl.families.wrappers import Wrapper
from rl.types import Array


@dataclass(frozen=True)
class PooledFamily(Wrapper):
    """A family whose knob runs through each member's settings in turn.

    A member must keep its knob for a whole episode.
    """

    kind = "pool"

    members: dict[str, Family]  # by the learner's name

    @classmethod
    def of(cls, named: Mapping[str, Family]) -> "PooledFamily":
        """The pool of these families, and of the members of any that are pools."""
        members: dict[str, Family] = {}
        for name, family in named.items():
            parts = family.members if isinstance(family, PooledFamily) else {name: family}
            for part_name, part in parts.items():
                is_taken = part_name in members or (part_name != name and part_name in named)
                members[f"{part_name} of {name}" if is_taken else part_name] = part
        first = next(iter(members.values()))
        return cls(first.task, members)

    @cached_property
    def inner(self) -> Sequence[Family]:
        return tuple(self.members.values())

    def with_inner(self, families: Sequence[Family]) -> Self:
        return replace(self, members=dict(zip(self.members, families, strict=True)))

    def inner_knob(self, index: int, knob: Array) -> Array:
        return self.inner[index].knobs.take(knob - self.firsts[index], mode="clip")

    @cached_property
    def firsts(self) -> list[int]:
        """Where each member's settings begin, and then their total."""
        return list(accumulate((len(member.knobs) for member in self.inner), initial=0))

    @property
    def knobs(self) -> Array:
        return np.arange(self.firsts[-1])

    def owner(self, setting: int) -> tuple[str, int]:
        """The name of the member that plays a setting, and the member's number for it."""
        index = bisect_right(self.firsts, setting) - 1
        return list(self.members)[index], setting - self.firsts[index]

    def label(self, setting: int) -> str:
        name, number = self.owner(setting)
        return f"{name}, {self.members[name].label(number)}"

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        action = self.task.actions.blank(len(knob))
        if len(knob) == 1 and not self.memory_columns:  # one episode needs no sorting out
            index = bisect_right(self.firsts, knob.item()) - 1
            action[:], _ = self.inner[index].act(now, self.inner_knob(index, knob), rng)
            return action, knob
        for index, episodes in self._in_play(knob):
            share = self._share(index, now, episodes)
            member_knob = self.inner_knob(index, knob[episodes])
            action[episodes], _ = self.inner[index].act(share, member_knob, rng)
            self._remember(index, now, episodes, share)
        return action, knob

    def actions_at(self, now: Situation, settings: Sequence[int]) -> Array:
        owners = [self.owner(setting) for setting in settings]
        actions: dict[tuple[str, int], Array] = {}
        for name, member in self.members.items():
            numbers = [number for owner, number in owners if owner == name]
            if numbers:
                for number, action in zip(numbers, member.actions_at(now, numbers), strict=True):
                    actions[name, number] = action
        return np.array([actions[owner] for owner in owners])

    def narrowed(self, knob: Array) -> tuple[Family, Array]:
        (index, _), *others = self._in_play(knob)
        if others:
            return self, knob
        return self.inner[index].narrowed(self.inner_knob(index, knob))

    def _in_play(self, knob: Array) -> Iterator[tuple[int, Array]]:
        """The index of each member that plays some of the episodes, and a mask of those."""
        for index, (first, end) in enumerate(pairwise(self.firsts)):
            episodes = (first <= knob) & (knob < end)
            if episodes.any():
                yield index, episodes

    def _expected(self, now: Situation, knob: Array) -> Array:
        totals = np.empty((len(knob), 1 + self.task.cost_count))
        for index, episodes in self._in_play(knob):
            share = self._share(index, now, episodes)
            member_knob = self.inner_knob(index, knob[episodes])
            totals[episodes] = expected_totals(self.inner[index], share, member_knob)
        return totals

    def description(self) -> dict[str, Any]:
        members = [described(member, name=name) for name, member in self.members.items()]
        return {"members": members}

    def arrays(self) -> dict[str, Array]:
        return joined({name: member.arrays() for name, member in self.members.items()})

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        members = {
            about["name"]: KINDS[about["kind"]].load(task, about, under(about["name"], arrays))
            for about in description["members"]
        }
        return cls(task, members)


expected_totals.register(PooledFamily, PooledFamily._expected)


def keeping(family: Family, settings: Iterable[int]) -> tuple[Family, dict[int, int]]:
    """The family less any pooled members that play none of these settings, and their new numbers.

    A single member that is left stands for itself.
    """
    if not isinstance(family, PooledFamily):
        return family, {setting: setting for setting in settings}
    owners = {setting: family.owner(setting) for setting in settings}
    needed = {name for name, _ in owners.values()}
    # `allocate` plans by a model's predictions, whichever member plays.
    members = {
        name: member
        for name, member in family.members.items()
        if name in needed or (family.task.one_step and isinstance(member, ModelsOutcomes))
    }
    pool = PooledFamily(family.task, members)
    firsts = dict(zip(members, pool.firsts, strict=False))
    numbers = {setting: firsts[name] + number for setting, (name, number) in owners.items()}
    kept = pool if len(members) > 1 else pool.inner[0]
    return kept, numbers
