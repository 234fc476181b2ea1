"""One call of a stage. The stage cannot tell whether its inputs are in the cache or in memory."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from rl.data.checkpoints import Checkpoints
from rl.data.context import Context, Workers
from rl.data.files import read_record
from rl.learners.incumbent import IncumbentTuner
from rl.learners.pacing import Pacer
from rl.planning.config.validation import build, build_choice
from rl.planning.stage_settings import INCUMBENT

T = TypeVar("T")

CONTEXT = ("seed", "gamma", "gamma_c", "device", "max_steps", "steps_given", "episodes_given")


class Outputs:
    """What a stage made, by file name. They are files in a folder or, without one, plain values."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._held: dict[str, tuple[Any, Callable[[Path, Any], object]]] = {}

    def __contains__(self, name: str) -> bool:
        return (self._folder / name).exists() if self._folder else name in self._held

    def put(self, name: str, value: T, write: Callable[[Path, T], object]) -> None:
        if self._folder:
            write(self._folder / name, value)
        else:
            self._held[name] = value, write

    def get(self, name: str, read: Callable[[Path], T]) -> T:
        return read(self._folder / name) if self._folder else self._held[name][0]

    def record(self, name: str, kind: type[T]) -> T:
        return self.get(name, lambda path: read_record(path, kind))

    def copy_all(self, target: "Outputs") -> None:
        """Put all that it holds in memory into other outputs."""
        for name, (value, write) in self._held.items():
            target.put(name, value, write)

    def copy(self, name: str, target: Path) -> None:
        """Write one of them, if there is one, as the file or into the folder `target`."""
        if name not in self:
            return
        if not self._folder:
            value, write = self._held[name]
            write(target, value)
        elif (source := self._folder / name).is_dir():
            shutil.copytree(source, target, dirs_exist_ok=True)
        else:
            shutil.copy(source, target)


@dataclass(frozen=True)
class Call:
    settings: dict[str, Any]
    inputs: dict[str, list[Outputs]]  # by role
    out: Outputs
    workers: Workers = 1
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    env: Any = None  # the source, where it holds a Python caller's objects
    held_incumbent: IncumbentTuner | None = None  # likewise
    watch: dict[str, Any] = field(default_factory=dict)  # who follows an online fit
    pacer: Pacer | None = None  # one that reads the clock, in place of the settings' cuts

    def input(self, role: str) -> Outputs:
        (only,) = self.inputs[role]
        return only

    def section(self, key: str, kind: type[T]) -> T:
        """A section of the settings. The keys that this stage was not given have their defaults."""
        return build(kind, self.settings.get(key, {}), key)

    def choice(self, key: str) -> Any:
        """A section that names its own class, such as `env` or `learner`."""
        return self.env if key == "env" and self.env else build_choice(self.settings[key], key)

    @property
    def incumbent(self) -> IncumbentTuner | None:
        """The tuner of what the user runs today, if this stage is given it."""
        if INCUMBENT not in self.settings:
            return None
        return self.held_incumbent or self.choice(INCUMBENT)

    @property
    def context(self) -> Context:
        given = {key: self.settings[key] for key in CONTEXT if key in self.settings}
        return Context(**given, workers=self.workers, checkpoints=self.checkpoints)
