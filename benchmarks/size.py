"""The size at which a benchmark runs: in full, or tiny where `BENCHMARK_SIZE=tiny` is set.

A tiny run shows only that a benchmark still works. Its figures mean nothing. Ask for the size
inside functions, and never on import, since tests switch it within one process.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeVar
from unittest.mock import patch

VARIABLE = "BENCHMARK_SIZE"

Value = TypeVar("Value")
Settings = dict[str, Any]

# The settings that make each kind of run tiny.
EPISODES: Settings = {"calibrate.episodes": 100, "evaluate.episodes": 10}
FEW_UPDATES: Settings = {"learner.updates": 10, "learner.iterations": 2}
TABLE: Settings = EPISODES | {"collect.episodes": 40, "collect.rounds": 1}
FITTED: Settings = TABLE | FEW_UPDATES
LOGS: Settings = FEW_UPDATES | {"offline.refits": 2, "offline.updates": 10}
ONLINE: Settings = EPISODES | {
    "learner.steps": 200,
    "learner.evaluations": 1,
    "learner.evaluation_episodes": 1,
}
MPPO: Settings = ONLINE | {"env.horizon": 4, "learner": "mppo"}
MBPPO: Settings = MPPO | {"learner": "mbppo", "learner.imagined_steps": 200}
MSAC: Settings = ONLINE | {"env.horizon": 4, "learner.warmup": 150}
RULE: Settings = EPISODES | {"env.horizon": 4, "rule.steps": 800}


def is_tiny() -> bool:
    """Whether this process, and any that it starts, runs benchmarks at the tiny size."""
    return os.environ.get(VARIABLE) == "tiny"


def tiny_size() -> AbstractContextManager[Any]:
    """A context in which benchmarks run at the tiny size."""
    return patch.dict(os.environ, {VARIABLE: "tiny"})


def sized(full: Value, tiny: Value) -> Value:
    """The value for the size at which benchmarks run."""
    return tiny if is_tiny() else full


def few(cases: Iterable[Value]) -> list[Value]:
    """All of these or, at the tiny size, the first."""
    return list(cases)[: sized(None, 1)]


def shrunk(settings: Mapping[str, Any], tiny: Mapping[str, Any]) -> Settings:
    """A run's settings, which those in `tiny` replace at the tiny size."""
    return {**settings, **sized({}, tiny)}
