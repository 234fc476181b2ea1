"""How much memory and time each job needs, as far as that shows before it starts."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from math import ceil, inf
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import psutil

from rl.data.task import Task
from rl.envs.base import Environment, LogSource, Simulator, Source
from rl.errors import InputError
from rl.evidence.simulator.allowances import Stage, steps_for, steps_to_learn
from rl.learners.mppo.settings import usual_steps
from rl.logs.splitting import check_enough
from rl.planning.config.runs import Run
from rl.planning.job import Resources
from rl.rollouts.checks import COPIES_IN_MEMORY as COPIES
from rl.steps.challenge import STEPS_COMPARED, TRIAL_SHARE
from rl.types import Array

TRIAL_SECONDS, TRIAL_EPISODES = 0.5, 64
ROWS_KEPT = 200
MAX_TRIED_BYTES = 20_000_000
SCALAR_BYTES = 41  # a transition's episode, step, action, reward, cost and end
BASE_BYTES = 1e9  # Python, the libraries, and work that is done in chunks
# Typical counts: all that evaluation plays, in units of `evaluate.episodes`, and what calibration
# plays where there is no cost to bound.
EVALUATIONS, NO_COST_EPISODES = 6, 2500
STAGES = {"collect": "training", "calibrate": "calibration", "evaluate": "evaluation"}
# Roughly what this program adds to a simulator's step, and to a stage at its default settings.
STEP_SECONDS, USUAL_SECONDS = 5e-6, {"collect": 15, "fit_autoencoder": 6, "render": 4}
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
    steps: dict[str, float]  # by stage
    step_seconds: float


def planned_steps(run: Run, sample: Sample) -> PlannedSteps:
    """The steps, if episodes last as long as the sample's and calibration takes all it may."""
    settings, learner, length = run.settings, sized_learner(run, sample.task), sample.steps
    costs = max(1, len(run.costs))
    collected, training = settings.collect.episodes, settings.collect.episodes * length
    if run.online:
        # A learner that plays whole episodes reports them all, and any other those that it keeps.
        rows = learner.steps if learner.is_steered else learner.rows_kept()
        collected, training = ceil(rows / length), online_steps(run, sample.task, length)
    training *= not (settings.collect.logs or run.only_tunes)
    if sample.task and run.rule.function:
        tuning = run.rule.steps_to_tune(sample.task, run.only_tunes, inf)
        training += tuning * bool(run.rule.ranges or run.rule.grid)
    if sample.task and run.challenger:
        training += TRIAL_SHARE * usual_steps(sample.task) + STEPS_COMPARED
    allowance = settings.calibrate.allowance(collected, run.env.batched, inf, costs, length)
    calibration = length / float(allowance.share(1, length))
    if run.online and learner.calibrates_briefly and not settings.calibrate.episodes:
        calibration = min(calibration, learner.steps)
    if sample.task and sample.task.is_free and not settings.calibrate.episodes:
        calibration = min(calibration, NO_COST_EPISODES * length)
    evaluated = settings.evaluate.episodes_for(sample.horizon, run.env.batched)
    wanted: dict[Stage, float] = {
        "training": training,
        "calibration": calibration,
        "evaluation": EVALUATIONS * min(costs, 2) * evaluated * length,
    }
    steps: dict[str, float] = {
        stage: min(count, steps_for(stage, settings.max_steps, sample.task) if sample.task else inf)
        for stage, count in wanted.items()
    }
    # The trial plays one episode alone, so a fast simulator's time is mostly this program's.
    return PlannedSteps(steps, sample.step_seconds * (sample.step_seconds > 1e-3))


def sized_learner(run: Run, task: Task | None) -> Any:
    learner = run.choices["learner"]
    if not (run.online and task):
        return learner
    return learner.sized(
        task, steps_to_learn(run.settings.max_steps, task, bool(run.rule.function))
    )


def online_steps(run: Run, task: Task | None, episode_steps: float) -> float:
    learner = sized_learner(run, task)
    curve = (learner.evaluations + 1) * learner.evaluation_episodes * episode_steps
    return float(len(run.by_multiplier()) * (learner.steps + curve))


def outlook(plans: Sequence[PlannedSteps]) -> str:
    steps = sum(sum(plan.steps.values()) for plan in plans)
    minutes = sum(sum(plan.steps.values()) * plan.step_seconds for plan in plans) / 60
    slow = f", or about {minutes:,.0f} minutes of one core" * (minutes >= 1.5)
    return (
        f"This may take about {float(f'{steps:.2g}'):,.0f} simulator steps{slow}, going by a brief "
        "trial. max_steps sets a limit for each run."
    )


def resources_for(stage: str, run: Run, sample: Sample) -> Resources:
    """Refuses what cannot fit even if episodes stay short, and asks for room for long ones."""
    settings, learner = run.settings, sized_learner(run, sample.task)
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
    steps = {} if run.logged else planned_steps(run, sample).steps
    playing = steps.get(STAGES.get(stage, ""), 0) * (sample.step_seconds + STEP_SECONDS)
    seconds = USUAL_SECONDS.get(stage, 2) + data / 1e7
    if stage == "fit":
        seconds += learner.seconds_needed(sample.actions)
        playing = learner.steps * sample.step_seconds if run.online else 0
    roomy = min(
        limit, needed + COPIES * data * (sample.horizon / sample.steps - 1) * (not run.online)
    )
    gpus = int(settings.device == "cuda" and stage in ("fit", "fit_autoencoder"))
    minutes = 15 + ceil(SLOWEST * (seconds + playing * sample.horizon / sample.steps) / 60)
    memory = ceil(roomy / 1e6) + 500
    return Resources(mem_mb=memory, runtime=minutes, gpu=gpus, seconds=seconds + playing)


def memory_limit(gigabytes: float | None) -> float:
    return gigabytes * 1e9 if gigabytes else float(psutil.virtual_memory().total)
