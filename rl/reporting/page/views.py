"""What the page shows of each task and trial."""

from dataclasses import dataclass
from io import BytesIO

import pandas as pd

from rl.policy.dial import Certificate
from rl.reporting.figures import plots
from rl.reporting.figures.canvas import data_url, panels
from rl.reporting.page.sections import WorthSection, worth_section
from rl.reporting.page.slider import Choice, Slider, sliders_and_choices
from rl.reporting.results import Results, RunRecord
from rl.reporting.tables.baselines import baseline_sentences
from rl.reporting.tables.frontier import NOT_MET, across_seeds, budgets_in, cost_suffixes
from rl.reporting.tables.rules import Verdict
from rl.reporting.tables.verdict import verdict_of
from rl.reporting.tables.wording import costs_text, formatter, readable

MAX_LISTED = 6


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
    def missed(self) -> str:
        return self._listed(self.rows[self.rows.status == NOT_MET])

    @property
    def uncertified(self) -> str:
        return self._listed(self.rows[self.rows.certified == "no"])

    @property
    def certified_share(self) -> float:
        return float((self.rows.certified != "no").mean())

    def _listed(self, rows: pd.DataFrame) -> str:
        names = self.runs[0][1].costs
        each = [costs_text(budget, names, 6) for budget in budgets_in(rows)] if len(rows) else []
        more = [f"and {len(each) - MAX_LISTED} more"] * (len(each) > MAX_LISTED)
        return ("; " if names else ", ").join(each[:MAX_LISTED] + more)


@dataclass(frozen=True)
class TaskView:
    """Apart from `trials`, it is about the best trial's first seed."""

    name: str
    has_cost: bool
    trials: list[TrialView]  # best first
    left_out: int
    verdict: Verdict | None
    comparisons: list[str]
    worth: WorthSection
    pictures: list[str]  # the frontier against each cost
    sliders: list[Slider]
    choices: list[Choice]
    first_choice: Choice

    @property
    def rewards(self) -> pd.DataFrame:
        """A row for each trial, which is all there is to show without a cost."""
        rows = {trial.name: trial.table.iloc[0] for trial in self.trials}
        return pd.DataFrame(rows).T.fillna("").rename_axis("trial").reset_index()


def task_view(
    results: Results, frontier: pd.DataFrame, table: pd.DataFrame, ranked: list[str], detailed: int
) -> TaskView:
    """`table` has the task's rows of `across_seeds`, for the first few of its `ranked` trials."""
    ends = cost_suffixes(table)
    has_cost = any(
        table[name + end].any() for name in ("cost", "cost_high", "budget") for end in ends
    )
    has_cost |= bool(table.measure.iloc[0])
    trials = [
        _trial(results, table[table.trial == trial], i < detailed, has_cost)
        for i, trial in enumerate(ranked[: table.trial.nunique()])
    ]
    (run, certificate), pictures = trials[0].runs[0], []
    for index in range(len(ends) * has_cost):
        with panels(picture := BytesIO(), size=(5.2, 3.5 if len(ends) == 1 else 2.7)) as (axes,):
            plots.frontier(axes, table, run.evaluated, index)
            axes.set(title="", ylabel=axes.get_ylabel().replace("reward", run.reward_name))
            axes.set(xlabel=axes.get_xlabel().replace(" cost", f" {run.cost_name}", not ends[0]))
        pictures.append(data_url(picture.getvalue()))
    own = across_seeds(frontier[(frontier.trial == run.trial) & (frontier.seed == run.seed)])
    episodes = results.episodes[results.episodes.run == results.experiment.runs.index(run)]
    return TaskView(
        run.task,
        has_cost,
        trials,
        len(ranked) - len(trials),
        verdict_of(run),
        baseline_sentences(run.evaluated, has_cost),
        worth_section(run, has_cost),
        pictures,
        *sliders_and_choices(run, certificate, own, episodes),
    )


def _trial(results: Results, rows: pd.DataFrame, detailed: bool, has_cost: bool) -> TrialView:
    name, every_run = rows.trial.iloc[0], results.experiment.runs
    own = [i for i, run in enumerate(every_run) if run.trial == name]
    runs, ends = [(every_run[i], results.certificates[i]) for i in own], cost_suffixes(rows)
    run, certificate = runs[0]
    table, more = readable(rows, run.reward_name, run.cost_name), pd.DataFrame(index=rows.index)
    if "winner" in table:
        more["winner"] = table.pop("winner")
    for end in ends if not run.evaluated.logged else ():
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
    if not has_cost:
        table = table.loc[:, [title.startswith(run.reward_name) for title in table]]
    if not detailed:
        return TrialView(name, rows, table, more, runs, None, None)
    curves, autoencoder = (
        each[each.run.isin(own)] for each in (results.training, results.autoencoder)
    )
    evidence, training = BytesIO(), BytesIO()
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
