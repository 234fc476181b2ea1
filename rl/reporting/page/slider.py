"""What the report shows of one policy at each budget, as the reader moves the sliders."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import compress
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from rl.data.costs import Costs, as_costs
from rl.data.risk import ROUNDING
from rl.deploy.dial import Certificate
from rl.reporting.description import what_would_settle
from rl.reporting.incumbents import parameters_sentence
from rl.reporting.page.deploying import Code, code_for
from rl.reporting.results import RunRecord
from rl.reporting.tables.campaigns import plan_sentence
from rl.reporting.tables.frontier import budget_columns
from rl.reporting.tables.phrases import Phrases
from rl.reporting.tables.statuses import CANNOT_TELL, NOT_MET
from rl.reporting.tables.wording import NO_FIGURE, costs_text, figure
from rl.types import Array

BINS, MAX_ACTIONS, MAX_POSITIONS = 24, 6, 20_000
# A lottery is worth a warning if two policies with such probabilities differ by this share of the
# dial.
LEAST_PROBABILITY, VERY_DIFFERENT = 0.05, 0.3
NOT_EVALUATED = "This combination of budgets was not evaluated."


class Figure(NamedTuple):
    name: str
    value: str
    interval: str
    note: str = ""


class Spread(NamedTuple):
    """A histogram of an episode's total cost."""

    name: str
    bars: list[tuple[float, bool]]  # each one's height from 0 to 1, and whether it is too costly
    ends: tuple[str, str]
    share_over: str
    threshold: str


@dataclass(frozen=True)
class Choice:
    position: str  # each slider's, such as "2,0"
    setting: int  # the likeliest
    plan: str  # for a campaign, in totals
    figures: list[Figure]
    sentences: str
    is_kept: bool
    parameters: str  # a sentence on those of any incumbent that it plays
    spreads: list[Spread]
    actions: list[tuple[str, float]]  # the most common, with their shares of the steps
    code: Code


class Slider(NamedTuple):
    name: str
    marks: list[str]
    start: int


class DialView(NamedTuple):
    sliders: list[Slider]
    choices: list[Choice]
    first: Choice
    gaps: dict[str, list[str]]


def dial_view(
    phrases: Phrases[RunRecord], certificate: Certificate, episodes: pd.DataFrame, folder: Path
) -> DialView:
    run, rows = phrases.run, phrases.rows[: None if phrases.has_cost else 1]
    columns = budget_columns(rows)
    marks = [np.unique(rows[column]) for column in columns]
    places = np.column_stack([m.searchsorted(rows[c]) for m, c in zip(marks, columns, strict=True)])
    played = episodes[episodes.dial == "calibrated"]
    by_budget, choices = played.groupby(columns).indices, []
    # Logs show how their own episodes' costs are spread, and not how the policy's would be.
    is_played = phrases.has_cost and not run.evaluated.logged
    totals = played[
        ["total_cost"] if certificate.risk and is_played else [f"cost{end}" for end in phrases.ends]
    ].to_numpy()
    for place, (_, row) in zip(places, rows.iterrows(), strict=True):
        budget = as_costs(row[columns])
        own = totals[by_budget[budget if budget[1:] else budget[0]]] if is_played else totals[:0]
        said = _meaning(phrases, budget), _certificate(certificate, budget, _doubt(phrases, row))
        plan = plan_sentence(phrases, budget)
        choices.append(
            Choice(
                ",".join(map(str, place)),
                max(certificate.lottery(budget), key=lambda each: each[1])[0].setting,
                plan or "",
                list(_figures(phrases, row)),
                " ".join([*said, _lottery(phrases, certificate, budget)]).strip(),
                row.status not in (NOT_MET, CANNOT_TELL) and row.certified != "no",
                parameters_sentence(certificate, budget),
                list(_spreads(run, certificate, own, totals, budget)),
                [] if plan else _actions(run, certificate, budget),
                code_for(phrases, certificate, budget, folder),
            )
        )
    first = int(np.abs(places - places.mean(axis=0)).sum(axis=1).argmin())
    names = [
        f"Budget for {end[1:]}" if end else f"Budget{' a row' * (run.unit == 'row')}"
        for end in phrases.ends
    ]
    names = [f"The {phrases.cost_titles[0]}"] if phrases.has_limit else names
    each = zip(names, marks, places[first].tolist(), strict=True)
    sliders = [Slider(name, [figure(mark, 6) for mark in own], start) for name, own, start in each]
    return DialView(sliders, choices, choices[first], _gaps(certificate, marks, choices))


def _gaps(
    certificate: Certificate, marks: list[Array], choices: list[Choice]
) -> dict[str, list[str]]:
    """By sentence, the sliders' positions that were not evaluated."""
    gaps, known = {NOT_EVALUATED: ["other"]}, {choice.position for choice in choices}
    if prod(map(len, marks)) > MAX_POSITIONS or not certificate.costs:
        return gaps if certificate.costs else {}
    places = np.array(list(np.ndindex(*map(len, marks))))
    budgets = np.column_stack([own[at] for own, at in zip(marks, places.T, strict=True)])
    for place, excess in zip(places, certificate.solve(budgets).excess, strict=True):
        if excess.any() and (position := ",".join(map(str, place))) not in known:
            names = " and ".join(compress(certificate.costs, excess))
            text = (
                f"No policy can be certified to meet these together. Raise the budget for {names}."
            )
            gaps.setdefault(text, []).append(position)
    return gaps


def _figures(phrases: Phrases[RunRecord], row: pd.Series) -> Iterator[Figure]:
    each = " a row" * (phrases.run.unit == "row" and not phrases.has_limit)

    def figure_of(
        title: str, name: str, end: str, show: Callable[[float], str], note: str = ""
    ) -> Figure:
        mean, low, high = (show(row[f"{name}{side}{end}"]) for side in ("", "_low", "_high"))
        return Figure(title + each, mean, f"{low} to {high}" * (low != NO_FIGURE), note)

    yield figure_of(phrases.run.reward_name, "reward", "", phrases.reward)
    costs = zip(phrases.ends, phrases.cost_titles, phrases.cost_formats, strict=True)
    for end, title, show in costs if phrases.has_cost else ():
        slope, note = row.get(f"shadow_price{end}", np.nan), ""
        if slope >= 0:
            note = (
                f"One more unit may buy about {figure(slope, 2)}."
                if slope
                else "More seems to buy nothing."
            )
        yield figure_of(title, "cost", end, show, note)


def _meaning(phrases: Phrases[RunRecord], budget: Costs) -> str:
    if phrases.has_limit:
        return f"Here the {phrases.cost_titles[0]} may be up to {phrases.budget(budget)}."
    if phrases.run.unit == "row":
        return f"These means are for rows taken singly, at a budget of {phrases.budget(budget)}."
    return f"This is a budget of {phrases.budget(budget)}."


def _doubt(phrases: Phrases[RunRecord], row: pd.Series) -> str:
    """What opens the sentences about a budget that is not shown to be kept."""
    if row.status == CANNOT_TELL:
        settling = what_would_settle(phrases, pd.DataFrame([row]))
        return f"Cannot tell whether it is kept. {settling} "
    return "This budget was not met. " if row.status == NOT_MET else ""


def _certificate(certificate: Certificate, budget: Costs, opening: str) -> str:
    kind, blocked = certificate.certified(budget), certificate.in_the_way(budget)
    if all(m.sure for m, _ in certificate.lottery(budget)) and not blocked:
        return "This is a hard cap: the policy takes no action that could pass the limit."
    if kind != "no":
        return f"{opening}It is certified by an {kind} bound."
    if blocked and certificate.costs:
        return (
            f"{opening}It is not certified. The budget for {' and '.join(blocked)} is in the way."
        )
    safest = " It gets the policy that looked safest." * bool(blocked)
    return f"{opening}It is not certified.{safest}"


def _lottery(phrases: Phrases[RunRecord], certificate: Certificate, budget: Costs) -> str:
    played = [(m, p) for m, p in certificate.lottery(budget) if p >= LEAST_PROBABILITY]
    own, every = (
        np.array([np.append(m.reward, m.cost) for m in some])
        for some in ([m for m, _ in played], certificate.corners)
    )
    if not (np.ptp(own, axis=0) > VERY_DIFFERENT * np.ptp(every, axis=0))[1:].any():
        return ""
    parts = (
        f"{p:.0%} get one that costs about {costs_text(m.cost, certificate.costs, 2)}"
        for m, p in played
    )
    return (
        f"It is met by drawing lots between policies, once for each {phrases.run.unit}: "
        f"{'; '.join(parts)}."
    )


def _spreads(
    run: RunRecord, certificate: Certificate, own: Array, every: Array, budget: Costs
) -> Iterator[Spread]:
    """Every budget's histogram has the same axis."""
    limits = (certificate.risk.limit or 0,) if certificate.risk else budget
    names = certificate.costs or (run.cost_name,)
    for name, costs, axis, limit in zip(names, own.T, every.T, limits, strict=True):
        if not len(costs):
            continue
        low, high, over = axis.min(), axis.max(), costs > limit + ROUNDING * abs(limit)
        bins = np.round((costs - low) / (high - low or 1) * (BINS - 1)).astype(int)
        counts, costly = np.bincount(bins, minlength=BINS), np.bincount(bins, over, BINS)
        bars = list(
            zip((counts / counts.max()).tolist(), (costly > counts / 2).tolist(), strict=True)
        )
        share = f"{over.mean():.1%}"
        yield Spread(name, bars, (figure(low, 3), figure(high, 3)), share, figure(limit, 6))


def _actions(run: RunRecord, certificate: Certificate, budget: Costs) -> list[tuple[str, float]]:
    counts: Counter[str] = Counter()
    for m, probability in certificate.lottery(budget):
        own = run.evaluated.action_counts.get(m.setting, {})
        counts.update({name: probability * count for name, count in own.items()})
    shares = [(name, count / counts.total()) for name, count in counts.most_common()]
    if len(shares) > MAX_ACTIONS:
        rest = shares[MAX_ACTIONS - 1 :]
        shares[MAX_ACTIONS - 1 :] = [(f"{len(rest)} others", sum(share for _, share in rest))]
    return [(name, share) for name, share in shares if share >= 0.005]
