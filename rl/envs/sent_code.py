"""The source of the user's modules, for a worker on another machine, which lacks their files.

Libraries are never sent, and nor are files of data.
"""

import ast
import importlib.util
import pickletools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from rl.data.libraries import is_library
from rl.envs import user_code

LONGEST_NAME = 1000  # a longer string in a pickle names no module


class SourceFile(NamedTuple):
    """One module."""

    text: bytes
    path: str | None  # where the user has it; a package without an __init__.py has none
    folders: tuple[str, ...] | None  # of a package


@dataclass(frozen=True)
class SentCode:
    """Modules by their names, and the name of each that the settings know by its path."""

    modules: dict[str, SourceFile] = field(default_factory=dict)
    names_of_files: dict[str, str] = field(default_factory=dict)

    def install(self) -> None:
        """From now on, this process imports these modules from here."""
        if self.modules:
            _finder.add(self.modules)
            user_code.SENT_FILES.update(self.names_of_files)


class _Finder(MetaPathFinder, Loader):
    """It imports the modules that have been sent to this process."""

    def __init__(self) -> None:
        self._modules: dict[str, SourceFile] = {}

    def add(self, modules: dict[str, SourceFile]) -> None:
        # A cluster's worker outlives a run, and the user may have edited their code since.
        if any(self._modules.get(name, source) != source for name, source in modules.items()):
            for name in self._modules:
                if getattr(sys.modules.get(name), "__loader__", None) is self:
                    del sys.modules[name]
        self._modules |= modules
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(self, fullname: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if (source := self._modules.get(fullname)) is None:
            return None
        spec = ModuleSpec(fullname, self, origin=source.path)
        spec.has_location = source.path is not None
        if source.folders is not None:
            spec.submodule_search_locations = list(source.folders)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        source = self._modules[module.__name__]
        exec(compile(source.text, source.path or module.__name__, "exec"), vars(module))


_finder = _Finder()


def code_named_in(pickled: bytes) -> SentCode:
    """The user's modules that a pickle names, and those that they import, if they are loaded."""
    texts = {text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)}
    references = {text.rpartition(":")[0] or text for text in texts if len(text) < LONGEST_NAME}
    files = [reference for reference in references if reference.endswith(".py")]
    names_of_files = {file: user_code.module_name_of(file) for file in files}

    waiting = [*references, *names_of_files.values()]
    modules: dict[str, SourceFile] = {}
    while waiting:
        name = waiting.pop()
        if name not in modules and (source := _source_of(name)):
            modules[name] = source
            package = name if source.folders is not None else name.rpartition(".")[0]
            waiting += [name.rpartition(".")[0], *_imports_in(source.text, package)]
    return SentCode(modules, {k: name for k, name in names_of_files.items() if name in modules})


def _source_of(name: str) -> SourceFile | None:
    """A loaded module of the user's. The main script is left out, since it must not run again."""
    module = sys.modules.get(name)
    return _read(module) if isinstance(module, ModuleType) and name != "__main__" else None


@cache
def _read(module: ModuleType) -> SourceFile | None:
    file = vars(module).get("__file__")
    folders = tuple(vars(module)["__path__"]) if "__path__" in vars(module) else None
    places = [Path(place) for place in ([file] if file else folders or ())]
    if not places or any(user_code.is_ours(place) or is_library(place) for place in places):
        return None
    if not file:
        return SourceFile(b"", None, folders)
    if not (file.endswith(".py") and places[0].is_file()):
        return None
    return SourceFile(places[0].read_bytes(), file, folders)


@cache
def _imports_in(text: bytes, package: str) -> list[str]:
    """The names that a module's import statements may stand for."""
    try:
        return [name for node in ast.walk(ast.parse(text)) for name in _imported(node, package)]
    except (SyntaxError, ImportError):  # the worker's own import then says what is wrong
        return []


def _imported(node: ast.AST, package: str) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and (package or not node.level):
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield base
        yield from (f"{base}.{alias.name}" for alias in node.names)
