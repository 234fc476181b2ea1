"""From runs to jobs. Runs that agree on what a stage depends on share that stage's job."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rl.errors import InputError, require_extra
from rl.planning.fingerprints import Fingerprints, digest
from rl.planning.job import Job, Plan
from rl.planning.locations import PACKAGE
from rl.planning.runs import Run, expand
from rl.planning.sizes import Sample, resources_for, sample_of

MACHINE = ("workers", "max_memory_gb")  # settings that change no result
MAX_EVALUATED_EPISODES = 50_000_000
EPISODES_PER_MB = 4000  # as rows of the report's tables


def make_plan(overrides: Sequence[str], conf: Path = Path("conf")) -> Plan:
    """Check the settings and the task, and lay out the jobs. It writes nothing."""
    runs = expand(overrides, conf)
    _check_settings(runs)
    planner = _Planner()
    trained = [planner.training(run) for run in runs]
    tasks = [digest([run.plain[key] for key in ("env", "gamma", "gamma_c")]) for run in runs]
    peers: dict[str, list[Job]] = {}
    for task, jobs in zip(tasks, trained, strict=True):
        peers.setdefault(task, []).append(jobs["calibrate"])
    drawn: set[str] = set()
    for run, task, jobs in zip(runs, tasks, trained, strict=True):
        jobs |= planner.measuring(run, jobs, peers[task], draw=run.trial not in drawn)
        drawn.add(run.trial)
    planner.analysis(runs, trained)

    samples: dict[str, Sample] = {}
    for run, task, jobs in zip(runs, tasks, trained, strict=True):
        for job in jobs.values():
            if not job.marker.exists():
                samples[task] = samples.get(task) or sample_of(run.env)
                job.resources.update(resources_for(job.stage, run, samples[task]))
    return Plan(planner.jobs)


def _check_settings(runs: list[Run]) -> None:
    for run in runs:
        settings, env = run.settings, run.plain["env"]
        if settings.tensorboard:
            require_extra("tensorboard", "tensorboard", "tensorboard=true")
        if env.get("continuing") and max(settings.gamma, settings.gamma_c) == 1:
            raise InputError(
                "An endless task has no totals. With env.continuing, set gamma and gamma_c below 1."
            )
    if (episodes := _evaluated_episodes(runs)) > MAX_EVALUATED_EPISODES:
        raise InputError(
            f"This would evaluate {episodes:,} episodes, and one report holds up to "
            f"{MAX_EVALUATED_EPISODES:,}. Lower evaluate.episodes, or split the sweep."
        )


def _evaluated_episodes(runs: list[Run]) -> int:
    settings = (run.settings for run in runs)
    return sum(s.evaluate.episodes * len(s.budgets or range(11)) for s in settings)


def _stage_settings(run: Run) -> dict[str, dict[str, Any]]:
    """The settings that each stage is given, and so the only ones that rerun it."""
    plain, offline = run.plain, run.plain["offline"]

    def some(*keys: str, **more: Any) -> dict[str, Any]:
        return {key: plain[key] for key in ("seed", *keys)} | more

    fitting = "learner", "gamma", "gamma_c", "device"
    common = {
        "fit_autoencoder": some("autoencoder", "device"),
        "render": some("env", "budgets", "render"),
    }
    if run.logged:
        refitting = some("gamma", "gamma_c", refits=offline["refits"], updates=offline["updates"])
        return common | {
            "collect": some("env", held_out=offline["held_out"]),
            "fit": some(*fitting, support=offline["support"], caution=offline["caution"]),
            "calibrate": refitting | {"confidence": plain["calibrate"]["confidence"]},
            "evaluate": refitting | {"budgets": plain["budgets"]},
        }
    exploring = {key: value for key, value in plain["collect"].items() if key != "learner"}
    explorer = plain["collect"]["learner"] if exploring["exploration"] != "random" else None
    return common | {
        "collect": some("env", collect=exploring, explorer=explorer),
        "fit": some(*fitting),
        "calibrate": some("env", "calibrate", "gamma", "gamma_c"),
        "evaluate": some("env", "budgets", "evaluate", "gamma", "gamma_c"),
    }


class _Planner:
    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self._fingerprints = Fingerprints()
        self._files: dict[str, list[Path]] = {}

    def training(self, run: Run) -> dict[str, Job]:
        own = _stage_settings(run)
        collect = self._add("collect", run, {}, own)
        data = {"collect": [collect]}
        autoencoder = self._add("fit_autoencoder", run, data, own)
        encoding = {"fit_autoencoder": [autoencoder]} if run.plain["features"] == "latent" else {}
        fit = self._add("fit", run, data | encoding, own)
        calibrate = self._add("calibrate", run, data | {"fit": [fit]}, own)
        return {job.stage: job for job in (collect, autoencoder, fit, calibrate)}

    def measuring(
        self, run: Run, trained: dict[str, Job], peers: list[Job], draw: bool
    ) -> dict[str, Job]:
        # Budgets that nobody set come from all of a task's policies, so that their rows line up.
        common = {
            "calibrate": [trained["calibrate"]],
            "peers": [] if run.plain["budgets"] else peers,
        }
        own, data = _stage_settings(run), {"collect": [trained["collect"]]}
        familiar = {"fit_autoencoder": [trained["fit_autoencoder"]]}
        jobs = [self._add("evaluate", run, common | (data if run.logged else familiar), own)]
        if draw:
            jobs.append(self._add("render", run, common | data, own))
        return {job.stage: job for job in jobs}

    def analysis(self, runs: list[Run], jobs: list[dict[str, Job]]) -> None:
        entries = [
            {
                "trial": run.trial,
                "task": run.task,
                "env": run.files["env"],
                "learner": run.files["learner"],
                "seed": run.settings.seed,
                "jobs": {stage: job.key for stage, job in own.items()},
                "settings": {key: value for key, value in run.plain.items() if key not in MACHINE},
            }
            for run, own in zip(runs, jobs, strict=True)
        ]
        name, tensorboard = runs[0].settings.name, any(run.settings.tensorboard for run in runs)
        settings = {"name": name, "tensorboard": tensorboard, "runs": entries}
        templates = sorted((PACKAGE / "reporting").glob("*.html"))
        job = self._job("analyze", name, settings, {"all": list(self.jobs.values())}, templates)
        job.resources["mem_mb"] += _evaluated_episodes(runs) // EPISODES_PER_MB
        job.resources["runtime"] += len(runs) // 10

    def _add(
        self, stage: str, run: Run, inputs: dict[str, list[Job]], own: dict[str, dict[str, Any]]
    ) -> Job:
        settings = own[stage]
        choices = {"env": "env", "learner": "learner", "explorer": "collect.learner"}
        files = [
            path
            for name, key in choices.items()
            if settings.get(name)
            for path in self._files_of(run, key)
        ]
        about = run.task if stage in ("collect", "fit_autoencoder") else run.trial
        threads = run.settings.workers if "env" in settings and not run.env.batched else 1
        label = f"{about} seed={run.settings.seed}"
        return self._job(stage, label, settings, inputs, files, 1 if stage == "render" else threads)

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
        return self.jobs.setdefault(key, Job(stage, key, label, settings, keys, upstream, threads))

    def _files_of(self, run: Run, key: str) -> list[Path]:
        """The module of a chosen class, and for a task, the user's own files."""
        section = run.choices[key]
        if (known := repr(section)) not in self._files:
            own = run.env.files() if key == "env" else []
            self._files[known] = [Path(inspect.getfile(type(section))), *own]
        return self._files[known]
