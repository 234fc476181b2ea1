"""A test of whether real costs exceed the certificate's bounds, however often it is read.

A gambler bets on each episode that its cost is above its bound. While the certificate holds, no
such bet gains on average, so the capital ever reaches 1 / level with probability at most `level`
(Ville's inequality). A share of the first capital joins at each episode, so that a late change is
found as fast as an early one. This is the Shiryaev-Roberts procedure. It needs no largest cost.
"""

from dataclasses import dataclass, field

LEVEL = 0.045
BETS = 1.8, 0.7, 0.25  # over the size of a typical cost; they suit large changes and small ones
MAX_STAKE = 0.9
WITHIN_THE_PERIOD = 0.9  # the share of the first capital that joins evenly; the rest is for later


@dataclass
class Gambler:
    capital: list[float] = field(default_factory=lambda: [0.0] * len(BETS))
    unspent: float = 1.0  # of the first capital

    def bet(self, cost: float, bound: float, size: float, episodes: float) -> None:
        """On one more episode, of about so many in the period."""
        joining = min(WITHIN_THE_PERIOD, self.unspent / (1 - WITHIN_THE_PERIOD)) / max(episodes, 10)
        self.unspent -= joining
        most, excess = MAX_STAKE / max(bound, 1e-300), max(cost, 0) - bound
        self.capital = [
            min((own + joining / len(BETS)) * (1 + min(bet / size, most) * excess), 1e100)
            for own, bet in zip(self.capital, BETS, strict=True)
        ]

    def has_won(self, costs: int) -> bool:
        return sum(self.capital) >= costs / LEVEL
