rule collect:
    """Explore the simulator in rounds."""
    input:
        upstream,
    output:
        "results/cache/collect/{key}/done",
    log:
        "results/cache/jobs/collect-{key}.log",
    threads: cores_wanted
    resources:
        **NEEDS,
    params:
        job=job_file,
    shell:
        RUN_STAGE


rule fit_autoencoder:
    """Learn what the data looks like."""
    input:
        upstream,
    output:
        "results/cache/fit_autoencoder/{key}/done",
    log:
        "results/cache/jobs/fit_autoencoder-{key}.log",
    threads: cores_wanted
    resources:
        **NEEDS,
    params:
        job=job_file,
    shell:
        RUN_STAGE


rule fit:
    """Run one learner on the whole batch."""
    input:
        upstream,
    output:
        "results/cache/fit/{key}/done",
    log:
        "results/cache/jobs/fit-{key}.log",
    threads: cores_wanted
    resources:
        **NEEDS,
    params:
        job=job_file,
    shell:
        RUN_STAGE


rule calibrate:
    """Measure each knob setting, and build the certified dial."""
    input:
        upstream,
    output:
        "results/cache/calibrate/{key}/done",
    log:
        "results/cache/jobs/calibrate-{key}.log",
    threads: cores_wanted
    resources:
        **NEEDS,
    params:
        job=job_file,
    shell:
        RUN_STAGE
