"""How much memory and time each job needs, as far as that shows before it starts."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, inf
from typing import NamedTuple

import psutil

from rl.data.findings import Fault
from rl.envs.base import LogSource, Source
from rl.errors import InputError
from rl.evidence.simulator.calibration import allowance_for
from rl.learners.base import Learner, Workload
from rl.learners.declarations import Uses
from rl.planning.config.runs import Run
from rl.planning.job import Resources
from rl.planning.trial import Sample
from rl.rollouts.allowances import Stage, steps_for
from rl.rollouts.checks import COPIES_IN_MEMORY as COPIES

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
BUILDS_TO_EXAMINE = 6
SLOWEST = 4  # how much slower than the trial a cluster's node may be; a guess


class Estimate(NamedTuple):
    """What a run or a job will take, if its episodes last as long as the sample's."""

    steps: float
    episodes: float
    builds: float
    seconds: float  # of one core, in the simulator and in this program
    is_limited: bool = False  # by max_steps or max_minutes

    @property
    def minutes(self) -> float:
        return self.seconds / 60


def estimate_of(run: Run, sample: Sample) -> Estimate:
    """That of a whole run in one process, if calibration takes all that it may."""
    steps = 0.0 if run.logged else sum(planned_steps(run, sample).values())
    fitting = sum(fitting_seconds(part, sample) for part in (run, *run.other_runs()))
    other_builds = 0 if run.logged or run.env.batched else BUILDS_TO_EXAMINE
    return _estimate(run, sample, steps, fitting, other_builds)


def estimate_of_job(stage: str, run: Run, sample: Sample) -> Estimate:
    """That of one stage of a run, in a process of its own."""
    purpose = "training" if stage == "fit" and not run.collects else STAGES.get(stage)
    steps = 0.0
    if purpose == "training" and not run.logged:
        steps = training_steps(run, sample)
    elif purpose and not run.logged:
        steps = planned_steps(run, sample)[purpose]
    seconds: float = USUAL_SECONDS.get(stage, 2)
    if stage == "fit":
        seconds += _sized(run, sample).seconds_needed(sample.actions)
    return _estimate(run, sample, steps, seconds)


def _estimate(
    run: Run, sample: Sample, steps: float, other_seconds: float, other_builds: int = 0
) -> Estimate:
    episodes = steps / sample.steps
    copies = 1 if sample.findings.plays_alone else getattr(run.env, "copies", 1)
    builds = episodes if sample.findings.has(Fault.VARIES) else min(copies, episodes)
    builds += other_builds
    playing = sample.timings.seconds(steps, episodes, builds) + steps * STEP_SECONDS
    is_limited = bool(run.settings.max_steps or run.settings.max_minutes)
    return Estimate(steps, episodes, builds, playing + other_seconds, is_limited)


def fitting_seconds(run: Run, sample: Sample) -> float:
    """What its learner and any explorer take, outside the simulator."""
    exploring = USUAL_SECONDS["collect"] if run.collects and not run.logged else 0
    learning = _sized(run, sample).seconds_needed(sample.actions)
    return exploring + learning * len(run.learner.separate_fits())


def planned_steps(run: Run, sample: Sample) -> dict[Stage, float]:
    """The steps, if episodes last as long as the sample's and calibration takes all it may."""
    parts = [run, *filter(None, [run.tuning()]), *run.other_runs()]
    wanted: dict[Stage, float] = {
        "training": sum(training_steps(part, sample) for part in parts),
        "calibration": _calibration_steps(run, sample),
        "evaluation": _evaluation_steps(run, sample),
    }
    if task := sample.task:
        max_steps = run.settings.max_steps
        for stage, steps in wanted.items():
            given = getattr(run.settings.allowance, stage)
            wanted[stage] = min(steps, given or steps_for(stage, max_steps, task))
    return wanted


def _sized(run: Run, sample: Sample) -> Learner:
    return run.learner.sized(sample.task, run.goal) if sample.task else run.learner


def _workload(run: Run, sample: Sample) -> Workload:
    """That of the run's own learner. One that states none takes a batch."""
    stated = sample.task and run.learner.workload(sample.task, run.goal, sample.steps)
    if stated and not run.logged:
        return stated
    rows = (sample.episodes or run.settings.collect.episodes) * sample.steps
    return Workload(0 if run.settings.collect.logs else rows, rows, rows)


def training_steps(run: Run, sample: Sample, length: float | None = None) -> float:
    """Those of the run's own learner, with episodes of this length or else of the sample's."""
    sample = replace(sample, steps=length or sample.steps)
    allowed = run.goal.allowed_steps(sample.task) if sample.task else inf
    return min(_workload(run, sample).steps, allowed)


def _calibration_steps(run: Run, sample: Sample) -> float:
    calibrate = run.settings.calibrate
    length = sample.steps
    workload = _workload(run, sample)
    collected = ceil(workload.steps_reported / length)
    costs = max(1, len(run.costs))
    sizes = inf, costs, length, bool(run.settings.budgets)
    allowance = allowance_for(calibrate.episodes, collected, run.env.batched, *sizes)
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
    if run.settings.evaluate.reuses(sample.horizon, run.env.batched) and not run.incumbent:
        return episodes * sample.steps  # for the baselines, since calibration has played the dial
    return EVALUATIONS * (2 if len(run.costs) > 1 else 1) * episodes * sample.steps


def outlook(estimates: Sequence[Estimate]) -> str:
    steps = sum(each.steps for each in estimates)
    minutes = sum(each.minutes for each in estimates)
    slow = f", or about {minutes:,.0f} minutes of one core" if minutes >= 1.5 else ""
    is_limited = all(each.is_limited for each in estimates)
    advice = "" if is_limited else " max_minutes or max_steps sets a limit for each run."
    return (
        f"This may take about {float(f'{steps:.2g}'):,.0f} simulator steps{slow}, going by a brief "
        f"trial.{advice}"
    )


def resources_for(stage: str, run: Run, sample: Sample) -> Resources:
    """Refuses what cannot fit even if episodes stay short, and asks for room for long ones."""
    learner = _sized(run, sample)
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

    estimate = estimate_of_job(stage, run, sample)
    seconds = estimate.seconds + data / 1e7
    # Trained policies may play to the horizon. A learner that interacts keeps only so many rows.
    growth = sample.horizon / sample.steps
    roomy = min(limit, needed + COPIES * data * (growth - 1)) if run.collects else needed
    gpus = int(run.settings.device == "cuda" and stage in ("fit", "fit_autoencoder"))
    longer = estimate.steps * (growth - 1) * (sample.timings.step + STEP_SECONDS)
    minutes = 15 + ceil(SLOWEST * (seconds + longer) / 60)
    memory = ceil(roomy / 1e6) + 500
    return Resources(mem_mb=memory, runtime=minutes, gpu=gpus, seconds=seconds)


def check_can_read(run: Run, env: Source) -> None:
    """Refuse logs that must be read whole and are too large, before they are read."""
    if isinstance(env, LogSource):
        resources_for("collect", run, Sample(0 if env.can_sample else env.size(), 1, 1, episodes=1))


def _remedy_for_memory(run: Run, is_the_model: bool) -> str:
    if is_the_model:
        return "Lower learner.hidden or learner.heads"
    if run.logged:
        return "Keep fewer episodes or columns"
    return "Lower collect.episodes" if Uses.BATCH in run.learner.uses else "Lower learner.capacity"


def memory_limit(gigabytes: float | None) -> float:
    return gigabytes * 1e9 if gigabytes else float(psutil.virtual_memory().total)
