"""A ledger's status in words, and as a page with its spending against the plan."""

from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rl.data.files import write_text
from rl.deploy.ledger.amounts import from_units
from rl.deploy.ledger.books import Books
from rl.deploy.ledger.episodes import Episode
from rl.deploy.ledger.terms import shown_time
from rl.reporting.tables.wording import figure
from rl.types import Array

MAX_POINTS = 1000
SUMS = {
    "total": "total",
    "spent": "spent",
    "pending": "expected of open episodes",
    "left": "left",
    "held": "of that, kept in hand",
    "projected": "projected at the end",
}
RATES = {"budget": "budget of the next episode", "cost_ratio": "real over expected cost"}
DIGITS = {"total": 12, "spent": 10, "left": 6}  # the rest are estimates, and get 3


def headline(ledger: Books, status: dict[str, Any]) -> list[str]:
    """Bad news comes first."""
    if status["alarm"]:
        first, *others = status["messages"]
        advice = "The ledger paces by the real costs. Refit the policy from ledger.log()."
        return [f"Alarm. {first} {advice}", *others]
    if status["messages"]:
        return list(status["messages"])
    if not status["episodes"]:
        return ["No episode has started."]
    if _is_over(ledger, status):
        return ["No more episodes are due, and what is on record is within the total."]
    if status["episodes_open"] == status["episodes"]:
        return ["No cost is on record yet, so the ledger paces by the certificate alone."]
    if not all(np.isfinite(_by_cost(ledger, status["projected"]))):
        return ["It is too early to say where the period will end."]
    return ["On track. Real costs do not contradict the certificate."]


def details(ledger: Books, status: dict[str, Any]) -> list[str]:
    sentences = [f"Read at {shown_time(ledger.now())}."]
    if limit := ledger.terms.limit:
        counted = "the episodes whose cost" if limit.measure == "chance" else "how far each cost"
        sentences.append(f"The amounts count {counted} passes {limit.limit:g}.")
    if status["as_of"]:
        sentences.append(f"The latest record is from {status['as_of']}.")
    sentences.append(
        f"Episodes started: {status['episodes']:,}. Awaiting a cost: {status['episodes_open']:,}."
    )
    left = status["episodes_left"]
    if not ledger.terms.until:
        sentences.append(f"Still to come: {left:,}.")
    elif _is_over(ledger, status):
        sentences.append(f"The period ended at {ledger.terms.shown('until')}.")
    else:
        count = "not known yet" if left is None else f"about {left:,}"
        sentences.append(f"Still to come before {ledger.terms.shown('until')}: {count}.")
    if status["on_track"] and not _is_over(ledger, status):
        risk = f"The risk of passing the total is about {figure(100 * status['risk'])}%."
        sentences.append(risk if status["risk"] else "The total is a promise.")
    return sentences


def amounts(ledger: Books, status: dict[str, Any]) -> pd.DataFrame:
    rows = {
        title: [figure(x, DIGITS.get(key, 3)) for x in _by_cost(ledger, status[key])]
        for key, title in (SUMS | RATES).items()
    }
    return pd.DataFrame(rows, list(ledger.terms.costs or ["cost"])).T


def _is_over(ledger: Books, status: dict[str, Any]) -> bool:
    until = ledger.terms.until
    return ledger.now() >= until if until else not status["episodes_left"]


def _by_cost(ledger: Books, amount: Any) -> Array:
    """NaN where it is not known."""
    return np.array(list(amount.values()) if ledger.terms.costs else [amount], float)


def status_text(ledger: Books, status: dict[str, Any]) -> str:
    table = amounts(ledger, status).to_string(header=bool(ledger.terms.costs))
    return "\n".join([*headline(ledger, status), "", table, "", *details(ledger, status)])


def write_page(path: Path, ledger: Books, status: dict[str, Any]) -> None:
    from rl.reporting.page.templates import templates

    page = (
        templates()
        .get_template("ledger.html")
        .render(
            name=f"{Path(ledger.store.shown).name}: {ledger.store.name}".removesuffix(": default"),
            headline=headline(ledger, status),
            is_bad=status["alarm"] or not status["on_track"],
            details=details(ledger, status),
            table=amounts(ledger, status).reset_index(names=""),
            pictures=_pictures(ledger, status) if status["episodes"] else [],
        )
    )
    write_text(path, page)


def _pictures(ledger: Books, status: dict[str, Any]) -> list[str]:
    from rl.reporting.figures.canvas import COLOURS, FAINT, INK, data_url, panels

    terms = ledger.terms
    with ledger.reading() as journal:
        rows = journal.work.rows("episodes")
    episodes = list(map(Episode.from_row, rows))
    places = np.array([each.started if terms.until else each.number for each in episodes])
    if terms.until:  # one wrong clock must not stretch the axis
        places = np.minimum(places, max(terms.until, ledger.now()))
    order = np.argsort(places, kind="stable")
    shown = np.unique(np.linspace(0, len(episodes) - 1, MAX_POINTS).astype(int))
    counted = np.array([list(map(from_units, journal.posting(each).counted)) for each in episodes])
    spent = counted[order].cumsum(axis=0)[shown]
    budgets = np.array([each.plan.budget for each in episodes])[order][shown]
    x: Any = places[order][shown]
    ends: Any = (0, terms.episodes)
    if terms.until:
        x = list(map(datetime.fromtimestamp, x))
        ends = (x[0], datetime.fromtimestamp(terms.until))
    projected = _by_cost(ledger, status["projected"])
    pictures = []
    for index, name in enumerate(terms.costs or ["cost"]):
        for is_sum in True, False:
            with panels(picture := BytesIO(), size=(5.4, 3.4)) as (axes,):
                if is_sum:
                    axes.axhline(terms.total[index], color=INK, linewidth=1, label="the total")
                    axes.plot(
                        ends, [0, terms.total[index]], "--", color=FAINT, label="an even pace"
                    )
                    axes.plot(x, spent[:, index], color=COLOURS[0], label="spent")
                    if x[-1] < ends[1] and np.isfinite(projected[index]):
                        line = [x[-1], ends[1]], [spent[-1, index], projected[index]]
                        axes.plot(*line, ":", color=COLOURS[0], label="projected")
                    axes.legend(loc="best")
                else:
                    axes.plot(x, budgets[:, index], color=COLOURS[0])
                title = f"Spending of {name}" if is_sum else f"Each episode's budget of {name}"
                axes.set(title=title, xlabel="" if terms.until else "episode", ylim=(0, None))
                axes.set_xlim(ends[0], max(ends[1], x[-1]))
            pictures.append(data_url(picture.getvalue()))
    return pictures
