# Settings, files and code are in each output's path, so Snakemake need not track them.
rerun-triggers: mtime
# Snakemake's lock outlives a kill -9. The workflow takes one that does not.
nolock: true
# A job writes its marker last, so it is whole even if Snakemake was killed before it saw that.
ignore-incomplete: true
scheduler: greedy
