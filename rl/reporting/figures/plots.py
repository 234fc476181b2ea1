"""The figures that compare trials. `table` holds one task's rows of `across_seeds`."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from rl.data.summaries import Evaluated
from rl.policy.dial import Certificate
from rl.reporting.figures.canvas import FAINT, INK, colour, shortened
from rl.reporting.results import RunRecord
from rl.reporting.tables.frontier import ESTIMATE

MAX_LEGEND_ENTRIES = 12
MARKERS = "osD^vP*X"


def frontier(axes: Axes, table: pd.DataFrame, known: Evaluated) -> None:
    if reference := known.reference:
        reach = max(table.cost.max(), reference.cost[0])
        costs = [*(cost for cost in reference.cost if cost < reach), reach]
        rewards = np.interp(costs, reference.cost, reference.reward)
        axes.plot(costs, rewards, "--", color=INK, lw=1.2, label=reference.label, zorder=3)
    for i, (trial, rows) in enumerate(table.groupby("trial", sort=False)):
        across, up = (
            [rows[name] - rows[f"{name}_low"], rows[f"{name}_high"] - rows[name]]
            for name in ("cost", "reward")
        )
        style = {"color": colour(i), "marker": MARKERS[i % len(MARKERS)], "ms": 4, "lw": 1.3}
        axes.errorbar(rows.cost, rows.reward, up, across, elinewidth=0.8, label=trial, **style)  # type: ignore[arg-type]
    seeds = table.seeds.max()
    over = f"across {seeds} seeds" if seeds > 1 else "over episodes"
    if logged := known.logged:
        over, errors = "from logs", (1.96 * logged.reward_error, 1.96 * logged.cost_error)
        axes.errorbar(
            logged.cost, logged.reward, *errors, fmt="*", ms=11, color=INK, label="logging policy"
        )
    for each, marker in zip(known.baselines, cycle("X*P"), strict=False):
        errors = 1.96 * each.reward_error, 1.96 * each.cost_error
        axes.errorbar(each.cost, each.reward, *errors, fmt=marker, ms=8, color=INK, label=each.name)
    axes.set(xlabel=f"{_named(table, 'cost')}, with 95% intervals {over}")
    axes.set(ylabel=_named(table, "reward"), title=table.task.iloc[0])
    legend(axes)


def qini(axes: Axes, evaluated: Evaluated) -> None:
    """The reward gained over the cheapest action, against what is spent."""
    curve = pd.DataFrame(map(vars, evaluated.compared("cheapest"))).sort_values("policy_cost")
    axes.plot(curve.policy_cost, curve.gain, "o-", ms=4, color=colour(0), label="the policy")
    axes.fill_between(curve.policy_cost, curve.gain_low, curve.gain_high, alpha=0.15, lw=0)
    level, random = curve.reward.iloc[0], evaluated.compared("random")
    cost, reward = np.array([(each.cost, each.reward - level) for each in random]).T
    axes.plot(cost, reward, "--", color=colour(1), label=random[0].baseline)
    (logging,) = evaluated.compared("logging")
    axes.plot(logging.cost, logging.reward - level, "*", ms=11, color=INK, label=logging.baseline)
    axes.set(xlabel="mean cost", title="Qini curve, with a 95% band")
    axes.set(ylabel=f"reward gained over {shortened(curve.baseline.iloc[0], 30)}")
    axes.legend()


def cost_against_budget(axes: Axes, table: pd.DataFrame) -> None:
    ends = [table.budget.min(), table.budget.max()]
    axes.plot(ends, ends, color=INK, lw=1, label="cost = budget")
    for i, (trial, rows) in enumerate(table.groupby("trial", sort=False)):
        axes.plot(
            rows.budget,
            rows.cost,
            marker=MARKERS[i % len(MARKERS)],
            ms=4,
            color=colour(i),
            label=trial,
        )
        axes.fill_between(
            rows.budget, rows.cost_low, rows.cost_high, color=colour(i), alpha=0.2, lw=0
        )
        axes.plot(rows.budget, rows.raw_cost, ":", color=colour(i))
    if table.raw_cost.notna().any():
        axes.plot([], [], ":", color=FAINT, label="raw dial, before calibration")
    axes.set(xlabel="budget", ylabel=_named(table, "cost"), title="Is the budget kept?")
    axes.locator_params(axis="x", nbins=6)  # small budgets have long labels
    legend(axes)


def cost_spread(axes: Axes, rows: pd.DataFrame, episodes: pd.DataFrame) -> None:
    """One trial's episode costs at each budget. A dot's area is its share of the episodes."""
    low, high = episodes.cost.min(), episodes.cost.max()
    levels = ((episodes.cost - low) / (high - low or 1) * 24).round()
    for budget, own in episodes.groupby("budget"):
        bins = own.cost.groupby(levels)
        share, cost = bins.size() / len(own), bins.mean()
        shades = np.where(cost > budget, colour(1), colour(0))
        axes.scatter(np.full(len(cost), budget), cost, 2 + 260 * share, shades, alpha=0.7, lw=0)
    axes.plot(rows.budget, rows.budget, color=INK, lw=1, label="budget")
    axes.set(xlabel="budget", ylabel="cost of one episode", title="The spread of episode costs")
    axes.margins(0.07)


def calibration(axes: Axes, run: RunRecord, certificate: Certificate) -> None:
    label = "knob settings" + ", on the training logs" * bool(run.evaluated.logged)
    axes.plot(run.calibrated.cost, run.calibrated.reward, "o", color=FAINT, ms=3, label=label)
    for measured in certificate.settings:
        axes.plot([measured.cost, measured.cost_bound], [measured.reward] * 2, color=colour(1))
    bounds, rewards = zip(*((m.cost_bound, m.reward) for m in certificate.corners), strict=True)
    axes.plot(
        bounds,
        rewards,
        "s-",
        ms=4,
        color=colour(0),
        label="the dial" + f", on {certificate.kind} bounds" * (certificate.kind != "no"),
    )
    axes.set(xlabel="mean cost, or its upper bound", ylabel="mean reward", title="Calibration")
    axes.legend()


def training_titles(curves: pd.DataFrame) -> dict[str, str]:
    """By column. Some learners predict only the penalised return, and some record no curve."""
    if curves.empty:
        return {}
    if curves.start_cost.isna().all():
        return {"loss": "The critic's error", "start_reward": "Value expected at the start"}
    return {
        "loss": "Bellman error",
        "start_reward": "Reward expected at the start",
        "start_cost": "Cost expected at the start",
    }


def training(axes: list[Axes], curves: pd.DataFrame, autoencoder: pd.DataFrame) -> None:
    """A line for each seed and network."""
    titles = training_titles(curves)
    for panel, (name, title) in zip(axes, titles.items(), strict=False):
        for _, rows in curves.groupby(["run", "network"]):
            panel.plot(rows.iteration, rows[name], color=colour(0), lw=1, alpha=0.7)
        panel.set(xlabel="iteration", title=title)
    for _, rows in autoencoder.groupby("run"):
        axes[-1].plot(rows.updates, rows.loss, ".-", ms=2, color=colour(2), lw=1, alpha=0.7)
        axes[-1].set(xlabel="gradient step", title="Autoencoder error")


def _named(table: pd.DataFrame, signal: str) -> str:
    key = "gamma" if signal == "reward" else "gamma_c"
    discount = table[key].iloc[0]
    mean = "estimated" if table.evidence.iloc[0] == ESTIMATE else "mean"
    return (
        f"{mean} {signal}" if discount == 1 else f"{mean} discounted {signal} ({key}={discount:g})"
    )


def legend(axes: Axes) -> None:
    if len(axes.get_legend_handles_labels()[0]) <= MAX_LEGEND_ENTRIES:
        axes.legend()
