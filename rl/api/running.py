"""Running stages in the caller's process, which behaves as a job's does for that long."""

import logging
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from importlib import import_module
from time import monotonic
from typing import Any

from rl.data.context import Workers
from rl.ops.process_state import one_thread, seeded_global_generators, variables_kept
from rl.ops.seeds import derive
from rl.ops.threads import allowed_cores
from rl.planning.config.runs import Held, Run
from rl.rollouts.executors import keeping_workers
from rl.stages.call import Call, Outputs

log = logging.getLogger("rl")

WITHOUT_A_SCREEN = ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER")  # drawing an episode sets these


@contextmanager
def as_a_stage() -> Iterator[None]:
    """Linear algebra keeps to one thread, so that the numbers are the command line's.

    Progress goes to standard error, unless the caller has configured the `rl` logger. Any workers
    last until the block ends.
    """
    shown, handler = not log.handlers and log.level == logging.NOTSET, logging.StreamHandler()
    propagates = log.propagate
    if shown:
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False
    try:
        with one_thread(), variables_kept(*WITHOUT_A_SCREEN), keeping_workers():
            yield
    finally:
        if shown:
            log.removeHandler(handler)
            log.setLevel(logging.NOTSET)
            log.propagate = propagates


@contextmanager
def announced(step: str) -> Iterator[None]:
    began = monotonic()
    log.info("[%s] started", step)
    yield
    log.info("[%s] done in %.0f s", step, monotonic() - began)


class InProcess:
    """What `Graph` calls to run each stage here and now, once, with its outputs in memory."""

    def __init__(self, held: Held) -> None:
        self._held = held
        self._envs: dict[str, Any] = {}
        self._done: dict[Hashable, Outputs] = {}

    def env_of(self, run: Run) -> Any:
        """The run's source, with the caller's objects in it."""
        if (key := repr(run.env)) not in self._envs:
            self._envs[key] = self._held(run.env)
        return self._envs[key]

    def __call__(
        self, stage: str, run: Run, settings: dict[str, Any], inputs: dict[str, list[Outputs]]
    ) -> Outputs:
        key = stage, repr(settings), tuple((role, *outputs) for role, outputs in inputs.items())
        if key not in self._done:
            self._done[key] = self._run(stage, run, settings, inputs)
        return self._done[key]

    def _run(
        self, stage: str, run: Run, settings: dict[str, Any], inputs: dict[str, list[Outputs]]
    ) -> Outputs:
        env = self.env_of(run)
        workers = workers_for(run)
        call = Call(settings, inputs, Outputs(), workers, env=env, held_incumbent=run.incumbent)
        self._execute(stage, run, call)
        return call.out

    def _execute(self, stage: str, run: Run, call: Call) -> None:
        module = import_module(f"rl.stages.{stage}")
        seed = derive(run.settings.seed, "global generators", stage)
        step = f"{stage} {run.part}".strip()
        with announced(step), one_thread(), seeded_global_generators(seed):
            module.run(call)


def workers_for(run: Run) -> Workers:
    """Whatever the caller gave as `workers`, or else one process for each core."""
    return run.held_workers or run.settings.workers or allowed_cores()
