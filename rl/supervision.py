"""Running work in a child process, so that even a crash in native code can be explained."""

import mmap
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

STOPS = (signal.SIGINT, signal.SIGTERM)
MAX_RESTARTS = 100
WAY_ON = (
    "To count such episodes at the greatest cost, set env.max_cost and env.on_failure=max_cost."
)
SEED, STEP, MAY_FAIL, INSIDE = range(4)

# Where the simulator is. The parent shares this memory, and reads it once the child has died.
place = memoryview(mmap.mmap(-1, 32)).cast("q")
crashed: set[tuple[int, int]] = set()  # the (seed, step) of each crash that the run goes on from
is_child = False


class Crash(Exception):
    """The message says how the process died, and where."""

    def __init__(self, message: str, was_killed: bool) -> None:
        super().__init__(message)
        self.was_killed = was_killed  # from outside, as for want of memory


def where(seed: int, step: int) -> str:
    return f"{f'at step {step}' if step else 'at the reset'} of the episode with seed {seed}"


def supervised(work: Callable[[], int]) -> int:
    """The exit status of `work`. It starts again after a crash of a simulator that may fail."""
    global is_child
    if not hasattr(os, "fork"):
        return work()
    handlers = {number: signal.getsignal(number) for number in STOPS}
    while True:
        place[INSIDE] = 0
        signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
        if not (child := os.fork()):
            is_child = True
            for number, handler in handlers.items():
                signal.signal(number, handler)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
            sys.exit(work())
        status = _wait_for(child)
        if -status in STOPS or (status >= 0 and not place[INSIDE]):
            return status if status >= 0 else 128 - status
        killed = status == -signal.SIGKILL
        if killed or not (place[INSIDE] and place[MAY_FAIL] and len(crashed) < MAX_RESTARTS):
            raise Crash(_explained(status), killed)
        crashed.add((place[SEED], place[STEP]))


def _wait_for(child: int) -> int:
    def pass_on(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(child, number)

    for number in STOPS:
        signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _explained(status: int) -> str:
    how = f"died of {signal.Signals(-status).name}" if status < 0 else f"exited with {status}"
    if status == -signal.SIGKILL:
        return f"The process {how}, perhaps for want of memory. The same command goes on from here."
    if not place[INSIDE]:
        return f"The process {how}, in native code."
    return f"The environment {how}, {where(place[SEED], place[STEP])}. {WAY_ON}"
