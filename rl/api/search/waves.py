"""Running a wave of trials as one Snakemake DAG, and finding out how each ended."""

from collections import defaultdict
from dataclasses import dataclass, field
from math import nan
from typing import Any

import pandas as pd

from rl.data.costs import plain
from rl.data.failures import Failure
from rl.data.files import write_record
from rl.errors import InputError
from rl.lab.reports.ranking import COMPLETE, rank
from rl.lab.search.journal import open_journal
from rl.ops.metrics import pruning_bar
from rl.planning.config.runs import Run
from rl.planning.fingerprints import digest
from rl.planning.job import UNEXPLAINED, Job, JobGraph
from rl.planning.launching import Launcher
from rl.planning.locations import SEARCHES
from rl.planning.planner import Planned, Planner
from rl.planning.suitability import Unsuited
from rl.reporting.tables.frontier import budgets_in, frontier_table
from rl.stages.gathering import gathered
from rl.types import Array

LEAST_CURVES = 4  # finished trials before any is pruned, which is the fewest for a quartile

Curve = tuple[Array, Array]  # each point's share of the steps, and its penalised return


@dataclass
class Trial:
    """One point of the space, and how its runs went."""

    name: str
    point: dict[str, Any]
    runs: list[Run] = field(default_factory=list)  # none, if its settings are not allowed
    planned: list[Planned] = field(default_factory=list)
    status: str = ""  # empty until it has ended
    reason: str = ""
    objective: float = nan
    by_seed: list[float] = field(default_factory=list)
    budgets: list[Any] = field(default_factory=list)

    @property
    def goals(self) -> list[Job]:
        """The last job of each of its runs."""
        return [jobs["evaluate"] for _, jobs in self.planned]

    @property
    def key(self) -> str:
        """The hash of all that decides its results."""
        return digest([job.key for job in self.goals])

    def stop(self, failure: Failure) -> None:
        """End it without a result."""
        self.status = "pruned" if failure.kind == "pruned" else "failed"
        self.reason = failure.message


class WaveRunner:
    """Runs the trials of the search of this name, and keeps its journal."""

    def __init__(self, launcher: Launcher, name: str) -> None:
        self.planner = Planner()
        self._launcher = launcher
        self._journal_path = SEARCHES / f"{name}.json"
        self._journal = open_journal(self._journal_path)
        self._curves: defaultdict[tuple[int, float], list[Curve]] = defaultdict(list)

    def measure(self, wave: list[Trial], prune: bool = False) -> None:
        """Run these trials. With `prune`, those that fall behind earlier waves are stopped."""
        for trial in wave:
            self._lay_out(trial, prune)
        going = [trial for trial in wave if not trial.status]
        self._launch(going)
        for trial in going:
            self._settle(trial, prune)
        self._save_journal()

    def finish(self) -> None:
        """Let `brl clean` delete the jobs that no results need."""
        self._journal.jobs.clear()
        self._save_journal()

    def _lay_out(self, trial: Trial, prune: bool) -> None:
        if trial.status:
            return
        try:
            trial.planned = self.planner.lay_out(trial.runs, draw=False)
        except InputError as error:
            trial.status = "skipped" if isinstance(error, Unsuited) else "failed"
            trial.reason = str(error)
            return
        if failure := self._journal.failures.get(trial.key):
            trial.stop(failure)
        for run, jobs in trial.planned:
            earlier = self._curves[_peers(run)] if prune and run.learner.has_learning_curve else []
            jobs["fit"].watch["bar"] = pruning_bar(earlier) if len(earlier) >= LEAST_CURVES else []

    def _launch(self, trials: list[Trial]) -> None:
        missing = [job for trial in trials for job in trial.goals if not job.marker.exists()]
        if not missing:
            return
        graph = self.planner.plan([each for trial in trials for each in trial.planned])
        self._journal.jobs[:] = {*self._journal.jobs, *graph.jobs}
        self._save_journal()
        due = [job for job in graph.jobs.values() if not job.marker.exists()]
        self._launcher.attempt(graph, missing)
        if not any(job.log.exists() for job in due):
            raise InputError("Snakemake started no job. Its log is in .snakemake/log.")

    def _settle(self, trial: Trial, prune: bool) -> None:
        graph = self.planner.plan(trial.planned)
        if not all(job.marker.exists() for job in trial.goals):
            failure = _first_failure(graph)
            if failure.kind != "interrupted":  # otherwise the trial may run again
                self._journal.failures[trial.key] = failure
            trial.stop(failure)
            return
        results = gathered(graph.analysis.settings)
        frontier = frontier_table(results)
        ranking = rank(results, frontier)
        trial.status = COMPLETE
        trial.objective = float(ranking.trials.objective[0])
        trial.by_seed = ranking.runs.objective.tolist()
        trial.budgets = plain(budgets_in(frontier))
        if prune:
            self._keep_curves(trial, results.progress)

    def _keep_curves(self, trial: Trial, progress: pd.DataFrame) -> None:
        for index, rows in progress.groupby("run"):
            run, _ = trial.planned[index]
            seed, multiplier = _peers(run)
            points = rows[rows.multiplier == multiplier]
            shares = points.steps / points.steps.max()
            penalised = points.reward - multiplier * points.cost
            self._curves[seed, multiplier].append((shares.to_numpy(), penalised.to_numpy()))

    def _save_journal(self) -> None:
        write_record(self._journal_path, self._journal)


def _first_failure(graph: JobGraph) -> Failure:
    unfinished = (job for job in graph.jobs.values() if not job.marker.exists())
    return next(filter(None, map(Job.read_failure, unfinished)), UNEXPLAINED)


def _peers(run: Run) -> tuple[int, float]:
    """Learning curves are compared at the same seed, and at the least of the multipliers."""
    return run.settings.seed, min(run.choices["learner"].multipliers)
