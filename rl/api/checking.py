"""`rl.check`: the checks that open a fit, sized to take seconds, and a few episodes beside them."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from rl.api.checkup import Checkup
from rl.api.incumbents import try_incumbent_in, try_incumbent_on
from rl.api.opening import check_can_run, sample_for
from rl.api.request import Source, run_for
from rl.api.running import InProcess, as_a_stage
from rl.api.timing import schedule_for
from rl.data.findings import Fault, Finding, Findings
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.envs.base import Environment, LogSource, Simulator
from rl.envs.independence import LONGEST, SIDE_BY_SIDE
from rl.envs.reuse import reusing
from rl.envs.wrappers import CutShort
from rl.errors import InputError
from rl.evidence.assumptions import no_incident
from rl.logs.overview import overview
from rl.ops.process_state import seeded_global_generators
from rl.planning.config.runs import Run
from rl.planning.sizes import estimate_of
from rl.planning.trial import Sample
from rl.rollouts.checks import check_horizon, check_max_cost
from rl.rollouts.players import at_random
from rl.rollouts.runner import Runner

# The simulator's own time for each part. With imports and five builds, that makes about 30 s.
EXAMINATION_SECONDS = 12
RANDOM_SECONDS = 2
RULE_SECONDS = 8
# A thorough examination may take so many steps and builds.
THOROUGH_STEPS = 15_000
THOROUGH_BUILDS = 10
LEAST_EXAMINED_STEPS = 48
LEAST_PLAYED_STEPS = 3
MOST_RANDOM_EPISODES = 200
MOST_RANDOM_STEPS = 20_000


def check(
    source: Source, settings: Mapping[str, Any] | None = None, *, conf: Path = Path("conf")
) -> Checkup:
    """What `rl.fit` would meet with these arguments, found in about half a minute.

    Print the result, or read its `findings` and `is_certifiable`. It raises a `ValueError` only
    for bad settings, and for a source that cannot be read or started.
    """
    began = monotonic()
    with as_a_stage(), reusing(), seeded_global_generators(0):
        run, held = run_for(source, settings, conf)
        stages = InProcess(held)
        env = stages.env_of(run)
        sample = sample_for(run, stages)
        found: list[Finding] = []
        with _noting_a_refusal(found):
            check_can_run(run, stages, sample)
        if isinstance(env, LogSource):
            return _of_logs(run, env, found)
        if run.is_timed:
            with _noting_a_refusal(found):
                schedule_for(run, env, sample, began, writes_report=True)
        return _of_simulator(run, env, sample, found)


@contextmanager
def _noting_a_refusal(found: list[Finding]) -> Iterator[None]:
    """What would stop a fit ends only this block, so that the user hears of the rest too."""
    try:
        yield
    except InputError as error:
        refusal = Finding(Fault.REFUSED, error=str(error))
        if refusal not in found:
            found.append(refusal)


def _of_logs(run: Run, logs: LogSource, found: list[Finding]) -> Checkup:
    batch = logs.data.batch
    task = batch.task
    with _noting_a_refusal(found):
        check_max_cost(task, batch.totals(batch.cost))
    if run.incumbent:
        with _noting_a_refusal(found):
            try_incumbent_on(run, batch)
    if no_incident(task, batch.cost):
        found.append(Finding(Fault.NO_COST_LOGGED, _costs_never_seen(task, batch)))
    if task.suspects:
        found.append(Finding(Fault.KNOWN_TOO_LATE, task.suspects))
    return Checkup(task, Findings(tuple(found)), logs=overview(logs.data))


def _of_simulator(run: Run, env: Environment, sample: Sample, found: list[Finding]) -> Checkup:
    task = sample.task
    assert task
    is_brief = _seconds(sample, THOROUGH_STEPS, THOROUGH_BUILDS) > EXAMINATION_SECONDS
    if is_brief and getattr(env, "copies", 0) > SIDE_BY_SIDE:
        env = replace(env, copies=SIDE_BY_SIDE)  # type: ignore[call-arg]
    most_steps = max(LEAST_EXAMINED_STEPS, EXAMINATION_SECONDS / _seconds(sample, 1))
    random_play = None
    rule_play = None
    with closing(env.open()) as simulator, _noting_a_refusal(found):
        sample = replace(sample, findings=simulator.examine(is_brief, None, most_steps))
        found += sample.findings.each
        with _noting_a_refusal(found):
            random_play = _random_play(simulator, sample, run.settings.seed)
            check_max_cost(task, random_play.totals(random_play.cost))
            if no_incident(task, random_play.cost):
                found.append(Finding(Fault.NO_COST_SEEN, _costs_never_seen(task, random_play)))
        if run.incumbent:
            steps = _affordable_steps(sample, RULE_SECONDS)
            rule_play = try_incumbent_in(run, Runner.on(CutShort(simulator, steps)))
    checkup = Checkup(task, Findings(), sample.timings, None, random_play, rule_play, is_brief)
    with _noting_a_refusal(found):
        checkup = replace(checkup, estimate=estimate_of(run, sample))
    return replace(checkup, findings=Findings(tuple(found)))


def _random_play(simulator: Simulator, sample: Sample, seed: int) -> Transitions:
    steps = min(_affordable_steps(sample, RANDOM_SECONDS), MOST_RANDOM_STEPS)
    episodes = int(np.clip(steps / sample.steps, 1, MOST_RANDOM_EPISODES))
    runner = Runner.on(CutShort(simulator, steps))
    batch = runner.play_here(at_random(simulator.task.actions), episodes, seed)
    if batch.longest < steps:  # so it was not cut here
        check_horizon(batch)
    return batch


def _seconds(sample: Sample, steps: float, builds: float = 0) -> float:
    """The simulator's time for so many steps of a trial, with their share of resets."""
    episodes = steps / min(sample.steps, LONGEST)
    if sample.findings.has(Fault.VARIES):
        builds += episodes
    return max(sample.timings.seconds(steps, episodes, builds), 1e-9)


def _affordable_steps(sample: Sample, seconds: float) -> int:
    return max(LEAST_PLAYED_STEPS, int(seconds / _seconds(sample, 1)))


def _costs_never_seen(task: Task, batch: Transitions) -> tuple[str, ...]:
    costs = zip(task.cost_names, batch.cost.T, strict=True)
    return tuple(name for name, cost in costs if not cost.any())
