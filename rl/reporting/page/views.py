"""What the page shows of each task and trial."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import pandas as pd

from rl.deploy.dial import Certificate
from rl.reporting.description import Description, describe
from rl.reporting.figures import plots
from rl.reporting.figures.canvas import data_url, panels
from rl.reporting.incumbents import Wording
from rl.reporting.page.episodes import Chart, charts_of
from rl.reporting.page.sections import WorthSection, worth_section
from rl.reporting.page.slider import Choice, Slider, dial_view
from rl.reporting.results import Results, RunRecord
from rl.reporting.tables import wording
from rl.reporting.tables.frontier import cost_suffixes
from rl.reporting.tables.phrases import Phrases
from rl.reporting.tables.wording import NO_FIGURE, costs_text, figure, formatter, readable


@dataclass(frozen=True)
class TrialView:
    name: str
    rows: pd.DataFrame
    table: pd.DataFrame
    diagnostics: pd.DataFrame
    runs: list[tuple[RunRecord, Certificate]]
    evidence: str | None  # pictures, as data URLs
    training: str | None

    @property
    def settings(self) -> pd.DataFrame:
        """The first seed's certificate."""
        run, certificate = self.runs[0]
        unknown = [m for m in certificate.settings if run.evaluated.gap and not m.trusted]
        below = () if certificate.costs else certificate.fallbacks
        gamma_c = certificate.gamma_c
        cost = f"cost, discounted (gamma_c={gamma_c})" if gamma_c < 1 else "cost"
        return pd.DataFrame(
            {
                "setting": f"{m.label} (also below every bound)" if m.setting in below else m.label,
                "reward": NO_FIGURE if m in unknown else figure(m.reward),
                cost: NO_FIGURE if m in unknown else costs_text(m.cost, certificate.costs, 4),
                "bound": costs_text(m.cost_bound, certificate.costs, 4),
                "episodes": f"{m.episodes:,}",
            }
            for m in sorted(certificate.settings, key=lambda m: m.cost)
        )


@dataclass(frozen=True)
class TaskView:
    """Apart from `trials`, it is about the best trial's first seed."""

    name: str
    has_cost: bool
    trials: list[TrialView]  # best first
    left_out: int
    description: Description
    incumbent: Wording
    worth: WorthSection
    pictures: list[str]  # the frontier against each cost
    episodes: list[tuple[list[str], tuple[list[Chart], int]]]  # with the positions that show each
    sliders: list[Slider]
    choices: list[Choice]
    first_choice: Choice
    gaps: dict[str, list[str]]  # what is said at the positions that were not evaluated

    @property
    def rewards(self) -> pd.DataFrame:
        """A row for each trial, which is all there is to show without a cost."""
        rows = {trial.name: trial.table.iloc[0] for trial in self.trials}
        return pd.DataFrame(rows).T.fillna("").rename_axis("trial").reset_index()


def task_view(
    results: Results,
    frontier: pd.DataFrame,
    table: pd.DataFrame,
    shown: list[str],
    count: int,
    detailed: int,
    folder: Path,
) -> TaskView:
    """`table` has the task's rows of `across_seeds`, for the best few of its `count` trials."""
    ends = cost_suffixes(table)
    has_cost = wording.has_cost(table)
    trials = [
        _trial(results, table[table.trial == trial], i < detailed, has_cost)
        for i, trial in enumerate(shown)
    ]
    run, certificate = trials[0].runs[0]
    pictures = []
    for index in range(len(ends) * has_cost):
        with panels(picture := BytesIO(), size=(5.2, 3.5 if len(ends) == 1 else 2.7)) as (axes,):
            plots.frontier(axes, table, run.evaluated, index, run.cost_name, run.reward_name)
            axes.set(title="")
        pictures.append(data_url(picture.getvalue()))
    phrases = Phrases.of(run, frontier)
    certificates = [each for _, each in trials[0].runs]
    episodes = results.episodes[results.episodes.run == results.experiment.runs.index(run)]
    dial = dial_view(phrases, certificate, episodes, folder)
    traces = run.rendered.traces if run.rendered else ()
    places = ([c.position for c in dial.choices if c.setting == trace.setting] for trace in traces)
    return TaskView(
        run.task,
        has_cost,
        trials,
        count - len(trials),
        describe(phrases, certificates, trials[0].rows),
        phrases.incumbent,
        worth_section(phrases),
        pictures,
        list(zip(places, map(charts_of, traces), strict=True)),
        *dial,
    )


def _trial(results: Results, rows: pd.DataFrame, detailed: bool, has_cost: bool) -> TrialView:
    name = rows.trial.iloc[0]
    every_run = results.experiment.runs
    indices = [i for i, run in enumerate(every_run) if run.trial == name]
    runs = [(every_run[i], results.certificates[i]) for i in indices]
    ends = cost_suffixes(rows)
    run, certificate = runs[0]
    table = readable(rows, run.reward_name, run.cost_name)
    more = pd.DataFrame(index=rows.index)
    if "winner" in table:
        more["winner"] = table.pop("winner")
    for end in ends if has_cost and not run.evaluated.logged else ():
        over = f"over the {end[1:] + ' ' if end else ''}{'limit' if certificate.risk else 'budget'}"
        table[f"episodes {over}"] = rows[f"over_budget_share{end}"].map("{:.1%}".format)
        more[f"mean excess of those {over}"] = rows[f"over_budget_by{end}"].map("{:,.3g}".format)
    if rows.unfamiliar_share.notna().all():
        more["unfamiliar steps"] = rows.unfamiliar_share.map("{:.1%}".format)
    if rows.raw_reward.notna().all() and has_cost:
        for signal, end in ("reward", ""), *(("cost", end) for end in ends):
            shown = rows[f"raw_{signal}{end}"].map(formatter(rows, signal, end))
            more[f"raw dial's {end[1:] or signal}"] = shown
    more = table.iloc[:, : len(ends)].join(more) if len(more.columns) and has_cost else more[:0]
    if not detailed:
        return TrialView(name, rows, table, more, runs, None, None)
    curves, autoencoder = (
        each[each.run.isin(indices)] for each in (results.training, results.autoencoder)
    )
    evidence = BytesIO()
    training = BytesIO()
    if has_cost:
        with panels(evidence, 2 * len(ends), (5.4, 3.6), columns=2) as axes:
            for index, end in enumerate(ends):
                plots.cost_against_budget(axes[2 * index], rows, end)
                plots.calibration(axes[2 * index + 1], run, certificate, index)
    if count := len(plots.training_titles(curves, has_cost)) + bool(len(autoencoder)):
        with panels(training, count, (2.8, 2.5), columns=4) as axes:
            plots.training(axes, curves, autoencoder, has_cost)
    first, second = (
        data_url(each.getvalue()) if each.getvalue() else "" for each in (evidence, training)
    )
    return TrialView(name, rows, table, more, runs, first, second)
