"""A job, which is one stage with its settings and inputs, and all the jobs of one command."""

import json
import sys
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

from rl.data.failures import Failure
from rl.data.files import read_record, write_text
from rl.planning.freshness import Freshness
from rl.planning.locations import CACHE, RESULTS, SNAKEMAKE_LOG

STAGES = ("collect", "fit_autoencoder", "fit", "calibrate", "evaluate", "render", "analyze")
ALL_STAGES = (*STAGES, "probe")  # it runs only with `evaluate.label`
UNEXPLAINED = Failure(
    "interrupted",
    "A job was stopped from outside, perhaps for its memory or time. The same command goes on. "
    f"Logs are in {CACHE / 'jobs'} and {SNAKEMAKE_LOG} (or .snakemake/log).",
)


class Resources(TypedDict):
    """What a job asks of a cluster, in Snakemake's terms."""

    mem_mb: int
    runtime: int  # minutes
    gpu: int
    seconds: float  # what it is likely to take, for the time left


def _modest() -> Resources:
    return Resources(mem_mb=2000, runtime=15, gpu=0, seconds=4)


@dataclass(frozen=True)
class Job:
    stage: str
    key: str  # the hash of everything that decides its outputs
    label: str
    settings: dict[str, Any]
    inputs: dict[str, list[str]]  # from a role to the keys of the jobs that fill it
    upstream: dict[str, str]  # from each of those keys to its stage
    threads: int | None = 1  # None asks for every core
    resources: Resources = field(default_factory=_modest)
    watch: dict[str, Any] = field(default_factory=dict)  # who follows an online fit; not hashed
    imports: list[str] = field(default_factory=list)  # learners that may define a kind of family
    files: dict[str, list[str]] = field(default_factory=dict)  # the user's, as they were hashed
    findings: dict[str, Any] = field(default_factory=dict)  # of the planner's examination
    scheduler: str | None = None  # the address of Dask's, whose workers play; not hashed

    @cached_property
    def freshness(self) -> Freshness:
        return Freshness(self.files)

    @property
    def folder(self) -> Path:
        if self.stage == "analyze":
            return RESULTS / str(self.settings["name"])
        return CACHE / self.stage / self.key

    @property
    def marker(self) -> Path:
        """Written last, so it exists only if every output is whole."""
        return self.folder / (f".done-{self.key}" if self.stage == "analyze" else "done")

    @property
    def scratch(self) -> Path:
        """Holds checkpoints until the job finishes."""
        return CACHE / "scratch" / self.key

    @property
    def file(self) -> Path:
        return job_file(self.stage, self.key)

    @property
    def log(self) -> Path:
        return self.file.with_suffix(".log")

    @property
    def failure(self) -> Path:
        """Holds the `Failure` that stopped the job."""
        return failure_file(self.file)

    @property
    def estimate(self) -> Path:
        """Holds the seconds that the job expected to take yet, as the file was written."""
        return self.file.with_suffix(".left")

    def read_failure(self) -> Failure | None:
        """What stopped the job, if anything did."""
        return read_record(self.failure, Failure) if self.failure.exists() else None

    def save(self) -> None:
        write_text(self.file, json.dumps(asdict(self), indent=1))


def job_file(stage: str, key: str) -> Path:
    return CACHE / "jobs" / f"{stage}-{key}.json"


def failure_file(file: Path) -> Path:
    """Where the job in this file records what stopped it."""
    return file.with_suffix(".failure")


def load_job(path: Path) -> Job:
    return Job(**json.loads(path.read_bytes()))


@dataclass(frozen=True)
class JobGraph:
    jobs: dict[str, Job]  # by key, each after its inputs, and `analyze` last
    outlook: str = ""  # what the jobs that are not cached will ask of a simulator
    is_brief: bool = False  # its jobs take less time than starting them would

    @property
    def analysis(self) -> Job:
        return next(reversed(self.jobs.values()))

    @property
    def outputs(self) -> list[Path]:
        """The results that a run makes again if one is deleted."""
        names = "report.html", "frontier.png", "frontier.csv", "trials.csv"
        return [self.analysis.folder / name for name in names]

    @property
    def is_done(self) -> bool:
        return all(path.exists() for path in (self.analysis.marker, *self.outputs))

    def needs(self, key: str) -> list[Job]:
        return [self.jobs[upstream] for upstream in self.jobs[key].upstream]

    def failures(self) -> list[str]:
        """Why jobs failed, each reason once."""
        failures = ((job.read_failure(), job) for job in self.jobs.values())
        reasons = {failure.message: job for failure, job in failures if failure}
        return [
            f"{reason}\n  (in {job.stage}; its log is {job.log})" for reason, job in reasons.items()
        ]

    def report_failures(self) -> None:
        for failure in self.failures() or [UNEXPLAINED.message]:
            print(f"\nerror: {failure}", file=sys.stderr, flush=True)

    def to_text(self) -> str:
        return json.dumps([asdict(job) for job in self.jobs.values()])

    @classmethod
    def from_text(cls, text: str) -> "JobGraph":
        return cls({job["key"]: Job(**job) for job in json.loads(text)})
