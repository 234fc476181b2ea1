"""Running a wave of trials as one Snakemake DAG, and finding out how each ended."""

from dataclasses import dataclass, field
from math import nan
from typing import Any

from rl.data.costs import plain
from rl.errors import PRUNED, InputError
from rl.ops.metrics import pruning_bar
from rl.planning.config.runs import Run
from rl.planning.fingerprints import digest
from rl.planning.freshness import EDITED
from rl.planning.job import UNEXPLAINED, Job
from rl.planning.launching import Launcher
from rl.planning.planner import Planned, Planner
from rl.planning.suitability import Unsuited
from rl.reporting.tables.frontier import budgets_in, frontier_table
from rl.reporting.tables.ranking import COMPLETE, rank
from rl.search.journal import Journal
from rl.stages.gathering import gathered
from rl.types import Array

LEAST_CURVES = 4  # finished trials before any is pruned, which is the fewest for a quartile


@dataclass
class Trial:
    name: str
    point: dict[str, Any]
    runs: list[Run] = field(default_factory=list)  # none, if its settings are not allowed
    planned: list[Planned] = field(default_factory=list)
    status: str = ""
    reason: str = ""
    objective: float = nan
    by_seed: list[float] = field(default_factory=list)
    budgets: list[Any] = field(default_factory=list)

    @property
    def goals(self) -> list[Job]:
        return [jobs["evaluate"] for _, jobs in self.planned]

    @property
    def key(self) -> str:
        return digest([job.key for job in self.goals])

    def stop(self, reason: str) -> None:
        self.status = "pruned" if reason.startswith(PRUNED) else "failed"
        self.reason = reason.removeprefix(PRUNED)


class WaveRunner:
    def __init__(self, launcher: Launcher, journal: Journal) -> None:
        self._launcher, self.journal, self.planner = launcher, journal, Planner()
        self._curves: dict[tuple[int, float], list[tuple[Array, Array]]] = {}

    def measure(self, wave: list[Trial], prune: bool = False) -> None:
        """Run these trials. With `prune`, those that fall behind earlier waves are stopped."""
        for trial in wave:
            self._lay_out(trial, prune)
        going = [trial for trial in wave if not trial.status]
        if missing := [job for t in going for job in t.goals if not job.marker.exists()]:
            graph = self.planner.plan([each for trial in going for each in trial.planned])
            self.journal.jobs[:] = {*self.journal.jobs, *graph.jobs}
            self.journal.save()
            due = [job for job in graph.jobs.values() if not job.marker.exists()]
            self._launcher.attempt(graph, missing)
            if not any(job.log.exists() for job in due):
                raise InputError("Snakemake started no job. Its log is in .snakemake/log.")
        for trial in going:
            self._settle(trial, prune)
        self.journal.save()

    def _lay_out(self, trial: Trial, prune: bool) -> None:
        if trial.status:
            return
        try:
            trial.planned = self.planner.lay_out(trial.runs, draw=False)
        except InputError as error:
            trial.status = "skipped" if isinstance(error, Unsuited) else "failed"
            trial.reason = str(error)
            return
        if reason := self.journal.stopped.get(trial.key):
            trial.stop(reason)
        for run, jobs in trial.planned:
            earlier = self._curves.get(_peers(run), []) if prune and run.online else []
            jobs["fit"].watch["bar"] = pruning_bar(earlier) if len(earlier) >= LEAST_CURVES else []

    def _settle(self, trial: Trial, prune: bool) -> None:
        graph = self.planner.plan(trial.planned)
        if not all(job.marker.exists() for job in trial.goals):
            failed = (
                j for j in graph.jobs.values() if j.failure.exists() and not j.marker.exists()
            )
            reason = next((job.failure.read_text(encoding="utf-8") for job in failed), UNEXPLAINED)
            # A job that was stopped from outside says nothing of its trial, which may run again.
            if reason != UNEXPLAINED and "SIGKILL" not in reason and EDITED not in reason:
                self.journal.stopped[trial.key] = reason
            return trial.stop(reason)
        results = gathered(graph.analysis.settings)
        frontier = frontier_table(results)
        ranking = rank(results, frontier)
        trial.status, trial.objective = COMPLETE, float(ranking.trials.objective[0])
        trial.by_seed = ranking.runs.objective.tolist()
        trial.budgets = plain(budgets_in(frontier))
        for index, rows in results.progress.groupby("run") if prune else ():
            _, multiplier = peers = _peers(trial.planned[index][0])
            rows = rows[rows.multiplier == multiplier]
            curve = rows.steps / rows.steps.max(), rows.reward - multiplier * rows.cost
            self._curves.setdefault(peers, []).append((curve[0].to_numpy(), curve[1].to_numpy()))


def _peers(run: Run) -> tuple[int, float]:
    """Learning curves are compared at the same seed, and at the least of the multipliers."""
    return run.settings.seed, min(run.choices["learner"].multipliers)
