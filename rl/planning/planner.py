"""From runs to jobs. Runs that agree on what a stage depends on share that stage's job."""

import inspect
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from rl.data.words import slug
from rl.planning.config.runs import Run, expand
from rl.planning.config.targets import for_each_target
from rl.planning.fingerprints import Fingerprints, digest
from rl.planning.job import Job, Plan
from rl.planning.locations import PACKAGE, RESULTS
from rl.planning.sizes import (
    STAGES,
    PlannedSteps,
    Sample,
    outlook,
    planned_steps,
    resources_for,
    sample_of,
)
from rl.planning.stage_settings import stage_settings
from rl.planning.suitability import (
    Unsuited,
    check_evaluation_size,
    check_keeps_its_inputs,
    check_settings,
    check_task,
    evaluated_episodes,
)

MACHINE = ("workers", "max_memory_gb")  # settings that change no result
TASK = ("env", "gamma", "gamma_c", "risk")  # runs that agree on these share their budgets
EPISODES_PER_MB = 4000  # as rows of the report's tables

# A run with its jobs by stage. An online learner's further multipliers are fit.1, fit.2 and so on.
Planned = tuple[Run, dict[str, Job]]


def make_plan(
    overrides: Sequence[str],
    conf: Path = Path("conf"),
    last: str = "analyze",
    given: Mapping[str, Any] = {},
) -> Plan:
    """Check the settings and the task, and lay out the jobs up to `last`. It writes nothing."""
    runs, planner = expand(overrides, conf, given), Planner(last)
    if last == "collect":
        return planner.collection(runs)
    return planner.plan(planner.lay_out(runs))


def entry_of(run: Run, jobs: dict[str, Job]) -> dict[str, Any]:
    """What `analyze` is told of a run."""
    return {
        "trial": run.trial,
        "task": run.task,
        "env": run.files["env"],
        "learner": run.files["learner"],
        "seed": run.settings.seed,
        "target": run.target,
        "swept": run.swept,
        "jobs": {stage: job.key for stage, job in jobs.items()},
        "settings": {key: value for key, value in run.plain.items() if key not in MACHINE},
    }


def unfinished_entry(run: Run, status: str, reason: str) -> dict[str, Any]:
    about = {"task": run.task, "trial": run.trial, "swept": run.swept}
    return (
        about
        | {key: run.files[key] for key in ("env", "learner")}
        | {"status": status, "reason": reason}
    )


class Planner:
    def __init__(self, last: str = "analyze") -> None:
        self._last, self._fingerprints = last, Fingerprints()
        self._jobs: dict[str, Job] = {}
        self._samples: dict[str, Sample] = {}
        self._steps: dict[str, PlannedSteps] = {}  # by job, for those that will play episodes
        self._files: dict[str, list[Path]] = {}
        self._skipped: dict[tuple[str, str], dict[str, Any]] = {}

    def collection(self, runs: list[Run]) -> Plan:
        for run in chain.from_iterable(map(for_each_target, runs)):
            check_settings(run)
            for each in (*run.sources.values(), run) if not run.online else ():
                self._add("collect", each, {})
        return Plan(self._jobs)

    def lay_out(self, runs: list[Run], draw: bool = True) -> list[Planned]:
        """Each run's jobs. A learner that does not suit a task is skipped, unless all are."""
        runs = list(chain.from_iterable(map(for_each_target, runs)))
        check_evaluation_size(runs)
        planned, self._skipped = [], {}
        for run in runs:
            try:
                check_settings(run)
                check_keeps_its_inputs(run, RESULTS / run.settings.name)
                planned.append((run, self._training(run)))
            except Unsuited as reason:
                self._skipped[run.task, run.trial] = unfinished_entry(run, "skipped", str(reason))
        if not planned:
            reasons = (each["reason"] for each in self._skipped.values())
            raise Unsuited(" ".join(dict.fromkeys(reasons)))
        tasks = [digest([run.plain[k] for k in TASK]) for run, _ in planned]
        peers: dict[str, list[Job]] = {}
        for task, (_, jobs) in zip(tasks, planned, strict=True):
            peers.setdefault(task, []).append(jobs["calibrate"])
        drawn: set[str] = set()
        for task, (run, jobs) in zip(tasks, planned, strict=True):
            jobs |= self._measuring(run, jobs, peers[task], draw and run.trial not in drawn)
            drawn.add(run.trial)
        return planned

    def plan(self, planned: list[Planned], **more: Any) -> Plan:
        """These runs' jobs, and the analysis of them. `more` joins its settings."""
        wanted = {job.key for _, jobs in planned for job in jobs.values()}
        for job in reversed(self._jobs.values()):
            wanted |= job.upstream.keys() if job.key in wanted else set()
        jobs = {key: job for key, job in self._jobs.items() if key in wanted}
        runs = [run for run, _ in planned]
        settings: dict[str, Any] = {
            "name": runs[0].settings.name,
            "tensorboard": any(run.settings.tensorboard for run in runs),
            "runs": [entry_of(*each) for each in planned],
            "unfinished": list(self._skipped.values()),
        } | more
        templates = sorted((PACKAGE / "reporting" / "page").glob("*.html"))
        job = self._job("analyze", settings["name"], settings, {"all": [*jobs.values()]}, templates)
        job.resources["mem_mb"] += evaluated_episodes(runs) // EPISODES_PER_MB
        job.resources["runtime"] += len(runs) // 10
        steps = [self._steps[key] for key in jobs if key in self._steps]
        return Plan(jobs | {job.key: job}, outlook(steps) if steps else "")

    def _training(self, run: Run) -> dict[str, Job]:
        members = [
            self._fitting(each, with_autoencoder=run.has_autoencoder)
            for each in run.by_multiplier()
        ]
        jobs, fits = members[0], [member["fit"] for member in members]
        jobs |= {f"fit.{i}": fit for i, fit in enumerate(fits) if i}
        inputs = {"data": [jobs.get("collect", jobs["fit"])], "fit": fits}
        return jobs | {"calibrate": self._add("calibrate", run, inputs)}

    def _fitting(self, run: Run, with_autoencoder: bool) -> dict[str, Job]:
        """The jobs up to `fit`, by stage."""
        jobs, inputs, latent = {}, {}, run.settings.features == "latent"
        for label, source in run.sources.items():
            by_autoencoder = run.settings.transfer.method == "autoencoder"
            known = self._fitting(source, by_autoencoder)
            inputs[f"source {label}"] = [known["fit"]]
            if by_autoencoder:
                inputs[f"autoencoder {label}"] = [known["fit_autoencoder"]]
        if run.online:
            data = jobs["fit"] = self._add("fit", run, inputs)
            if run.settings.tensorboard:
                live = f"seed{run.settings.seed}-{slug(data.label)}-{data.key[:4]}"
                data.watch["tensorboard"] = str(RESULTS / run.settings.name), live
        else:
            data = jobs["collect"] = self._add("collect", run, {})
        if with_autoencoder or latent:
            jobs["fit_autoencoder"] = self._add("fit_autoencoder", run, {"data": [data]})
        if not run.online:
            inputs |= {"fit_autoencoder": [jobs["fit_autoencoder"]]} if latent else {}
            jobs["fit"] = self._add("fit", run, inputs | {"data": [data]})
        return jobs

    def _measuring(
        self, run: Run, trained: dict[str, Job], peers: list[Job], draw: bool
    ) -> dict[str, Job]:
        # Budgets that nobody set come from all of a task's policies, so that their rows line up.
        common = {
            "calibrate": [trained["calibrate"]],
            "peers": [] if run.plain["budgets"] else peers,
        }
        data = {"data": [trained.get("collect", trained["fit"])]}
        familiar = {"fit_autoencoder": [trained["fit_autoencoder"]]} if run.has_autoencoder else {}
        jobs = [self._add("evaluate", run, common | (data if run.logged else familiar))]
        if draw:
            jobs.append(self._add("render", run, common | data))
        if run.settings.evaluate.label:
            plotted = {} if draw else {"points": 0}
            jobs.append(self._add("probe", run, {"evaluate": jobs[:1]}, **plotted))
        return {job.stage: job for job in jobs}

    def _add(self, stage: str, run: Run, inputs: dict[str, list[Job]], **changed: Any) -> Job:
        settings, learner = stage_settings(run)[stage] | changed, run.choices["learner"]
        choices = {"env": "env", "learner": "learner", "explorer": run.explorer}
        files = [
            path
            for name, key in choices.items()
            if settings.get(name)
            for path in self._files_of(run.choices[key])
        ]
        files += run.settings.collect.files() if "collect" in settings else []
        label = run.task if stage in ("collect", "fit_autoencoder") else run.trial
        if stage == "fit" and run.online and learner.multiplier:
            label += f" λ={learner.multiplier:g}"
        threads = run.settings.workers if "env" in settings and not run.env.batched else 1
        threads = {"fit": learner.threads(), "render": 1}.get(stage, threads)
        job = self._job(
            stage, f"{label} seed={run.settings.seed}", settings, inputs, files, threads
        )
        if not run.targets["learner"].startswith("rl."):
            job.imports.append(run.targets["learner"])
        if not job.marker.exists():
            sources = {name: self._sample(source) for name, source in run.sources.items()}
            check_task(run, self._last, self._sample(run), sources)
            job.resources.update(resources_for(stage, run, self._sample(run)))
            part = "training" if run.online and stage == "fit" else STAGES.get(stage)
            if part and not run.logged:
                whole = planned_steps(run, self._sample(run))
                self._steps[job.key] = whole._replace(steps={part: whole.steps[part]})
        return self._jobs.setdefault(job.key, job)

    def _sample(self, run: Run) -> Sample:
        if (env := repr(run.env)) not in self._samples:
            self._samples[env] = sample_of(run.env)
        return self._samples[env]

    def _job(
        self,
        stage: str,
        label: str,
        settings: dict[str, Any],
        inputs: dict[str, list[Job]],
        files: list[Path],
        threads: int | None = 1,
    ) -> Job:
        keys = {role: sorted({job.key for job in jobs}) for role, jobs in inputs.items()}
        content = self._fingerprints.of([PACKAGE / "stages" / f"{stage}.py", *files])
        key = digest([stage, settings, keys, content])
        upstream = {job.key: job.stage for jobs in inputs.values() for job in jobs}
        watched = self._fingerprints.of_users(files)
        return Job(stage, key, label, settings, keys, upstream, threads, files=watched)

    def _files_of(self, section: Any) -> list[Path]:
        """The module of a chosen class, and the user's own files that it names."""
        if (known := repr(section)) not in self._files:
            self._files[known] = [Path(inspect.getfile(type(section))), *section.files()]
        return self._files[known]
