"""Work in progress, kept so that a killed job goes on where it stopped."""

import logging
from collections.abc import Callable, Mapping
from copy import copy
from pathlib import Path
from time import monotonic
from typing import Self

from rl.data.files import read_arrays, write_arrays
from rl.types import Array

log = logging.getLogger(__name__)


class Checkpoints:
    """Named sets of arrays in a folder. With no folder, nothing is kept."""

    def __init__(
        self,
        folder: Path | None = None,
        every_seconds: float = 2.0,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """`check` raises if the work so far must not be kept."""
        self._folder, self._every_seconds, self._check = folder, every_seconds, check
        self._last_save = monotonic()
        self._prefix = ""

    def under(self, name: str) -> Self:
        """The checkpoints of a part of the work, whose names cannot meet these."""
        part = copy(self)
        part._prefix = f"{self._prefix}{name} "
        return part

    def due(self) -> bool:
        return self._folder is not None and monotonic() - self._last_save >= self._every_seconds

    def save(self, name: str, arrays: Mapping[str, Array]) -> None:
        if self._folder is not None:
            began = monotonic()
            self._check()
            write_arrays(self._folder / self._file_name(name), arrays)
            # A large checkpoint is saved less often.
            self._last_save = monotonic() + 10 * (monotonic() - began) * bool(self._every_seconds)

    def load(self, name: str) -> dict[str, Array] | None:
        if self._folder is None or not (path := self._folder / self._file_name(name)).exists():
            return None
        log.debug("resuming %s from its checkpoint", name)
        return read_arrays(path)

    def once(self, name: str, work: Callable[[], dict[str, Array]]) -> dict[str, Array]:
        """The saved result of `work`, or else a fresh one, saved."""
        arrays = self.load(name)
        if arrays is None:
            arrays = work()
            self.save(name, arrays)
        return arrays

    def _file_name(self, name: str) -> str:
        return f"{self._prefix}{name}.safetensors"
