# The planner decides which jobs exist. A rule's `key` is its job's hash, so changed settings,
# files or code name a new output, and earlier outputs stay valid.

from snakemake.utils import available_cpu_count

from rl.planning import workflow as pipeline

PLAN = pipeline.plan_for(config)
CORES = available_cpu_count()
RUN_STAGE = (
    pipeline.python_command()
    + " -m rl.stages.{rule} --job {params.job:q} --threads {threads}"
)

# `--cores 8` on a smaller machine would otherwise start 8 jobs.
workflow.register_resource("slots", CORES)


wildcard_constraints:
    key="[0-9a-f]+",


def upstream(wildcards):
    return [str(job.marker) for job in PLAN.needs(wildcards.key)]


def job_file(wildcards):
    return str(PLAN.jobs[wildcards.key].file)


def cores_wanted(wildcards):
    return min(PLAN.jobs[wildcards.key].threads or CORES, CORES)


def slots_used(wildcards, threads):
    return min(threads, CORES)


onstart:
    pipeline.begin(PLAN)


onerror:
    pipeline.report_failures(PLAN)
