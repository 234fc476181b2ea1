"""One of Snakemake's jobs: python -m rl.stages STAGE --job FILE --threads N."""

import argparse
import gc
import signal
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

from rl.errors import InputError
from rl.supervision import Crash, supervised


def main() -> int:
    # Whatever a job has written is whole, so it may stop at once.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage")
    parser.add_argument("--job", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    try:
        return supervised(partial(_run, arguments.stage, arguments.job, arguments.threads))
    except Crash as crash:
        _record(crash, arguments.job)
        return 1


def _record(crash: Crash, file: Path) -> None:
    from rl.data.failures import Failure
    from rl.data.files import write_record
    from rl.planning.job import failure_file

    failure = Failure("interrupted" if crash.was_killed else "failed", str(crash))
    write_record(failure_file(file), failure)


def _run(stage: str, file: Path, threads: int) -> int:
    # Importing libraries makes no garbage, and collecting as often as usual slows it by a fifth.
    gc.set_threshold(100_000)
    from rl.planning.job import load_job
    from rl.stages.entry import execute

    try:
        execute(load_job(file), import_module(f"rl.stages.{stage}").run, threads)
    except InputError:
        return 1  # the workflow prints the reason once all of its jobs have stopped
    gc.freeze()  # so that exiting does not search it all for cycles
    return 0


if __name__ == "__main__":
    sys.exit(main())
