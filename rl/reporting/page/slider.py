"""What the report shows of one policy at each budget, as the reader moves the sliders."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from rl.data.costs import Costs, as_costs, suffixes
from rl.data.risk import ROUNDING
from rl.policy.budgets import as_given
from rl.policy.dial import Certificate
from rl.reporting.results import POLICIES, RunRecord
from rl.reporting.tables.frontier import NOT_MET, budget_columns
from rl.reporting.tables.rules import parameters_text
from rl.reporting.tables.wording import cost_title, costs_text, figure, formatter
from rl.types import Array

MAX_BUDGETS, BINS, MAX_ACTIONS = 101, 24, 6
# A lottery is worth a warning if two policies with such probabilities differ by this share of the
# dial.
LEAST_PROBABILITY, VERY_DIFFERENT = 0.05, 0.3
LEAST_GAP = 0.1  # as a share of their reward, below which the warning is milder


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
    budget: str
    figures: list[Figure]
    certificate: str
    is_kept: bool
    lottery: str
    parameters: str  # of any rule that it plays
    spreads: list[Spread]
    actions: list[tuple[str, float]]  # the most common, with their shares of the steps
    code: str


class Slider(NamedTuple):
    name: str
    marks: list[str]
    start: int


def sliders_and_choices(
    run: RunRecord, certificate: Certificate, rows: pd.DataFrame, episodes: pd.DataFrame
) -> tuple[list[Slider], list[Choice], Choice]:
    """From one run's rows of `across_seeds`, and its episodes. The last is the one shown first."""
    rows = rows.iloc[np.unique(np.linspace(0, len(rows) - 1, MAX_BUDGETS).round().astype(int))]
    columns, ends = budget_columns(rows), suffixes(certificate.costs)
    marks = [np.unique(rows[column]) for column in columns]
    places = np.column_stack([m.searchsorted(rows[c]) for m, c in zip(marks, columns, strict=True)])
    played = episodes[episodes.dial == "calibrated"]
    by_budget, choices = played.groupby(columns).indices, []
    is_total = certificate.risk and not run.evaluated.logged
    totals = played[["total_cost"] if is_total else [f"cost{end}" for end in ends]].to_numpy()
    if logged := run.evaluated.logged:
        totals = np.array(logged.cost_quantiles).reshape(-1, len(ends))
    for place, (_, row) in zip(places, rows.iterrows(), strict=True):
        budget = as_costs(row[columns])
        own = totals if logged else totals[by_budget[budget if budget[1:] else budget[0]]]
        choices.append(
            Choice(
                ",".join(map(str, place)),
                costs_text(budget, certificate.costs, 6),
                list(_figures(run, certificate, rows, row, budget)),
                _certificate(certificate, budget, row.status == NOT_MET),
                row.status != NOT_MET and row.certified != "no",
                _lottery(certificate, budget, run.unit),
                parameters_text(certificate, budget),
                list(_spreads(run, certificate, own, totals, budget)),
                _actions(run, certificate, budget),
                _code(run, certificate, budget),
            )
        )
    first = int(np.abs(places - places.mean(axis=0)).sum(axis=1).argmin())
    names = [f"Budget for {end[1:]}" if end else "Budget" for end in ends]
    each = zip(names, marks, places[first].tolist(), strict=True)
    sliders = [Slider(name, [f"{mark:g}" for mark in own], start) for name, own, start in each]
    return sliders, choices, choices[first]


def _figures(
    run: RunRecord, certificate: Certificate, rows: pd.DataFrame, row: pd.Series, budget: Costs
) -> Iterator[Figure]:
    def figure_of(title: str, name: str, end: str, note: str = "") -> Figure:
        sides = (row[f"{name}{side}{end}"] for side in ("", "_low", "_high"))
        mean, low, high = map(formatter(rows, name, end), sides)
        return Figure(title, mean, f"{low} to {high}" * (low != "nan"), note)

    yield figure_of(run.reward_name, "reward", "")
    for end in suffixes(certificate.costs):
        slope, note = row.get(f"shadow_price{end}", np.nan), ""
        if slope >= 0:
            note = f"One more unit buys {figure(slope, 2) if slope else 'nothing'}."
        yield figure_of(cost_title(rows, end, run.cost_name), "cost", end, note)


def _certificate(certificate: Certificate, budget: Costs, missed: bool) -> str:
    kind, blocked = certificate.certified(budget), certificate.in_the_way(budget)
    opening = "This budget was not met. " * missed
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


def _lottery(certificate: Certificate, budget: Costs, unit: str) -> str:
    played = [(m, p) for m, p in certificate.lottery(budget) if p >= LEAST_PROBABILITY]
    own, every = (
        np.array([np.append(m.reward, m.cost) for m in some])
        for some in ([m for m, _ in played], certificate.corners)
    )
    if not (np.ptp(own, axis=0) > VERY_DIFFERENT * np.ptp(every, axis=0))[1:].any():
        return ""
    very = "very " * bool(np.ptp(own[:, 0]) > LEAST_GAP * np.abs(own[:, 0]).max())
    parts = (
        f"{probability:.0%} get one that earns {figure(m.reward, 3)} at a cost of "
        f"{costs_text(m.cost, certificate.costs, 2)}"
        for m, probability in played
    )
    return (
        f"This budget is met by drawing lots between {very}different policies, once for each "
        f"{unit}: {'; '.join(parts)}."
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
        share = f"{over.mean():.{0 if run.evaluated.logged or over.mean() > 0.1 else 1}%}"
        yield Spread(name, bars, (figure(low, 3), figure(high, 3)), share, f"{limit:g}")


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


def _code(run: RunRecord, certificate: Certificate, budget: Costs) -> str:
    features = ", features=your_function" * bool(run.settings["env"].get("features"))
    features += ", rule=your_rule" * any(m.parameters is not None for m in certificate.settings)
    lines = [
        "import rl",
        f'policy = rl.load_policy("{POLICIES}/{run.place}"{features})',
        f"actor = policy.start(budget={as_given(budget, certificate.costs)!r})",
        "action = actor.act(observation)",
    ]
    if certificate.risk and run.unit != "row":
        lines.append("action = actor.act(next_observation, cost=last_cost)")
    return "\n".join(lines)
