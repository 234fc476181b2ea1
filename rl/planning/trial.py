"""A brief trial of a source, which shows what its episodes are like and how long they take."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from math import inf
from statistics import fmean
from time import perf_counter

import numpy as np

from rl.data.findings import Findings
from rl.data.task import Task
from rl.envs.base import Environment, LogSource, Simulator, Source
from rl.logs.splitting import check_enough
from rl.models.tabular.models import MAX_PREDICTIONS
from rl.rollouts.allowances import steps_to_try
from rl.types import Array

TRIAL_SECONDS = 0.5
BATCHED_EPISODES = 64  # side by side, in a built-in task
MOST_RESETS = 4  # where episodes end early
LEAST_STEPS = 3  # however slow they are, since the first is not typical
ROWS_KEPT = 200
MAX_TRIED_BYTES = 20_000_000
MOST_SAMPLED_BYTES = 500_000_000  # about what a large table's sample and its models come to
PREDICTION_BYTES = 40
SCALAR_BYTES = 41  # a transition's episode, step, action, reward, cost and end


@dataclass(frozen=True)
class Timings:
    """The seconds that a simulator typically takes for each thing that it does."""

    build: float = 0.0  # one instance, once its libraries are imported
    reset: float = 0.0
    step: float = 0.0

    def seconds(self, steps: float, episodes: float, builds: float = 0) -> float:
        """The simulator's own time for so much work, on one core."""
        return steps * self.step + episodes * self.reset + builds * self.build


@dataclass(frozen=True)
class Sample:
    """What a task's episodes are like. Those of trained policies may well be longer."""

    step_bytes: float
    steps: float  # in an episode
    horizon: float
    actions: int = 1
    timings: Timings = field(default_factory=Timings)
    episodes: int | None = None  # in logs, where their number is not a setting
    task: Task | None = None
    rows: Array | None = None  # some observations
    labels: frozenset[str] = frozenset()  # the keys of `info` that were seen
    findings: Findings = field(default_factory=Findings)  # of an examination, if there was one


def sample_of(
    env: Source, whole: bool = False, label: str | None = None, max_steps: int | None = None
) -> Sample:
    """A brief trial, which raises what the first job would. Large logs are read only if `whole`.

    However slow the simulator is, the trial goes on until `info` has any `label`, or to the end.
    `max_steps` is the cap on the whole run.
    """
    if isinstance(env, Environment):
        with closing(env.open()) as simulator:
            most_steps = inf if label else steps_to_try(max_steps)
            affordable = most_steps / (simulator.task.horizon or 1)
            episodes = int(np.clip(affordable, 1, BATCHED_EPISODES if env.batched else 1))
            sample = _played(simulator, episodes, label, most_steps)
            timings = replace(sample.timings, build=simulator.time_a_build())
            return replace(sample, timings=timings)
    assert isinstance(env, LogSource)
    if not whole and (size := env.size()) > MAX_TRIED_BYTES:
        return Sample(min(size, MOST_SAMPLED_BYTES) if env.can_sample else size, 1, 1, episodes=1)
    check_enough(batch := env.data.batch if whole else env.read_or_sample().batch)
    rows = batch.observation[:ROWS_KEPT]
    actions = len(batch.task.actions)
    size = batch.nbytes
    if batch.task.one_step:  # its models hold the inputs in several forms, and many predictions
        size = 2 * size + PREDICTION_BYTES * min(len(batch) * actions, MAX_PREDICTIONS)
    return Sample(size, 1, 1, actions, episodes=1, task=batch.task, rows=rows)


def _played(simulator: Simulator, episodes: int, label: str | None, most_steps: float) -> Sample:
    """Random play, of so many episodes side by side. Episodes that end early are played again."""
    task = simulator.task
    rng = np.random.default_rng(0)
    reset_times: list[float] = []
    step_times: list[float] = []
    step_rows: list[int] = []
    seen = []
    labels = frozenset[str]()

    def has_enough() -> bool:
        if not step_rows or (label and label not in labels):
            return False
        is_late = len(step_times) >= LEAST_STEPS and sum(step_times) >= TRIAL_SECONDS
        return is_late or sum(step_rows) + episodes > most_steps

    steps_of_ended = 0
    rounds_ended = 0
    while len(reset_times) < MOST_RESETS:
        began = perf_counter()
        rows, allowed = simulator.reset(episodes, rng)
        reset_times.append(perf_counter() - began)
        seen.append(rows)
        step_bytes = 2 * (rows[0].nbytes + allowed[0].nbytes) + SCALAR_BYTES
        while len(allowed) and not has_enough():
            labels = labels.union(simulator.info())
            actions = task.actions.at_random(allowed, rng)
            began = perf_counter()
            after = simulator.step(actions)
            step_times.append(perf_counter() - began)
            step_rows.append(len(allowed))
            seen.append(after.observation)
            allowed = after.allowed[~after.over]
        if len(allowed):
            break
        rounds_ended += 1
        steps_of_ended = sum(step_rows)
        is_long = steps_of_ended >= (task.horizon or 0) / 2
        if is_long or episodes > 1 or has_enough() or sum(reset_times) >= TRIAL_SECONDS:
            break

    if rounds_ended:
        length = steps_of_ended / (rounds_ended * episodes)
    else:
        length = task.horizon or sum(step_rows) / episodes
    typical = slice(1 if len(step_times) > 1 else 0, None)  # a first step may compile or load
    step_seconds = sum(step_times[typical]) / sum(step_rows[typical])
    timings = Timings(reset=fmean(reset_times) / episodes, step=step_seconds)
    horizon = task.horizon or 10 * length
    kept = np.vstack(seen)[:ROWS_KEPT]
    return Sample(step_bytes, length, horizon, len(task.actions), timings, None, task, kept, labels)
