"""From runs to jobs. Runs that agree on what a stage depends on share that stage's job."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rl.errors import InputError, require_extra
from rl.learners.base import Learner
from rl.planning.fingerprints import Fingerprints, digest
from rl.planning.job import Job, Plan
from rl.planning.locations import PACKAGE
from rl.planning.runs import Run, expand
from rl.planning.sizes import Sample, resources_for, sample_of
from rl.planning.stage_settings import stage_settings
from rl.planning.targets import check_alike, for_each_target

MACHINE = ("workers", "max_memory_gb")  # settings that change no result
MAX_EVALUATED_EPISODES = 50_000_000
EPISODES_PER_MB = 4000  # as rows of the report's tables


def make_plan(overrides: Sequence[str], conf: Path = Path("conf")) -> Plan:
    """Check the settings and the task, and lay out the jobs. It writes nothing."""
    runs = [target for run in expand(overrides, conf) for target in for_each_target(run)]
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

    return Plan(planner.jobs)


def _check_settings(runs: list[Run]) -> None:
    for run in runs:
        settings, env = run.settings, run.plain["env"]
        if run.online and (run.logged or settings.features == "latent"):
            need = "a simulator, not env=logs" if run.logged else "features=raw"
            raise InputError(f"{run.files['learner']} learns by interacting, so it needs {need}.")
        if not isinstance(run.choices["collect.learner"], Learner):
            raise InputError("collect.learner must learn from a batch, as bftq and mftq do.")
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


class _Planner:
    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self._fingerprints = Fingerprints()
        self._samples: dict[str, Sample] = {}
        self._files: dict[str, list[Path]] = {}

    def training(self, run: Run) -> dict[str, Job]:
        jobs = self._fitting(run, judged=not run.online)
        inputs = {"data": [jobs.get("collect", jobs["fit"])], "fit": [jobs["fit"]]}
        return jobs | {"calibrate": self._add("calibrate", run, inputs)}

    def _fitting(self, run: Run, judged: bool) -> dict[str, Job]:
        """The jobs up to `fit`, and the autoencoder if the run's data is to be `judged`."""
        jobs, inputs, latent = {}, {}, run.settings.features == "latent"
        for label, source in run.sources.items():
            by_autoencoder = run.settings.transfer.method == "autoencoder"
            known = self._fitting(source, by_autoencoder)
            inputs[f"source {label}"] = [known["fit"]]
            if by_autoencoder:
                inputs[f"autoencoder {label}"] = [known["fit_autoencoder"]]
        if run.online:
            data = jobs["fit"] = self._add("fit", run, inputs)
        else:
            data = jobs["collect"] = self._add("collect", run, {})
        if judged or latent:
            jobs["fit_autoencoder"] = self._add("fit_autoencoder", run, {"data": [data]})
        if not run.online:
            inputs |= {"fit_autoencoder": [jobs["fit_autoencoder"]]} if latent else {}
            jobs["fit"] = self._add("fit", run, inputs | {"data": [data]})
        return jobs

    def measuring(
        self, run: Run, trained: dict[str, Job], peers: list[Job], draw: bool
    ) -> dict[str, Job]:
        # Budgets that nobody set come from all of a task's policies, so that their rows line up.
        common = {
            "calibrate": [trained["calibrate"]],
            "peers": [] if run.plain["budgets"] else peers,
        }
        data = {"data": [trained.get("collect", trained["fit"])]}
        familiar = {} if run.online else {"fit_autoencoder": [trained["fit_autoencoder"]]}
        jobs = [self._add("evaluate", run, common | (data if run.logged else familiar))]
        if draw:
            jobs.append(self._add("render", run, common | data))
        return {job.stage: job for job in jobs}

    def analysis(self, runs: list[Run], jobs: list[dict[str, Job]]) -> None:
        entries = [
            {
                "trial": run.trial,
                "task": run.task,
                "env": run.files["env"],
                "learner": run.files["learner"],
                "seed": run.settings.seed,
                "target": run.target,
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

    def _add(self, stage: str, run: Run, inputs: dict[str, list[Job]]) -> Job:
        settings = stage_settings(run)[stage]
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
        single = stage in ("fit", "render")
        job = self._job(stage, label, settings, inputs, files, 1 if single else threads)
        if not job.marker.exists():
            sample = self._sample(run)
            job.resources.update(resources_for(stage, run, sample))
            for name, source in run.sources.items():
                if sample.task and (known := self._sample(source).task):
                    check_alike(sample.task, known, name)
        return job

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
        return self.jobs.setdefault(key, Job(stage, key, label, settings, keys, upstream, threads))

    def _files_of(self, run: Run, key: str) -> list[Path]:
        """The module of a chosen class, and for a task, the user's own files."""
        section = run.choices[key]
        if (known := repr(section)) not in self._files:
            own = run.env.files() if key == "env" else []
            self._files[known] = [Path(inspect.getfile(type(section))), *own]
        return self._files[known]
