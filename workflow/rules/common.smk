# The planner decides which jobs exist. A rule's `key` is its job's hash, so changed settings,
# files or code name a new output, and earlier outputs stay valid.

from snakemake.utils import available_cpu_count

from rl.planning import workflow as pipeline

GRAPH = pipeline.graph_for(config, workflow.remote_exec)
CORES = available_cpu_count()
RUN_STAGE = (
    pipeline.python_command()
    + " -m rl.stages {rule} --job {params.job:q} --threads {threads} 2>&1"
)

# `--cores 8` on a smaller machine would otherwise start 8 jobs.
workflow.register_resource("slots", CORES)


# On a cluster, that cap is not for all nodes together.
resource_scopes:
    slots="local",


wildcard_constraints:
    key="[0-9a-f]+",


def upstream(wildcards):
    return [str(job.marker) for job in GRAPH.needs(wildcards.key)]


def job_file(wildcards):
    return str(GRAPH.jobs[wildcards.key].file)


def cores_wanted(wildcards):
    return GRAPH.jobs[wildcards.key].threads or CORES


def needs(job_of):
    """A job that is tried again gets twice the memory and time."""

    def doubling(name):
        return lambda wildcards, attempt: job_of(wildcards).resources[name] * 2 ** (
            attempt - 1
        )

    return {
        "slots": lambda wildcards, threads: min(threads, CORES),
        "mem_mb": doubling("mem_mb"),
        "runtime": doubling("runtime"),
        "gpu": lambda wildcards: job_of(wildcards).resources["gpu"] or None,
    }


NEEDS = needs(lambda wildcards: GRAPH.jobs[wildcards.key])


onstart:
    pipeline.begin(GRAPH)


onerror:
    if not config.get("failures_are_expected"):
        GRAPH.report_failures()
