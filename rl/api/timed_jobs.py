"""The command line's jobs under `max_minutes`.

A job is named by its settings, which the clock decides only as the run goes. So such a run trains
in this process, and its outputs then enter the cache as those of the ordinary run that repeats it.
"""

import json
import sys
from pathlib import Path
from time import monotonic

from rl.api.running import as_a_stage
from rl.api.timing import how_to_repeat, ordinary, train_in_time
from rl.data.files import reading, write_text
from rl.envs.reuse import reusing
from rl.ops.threads import allowed_cores
from rl.planning.config.composing import Composer
from rl.planning.config.expanding import with_values
from rl.planning.config.runs import Run
from rl.planning.locations import SIZES
from rl.planning.planner import Planner
from rl.planning.suitability import Unsuited, check_run
from rl.stages.call import Outputs


def with_cores(run: Run, cores: str | None, conf: Path) -> Run:
    """The run with no more workers than `--cores`, which Snakemake would otherwise see to."""
    workers = run.settings.workers or allowed_cores()
    if not (run.is_timed and cores and cores.isdecimal() and isinstance(workers, int)):
        return run
    return with_values(run, {"workers": min(workers, int(cores))}, Composer(conf), lambda env: env)


def is_sized(run: Run, planner: Planner) -> bool:
    """Whether the run's jobs can be laid out without reading the clock."""
    return not run.is_timed or _file_for(run, planner).exists()


def sized_runs(runs: list[Run], planner: Planner, conf: Path, began: float) -> list[Run]:
    """The ordinary runs that stand for these. Those that the cache does not know are trained."""
    composer = Composer(conf)
    sized = []
    for run in runs:
        if not run.is_timed:
            sized.append(run)
            continue
        file = _file_for(run, planner)
        try:
            if not file.exists():
                _train(run, planner, conf, began, file)
        except Unsuited:  # the planner finds that again, and skips it
            sized.append(ordinary(run, {}, composer))
            continue
        with reading(file):
            chosen = json.loads(file.read_bytes())
        print(how_to_repeat(chosen), file=sys.stderr, flush=True)
        sized.append(ordinary(run, chosen, composer))
        began = monotonic()
    return sized


def _train(run: Run, planner: Planner, conf: Path, began: float, file: Path) -> None:
    check_run(run)
    with as_a_stage(), reusing(joins=True) as stocks:
        trained = train_in_time(run, lambda env: env, conf, began, writes_report=True)
    for name, job in planner.training(trained.run, trained.sample, stocks.known).items():
        if not job.marker.exists():
            job.freshness.check()
            job.folder.mkdir(parents=True, exist_ok=True)
            trained.done[name].copy_all(Outputs(job.folder))
            write_text(job.marker, "")
    file.parent.mkdir(parents=True, exist_ok=True)
    write_text(file, json.dumps(trained.chosen))


def _file_for(run: Run, planner: Planner) -> Path:
    return SIZES / f"{planner.fingerprint(run)}.json"
