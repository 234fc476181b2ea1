"""How much memory and time each job needs, as far as that shows before it starts."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from math import ceil, inf
from time import monotonic
from typing import NamedTuple

import numpy as np
import psutil

from rl.data.task import Task
from rl.envs.base import Environment, LogSource, Simulator, Source
from rl.errors import InputError
from rl.evidence.simulator.calibration import allowance_for
from rl.learners.base import Workload
from rl.learners.declarations import Uses
from rl.logs.splitting import check_enough
from rl.planning.config.runs import Run
from rl.planning.job import Resources
from rl.rollouts.allowances import Stage, steps_for
from rl.rollouts.checks import COPIES_IN_MEMORY as COPIES
from rl.types import Array

TRIAL_SECONDS, TRIAL_EPISODES = 0.5, 64
ROWS_KEPT = 200
MAX_TRIED_BYTES = 20_000_000
SCALAR_BYTES = 41  # a transition's episode, step, action, reward, cost and end
BASE_BYTES = 1e9  # Python, the libraries, and work that is done in chunks
# Typical counts: all that evaluation plays, in units of `evaluate.episodes`, and what calibration
# plays where there is no cost to bound.
EVALUATIONS, NO_COST_EPISODES = 6, 2500
STAGES: dict[str, Stage] = {
    "collect": "training",
    "calibrate": "calibration",
    "evaluate": "evaluation",
}
# Roughly what this program adds to a simulator's step, and to a stage at its default settings.
STEP_SECONDS, USUAL_SECONDS = 5e-6, {"collect": 15, "fit_autoencoder": 6, "render": 4}
SLOW_STEP_SECONDS = 1e-3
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


def sample_of(env: Source, whole: bool = False, label: str | None = None) -> Sample:
    """A brief trial, which raises what the first job would. Large logs are read only if `whole`.

    However slow the simulator is, the trial goes on until `info` has any `label`, or to the end.
    """
    if isinstance(env, Environment):
        with closing(env.open()) as simulator:
            return _played(simulator, TRIAL_EPISODES if env.batched else 1, label)
    assert isinstance(env, LogSource)
    if not whole and (size := env.size()) > MAX_TRIED_BYTES:
        return Sample(size, 1, 1, episodes=1)
    check_enough(batch := env.data.batch if whole else env.read().batch)
    task, rows = batch.task, batch.observation[:ROWS_KEPT]
    return Sample(batch.nbytes, 1, 1, len(task.actions), episodes=1, task=task, rows=rows)


def _played(simulator: Simulator, episodes: int, label: str | None) -> Sample:
    rng, steps, began = np.random.default_rng(0), 0, monotonic()
    rows, allowed = simulator.reset(episodes, rng)
    step_bytes = 2 * (rows[0].nbytes + allowed[0].nbytes) + SCALAR_BYTES
    task, seen, labels = simulator.task, [rows], frozenset[str]()
    while len(allowed):
        has_enough = steps > 0 and (not label or label in labels)
        if has_enough and monotonic() - began >= TRIAL_SECONDS:
            break
        labels = labels.union(simulator.info())
        after = simulator.step(task.actions.at_random(allowed, rng))
        seen.append(after.observation)
        steps, allowed = steps + len(allowed), after.allowed[~after.over]
    length, seconds = steps / episodes, (monotonic() - began) / steps
    if len(allowed):  # the trial ran out of time before an episode ended
        length = task.horizon or length
    horizon, rows = task.horizon or 10 * length, np.vstack(seen)[:ROWS_KEPT]
    return Sample(step_bytes, length, horizon, len(task.actions), seconds, None, task, rows, labels)


class PlannedSteps(NamedTuple):
    steps: dict[Stage, float]
    step_seconds: float


def planned_steps(run: Run, sample: Sample) -> PlannedSteps:
    """The steps, if episodes last as long as the sample's and calibration takes all it may."""
    parts = [run, *filter(None, [run.tuning()]), *run.other_runs()]
    wanted: dict[Stage, float] = {
        "training": sum(_training_steps(part, sample) for part in parts),
        "calibration": _calibration_steps(run, sample),
        "evaluation": _evaluation_steps(run, sample),
    }
    if task := sample.task:
        max_steps = run.settings.max_steps
        wanted = {stage: min(n, steps_for(stage, max_steps, task)) for stage, n in wanted.items()}
    # The trial plays one episode alone, so a fast simulator's time is mostly this program's.
    is_slow = sample.step_seconds > SLOW_STEP_SECONDS
    return PlannedSteps(wanted, sample.step_seconds if is_slow else 0)


def steps_of_job(stage: str, run: Run, sample: Sample) -> PlannedSteps | None:
    """What one stage of a run plays in the simulator, if anything."""
    purpose = "training" if stage == "fit" and not run.collects else STAGES.get(stage)
    if not purpose or run.logged:
        return None
    whole = planned_steps(run, sample)
    steps = _training_steps(run, sample) if purpose == "training" else whole.steps[purpose]
    return whole._replace(steps={purpose: steps})


def _workload(run: Run, sample: Sample) -> Workload:
    """That of the run's own learner. One that states none takes a batch."""
    stated = sample.task and run.learner.workload(sample.task, run.goal, sample.steps)
    if stated and not run.logged:
        return stated
    rows = (sample.episodes or run.settings.collect.episodes) * sample.steps
    return Workload(0 if run.settings.collect.logs else rows, rows, rows)


def _training_steps(run: Run, sample: Sample) -> float:
    allowed = run.goal.allowed_steps(sample.task) if sample.task else inf
    return min(_workload(run, sample).steps, allowed)


def _calibration_steps(run: Run, sample: Sample) -> float:
    calibrate = run.settings.calibrate
    length = sample.steps
    workload = _workload(run, sample)
    collected = ceil(workload.steps_reported / length)
    costs = max(1, len(run.costs))
    allowance = allowance_for(calibrate.episodes, collected, run.env.batched, inf, costs, length)
    steps = length / float(allowance.share(1, length))
    if calibrate.episodes:
        return steps
    if run.learner.calibrates_briefly:
        steps = min(steps, workload.steps)
    if sample.task and sample.task.is_free:
        steps = min(steps, NO_COST_EPISODES * length)
    return steps


def _evaluation_steps(run: Run, sample: Sample) -> float:
    episodes = run.settings.evaluate.episodes_for(sample.horizon, run.env.batched)
    return EVALUATIONS * (2 if len(run.costs) > 1 else 1) * episodes * sample.steps


def outlook(plans: Sequence[PlannedSteps]) -> str:
    steps = sum(sum(plan.steps.values()) for plan in plans)
    minutes = sum(sum(plan.steps.values()) * plan.step_seconds for plan in plans) / 60
    slow = f", or about {minutes:,.0f} minutes of one core" if minutes >= 1.5 else ""
    return (
        f"This may take about {float(f'{steps:.2g}'):,.0f} simulator steps{slow}, going by a brief "
        "trial. max_steps sets a limit for each run."
    )


def resources_for(stage: str, run: Run, sample: Sample) -> Resources:
    """Refuses what cannot fit even if episodes stay short, and asks for room for long ones."""
    learner = run.learner.sized(sample.task, run.goal) if sample.task else run.learner
    data = _workload(run, sample).rows_kept * sample.step_bytes
    model = learner.bytes_needed(sample.actions) if stage == "fit" else 0
    needed = BASE_BYTES + COPIES * data + model
    limit = memory_limit(run.settings.max_memory_gb)
    if needed > limit:
        raise InputError(
            f"{stage} would need about {needed / 1e9:,.1f} GB of memory, with {data / 1e9:,.1f} GB "
            f"of data, and the limit is {limit / 1e9:,.1f} GB. "
            f"{_remedy_for_memory(run, model > COPIES * data)}, or set max_memory_gb if the jobs "
            "run on a larger machine."
        )

    planned = steps_of_job(stage, run, sample)
    steps = sum(planned.steps.values()) if planned else 0
    playing = steps * (sample.step_seconds + STEP_SECONDS)
    seconds = USUAL_SECONDS.get(stage, 2) + data / 1e7
    if stage == "fit":
        seconds += learner.seconds_needed(sample.actions)
    # Trained policies may play to the horizon. A learner that interacts keeps only so many rows.
    growth = sample.horizon / sample.steps
    roomy = min(limit, needed + COPIES * data * (growth - 1)) if run.collects else needed
    gpus = int(run.settings.device == "cuda" and stage in ("fit", "fit_autoencoder"))
    minutes = 15 + ceil(SLOWEST * (seconds + playing * growth) / 60)
    memory = ceil(roomy / 1e6) + 500
    return Resources(mem_mb=memory, runtime=minutes, gpu=gpus, seconds=seconds + playing)


def _remedy_for_memory(run: Run, is_the_model: bool) -> str:
    if is_the_model:
        return "Lower learner.hidden or learner.heads"
    if run.logged:
        return "Keep fewer episodes or columns"
    return "Lower collect.episodes" if Uses.BATCH in run.learner.uses else "Lower learner.capacity"


def memory_limit(gigabytes: float | None) -> float:
    return gigabytes * 1e9 if gigabytes else float(psutil.virtual_memory().total)
