"""The record of one episode. Everything else in a ledger follows from these."""

import json
from typing import Any, NamedTuple

from rl.deploy.ledger.outcomes import Signal

as_text: Any = json.JSONEncoder(separators=(",", ":"), default=vars, check_circular=False).encode


class Plan(NamedTuple):
    """What the ledger gave an episode. Each list has an entry for each cost."""

    policy: str  # its fingerprint
    budget: list[float]
    expected: list[float]  # by the certificate
    doubt: list[float]  # the standard error of that
    barred: list[bool]  # it may take only actions that never have this cost
    seed: list[int]
    explore: float = 0.0  # the probability that it takes some action at random
    is_tested: bool = False  # the certificate covers it, so the alarm may count it
    is_priced: bool = False  # each action is charged as it is taken

    def barring(self, costs: list[bool]) -> "Plan":
        """The plan with these costs barred too, and nothing expected of them."""
        if not any(costs):
            return self
        barred = [was or now for was, now in zip(self.barred, costs, strict=True)]

        def unless_barred(values: list[float]) -> list[float]:
            return [0.0 if bar else value for bar, value in zip(barred, values, strict=True)]

        return self._replace(
            barred=barred, expected=unless_barred(self.expected), doubt=unless_barred(self.doubt)
        )


class Episode(NamedTuple):
    id: str
    number: int  # from 1, in the order of starting
    started: float  # in seconds since 1970
    plan: Plan
    exposed: list[bool]  # for each cost, whether it has taken an action that can have it
    steps: int = 0
    charged: int = 0  # the sum of its known prices, in units
    discounted: float = 0.0  # the same, discounted as the certificate's cost is
    # When its latest outcome first came: the time, and how many episodes had started.
    recorded: tuple[float, int] | None = None
    actor: str | None = None  # the state from which its next step is taken
    cost: list[Signal] | None = None
    reward: Signal | None = None

    @classmethod
    def from_row(cls, row: Any) -> "Episode":
        fields = json.loads(row.episode)
        fields["plan"] = Plan(**fields["plan"])
        return cls(
            row.id,
            row.number,
            row.started,
            actor=row.actor,
            cost=row.cost and json.loads(row.cost),
            reward=row.reward and json.loads(row.reward),
            **fields,
        )

    def columns(self) -> dict[str, Any]:
        """Those of its row that can change."""
        fields = {
            "plan": self.plan._asdict(),
            "exposed": self.exposed,
            "steps": self.steps,
            "charged": self.charged,
            "discounted": self.discounted,
            "recorded": self.recorded,
        }
        return {
            "episode": as_text(fields),
            "actor": self.actor,
            "cost": None if self.cost is None else as_text(self.cost),
            "reward": None if self.reward is None else as_text(self.reward),
        }
