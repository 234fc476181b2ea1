"""The workers of a Dask cluster. Dask itself gives a lost worker's chunks to the others."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from importlib.util import find_spec
from time import monotonic, sleep
from typing import Any, TypeVar

from rl.errors import InputError, Interrupted
from rl.rollouts.pools import WorkerPool

T = TypeVar("T")

SECONDS_TO_CONNECT = 5  # and as long again for a first worker
SECONDS_WITHOUT_WORKERS = 60  # in the middle of a run, when the cluster may be replacing them
IF_IT_CRASHES = (
    "If the simulator crashes, run with workers=1 from the command line to see its seed and step."
)


def is_client(value: object) -> bool:
    """Whether it is a `distributed.Client`, which this tells without importing Dask."""
    homes = (kind.__module__ for kind in type(value).__mro__ if kind.__name__ == "Client")
    return "distributed.client" in homes


class DaskPool(WorkerPool):
    """A cluster, known by its scheduler's address or by a client that its owner closes."""

    def __init__(self, cluster: Any) -> None:
        self._closes_client = isinstance(cluster, str)
        self._client = _connected(cluster) if self._closes_client else cluster
        try:
            self._count = self._checked_workers()
            # Dask would take chunks that look alike for one, and hash each to find out.
            super().__init__(self._client.get_executor(pure=False))
        except BaseException:
            self.close()
            raise
        self._workers_seen_at = monotonic()

    @property
    def count(self) -> int:
        return self._count

    def result_of(self, future: Future[T]) -> T:
        from distributed import KilledWorker

        self._workers_seen_at = monotonic()
        try:
            return future.result()
        except KilledWorker:
            raise InputError(
                f"Each Dask worker that played the same episodes died. {IF_IT_CRASHES}"
            ) from None
        except CancelledError:
            raise _scheduler_lost() from None

    def check(self) -> None:
        if self._workers():
            self._workers_seen_at = monotonic()
        elif monotonic() - self._workers_seen_at > SECONDS_WITHOUT_WORKERS:
            raise Interrupted(
                f"The Dask cluster has lost all its workers, and none has joined it for "
                f"{SECONDS_WITHOUT_WORKERS} seconds. {IF_IT_CRASHES}"
            )

    def _submit(self, task: Callable[..., T], *arguments: Any) -> Future[T]:
        if self._client.status != "running":
            raise _scheduler_lost()
        return super()._submit(task, *arguments)

    def close(self, at_once: bool = False) -> None:
        if self._closes_client:
            self._client.close()

    def _workers(self) -> list[str]:
        if self._client.status != "running":
            raise _scheduler_lost()
        try:
            return list(self._client.nthreads())
        except OSError:
            raise _scheduler_lost() from None

    def _checked_workers(self) -> int:
        deadline = monotonic() + SECONDS_TO_CONNECT
        while not (workers := self._workers()):
            if monotonic() > deadline:
                raise InputError(
                    "The Dask scheduler has no workers. Start some with "
                    "`dask worker ADDRESS --nworkers auto --nthreads 1`."
                )
            sleep(0.1)
        found = self._client.run(find_spec, "rl", on_error="ignore")
        if lacking := [worker for worker, spec in found.items() if spec is None]:
            raise InputError(
                f"{len(lacking)} of the {len(workers)} Dask workers cannot import rl. Install "
                "budgeted-rl and the simulator's libraries there, in the versions that are here."
            )
        return len(workers)


def _connected(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "`workers` is the address of a Dask scheduler, and Dask is not installed. Install it "
            "with: pip install 'budgeted-rl[dask]'"
        ) from None
    connect: Any = Client
    try:
        return connect(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except OSError:
        raise InputError(
            f"No Dask scheduler answered at {address} within {SECONDS_TO_CONNECT} seconds. Start "
            "one with `dask scheduler`, or give `workers` a number of processes."
        ) from None
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"Dask cannot connect to {address}: {error}") from None


def _scheduler_lost() -> InputError:
    return Interrupted("The connection to the Dask scheduler is closed, or its work was cancelled.")
