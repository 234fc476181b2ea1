"""Making the caller's process behave as a stage's does, for the length of one call."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pickle import PicklingError
from time import monotonic

import cloudpickle
import scipy.linalg  # noqa: F401  (threadpoolctl can limit only a library that is loaded)
from threadpoolctl import threadpool_limits

from rl.planning.config.runs import Run
from rl.steps.context import Context

log = logging.getLogger("rl")


@contextmanager
def as_a_stage() -> Iterator[None]:
    """Linear algebra keeps to one thread, so that the numbers are the command line's.

    Progress goes to standard error, unless the caller has configured the `rl` logger.
    """
    torch = sys.modules.get("torch")
    threads = torch.get_num_threads() if torch else None
    shown, handler = not log.handlers and log.level == logging.NOTSET, logging.StreamHandler()
    propagates = log.propagate
    if shown:
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False
    try:
        with threadpool_limits(1):
            yield
    finally:
        if shown:
            log.removeHandler(handler)
            log.setLevel(logging.NOTSET)
            log.propagate = propagates
        if torch:
            torch.set_num_threads(threads)


@contextmanager
def announced(step: str) -> Iterator[None]:
    began = monotonic()
    log.info("[%s] started", step)
    yield
    log.info("[%s] done in %.0f s", step, monotonic() - began)


def context_of(run: Run) -> Context:
    settings, workers = run.settings, run.settings.workers or os.cpu_count() or 1
    try:
        cloudpickle.dumps(None if run.logged else run.env)
    except (PicklingError, TypeError):
        workers = 1  # the environment holds something that cannot be sent to another process
    discounts = settings.gamma, settings.gamma_c
    return Context(settings.seed, *discounts, settings.device, settings.max_steps, workers)
