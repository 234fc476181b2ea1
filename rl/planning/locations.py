"""Where the pipeline's own files are, and where a run's files go."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the Snakefile and its folders inside the package. A checkout has them beside it.
INSTALLED = (PACKAGE / "pipeline").is_dir()
PIPELINE = PACKAGE / "pipeline" if INSTALLED else PACKAGE.parent
BUILT_IN_CONF = PIPELINE / "conf"

RESULTS = Path("results")
CACHE = RESULTS / "cache"
SEARCHES = CACHE / "searches"
QUERIES = CACHE / "queries"  # the rows that were fetched from databases
SIZES = CACHE / "sizes"  # the settings that max_minutes chose for each run
SNAKEMAKE_LOG = CACHE / "snakemake.log"
RUN_LOCK = CACHE / "run.lock"
