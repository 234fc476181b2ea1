"""A ledger's status: what has happened, where the period will end, and why."""

from typing import Any

from rl.deploy.budgets import as_given
from rl.deploy.ledger.amounts import from_units
from rl.deploy.ledger.arrivals import DAY, HOUR
from rl.deploy.ledger.journal import Journal
from rl.deploy.ledger.pacing import Pacer
from rl.deploy.ledger.postings import Breach
from rl.deploy.ledger.projection import LEAST_SEEN, Obstacle, Projection, projections
from rl.deploy.ledger.terms import shown_time

LEAST_FOR_A_RATE = 30  # episodes, before their rate is trusted for a message
LEAST_SILENCE = 2 * DAY * HOUR
SILENT_GAPS = 1.5  # a silence is also so many times the longest gap before it
BREACHES = {
    Breach.PRICE: "cost more than the known prices",
    Breach.MAX_COST: "cost more than env.max_cost",
    Breach.BARRED: "had a cost for the action that should be free",
    Breach.ZERO_BOUND: "had a cost where the certificate allows none",
}
OBSTACLES = {
    Obstacle.BOLDEST: "Even the boldest setting spends no more on these episodes.",
    Obstacle.OTHER_COST: "The total of another cost holds the policy back.",
    Obstacle.LARGE_COSTS: "One episode can cost {largest}, so that much is kept in hand.",
    Obstacle.LATE_COSTS: (
        "No cost is on record for {open}, so the rest is held back in case they are dear. "
        "Record each cost as soon as it is known, and a cost of 0 too."
    ),
    Obstacle.HARD_RESERVE: (
        "With hard=True each episode holds env.max_cost from its first action until its cost is "
        "recorded, and {reserved} is held now. Record each cost, and a cost of 0 too."
    ),
    Obstacle.NOT_ACTED: "That leaves out {waiting} with no action so far.",
    Obstacle.RELEASED_LATE: (
        "The rest was kept for costs or episodes that did not come, and was freed too late to use."
    ),
}


def status_of(journal: Journal, now: float) -> dict[str, Any]:
    accounts = journal.accounts
    terms = journal.terms
    pacer = journal.pacer(accounts.policy, now)
    outlooks = pacer.outlooks
    ends = projections(pacer)
    amounts = {
        "total": terms.total,
        "spent": [each.spent for each in outlooks],
        "pending": [each.pending for each in outlooks],
        "left": [each.left for each in outlooks],
        "held": [max(0.0, min(each.held, each.left)) for each in outlooks],
        "projected": [each.total for each in ends] if _has_rate(pacer) else [None] * len(ends),
        "budget": pacer.plan(0, []).budget,
        "cost_ratio": [each.reserve.ratio for each in outlooks],
    }
    alarms = _alarms(journal)
    off_track = [*shortfalls(pacer), *_silences(pacer), *_underspending(pacer, ends)]
    is_broken = any(accounts.breached(accounts.policy, kind) for kind in BREACHES)
    is_promised = pacer.is_promised and not (pacer.is_hard and is_broken)
    return {name: as_given(each, terms.costs) for name, each in amounts.items()} | {
        "episodes": accounts.started,
        "episodes_open": accounts.open,
        "episodes_left": None if pacer.to_come is None else round(pacer.to_come),
        "as_of": None if accounts.changed is None else shown_time(accounts.changed),
        "risk": 0.0 if is_promised else terms.risk,
        "on_track": not off_track,
        "alarm": bool(alarms),
        "messages": [" ".join(alarms), *off_track] if alarms else off_track,
    }


def shortfalls(pacer: Pacer) -> list[str]:
    """A message for each total that has been passed, or that even the safest setting would pass."""
    messages = []
    names = pacer.terms.costs or ["the cost"]
    for name, total, outlook in zip(names, pacer.terms.total, pacer.outlooks, strict=True):
        committed = outlook.spent + outlook.pending
        at_safest = committed + (outlook.floor if _has_rate(pacer) else 0)
        if outlook.spent > total:
            text = (
                f"The total{_of(pacer, name)} has been passed: {outlook.spent:,.10g} of "
                f"{total:,.10g} is spent."
            )
        elif pacer.is_promised and committed > total:  # actions are replaced before that happens
            continue
        elif committed > total * (1 + 1e-9):
            text = (
                f"The open episodes are expected to bring {name} to about "
                f"{_above(committed, total)}, past its total of {total:,.10g}."
            )
        elif at_safest > total * (1 + 1e-9):
            text = (
                f"Even the safest setting would bring {name} to about {_above(at_safest, total)}, "
                f"past its total of {total:,.10g}."
            )
        else:
            continue
        if pacer.to_come == 0:
            messages.append(text)
        elif pacer.expectations.can_sit_out and pacer.terms.costs:
            messages.append(f"{text} The last episodes will take no action that has this cost.")
        elif pacer.expectations.can_sit_out:
            messages.append(f"{text} The last episodes will take the free action.")
        else:
            messages.append(f"{text} Run fewer episodes, or go on in a ledger with a larger total.")
    return messages


def counted_episodes(count: int) -> str:
    return "1 episode" if count == 1 else f"{count:,} episodes"


def _alarms(journal: Journal) -> list[str]:
    """Those of the policy that started the latest episode."""
    accounts = journal.accounts
    messages = [
        f"{counted_episodes(count)} {text}."
        for kind, text in BREACHES.items()
        if (count := accounts.breached(accounts.policy, kind))
    ]
    if after := journal.alarm_after(accounts.policy):
        messages.append(
            "Real costs are higher than the certificate allows. That showed after "
            f"{counted_episodes(after)}."
        )
    return messages


def _silences(pacer: Pacer) -> list[str]:
    accounts = pacer.accounts
    since = accounts.opened if accounts.arrivals.latest is None else accounts.arrivals.latest
    if since is None or (pacer.to_come == 0 and accounts.started):
        return []
    least = LEAST_SILENCE
    if pacer.terms.until and accounts.opened is not None:
        least = min(least, (pacer.terms.until - accounts.opened) / 2)
    silence = pacer.now - since
    if silence < max(least, SILENT_GAPS * accounts.arrivals.longest_gap):
        return []
    days = f" for {silence // (DAY * HOUR):,.0f} days," if silence >= LEAST_SILENCE else ""
    return [f"No episode has started{days} since {shown_time(since)}."]


def _underspending(pacer: Pacer, ends: list[Projection]) -> list[str]:
    messages = []
    for index, end in enumerate(ends):
        if not (end.obstacle and _has_rate(pacer)):
            continue
        name = pacer.terms.costs[index] if pacer.terms.costs else ""
        outlook = pacer.outlooks[index]
        total = f"the total of {pacer.terms.total[index]:,.10g}{_of(pacer, name)}"
        if pacer.to_come == 0:
            text = (
                f"No more episodes are due, so about {_about(end.total)} of {total} will be used."
            )
        else:
            text = f"At this rate the period will end at about {_about(end.total)} of {total}."
        if end.unconfirmed:
            text += f" It ends nearer {_about(end.unconfirmed)} if open episodes cost nothing."
        reason = OBSTACLES[end.obstacle].format(
            largest=_about(outlook.sizes.largest),
            open=counted_episodes(pacer.accounts.open),
            waiting=counted_episodes(pacer.accounts.waiting),
            reserved=_about(from_units(pacer.accounts.by_cost[index].reserved)),
        )
        messages.append(f"{text} {reason}")
    return messages


def _has_rate(pacer: Pacer) -> bool:
    if pacer.terms.until is None or pacer.to_come == 0:
        return True
    if pacer.to_come is None:
        return False
    first = pacer.accounts.arrivals.first or pacer.now
    is_well_under_way = pacer.now - first >= LEAST_SEEN * (pacer.terms.until - first)
    return is_well_under_way or pacer.accounts.started >= LEAST_FOR_A_RATE


def _of(pacer: Pacer, name: str) -> str:
    return f" for {name}" if pacer.terms.costs else ""


def _about(amount: float, digits: int = 3) -> str:
    return f"{float(f'{amount:.{digits}g}'):z,.12g}"


def _above(amount: float, total: float) -> str:
    """With enough digits to show that it is above the total."""
    digits = next((d for d in range(3, 12) if float(f"{amount:.{d}g}") > total), 12)
    return _about(amount, digits)
