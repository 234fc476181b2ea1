"""The size at which a benchmark runs: in full, or tiny where `BENCHMARK_SIZE=tiny` is set.

A tiny run shows only that a benchmark still works. Its figures mean nothing.
"""

import os
from contextlib import AbstractContextManager
from typing import Any, TypeVar
from unittest.mock import patch

VARIABLE = "BENCHMARK_SIZE"

Value = TypeVar("Value")


def is_tiny() -> bool:
    """Whether this process, and any that it starts, runs benchmarks at the tiny size."""
    return os.environ.get(VARIABLE) == "tiny"


def sized(full: Value, tiny: Value) -> Value:
    """The value for the size at which benchmarks run."""
    return tiny if is_tiny() else full


def tiny_size() -> AbstractContextManager[Any]:
    """A context in which benchmarks run at the tiny size."""
    return patch.dict(os.environ, {VARIABLE: "tiny"})
