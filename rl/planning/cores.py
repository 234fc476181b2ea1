"""How many cores a job asks for, or which cluster plays its episodes. Neither changes a result."""

from dataclasses import replace

from rl.planning.config.runs import Run
from rl.planning.job import Job
from rl.planning.trial import Sample

# In a faster simulator, a sweep's fits end sooner side by side than in turn, each with all cores.
SLOW_STEP_SECONDS = 2e-4


def with_workers(job: Job, run: Run, sample: Sample) -> Job:
    """The job, with the threads or the scheduler that it will use."""
    learner = run.learner
    workers = run.settings.workers
    plays = "env" in job.settings and not run.env.batched and job.stage != "render"
    if job.stage == "fit":
        is_slow = sample.timings.seconds(sample.steps, 1) > SLOW_STEP_SECONDS * sample.steps
        plays = plays and learner.plays_in_workers and bool(workers or is_slow)
        if not plays:
            return replace(job, threads=learner.threads())
    if not plays:
        return job
    if isinstance(workers, str):
        return replace(job, scheduler=workers)
    return replace(job, threads=workers)
