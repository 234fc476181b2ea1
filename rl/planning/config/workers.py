"""The setting `workers`: a number of processes, or the address of a Dask scheduler."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

WORKERS = "workers"
MOST_PROCESSES = 1024
ADDRESS = re.compile(r"([a-z]+://)?([\w.-]+|\[[0-9a-fA-F:.]+\]):\d{1,5}")


def checked_workers(value: Any) -> Any:
    """The value, if it is allowed. No error repeats a text, which might hold a password."""
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    if isinstance(value, str) and "@" in value:
        raise ValueError(
            "the address of a Dask scheduler takes no user or password, so leave them out. Dask "
            "reads its TLS certificates from its own configuration"
        )
    is_address = isinstance(value, str) and ADDRESS.fullmatch(value)
    is_count = type(value) in (int, float) and value in range(1, MOST_PROCESSES + 1)
    if not (value is None or is_address or is_count):
        raise ValueError(
            f"give a number of processes from 1 to {MOST_PROCESSES}, the address of a Dask "
            "scheduler, such as tcp://127.0.0.1:8786, or from Python an executor or a Dask client"
        )
    return value


WorkersSetting = Annotated[int | str | None, BeforeValidator(checked_workers)]
