"""Several learners' families as one, so that they compete in one calibration."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from rl.data.files import joined, under
from rl.data.task import Task
from rl.families.base import KINDS, Family, Outcomes, Situation
from rl.models.network import Network
from rl.types import Array


@dataclass(frozen=True)
class PooledFamily(Family):
    """A family whose knob runs through each member's settings in turn.

    A member must keep its knob for a whole episode, and only a rule may have a memory.
    """

    kind = "pool"

    members: dict[str, Family]  # by the learner's name

    @classmethod
    def of(cls, named: Mapping[str, Family]) -> "PooledFamily":
        """The pool of these families, and of the members of any that are pools."""
        members: dict[str, Family] = {}
        for name, each in named.items():
            members |= each.members if isinstance(each, PooledFamily) else {name: each}
        return cls(next(iter(members.values())).task, members)

    @cached_property
    def firsts(self) -> list[int]:
        """Where each member's settings begin, and then their total."""
        return np.cumsum([0, *(len(each.knobs) for each in self.members.values())]).tolist()

    @property
    def knobs(self) -> Array:
        return np.arange(self.firsts[-1])

    @property
    def predicts_cost(self) -> bool:
        return any(each.predicts_cost for each in self.members.values())

    @property
    def tracks_total(self) -> bool:
        return any(each.tracks_total for each in self.members.values())

    @property
    def rule_name(self) -> str | None:
        return self._rule[0].rule_name

    @cached_property
    def _rule(self) -> tuple[Family, int]:
        """The member that is a rule, or else the first, and where its settings begin."""
        return max(zip(self.parts, self.firsts, strict=False), key=lambda e: bool(e[0].rule_name))

    @property
    def own_setting(self) -> int | None:
        member, first = self._rule
        return None if member.own_setting is None else first + member.own_setting

    def with_rule(self, rule: Any) -> Family:
        return PooledFamily(self.task, {k: m.with_rule(rule) for k, m in self.members.items()})

    def parameters_of(self, setting: int) -> dict[str, Any] | None:
        name, own = self.owner(setting)
        return self.members[name].parameters_of(own)

    def blank_memory(self, episodes: int) -> Array:
        return self._rule[0].blank_memory(episodes)

    def memory_as_plain(self, memory: Array) -> list[Any]:
        return self._rule[0].memory_as_plain(memory)

    def memory_from_plain(self, plain: list[Any], knob: Array) -> Array:
        return self._rule[0].memory_from_plain(plain, knob - self._rule[1])

    def never_costs(self, setting: int) -> bool:
        name, own = self.owner(setting)
        return self.members[name].never_costs(own)

    def takes_cheapest(self, setting: int) -> bool:
        name, own = self.owner(setting)
        return self.members[name].takes_cheapest(own)

    @property
    def parts(self) -> list[Family]:
        return list(self.members.values())

    def learner_of(self, setting: int) -> str:
        return self.owner(setting)[0]

    def keeping(self, settings: Iterable[int]) -> tuple[Family, dict[int, int]]:
        """The pool without its idle members. A single one that is left stands for itself."""
        owners = {k: self.owner(k) for k in settings}
        needed = {name for name, _ in owners.values()}
        # `allocate` plans by a model's predictions, whichever member plays.
        members = {
            name: member
            for name, member in self.members.items()
            if name in needed or (self.task.one_step and member.has_outcomes)
        }
        pool = PooledFamily(self.task, members)
        firsts = dict(zip(members, pool.firsts, strict=False))
        numbers = {k: firsts[name] + own for k, (name, own) in owners.items()}
        return (pool if len(members) > 1 else pool.parts[0]), numbers

    def actions_at(self, now: Situation, settings: Sequence[int]) -> Array:
        owners, actions = list(map(self.owner, settings)), dict[tuple[str, int], Array]()
        for name, member in self.members.items():
            if own := [each for each in owners if each[0] == name]:
                found = member.actions_at(now, [k for _, k in own])
                actions |= zip(own, found, strict=True)
        return np.array([actions[each] for each in owners])

    def owner(self, setting: int) -> tuple[str, int]:
        """The member's name, and its own number for the setting."""
        index = int(np.searchsorted(self.firsts, setting, "right")) - 1
        return list(self.members)[index], setting - self.firsts[index]

    def label(self, setting: int) -> str:
        name, own = self.owner(setting)
        return f"{name}, {self.members[name].label(own)}"

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        action = self.task.actions.blank(len(knob))
        for member, at, own in self._shares(knob):
            action[at] = member.act(now.take(at), own, rng)[0]
        return action, knob

    def expected(self, now: Situation, knob: Array) -> Array:
        values = np.empty((len(knob), 1 + self.task.cost_count))
        for member, at, own in self._shares(knob):
            values[at] = member.expected(now.take(at), own)
        return values

    @property
    def plans_from_all_rows(self) -> bool:
        return any(each.plans_from_all_rows for each in self.members.values())

    @property
    def has_seen_all_rows(self) -> bool:
        return any(each.has_seen_all_rows for each in self.members.values())

    def outcomes(self, rows: Array) -> Outcomes | None:
        return next(filter(None, (each.outcomes(rows) for each in self.members.values())), None)

    def network(self, setting: int) -> tuple[Network, Callable[[Array, Array], Array]] | None:
        name, own = self.owner(setting)
        return self.members[name].network(own)

    def narrowed(self, knob: Array) -> tuple[Family, Array]:
        (member, _, own), *others = self._shares(knob)
        return (self, knob) if others else member.narrowed(own)

    def _shares(self, knob: Array) -> Iterator[tuple[Family, Array, Array]]:
        """Each member that is in play, which episodes are its own, and their knobs for it."""
        for i, member in enumerate(self.members.values()):
            if (at := (self.firsts[i] <= knob) & (knob < self.firsts[i + 1])).any():
                yield member, at, member.knobs[knob[at] - self.firsts[i]]

    def description(self) -> dict[str, Any]:
        members = self.members.items()
        return {"members": [{"name": n, "kind": m.kind} | m.description() for n, m in members]}

    def arrays(self) -> dict[str, Array]:
        return joined({name: member.arrays() for name, member in self.members.items()})

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        members = {
            about["name"]: KINDS[about["kind"]].load(task, about, under(about["name"], arrays))
            for about in description["members"]
        }
        return cls(task, members)
