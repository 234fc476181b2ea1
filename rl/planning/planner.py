"""From runs to jobs. Runs that agree on what a stage depends on share that stage's job."""

import inspect
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from rl.errors import InputError, require_extra
from rl.planning.fingerprints import Fingerprints, digest
from rl.planning.job import Job, Plan
from rl.planning.locations import PACKAGE
from rl.planning.runs import Run, expand
from rl.policy.checks import try_a_step

MAX_EVALUATED_EPISODES = 50_000_000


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

    unproven = zip(tasks, runs, trained, strict=True)
    for env in {
        t: run.env for t, run, jobs in unproven if not jobs["collect"].marker.exists()
    }.values():
        with closing(env.open()) as simulator:
            try_a_step(simulator)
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
    episodes = sum(
        run.settings.evaluate.episodes * len(run.settings.budgets or range(11)) for run in runs
    )
    if episodes > MAX_EVALUATED_EPISODES:
        raise InputError(
            f"This would evaluate {episodes:,} episodes, and one report holds up to "
            f"{MAX_EVALUATED_EPISODES:,}. Lower evaluate.episodes, or split the sweep."
        )


class _Planner:
    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}
        self._fingerprints = Fingerprints()
        self._files: dict[str, list[Path]] = {}

    def training(self, run: Run) -> dict[str, Job]:
        plain = run.plain
        exploring = {key: value for key, value in plain["collect"].items() if key != "learner"}
        explorer = plain["collect"]["learner"] if exploring["exploration"] != "random" else None
        collect = self._add("collect", run, ["env"], {}, collect=exploring, explorer=explorer)
        data = {"collect": [collect]}
        autoencoder = self._add("fit_autoencoder", run, ["autoencoder", "device"], data)
        encoding = {"fit_autoencoder": [autoencoder]} if plain["features"] == "latent" else {}
        fit = self._add("fit", run, ["learner", "gamma", "gamma_c", "device"], data | encoding)
        keys = ["env", "calibrate", "gamma", "gamma_c"]
        calibrate = self._add("calibrate", run, keys, data | {"fit": [fit]})
        return {job.stage: job for job in (collect, autoencoder, fit, calibrate)}

    def measuring(
        self, run: Run, trained: dict[str, Job], peers: list[Job], draw: bool
    ) -> dict[str, Job]:
        # Budgets that nobody set come from all of a task's policies, so that their rows line up.
        common = {
            "calibrate": [trained["calibrate"]],
            "peers": [] if run.plain["budgets"] else peers,
        }
        keys = ["env", "budgets", "evaluate", "gamma", "gamma_c"]
        familiar = {"fit_autoencoder": [trained["fit_autoencoder"]]}
        jobs = [self._add("evaluate", run, keys, common | familiar)]
        if draw:
            data = {"collect": [trained["collect"]]}
            jobs.append(self._add("render", run, ["env", "budgets", "render"], common | data))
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
                "settings": {key: value for key, value in run.plain.items() if key != "workers"},
            }
            for run, own in zip(runs, jobs, strict=True)
        ]
        name, tensorboard = runs[0].settings.name, any(run.settings.tensorboard for run in runs)
        settings = {"name": name, "tensorboard": tensorboard, "runs": entries}
        templates = sorted((PACKAGE / "reporting").glob("*.html"))
        self._job("analyze", name, settings, {"all": list(self.jobs.values())}, templates)

    def _add(
        self, stage: str, run: Run, keys: list[str], inputs: dict[str, list[Job]], **more: Any
    ) -> Job:
        settings = {key: run.plain[key] for key in ["seed", *keys]} | more
        choices = {"env": "env", "learner": "learner", "explorer": "collect.learner"}
        files = [
            path
            for name, key in choices.items()
            if settings.get(name)
            for path in self._files_of(run, key)
        ]
        about = run.task if stage in ("collect", "fit_autoencoder") else run.trial
        threads = run.settings.workers if "env" in keys and not run.env.batched else 1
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
