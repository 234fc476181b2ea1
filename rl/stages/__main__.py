"""One of Snakemake's jobs: python -m rl.stages STAGE --job FILE --threads N."""

import argparse
import gc
import sys
from importlib import import_module
from pathlib import Path


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage")
    parser.add_argument("--job", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    # Importing libraries makes no garbage, and collecting as often as usual slows it by a fifth.
    gc.set_threshold(100_000)

    from rl.errors import InputError
    from rl.planning.job import load_job
    from rl.stages.entry import execute

    run = import_module(f"rl.stages.{arguments.stage}").run
    try:
        execute(load_job(arguments.job), run, arguments.threads)
    except InputError:
        return 1  # the workflow prints the reason once all of its jobs have stopped
    except KeyboardInterrupt:
        return 130
    gc.freeze()  # so that exiting does not search it all for cycles
    return 0


if __name__ == "__main__":
    sys.exit(main())
