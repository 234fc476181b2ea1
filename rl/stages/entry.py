"""What surrounds every stage: its lock, its log, its marker, and running it by hand."""

import logging
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from time import monotonic

from filelock import FileLock
from threadpoolctl import threadpool_limits

from rl.data.checkpoints import Checkpoints
from rl.data.failures import Failure
from rl.data.file_access import watching_opens
from rl.data.files import PARTIAL, adapter, write_record, write_text
from rl.envs.reuse import Known, reusing
from rl.errors import InputError
from rl.ops.process_state import seeded_global_generators
from rl.ops.seeds import derive
from rl.ops.threads import ONE_THREAD, allowed_cores
from rl.planning import workflow
from rl.planning.config.validation import TARGET, class_of
from rl.planning.job import Job, JobGraph
from rl.planning.locations import BUILT_IN_CONF, CACHE
from rl.planning.time_left import EstimateWriter
from rl.progress import CLEAR_LINE, SHOWN_OVERALL
from rl.rollouts.executors import keeping_workers
from rl.stages.call import Call, Outputs

log = logging.getLogger("rl")

Stage = Callable[[Call], None]


def main(stage: str) -> None:
    """Run a stage by hand, as a Hydra script."""
    try:
        _by_hand(stage)
    except InputError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def execute(job: Job, run: Stage, threads: int) -> None:
    job.log.parent.mkdir(parents=True, exist_ok=True)
    # A job whose Snakemake was killed lives on. Wait for it, and take its result.
    with FileLock(job.file.with_suffix(".lock")):
        if job.marker.exists():
            return
        _use_threads(threads)
        level = log.level
        propagates = log.propagate
        handlers = _log_to(job)
        began = monotonic()
        log.debug("started")
        try:
            job.folder.mkdir(parents=True, exist_ok=True)
            # The results folder may hold the user's own files, whatever their names.
            for leftover in () if job.stage == "analyze" else job.folder.rglob(f"{PARTIAL}*"):
                leftover.unlink()
            job.freshness.check_code()
            for reference in job.imports:
                class_of({TARGET: reference}, "learner")
            watching = watching_opens(job.freshness.note_open) if job.files else nullcontext()
            seed = derive(job.settings.get("seed", 0), "global generators", job.stage)
            known = adapter(Known).validate_python(job.findings)
            with watching, seeded_global_generators(seed), reusing(known, joins=True):
                _run_with_workers(run, _call(job, threads))
            job.freshness.check()
            shutil.rmtree(job.scratch, ignore_errors=True)
            write_text(job.marker, "")
            log.info("done in %.0f s", monotonic() - began)
        except Exception as error:
            failure = Failure.of(error)
            log.info("%s", f"pruned: {error}" if failure.kind == "pruned" else "failed")
            log.debug("here:", exc_info=True)
            write_record(job.failure, failure)
            raise InputError(failure.message) from error
        finally:
            for handler in handlers:
                log.removeHandler(handler)
                handler.close()
            log.setLevel(level)
            log.propagate = propagates


def _run_with_workers(run: Stage, call: Call) -> None:
    with keeping_workers():
        run(call)


def run_here(graph: JobGraph, stage: str) -> list[Job]:
    """Run a stage's jobs afresh in this process, after any inputs that they lack."""

    def make(job: Job) -> None:
        if not job.marker.exists():
            for needed in graph.needs(job.key):
                make(needed)
            threads = job.threads or allowed_cores()
            execute(job, import_module(f"rl.stages.{job.stage}").run, threads)

    jobs = [job for job in graph.jobs.values() if job.stage == stage]
    for job in jobs:
        job.marker.unlink(missing_ok=True)
        make(job)
    return jobs


def run_in_turn(graph: JobGraph) -> int:
    """Do in this process what Snakemake would, and return the exit status."""
    with workflow.begun(graph), reusing(joins=True), keeping_workers():
        if not graph.is_done:
            graph.analysis.marker.unlink(missing_ok=True)
        try:
            for job in graph.jobs.values():
                threads = job.threads or allowed_cores()
                execute(job, import_module(f"rl.stages.{job.stage}").run, threads)
        except InputError:
            graph.report_failures()
            return 1
    return 0


def _call(job: Job, threads: int) -> Call:
    inputs = {
        role: [Outputs(CACHE / job.upstream[key] / key) for key in keys]
        for role, keys in job.inputs.items()
    }
    checkpoints = Checkpoints(job.scratch, check=job.freshness.check)
    workers = job.scheduler or threads
    return Call(job.settings, inputs, Outputs(job.folder), workers, checkpoints, watch=job.watch)


def _by_hand(stage: str) -> None:
    import hydra
    from hydra.core.hydra_config import HydraConfig

    from rl.planning.config.composing import GROUPS, prefer
    from rl.planning.planner import plan_jobs

    typed_as = {group: key for key, group in GROUPS.items()}

    def for_hydra(argument: str) -> str:
        """Defaults live in dataclasses, so Hydra must add keys. The planner checks them."""
        key, equals, value = argument.lstrip("+").partition("=")
        if not equals or key.startswith(("-", "hydra")):
            return argument
        return f"{GROUPS.get(key, f'++{key}')}={value}"

    requests: list[list[str]] = []

    @hydra.main(str(BUILT_IN_CONF), "config", version_base="1.3")
    def note_request(_: object) -> None:
        pairs = (override.partition("=") for override in HydraConfig.get().overrides.task)
        requests.append([f"{typed_as.get(key, key)}={value}" for key, _, value in pairs])

    prefer(Path("conf"))
    sys.argv[1:] = map(for_hydra, sys.argv[1:])
    note_request()
    for graph in [plan_jobs(overrides, last=stage) for overrides in requests]:
        for job in run_here(graph, stage):
            print(job.folder)


def _use_threads(threads: int) -> None:
    os.environ.update(ONE_THREAD)
    threadpool_limits(1)
    if "numba" not in sys.modules:
        os.environ["NUMBA_NUM_THREADS"] = str(threads)


def _log_to(job: Job) -> list[logging.Handler]:
    terminal, file = logging.StreamHandler(), logging.FileHandler(job.log, encoding="utf-8")
    who = {"who": f"{job.stage} {job.label}"}
    terminal.setLevel(logging.INFO)
    clear = CLEAR_LINE * sys.stderr.isatty()
    terminal.setFormatter(logging.Formatter(clear + "[%(who)s] %(message)s", defaults=who))
    if os.environ.get(SHOWN_OVERALL):
        terminal.addFilter(lambda record: record.name != "rl.progress")
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.setLevel(logging.DEBUG)
    log.propagate = False
    handlers: list[logging.Handler] = [terminal, file, EstimateWriter(job)]
    for handler in handlers:
        log.addHandler(handler)
    return handlers
