"""What a ledger is to keep. These are fixed when it is made."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from datetime import date, datetime
from math import isfinite
from numbers import Integral, Real
from typing import Any

from rl.data.costs import Costs, shown_names
from rl.data.risk import Risk
from rl.data.task import Task
from rl.deploy.budgets import as_given, one_budget
from rl.errors import InputError

USUAL_RISK = 0.01
LATEST_TIME = 1e11  # in seconds; a clock beyond it counts in something smaller
NEW_TERMS = "A new ledger needs a total, and episodes or until, which is no time that has passed."


@dataclass(frozen=True)
class Terms:
    total: Costs
    episodes: int | None = None
    until: float | None = None  # in seconds since 1970
    hard: bool = False
    risk: float = USUAL_RISK  # of passing the total, where that is no promise
    costs: tuple[str, ...] = ()  # their names, if there are several
    limit: Risk | None = None  # with one, the total is of the cost that it derives

    def shown(self, name: str) -> str:
        value = getattr(self, name)
        if name == "until" and value:
            return shown_time(value)
        return str(as_given(value, self.costs) if name == "total" else value)


def checked_time(clock: Callable[[], float]) -> float:
    now: Any = clock()
    if not (isinstance(now, Real) and 0 <= float(now) < LATEST_TIME):
        raise InputError(f"clock must give seconds since 1970, as time.time does, not {now!r}.")
    return float(now)


def shown_time(seconds: float) -> str:
    """On this machine's clock, with its offset."""
    return datetime.fromtimestamp(seconds).astimezone().isoformat(" ", "seconds")


def asked_for(task: Task, **given: Any) -> dict[str, Any]:
    """The checked terms that a caller gave, and those that follow from the policy's task."""
    found = {name: value for name, value in given.items() if value is not None}
    if "total" in found:
        found["total"] = one_budget(found["total"], task.costs)
        if not all(isfinite(each) and each >= 0 for each in found["total"]):
            raise InputError(f"The total must be finite and at least 0, not {given['total']!r}.")
    if "episodes" in found:
        count = found["episodes"]
        if isinstance(count, bool) or not (
            isinstance(count, Real) and 1 <= float(count) < 1e15 and count == int(float(count))
        ):
            raise InputError(f"episodes must be a whole number of at least 1, not {count!r}.")
        found["episodes"] = int(float(count))
    if "until" in found:
        found["until"] = _seconds(found["until"])
    if {"episodes", "until"} <= found.keys():
        raise InputError("Give either the number of episodes or the time `until`, and not both.")
    if not (isinstance(risk := found.get("risk", USUAL_RISK), Real) and 0 < float(risk) < 0.5):
        raise InputError(f"risk must lie between 0 and 0.5, not {risk!r}.")
    if not isinstance(found.get("hard", False), Integral):
        raise InputError(f"hard must be True or False, not {found['hard']!r}.")
    return found | {"costs": shown_names(task.costs), "limit": task.risk}


def new_terms(asked: dict[str, Any], now: float) -> Terms:
    if "total" not in asked or not ("episodes" in asked or asked.get("until", now) > now):
        raise InputError(NEW_TERMS)
    return Terms(**asked)


def check_agrees(stored: Terms, asked: dict[str, Any], store: str) -> None:
    other = Terms(**vars(stored) | asked)
    for name in (each.name for each in fields(Terms)):
        if getattr(stored, name) != getattr(other, name):
            fix = "Leave its terms out" if name not in ("costs", "limit") else "Use a like policy"
            raise InputError(
                f"The ledger in {store} has {name}={stored.shown(name)}, and not "
                f"{other.shown(name)}. {fix} to go on with it, or give a new ledger another name=."
            )


def _seconds(moment: Any) -> float:
    """A time with no zone is on this machine's clock, and a date is the start of that day."""
    try:
        if isinstance(moment, Real):
            return datetime.fromtimestamp(float(moment)).timestamp()
        return datetime.fromisoformat(
            moment.isoformat() if isinstance(moment, date) else str(moment)
        ).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InputError(
            f"until must be a time, such as '2031-02-01 00:00+01:00', not {moment!r}."
        ) from None
