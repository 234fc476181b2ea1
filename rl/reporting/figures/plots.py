"""The figures that compare trials. `table` holds one task's rows of `across_seeds`."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rl.data.summaries import Evaluated
from rl.deploy.dial import Certificate
from rl.evidence.gains import LOGGER_NAMES
from rl.ops.mixture import upper_hull
from rl.reporting.figures.canvas import FAINT, INK, colour, shortened
from rl.reporting.incumbents import wording_of
from rl.reporting.results import RunRecord
from rl.reporting.tables.frontier import ESTIMATE, budget_columns, cost_suffixes
from rl.reporting.tables.gains import at_each_budget, at_equal_cost
from rl.reporting.tables.wording import cost_title

MAX_LEGEND_ENTRIES = 12
MARKERS = "osD^vP*X"


def frontier(
    axes: Axes,
    table: pd.DataFrame,
    known: Evaluated,
    index: int = 0,
    cost_name: str = "cost",
    reward_name: str = "reward",
) -> None:
    """The reward against the cost of that `index`. A line joins budgets that differ only in it."""
    end = cost_suffixes(table)[index]
    others = [name for name in budget_columns(table) if name != f"budget{end}"]
    if (reference := known.reference) and not others:
        every = np.ravel(reference.cost), np.array(reference.reward)
        corners, best = (each[upper_hull(*every)] for each in every)
        reach = max(table.cost.max(), corners[0])
        costs = [*corners[corners < reach], reach]
        rewards = np.interp(costs, corners, best)
        axes.plot(costs, rewards, "--", color=INK, lw=1.2, label=reference.label, zorder=3)
    by_budget = len(others) == table.trial.nunique() == 1  # then each line has its own colour
    for i, (trial, of_trial) in enumerate(table.groupby("trial", sort=False)):
        for j, (limits, rows) in enumerate(of_trial.groupby([*others, "trial"])):
            across, up = (
                np.abs(
                    rows[[f"{name}_low{e}", f"{name}_high{e}"]].to_numpy().T
                    - rows[name + e].to_numpy()
                )
                for name, e in (("cost", end), ("reward", ""))
            )
            label = f"{others[0][7:]} budget {limits[0]:g}" if by_budget else None if j else trial
            style: Any = {"ms": 4, "lw": 1.3, "elinewidth": 0.8, "label": label}
            style |= {"color": colour(j if by_budget else i), "marker": MARKERS[i % len(MARKERS)]}
            axes.errorbar(rows[f"cost{end}"], rows.reward, up, across, **style)
    seeds = table.seeds.max()
    units = "scenarios" if known.scenarios and known.scenarios.units else "episodes"
    over = f"across {seeds} seeds" if seeds > 1 else f"over {units}"
    marked = list(zip(known.baselines, cycle("X*P"), strict=False))
    if logged := known.logged:
        over = "from logs"
        marked = [(logged.named(LOGGER_NAMES[logged.played_by]), "*")]
    for each, marker in marked:
        (reward, cost) = each.means[[0, 1 + index]]
        (up, across) = 1.96 * each.errors[[0, 1 + index]]
        axes.errorbar(cost, reward, up, across, fmt=marker, ms=9, color=INK, label=each.name)
    _incumbent(axes, known, index, is_joined=not others)
    intervals = f", with 95% intervals {over}" if table.reward_low.notna().any() else ""
    axes.set(xlabel=_named(table, "cost", end, cost_name) + intervals)
    axes.set(ylabel=_named(table, "reward", name=reward_name), title=table.task.iloc[0])
    if others:  # these lines fill the picture
        legend(axes, loc="center left", bbox_to_anchor=(1, 0.5))
    elif known.logged:  # so do these intervals
        legend(axes, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
    else:
        legend(axes)


def _incumbent(axes: Axes, known: Evaluated, index: int, is_joined: bool) -> None:
    """Its best mixture at each budget once it is tuned, and its point as it is."""
    words = wording_of(known)
    as_it_is = at_equal_cost(known, "incumbent")
    tuned = at_each_budget(known, "tuned incumbent")
    for gains, style in (tuned, "s:" if is_joined else "s"), ([as_it_is] if as_it_is else [], "D"):
        if gains:
            costs, rewards = zip(*sorted((g.cost[index], g.reward) for g in gains), strict=True)
            label = words.name_of(gains[0].rival)
            axes.plot(costs, rewards, style, ms=5, lw=1, color=INK, label=label)


def qini(axes: Axes, evaluated: Evaluated) -> None:
    """The reward gained over the cheapest action, against what is spent."""
    curve = pd.DataFrame(map(vars, evaluated.compared("cheapest"))).explode("policy_cost")
    curve = curve.astype({"policy_cost": float}).sort_values("policy_cost")
    axes.plot(curve.policy_cost, curve.gain, "o-", ms=4, color=colour(0), label="the policy")
    axes.fill_between(curve.policy_cost, curve.gain_low, curve.gain_high, alpha=0.15, lw=0)
    level = curve.reward.iloc[0]
    random = evaluated.compared("random")
    cost, reward = np.array([(*each.cost, each.reward - level) for each in random]).T
    axes.plot(cost, reward, "--", color=colour(1), label=random[0].baseline)
    (logging,) = evaluated.compared("logging")
    axes.plot(logging.cost, logging.reward - level, "*", ms=11, color=INK, label=logging.baseline)
    axes.set(xlabel="mean cost", title="Qini curve, with a 95% band")
    axes.set(ylabel=f"reward gained over {shortened(curve.baseline.iloc[0], 30)}")
    axes.legend()


def cost_against_budget(axes: Axes, table: pd.DataFrame, end: str) -> None:
    ends = [table[f"budget{end}"].min(), table[f"budget{end}"].max()]
    several = bool(end)
    axes.plot(ends, ends, color=INK, lw=1, label="cost = budget")
    for i, (trial, rows) in enumerate(table.groupby("trial", sort=False)):
        budget = rows[f"budget{end}"]
        cost = rows[f"cost{end}"]
        marker = MARKERS[i % len(MARKERS)]
        style = marker if several else f"{marker}-"
        axes.plot(budget, cost, style, ms=4, color=colour(i), label=trial)
        if not several:
            axes.fill_between(
                budget, rows.cost_low, rows.cost_high, color=colour(i), alpha=0.2, lw=0
            )
            axes.plot(budget, rows.raw_cost, ":", color=colour(i))
    if not several and table.raw_cost.notna().any():
        axes.plot([], [], ":", color=FAINT, label="raw dial, before calibration")
    axes.set(xlabel="budget", ylabel=_named(table, "cost", end), title="Is the budget kept?")
    axes.locator_params(axis="x", nbins=6)  # small budgets have long labels
    legend(axes)


def calibration(axes: Axes, run: RunRecord, certificate: Certificate, index: int) -> None:
    label = "knob settings, on the training logs" if run.evaluated.logged else "knob settings"
    tried = np.array(run.calibrated.cost).reshape(len(run.calibrated.reward), -1)[:, index]
    axes.plot(tried, run.calibrated.reward, "o", color=FAINT, ms=3, label=label)
    for m in certificate.settings:
        ends = [m.cost[index], m.cost_bound[index]]
        axes.plot(ends, [m.reward] * 2, color=colour(1))
    points = np.array([(m.cost_bound[index], m.reward) for m in certificate.corners])
    label = "the dial" if certificate.kind == "no" else f"the dial, on {certificate.kind} bounds"
    axes.plot(*points.T, "s" if certificate.costs else "s-", ms=4, color=colour(0), label=label)
    name = certificate.costs[index] if certificate.costs else "cost"
    axes.set(xlabel=f"mean {name}, or its upper bound", ylabel="mean reward", title="Calibration")
    axes.legend()


def training_titles(curves: pd.DataFrame, has_cost: bool) -> dict[str, str]:
    """By column. Some learners predict only the penalised return, and some record no curve."""
    if curves.empty:
        return {}
    if curves.start_cost.isna().all():
        return {"loss": "The critic's error", "start_reward": "Value expected at the start"}
    titles = {"loss": "Bellman error", "start_reward": "Reward expected at the start"}
    return titles | {"start_cost": "Cost expected at the start"} if has_cost else titles


def training(
    axes: list[Axes], curves: pd.DataFrame, autoencoder: pd.DataFrame, has_cost: bool
) -> None:
    """A line for each seed and network."""
    titles = training_titles(curves, has_cost)
    for panel, (name, title) in zip(axes, titles.items(), strict=False):
        for _, rows in curves.groupby(["run", "network"]):
            panel.plot(rows.iteration, rows[name], color=colour(0), lw=1, alpha=0.7)
        panel.set(xlabel="iteration", title=title)
    for _, rows in autoencoder.groupby("run"):
        axes[-1].plot(rows.updates, rows.loss, ".-", ms=2, color=colour(2), lw=1, alpha=0.7)
        axes[-1].set(xlabel="gradient step", title="Autoencoder error")


def _named(table: pd.DataFrame, signal: str, end: str = "", name: str = "cost") -> str:
    """An axis's label. `name` is the user's for the signal."""
    key = "gamma" if signal == "reward" else "gamma_c"
    first = table.iloc[0]
    if signal == "cost":
        name = cost_title(table, end, name)
    if signal == "cost" and first.measure:
        return name
    mean = "estimated" if first.evidence == ESTIMATE else "mean"
    return (
        f"{mean} {name}" if first[key] == 1 else f"{mean} discounted {name} ({key}={first[key]:g})"
    )


def legend(axes: Axes, **place: Any) -> None:
    if len(axes.get_legend_handles_labels()[0]) <= MAX_LEGEND_ENTRIES:
        axes.legend(**place)
