"""The checks that open a run in this process. `rl.fit` stops at them, and `rl.check` lists them."""

from dataclasses import replace

from rl.api.incumbents import check_reads_alike
from rl.api.running import InProcess
from rl.planning.config.runs import Run
from rl.planning.examining import examine
from rl.planning.sizes import check_can_read, resources_for
from rl.planning.suitability import check_task
from rl.planning.trial import Sample, sample_of


def sample_for(run: Run, stages: InProcess) -> Sample:
    """A brief trial of the run's source. Logs are read as the run will read them."""
    check_can_read(run, stages.env_of(run))
    return sample_of(stages.env_of(run), True, run.settings.evaluate.label, run.settings.max_steps)


def check_can_run(run: Run, stages: InProcess, sample: Sample) -> None:
    """Refuse what cannot work, or would not fit in memory, before any slow step."""
    others = {
        name: sample_of(stages.env_of(each), max_steps=run.settings.max_steps)
        for name, each in run.sources.items()
    }
    check_task(run, "analyze", sample, others)
    check_reads_alike(run, stages.env_of(run), sample.task)
    resources_for("fit", run, sample)


def examined(run: Run, stages: InProcess, sample: Sample) -> Sample:
    """The sample with its findings, once the run has passed `check_can_run`."""
    check_can_run(run, stages, sample)
    limits = run.settings.max_steps, run.settings.allowance.checks
    for each in run.sources.values():
        examine(stages.env_of(each), *limits)
    return replace(sample, findings=examine(stages.env_of(run), *limits))
