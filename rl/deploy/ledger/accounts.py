"""A ledger's sums over its episodes.

Every sum is of whole numbers, and a change to an episode takes out its old posting and adds its
new one. So the accounts equal a replay of the records, in whatever order those came.
"""

import json
from dataclasses import dataclass, field
from math import isqrt
from typing import NamedTuple

from rl.deploy.ledger.amounts import UNITS_IN_ONE, from_units
from rl.deploy.ledger.arrivals import Arrivals
from rl.deploy.ledger.episodes import Episode
from rl.deploy.ledger.postings import Breach, Posting

MOST_COHORTS = 24  # beyond this, neighbours are merged
PRIOR_ACTING = 10  # episodes that are taken to have acted before the first
CONTRADICTIONS = {Breach.PRICE, Breach.BARRED, Breach.FREE_ACTION}

Sums = dict[str, list[int]]  # JSON's keys are text


class CohortSums(NamedTuple):
    """The sums of one cost, over one policy's episodes that started one after another."""

    expected: int  # this and the next three are in units
    doubt: int
    counted: int
    waiting_expected: int
    waiting: int  # episodes that have not acted
    exposed: int  # episodes that could have the cost
    at_risk: int  # those of them whose cost is not known
    # These stand in for the last two, once a price or a free action has proved wrong.
    acted: int
    unrecorded: int


@dataclass
class Account:
    """The sums of one cost, in units."""

    spent: int = 0
    reserved: int = 0
    # For each power of two: a count, a sum and a sum of squares. A maximum could not be undone.
    sizes: Sums = field(default_factory=dict)
    cohorts: dict[str, Sums] = field(default_factory=dict)  # by policy, and then by index

    @property
    def largest(self) -> float:
        """About the most that an episode has cost. It is exact where the dearest are all alike."""
        if not self.sizes:
            return 0.0
        count, total, squares = self.sizes[max(self.sizes, key=int)]
        return from_units(total + 2 * isqrt(count * squares - total**2)) / count


@dataclass
class Accounts:
    by_cost: list[Account]
    token: int  # it seeds the draws of a ledger that was given no seed
    policy: str  # the one that started the latest episode, or else made the ledger
    breaches: dict[str, Sums] = field(default_factory=dict)  # by policy, a count of each kind
    arrivals: Arrivals = field(default_factory=Arrivals)
    started: int = 0
    open: int = 0
    waiting: int = 0  # episodes that have neither acted nor been recorded
    last_acted: int = 0  # the highest number of an episode that has acted
    cohort_size: int = 1
    opened: float | None = None  # when the ledger was made
    changed: float | None = None  # when the latest episode, step or outcome came

    @property
    def policies(self) -> set[str]:
        return set(self.breaches)

    def add_policy(self, policy: str) -> None:
        self.breaches[policy] = {}
        for account in self.by_cost:
            account.cohorts[policy] = {}

    def breached(self, policy: str, kind: Breach) -> int:
        """How many of a policy's episodes have such a breach."""
        return self.breaches.get(policy, {}).get(kind, [0])[0]

    def trusts(self, policy: str) -> bool:
        """Whether no record contradicts a policy's prices or its free actions."""
        return not self.breaches.get(policy, {}).keys() & CONTRADICTIONS

    @property
    def acting_share(self) -> float:
        """Of the episodes that start, those that go on to act."""
        abandoned = max(0, self.waiting - (self.started - self.last_acted))
        return 1 - abandoned / (self.last_acted + PRIOR_ACTING)

    def begin(self, episode: Episode, until: float | None) -> None:
        """Count a new episode, before it is first posted."""
        self.started = episode.number
        self.policy = episode.plan.policy
        self.changed = episode.started
        self.arrivals.note(episode.started, until)
        while self.started > MOST_COHORTS * self.cohort_size:
            self._merge_cohorts()

    def post(self, episode: Episode, posting: Posting, sign: int = 1) -> None:
        """Add an episode to the sums or, with a sign of -1, take it out."""
        plan = episode.plan
        self.open += sign * posting.is_open
        self.waiting += sign * posting.is_waiting
        if episode.steps:
            self.last_acted = max(self.last_acted, episode.number)
        if posting.breach:
            add_to(self.breaches[plan.policy], posting.breach.value, [1], sign)
        place = str((episode.number - 1) // self.cohort_size)
        for index, account in enumerate(self.by_cost):
            counted = posting.counted[index]
            account.spent += sign * counted
            account.reserved += sign * posting.reserved[index]
            if counted > 0:
                add_to(account.sizes, str(counted.bit_length()), [1, counted, counted**2], sign)
            expected = round(plan.expected[index] * UNITS_IN_ONE)
            could_cost = episode.exposed[index] or not (episode.steps or posting.is_waiting)
            cohort = CohortSums(
                expected=expected,
                doubt=round(plan.doubt[index] * UNITS_IN_ONE),
                counted=counted,
                waiting_expected=expected * posting.is_waiting,
                waiting=posting.is_waiting,
                exposed=could_cost or posting.at_risk[index],
                at_risk=posting.at_risk[index],
                acted=not posting.is_waiting,
                unrecorded=posting.is_unrecorded,
            )
            add_to(account.cohorts[plan.policy], place, list(cohort), sign)

    def _merge_cohorts(self) -> None:
        self.cohort_size *= 2
        for account in self.by_cost:
            for policy, cohorts in account.cohorts.items():
                account.cohorts[policy] = {}
                for place, sums in cohorts.items():
                    add_to(account.cohorts[policy], str(int(place) // 2), sums)

    @classmethod
    def from_text(cls, text: str) -> "Accounts":
        fields = json.loads(text)
        fields["by_cost"] = [Account(**each) for each in fields["by_cost"]]
        fields["arrivals"] = Arrivals(**fields["arrivals"])
        return cls(**fields)


def add_to(sums: Sums, key: str, values: list[int], sign: int = 1) -> None:
    """A key whose sums come to nothing is dropped, so that an undone change leaves no trace."""
    before = sums.get(key) or [0] * len(values)
    sums[key] = [old + sign * new for old, new in zip(before, values, strict=True)]
    if not any(sums[key]):
        del sums[key]


def has_open_episodes(cohorts: Sums) -> bool:
    return any(each.unrecorded or each.waiting for each in map(CohortSums._make, cohorts.values()))
