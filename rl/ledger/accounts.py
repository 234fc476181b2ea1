"""A ledger's running sums, and its record of one episode. Both are stored as JSON."""

import json
from dataclasses import dataclass, field
from typing import Any

from rl.ledger.alarm import Gambler
from rl.ledger.arrivals import Arrivals

MEMORY_SHARE, LEAST_MEMORY = 1 / 6, 50  # of the period's episodes, which a ratio looks back on


@dataclass
class Account:
    """The sums of one cost."""

    spent: float = 0.0  # recorded, or charged at a known price
    charged: float = 0.0  # the part of that in episodes that are still open
    reserved: float = 0.0  # held back for those, where the total is a promise
    largest: float = 0.0  # of one episode


@dataclass
class Record(Gambler):
    """How one policy's real costs compare with what its certificate expects, for one cost."""

    pending: float = 0.0  # what it expects of the open episodes
    real: float = 0.0  # this and the next two are sums in which earlier episodes fade
    expected: float = 0.0
    squares: float = 0.0  # of the real costs about the ratio's prediction

    def dispersion(self, largest: float) -> float:
        """The variance for each unit of mean cost, as if the largest had come once more."""
        return (self.squares + largest**2) / (max(self.real, 0) + largest) if largest else 0.0

    def ratio(self, largest: float) -> float:
        """Real costs over expected ones. It stays near 1 until a few costs have come."""
        prior = 2 * self.dispersion(largest) or self.expected
        return (max(self.real, 0) + prior) / (self.expected + prior) if prior else 1.0

    def learn(self, cost: float, expected: float, largest: float, episodes: float) -> None:
        kept = 1 - 1 / max(LEAST_MEMORY, MEMORY_SHARE * episodes)
        self.squares = kept * self.squares + (cost - self.ratio(largest) * expected) ** 2
        self.real, self.expected = kept * self.real + cost, kept * self.expected + expected


@dataclass
class Episode:
    policy: str  # its fingerprint
    budget: list[float]
    expected: list[float]
    reserved: list[float]
    seed: list[int]
    explore: float = 0.0  # the probability that it takes some action at random
    sits_out: bool = False  # it takes the free action throughout
    is_tested: bool = False  # the certificate covers it, so the alarm may count it
    is_priced: bool = False  # each action is charged as it is taken
    is_open: bool = True
    steps: int = 0
    counted: list[float] = field(default_factory=list)  # what `spent` holds of it


@dataclass
class Accounts:
    by_cost: list[Account]
    records: dict[str, list[Record]]  # by policy, and then by cost
    token: int  # in each id, so that an id from another ledger is unknown here
    policy: str = ""  # the one that started the latest episode
    started: int = 0
    open: int = 0
    usual: float = 0.0  # about how many episodes the period has
    prices_hold: bool = True  # no action has cost more than its known price
    alarms: dict[str, str] = field(default_factory=dict)  # by policy
    arrivals: Arrivals | None = None

    def begin(self, episode: Episode) -> None:
        self.started, self.open, self.policy = self.started + 1, self.open + 1, episode.policy
        for i, (account, record) in enumerate(self._pairs(episode)):
            account.reserved += episode.reserved[i]
            record.pending += episode.expected[i]

    def charge(self, episode: Episode, price: float, released: float) -> None:
        """An action at a known price, which is always of one cost."""
        (account,), released = self.by_cost, min(released, episode.reserved[0])
        account.spent, account.charged = account.spent + price, account.charged + price
        account.reserved -= released
        episode.counted[0], episode.reserved[0] = (
            episode.counted[0] + price,
            episode.reserved[0] - released,
        )

    def settle(self, episode: Episode, costs: list[float], tested: list[float] | None) -> None:
        """An episode's whole costs, or a correction of them. The alarm's test takes `tested`."""
        for i, (account, record) in enumerate(self._pairs(episode)):
            change = costs[i] - episode.counted[i]
            account.spent += change
            if episode.is_open:
                account.charged -= episode.counted[i]
                account.reserved -= episode.reserved[i]
                record.pending -= episode.expected[i]
                if episode.is_tested and tested:
                    self._test(episode, account, record, tested[i], episode.budget[i])
                record.learn(costs[i], episode.expected[i], account.largest, self.usual)
            else:
                record.real += change
            account.largest = max(account.largest, costs[i])
        self.open -= episode.is_open
        episode.counted, episode.is_open = list(costs), False
        if not self.open:  # what is left of these sums is rounding
            for account in self.by_cost:
                account.charged = account.reserved = 0.0
            for record in (record for own in self.records.values() for record in own):
                record.pending = 0.0

    def _test(
        self, episode: Episode, account: Account, record: Record, cost: float, bound: float
    ) -> None:
        size = record.dispersion(account.largest) + bound
        if size > 0:
            record.bet(cost, bound, size, self.usual)
        if record.has_won(len(self.by_cost)) or (cost > 0 >= bound):
            self.sound(episode, "Real costs are higher than the certificate allows.")

    def sound(self, episode: Episode, reason: str) -> None:
        if reason not in (earlier := self.alarms.get(episode.policy, "")):
            text = f"{reason} That showed after {self.started:,} episodes. {earlier}"
            self.alarms[episode.policy] = text.strip()

    def _pairs(self, episode: Episode) -> list[tuple[Account, Record]]:
        return list(zip(self.by_cost, self.records[episode.policy], strict=True))

    @classmethod
    def from_text(cls, text: str) -> "Accounts":
        found = cls(**(plain := json.loads(text)))
        found.by_cost = [Account(**each) for each in plain["by_cost"]]
        found.records = {k: [Record(**r) for r in own] for k, own in plain["records"].items()}
        found.arrivals = plain["arrivals"] and Arrivals(**plain["arrivals"])
        return found


as_text: Any = json.JSONEncoder(separators=(",", ":"), default=vars, check_circular=False).encode
