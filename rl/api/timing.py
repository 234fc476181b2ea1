"""Training and calibrating against the clock, for `max_minutes`."""

import logging
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rl.api.opening import examined, sample_for
from rl.api.running import InProcess, workers_for
from rl.data.words import show
from rl.envs.base import Environment
from rl.errors import InputError
from rl.planning.config.composing import Composer
from rl.planning.config.expanding import with_values
from rl.planning.config.runs import Held, Run
from rl.planning.graph import Graph
from rl.planning.schedule import Schedule, Values
from rl.planning.suitability import check_task
from rl.planning.trial import Sample
from rl.rollouts.executors import warming_up, worker_count
from rl.stages.call import Call, Outputs

log = logging.getLogger("rl")


class Trained(NamedTuple):
    """A run up to its calibration. Its settings are ordinary ones, which also size the rest."""

    run: Run
    chosen: Values  # those of them that stand for `max_minutes`
    sample: Sample
    done: dict[str, Outputs]


class _Scheduled(InProcess):
    """It runs each stage that plays within what the schedule gives it."""

    def __init__(self, held: Held, schedule: Schedule) -> None:
        super().__init__(held)
        self._schedule = schedule

    def _execute(self, stage: str, run: Run, call: Call) -> None:
        if stage == "calibrate":
            with self._schedule.calibrating() as (steps, episodes):
                settings = call.settings | {"steps_given": steps, "episodes_given": episodes}
                super()._execute(stage, run, replace(call, settings=settings))
        elif "steps_given" in call.settings:
            with self._schedule.pacing(run) as pacer:
                super()._execute(stage, run, replace(call, pacer=pacer))
        else:
            super()._execute(stage, run, call)


def train_in_time(run: Run, held: Held, conf: Path, began: float, writes_report: bool) -> Trained:
    """Size a run to its `max_minutes`, counted from when it `began`, and run it to calibration."""
    composer = Composer(conf)
    stages = InProcess(held)
    sample = sample_for(run, stages)
    schedule = schedule_for(run, stages.env_of(run), sample, began, writes_report)

    def sized() -> Run:
        return ordinary(run, schedule.chosen, composer, held)

    schedule.choose_cap(run)
    capped = sized()
    stages = _Scheduled(held, schedule)
    with warming_up(workers_for(run), stages.env_of(capped)):
        sample = examined(capped, stages, sample)
    schedule.choose_training(capped, sample)
    planned = sized()
    check_task(planned, "analyze", sample, {})
    log.info("%s", schedule.outlook(planned))
    done = Graph(stages).training(planned, writes_report and planned.has_autoencoder)
    return Trained(sized(), schedule.chosen, sample, done)


def ordinary(run: Run, chosen: Values, composer: Composer, held: Held = lambda env: env) -> Run:
    """The run with the settings that were chosen in place of its `max_minutes`."""
    return with_values(run, {"max_minutes": None} | chosen, composer, held)


def how_to_repeat(chosen: Values) -> str:
    overrides = " ".join(f"{key}={show(value)}" for key, value in chosen.items())
    return f"To repeat this run, with the same numbers, replace max_minutes by: {overrides}"


def schedule_for(
    run: Run, env: Environment, sample: Sample, began: float, writes_report: bool
) -> Schedule:
    """A new schedule. It works by setting `max_steps`, and so refuses all that that does."""
    with closing(env.open()) as simulator:
        if not simulator.task.horizon:
            raise InputError("max_minutes needs env.horizon, to know how long an episode can be.")
        if simulator.steps_idle_copies:
            raise InputError(
                "max_minutes cannot size a VectorEnv, which steps all its copies when only some "
                "are needed. Leave it out, or give a single environment."
            )
    return Schedule(run, sample, worker_count(workers_for(run)), began, writes_report)
