"""Why a job ended without its outputs, as a record that it leaves for whoever started it."""

from dataclasses import dataclass
from typing import Literal, Self

from rl.errors import InputError, Interrupted, Pruned


@dataclass(frozen=True)
class Failure:
    """One that is `interrupted` came from outside, and says nothing of the job's settings."""

    kind: Literal["failed", "pruned", "interrupted"]
    message: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        """The record of an exception that stopped a job."""
        if isinstance(error, Pruned):
            return cls("pruned", str(error))
        if isinstance(error, Interrupted):
            return cls("interrupted", str(error))
        if isinstance(error, InputError | OSError | MemoryError):
            return cls("failed", str(error) or "There is not enough memory.")
        return cls("failed", f"a fault in budgeted-rl: {error!r}")
