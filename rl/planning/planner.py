"""From runs to jobs. Runs that agree on what a stage depends on share that stage's job."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from rl.data.files import adapter
from rl.data.findings import Findings
from rl.data.words import slug
from rl.envs.reuse import Known, reusing
from rl.errors import InputError
from rl.planning import sizes, suitability
from rl.planning.config.expanding import expand
from rl.planning.config.runs import Run
from rl.planning.config.targets import for_each_target
from rl.planning.cores import with_workers
from rl.planning.examining import examine, notes_on
from rl.planning.fingerprints import Fingerprints, digest
from rl.planning.graph import Graph, keys_handed_on
from rl.planning.job import Job, JobGraph
from rl.planning.locations import PACKAGE, RESULTS
from rl.planning.sizes import Estimate
from rl.planning.stage_settings import INCUMBENT
from rl.planning.suitability import Unsuited, check_settings, check_task
from rl.planning.trial import Sample, sample_of

MACHINE = ("workers", "max_memory_gb")  # settings that change no result
PRESENTATION = ("name", "trial", "objective", "solved", "reward_value", "tensorboard")
TASK = ("env", "gamma", "gamma_c", "risk")  # runs that agree on these share their budgets
EPISODES_PER_MB = 4000  # as rows of the report's tables

# A run with its jobs by stage.
Planned = tuple[Run, dict[str, Job]]


def plan_jobs(
    overrides: Sequence[str],
    conf: Path = Path("conf"),
    last: str = "analyze",
    given: Mapping[str, Any] = {},
) -> JobGraph:
    """Check the settings and the task, and lay out the jobs up to `last`. It writes nothing."""
    runs, planner = expand(overrides, conf, given), Planner(last)
    if last == "collect":
        return planner.collection(runs)
    return planner.plan(planner.lay_out(runs))


def entry_of(run: Run, jobs: dict[str, str]) -> dict[str, Any]:
    """What `analyze` is told of a run. `jobs` has each stage's key in the cache."""
    return {
        "trial": run.trial,
        "task": run.task,
        "env": run.files["env"],
        "learner": run.files["learner"],
        "seed": run.settings.seed,
        "target": run.target,
        "swept": run.swept,
        "keys": keys_handed_on(run),
        "jobs": jobs,
        "settings": {key: value for key, value in run.plain.items() if key not in MACHINE},
    }


def unfinished_entry(run: Run, status: str, reason: str) -> dict[str, Any]:
    about = {"task": run.task, "trial": run.trial, "swept": run.swept, "status": status}
    return about | {"env": run.files["env"], "learner": run.files["learner"], "reason": reason}


def _task_key(run: Run) -> str:
    """Seeds hold out different scenarios, and still have one task."""
    plain = run.plain | {"env": run.plain["env"] | {"split_seed": None}}
    return digest([plain[key] for key in TASK])


def _sample_key(run: Run) -> str:
    return repr((run.env, run.settings.evaluate.label))


def _examination_key(run: Run) -> str:
    return repr((run.env, run.settings.max_steps, run.settings.allowance.checks))


def _label(stage: str, run: Run) -> str:
    words = [run.task if stage in ("collect", "fit_autoencoder") else run.trial, run.part]
    if stage == "fit":
        words.append(run.learner.variant)
    return " ".join([*filter(None, words), f"seed={run.settings.seed}"])


def _is_brief(runs: list[Run]) -> bool:
    """Whether it is one run on single rows, whose jobs take less than starting them would."""
    run, *others = runs
    is_single_rows = run.plain["env"].get("episode_key") == "none"
    return is_single_rows and run.learner.is_quick_on_single_rows and not others


class Planner:
    def __init__(self, last: str = "analyze") -> None:
        self._last, self._fingerprints, self._graph = last, Fingerprints(), Graph(self._add)
        self._jobs: dict[str, Job] = {}
        self._samples: dict[str, Sample] = {}
        self._estimates: dict[str, Estimate] = {}  # by job, for those that are not cached
        self._examinations: dict[str, tuple[Findings, Known]] = {}
        self._files: dict[str, list[Path]] = {}
        self._skipped: dict[tuple[str, str], dict[str, Any]] = {}

    def collection(self, runs: list[Run]) -> JobGraph:
        for run in chain.from_iterable(map(for_each_target, runs)):
            check_settings(run)
            for each in (*run.sources.values(), run) if run.collects else ():
                self._graph.collection(each)
        return JobGraph(self._jobs)

    def lay_out(self, runs: list[Run], draw: bool = True) -> list[Planned]:
        """Each run's jobs. A learner that does not suit a task is skipped, unless all are."""
        runs = list(chain.from_iterable(map(for_each_target, runs)))
        suitability.check_evaluation_size(runs)
        planned, self._skipped = [], {}
        for run in runs:
            try:
                suitability.check_run(run)
                planned.append((run, self._graph.training(run, run.has_autoencoder)))
            except Unsuited as reason:
                self._skipped[run.task, run.trial] = unfinished_entry(run, "skipped", str(reason))
        if not planned:
            reasons = (each["reason"] for each in self._skipped.values())
            raise Unsuited(" ".join(dict.fromkeys(reasons)))
        tasks = [_task_key(run) for run, _ in planned]
        peers: dict[str, list[Job]] = {}
        for task, (_, jobs) in zip(tasks, planned, strict=True):
            peers.setdefault(task, []).append(jobs["calibrate"])
        drawn: set[str] = set()
        for task, (run, jobs) in zip(tasks, planned, strict=True):
            is_first = draw and run.trial not in drawn
            jobs |= self._graph.evaluation(run, jobs, peers[task], is_first)
            jobs |= self._graph.rendering(run, jobs, peers[task]) if is_first else {}
            drawn.add(run.trial)
        return planned

    def training(self, run: Run, sample: Sample, known: Known) -> dict[str, Job]:
        """The jobs up to `calibrate`, of a run whose simulator has been tried and examined."""
        self._samples[_sample_key(run)] = sample
        self._examinations[_examination_key(run)] = sample.findings, known
        return self._graph.training(run, run.has_autoencoder)

    def fingerprint(self, run: Run) -> str:
        """A hash of the settings and the files that decide what a run learns and measures."""
        sections = *run.choices.values(), *filter(None, [run.incumbent])
        files = [path for section in sections for path in self._files_of(section)]
        files += [PACKAGE / "api" / "timing.py", *run.settings.collect.files()]
        files += [PACKAGE / "stages" / f"{stage}.py" for stage in ("collect", "fit", "calibrate")]
        settings = {key: value for key, value in run.plain.items() if key not in PRESENTATION}
        return digest([settings, self._fingerprints.of(files)])

    def plan(self, planned: list[Planned], **more: Any) -> JobGraph:
        """These runs' jobs, and the analysis of them. `more` joins its settings."""
        wanted = {job.key for _, jobs in planned for job in jobs.values()}
        for job in reversed(self._jobs.values()):
            wanted |= job.upstream.keys() if job.key in wanted else set()
        jobs = {key: job for key, job in self._jobs.items() if key in wanted}
        runs = [run for run, _ in planned]
        settings: dict[str, Any] = {
            "name": runs[0].settings.name,
            "tensorboard": any(run.settings.tensorboard for run in runs),
            "runs": [entry_of(run, {n: job.key for n, job in own.items()}) for run, own in planned],
            "unfinished": list(self._skipped.values()),
        } | more
        templates = sorted(PACKAGE.rglob("*.html"))
        job = self._job("analyze", settings["name"], settings, {"all": [*jobs.values()]}, templates)
        job.resources["mem_mb"] += suitability.evaluated_episodes(runs) // EPISODES_PER_MB
        job.resources["runtime"] += len(runs) // 10
        estimates = [self._estimates[key] for key in jobs if key in self._estimates]
        outlook = sizes.outlook(estimates) if any(each.steps for each in estimates) else ""
        notes = (note for findings, _ in self._examinations.values() for note in notes_on(findings))
        outlook = "\n".join([*dict.fromkeys(notes), outlook]).strip()
        return JobGraph(jobs | {job.key: job}, outlook, _is_brief(runs))

    def _add(
        self, stage: str, run: Run, settings: dict[str, Any], inputs: dict[str, list[Job]]
    ) -> Job:
        if run.is_timed:
            raise InputError(
                "max_minutes sizes a run while it goes, which only brl fit, brl run and rl.fit can "
                "do. Run it once with one of those, and give the settings that it prints."
            )
        learner = run.learner
        choices = {"env": "env", "learner": "learner", "explorer": run.explorer}
        files = [
            path
            for name, key in choices.items()
            if settings.get(name)
            for path in self._files_of(run.choices[key])
        ]
        if "collect" in settings:
            files += run.settings.collect.files()
        if run.incumbent and INCUMBENT in settings:
            files += self._files_of(run.incumbent)
        job = self._job(stage, _label(stage, run), settings, inputs, files)

        is_watched = learner.has_learning_curve and run.settings.tensorboard and not run.part
        if stage == "fit" and is_watched:
            live = f"seed{run.settings.seed}-{slug(job.label)}-{job.key[:4]}"
            job.watch["tensorboard"] = str(RESULTS / run.settings.name), live
        if not run.targets["learner"].startswith("rl."):
            job.imports.append(run.targets["learner"])
        if not job.marker.exists():
            sample = self._sample(run)
            sources = {name: self._sample(source) for name, source in run.sources.items()}
            check_task(run, self._last, sample, sources)
            sample, known = self._examined(run)
            job.findings.update(adapter(Known).dump_python(known, mode="json"))
            job = with_workers(job, run, sample)
            job.resources.update(sizes.resources_for(stage, run, sample))
            self._estimates[job.key] = sizes.estimate_of_job(stage, run, sample)
        return self._jobs.setdefault(job.key, job)

    def _sample(self, run: Run) -> Sample:
        label = run.settings.evaluate.label
        if (key := _sample_key(run)) not in self._samples:
            sizes.check_can_read(run, run.env)
            # Only a table's sample, and not the size of its file, shows whether it keeps a limit.
            must_read = bool(run.settings.max_memory_gb and getattr(run.env, "can_sample", False))
            self._samples[key] = sample_of(run.env, must_read, label, run.settings.max_steps)
        return self._samples[key]

    def _examined(self, run: Run) -> tuple[Sample, Known]:
        """The run's sample with its findings, and those as the run's jobs look them up."""
        max_steps = run.settings.max_steps
        if (key := _examination_key(run)) not in self._examinations:
            with reusing() as stocks:
                findings = examine(run.env, max_steps, run.settings.allowance.checks)
            self._examinations[key] = findings, stocks.known
        findings, known = self._examinations[key]
        return replace(self._sample(run), findings=findings), known

    def _job(
        self,
        stage: str,
        label: str,
        settings: dict[str, Any],
        inputs: dict[str, list[Job]],
        files: list[Path],
    ) -> Job:
        keys = {role: sorted({job.key for job in jobs}) for role, jobs in inputs.items()}
        content = self._fingerprints.of([PACKAGE / "stages" / f"{stage}.py", *files])
        key = digest([stage, settings, keys, content])
        upstream = {job.key: job.stage for jobs in inputs.values() for job in jobs}
        watched = self._fingerprints.of_users(files)
        return Job(stage, key, label, settings, keys, upstream, files=watched)

    def _files_of(self, section: Any) -> list[Path]:
        """The module of a chosen class, and the user's own files that it names."""
        if (known := repr(section)) not in self._files:
            self._files[known] = [Path(inspect.getfile(type(section))), *section.files()]
        return self._files[known]
