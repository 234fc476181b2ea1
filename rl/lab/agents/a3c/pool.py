"""A pool of stateful workers. A single one runs in this process, and several in their own."""

import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from loky.backend import get_context

from rl.errors import InputError
from rl.ops.threads import end_with_parent

SECONDS_TO_CLOSE = 1.0


class WorkerPool:
    def __init__(self, make: Callable[[int], Any], size: int) -> None:
        """`make` builds the worker of a given number."""
        self._only = make(0) if size == 1 else None
        self._processes: dict[Connection, BaseProcess] = {}
        spawn = get_context()
        for index in range(size if size > 1 else 0):
            ours, theirs = spawn.Pipe()
            process = spawn.Process(target=_serve, args=(make, index, theirs), name=str(index + 1))
            process.start()
            theirs.close()
            self._processes[ours] = process

    def call(self, method: str, each: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call a method of every worker, each with its own arguments."""
        if self._only:
            return [getattr(self._only, method)(*each[0])]
        for pipe, arguments in zip(self._processes, each, strict=True):
            with suppress(ConnectionError):  # its death shows below
                pipe.send((method, arguments))
        answers: dict[Any, Any] = {}
        while waiting := [pipe for pipe in self._processes if pipe not in answers]:
            answers |= {pipe: self._answer(pipe) for pipe in wait(waiting)}
        return [answers[pipe] for pipe in self._processes]

    def _answer(self, pipe: Any) -> Any:
        try:
            answer = pipe.recv()
        except (EOFError, ConnectionError):
            (process := self._processes[pipe]).join(SECONDS_TO_CLOSE)
            raise InputError(
                f"a3c's worker {process.name} died with exit code {process.exitcode}, perhaps out "
                "of memory or in native code. Run with learner.workers=1 to see why."
            ) from None
        if isinstance(answer, InputError):
            raise answer
        return answer

    def close(self) -> None:
        if self._only:
            self._only.close()
        for pipe in self._processes:
            pipe.close()
        for process in self._processes.values():
            process.join(SECONDS_TO_CLOSE)
            process.terminate()
            process.join()


def _serve(make: Callable[[int], Any], index: int, pipe: Connection) -> None:
    end_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and closes us
    worker = None
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pipe.recv()
            try:
                worker = worker or make(index)
                answer = getattr(worker, method)(*arguments)
            except InputError as error:
                answer = error
            pipe.send(answer)
    if worker:
        worker.close()
