"""A ledger's status in words, and as a page with its spending against the plan."""

import json
from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rl.data.files import write_text
from rl.ledger.books import Books
from rl.reporting.tables.wording import figure

MAX_POINTS = 1000
AMOUNTS = {
    "total": "total",
    "spent": "spent",
    "pending": "expected of open episodes",
    "left": "left",
    "budget": "budget of the next episode",
    "cost_ratio": "real over expected cost",
}


def headline(status: dict[str, Any]) -> list[str]:
    """Bad news comes first."""
    if status["alarm"]:
        first, *others = status["messages"]
        advice = "The ledger has slowed to match. Refit the policy from ledger.log()."
        return [f"Alarm. {first} {advice}", *others]
    return list(status["messages"]) or ["On track. Real costs do not contradict the certificate."]


def details(ledger: Books, status: dict[str, Any]) -> list[str]:
    left, risk = status["episodes_left"], status["risk"]
    to_come = (
        "It is too early to say how many"
        if left is None
        else f"{'About ' * bool(ledger.terms.until)}{left:,}"
    )
    until = f" before {ledger.terms.shown('until')}" if ledger.terms.until else ""
    promise = (
        f"The risk of passing the total is about {figure(100 * risk)}%."
        if risk
        else "The total is a promise."
    )
    return [
        f"{status['episodes']:,} episodes have started, and {status['episodes_open']:,} await "
        f"their cost. {to_come} are to come{until}.",
        *[promise] * status["on_track"],
    ]


def amounts(ledger: Books, status: dict[str, Any]) -> pd.DataFrame:
    rows = {
        title: status[key] if ledger.terms.costs else {"cost": status[key]}
        for key, title in AMOUNTS.items()
    }
    table = pd.DataFrame(rows).T
    return pd.concat([table[:4].map(figure, digits=6), table[4:].map(figure, digits=3)])


def status_text(ledger: Books, status: dict[str, Any]) -> str:
    table = amounts(ledger, status).to_string(header=bool(ledger.terms.costs))
    return "\n".join([*headline(status), "", table, "", *details(ledger, status)])


def write_page(path: Path, ledger: Books, status: dict[str, Any]) -> None:
    from rl.reporting.page.templates import templates

    page = (
        templates()
        .get_template("ledger.html")
        .render(
            name=f"{Path(ledger.store.shown).name}: {ledger.store.name}".removesuffix(": default"),
            headline=headline(status),
            is_bad=status["alarm"] or not status["on_track"],
            details=details(ledger, status),
            table=amounts(ledger, status).reset_index(names=""),
            pictures=_pictures(ledger) if status["episodes"] else [],
        )
    )
    write_text(path, page)


def _pictures(ledger: Books) -> list[str]:
    from rl.reporting.figures.canvas import COLOURS, FAINT, INK, data_url, panels

    with ledger.store.transaction(writes=False) as work:
        rows, terms, pictures = work.rows("episodes"), ledger.terms, []
    episodes = [json.loads(row.episode) for row in rows]
    counted, budget = (np.array([each[key] for each in episodes]) for key in ("counted", "budget"))
    shown = np.unique(np.linspace(0, len(rows) - 1, MAX_POINTS).astype(int))
    x: Any = [datetime.fromtimestamp(rows[i].started) for i in shown] if terms.until else shown + 1
    ends: Any = (x[0], datetime.fromtimestamp(terms.until)) if terms.until else (0, terms.episodes)
    for c, name in enumerate(terms.costs or ["cost"]):
        for is_sum in True, False:
            with panels(picture := BytesIO(), size=(5.4, 3.4)) as (axes,):
                if is_sum:
                    axes.axhline(terms.total[c], color=INK, linewidth=1, label="the total")
                    axes.plot(ends, [0, terms.total[c]], "--", color=FAINT, label="an even pace")
                    axes.plot(x, counted[:, c].cumsum()[shown], color=COLOURS[0], label="spent")
                    axes.legend(loc="lower right")
                else:
                    axes.plot(x, budget[shown, c], color=COLOURS[0])
                title = f"Spending of {name}" if is_sum else f"Each episode's budget of {name}"
                axes.set(title=title, xlabel="" if terms.until else "episode", ylim=(0, None))
                axes.set_xlim(ends[0], max(ends[1], x[-1]))
            pictures.append(data_url(picture.getvalue()))
    return pictures
