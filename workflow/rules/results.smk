rule evaluate:
    """Run each budget on fresh seeds."""
    input:
        upstream,
    output:
        "results/cache/evaluate/{key}/done",
    log:
        "results/cache/jobs/evaluate-{key}.log",
    threads: cores_wanted
    resources:
        **NEEDS,
    params:
        job=job_file,
    shell:
        RUN_STAGE


rule render:
    """Draw the policy's behaviour and values."""
    input:
        upstream,
    output:
        "results/cache/render/{key}/done",
    log:
        "results/cache/jobs/render-{key}.log",
    threads: cores_wanted
    resources:
        **NEEDS,
    params:
        job=job_file,
    shell:
        RUN_STAGE


rule probe:
    """Project the recorded hidden states, and read their label."""
    input:
        upstream,
    output:
        "results/cache/probe/{key}/done",
    log:
        "results/cache/jobs/probe-{key}.log",
    threads: cores_wanted
    resources:
        **NEEDS,
    params:
        job=job_file,
    shell:
        RUN_STAGE


rule analyze:
    """Gather every trial and seed into results/<name>/, and write the report."""
    input:
        [str(job.marker) for job in GRAPH.needs(GRAPH.analysis.key)],
    output:
        str(GRAPH.analysis.marker),
        [update(str(path)) for path in GRAPH.outputs],  # or Snakemake would delete them first
    log:
        str(GRAPH.analysis.log),
    threads: 1
    resources:
        **needs(lambda wildcards: GRAPH.analysis),
    params:
        job=str(GRAPH.analysis.file),
    shell:
        RUN_STAGE
