"""How much memory and time each job needs, as far as that shows before it starts."""

from contextlib import closing
from dataclasses import dataclass
from math import ceil
from time import monotonic

import numpy as np
import psutil

from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.envs.base import Environment, LogSource, Simulator, Source
from rl.errors import InputError
from rl.logs.splitting import check_enough
from rl.planning.config.runs import Run
from rl.planning.job import Resources
from rl.policy.checks import COPIES_IN_MEMORY as COPIES
from rl.types import Array

TRIAL_SECONDS, TRIAL_EPISODES = 0.5, 64
ROWS_KEPT = 200
MAX_TRIED_BYTES = 20_000_000
SCALAR_BYTES = 41  # a transition's episode, step, action, reward, cost and end
BASE_BYTES = 1e9  # Python, the libraries, and work that is done in chunks
SLOWEST = 4  # how much slower than the trial a cluster's node may be; a guess


@dataclass(frozen=True)
class Sample:
    """What a task's episodes are like. Those of trained policies may well be longer."""

    step_bytes: float
    steps: float  # in an episode
    horizon: float
    actions: int = 1
    step_seconds: float = 0.0
    episodes: int | None = None  # in logs, where their number is not a setting
    task: Task | None = None
    rows: Array | None = None  # some observations
    labels: frozenset[str] = frozenset()  # the keys of `info` that were seen


def sample_of(env: Source) -> Sample:
    """A brief trial, which also raises now what the first job would raise."""
    if isinstance(env, Environment):
        with closing(env.open()) as simulator:
            return _played(simulator, TRIAL_EPISODES if env.batched else 1)
    assert isinstance(env, LogSource)
    if (size := env.size()) > MAX_TRIED_BYTES:
        return Sample(size, 1, 1, episodes=1)
    return sample_of_logs(env.read().batch)


def sample_of_logs(batch: Transitions) -> Sample:
    check_enough(batch)
    task, rows = batch.task, batch.observation[:ROWS_KEPT]
    return Sample(batch.nbytes, 1, 1, len(task.actions), episodes=1, task=task, rows=rows)


def _played(simulator: Simulator, episodes: int) -> Sample:
    rng, steps, began = np.random.default_rng(0), 0, monotonic()
    rows, allowed = simulator.reset(episodes, rng)
    step_bytes = 2 * (rows[0].nbytes + allowed[0].nbytes) + SCALAR_BYTES
    task, seen, labels = simulator.task, [rows], frozenset[str]()
    while len(allowed) and (not steps or monotonic() - began < TRIAL_SECONDS):
        labels = labels.union(simulator.info())
        after = simulator.step(task.actions.at_random(allowed, rng))
        seen.append(after.observation)
        steps, allowed = steps + len(allowed), after.allowed[~after.over]
    length, seconds = steps / episodes, (monotonic() - began) / steps
    horizon, rows = task.horizon or 10 * length, np.vstack(seen)[:ROWS_KEPT]
    return Sample(step_bytes, length, horizon, len(task.actions), seconds, None, task, rows, labels)


def resources_for(stage: str, run: Run, sample: Sample) -> Resources:
    """Refuses what cannot fit even if episodes stay short, and asks for room for long ones."""
    settings, learner = run.settings, run.choices["learner"]
    episodes = sample.episodes or settings.collect.episodes
    if run.online:
        episodes = ceil(learner.rows_kept() / sample.steps)
    data = episodes * sample.steps * sample.step_bytes
    model = learner.bytes_needed(sample.actions) if stage == "fit" else 0
    needed, limit = BASE_BYTES + COPIES * data + model, memory_limit(settings.max_memory_gb)
    if needed > limit:
        fewer = "Keep fewer episodes or columns" if run.logged else "Lower collect.episodes"
        fewer = "Lower learner.capacity" if run.online else fewer
        raise InputError(
            f"{stage} would need about {needed / 1e9:,.1f} GB of memory, with {data / 1e9:,.1f} GB "
            f"of data, and the limit is {limit / 1e9:,.1f} GB. "
            f"{'Lower learner.hidden or learner.heads' if model > COPIES * data else fewer}, or "
            "set max_memory_gb if the jobs run on a larger machine."
        )
    played = {
        "collect": settings.collect.episodes,
        "calibrate": settings.calibrate.total(episodes, sample.steps, run.env.batched),
        "evaluate": 1.25 * settings.evaluate.episodes * len(settings.budgets or range(11)),
    }.get(stage, 0)
    seconds = played * sample.horizon * (sample.step_seconds + 1e-5) + data / 1e7
    if stage == "fit":
        seconds += learner.seconds_needed(sample.actions)
        seconds += 3 * learner.steps * sample.step_seconds if run.online else 0
    roomy = min(
        limit, needed + COPIES * data * (sample.horizon / sample.steps - 1) * (not run.online)
    )
    gpus = int(settings.device == "cuda" and stage in ("fit", "fit_autoencoder"))
    minutes = 15 + ceil(SLOWEST * seconds / 60)
    return Resources(mem_mb=ceil(roomy / 1e6) + 500, runtime=minutes, gpu=gpus)


def memory_limit(gigabytes: float | None) -> float:
    return gigabytes * 1e9 if gigabytes else float(psutil.virtual_memory().total)
