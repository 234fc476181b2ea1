"""Finding and running the user's code: `module:name` or `path/to/file.py:name`."""

import importlib
import importlib.util
import os
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from rl.data.file_access import watching_opens
from rl.data.libraries import is_library
from rl.errors import InputError, suggestion

_OWN_FOLDER = str(Path(__file__).parents[1])


# By reference, the files that it has opened, and whether to write. A module reads only once.
_OPENED: defaultdict[tuple[Path, str], dict[Path, bool]] = defaultdict(dict)
# In a worker that has been sent the user's files, the module's name for each of their paths.
SENT_FILES: dict[str, str] = {}


class InMemory(str):
    """A reference that carries its object, for code that is in no file, as in a notebook cell."""

    value: Any

    @classmethod
    def of(cls, value: Any, name: str | None = None) -> "InMemory":
        reference = cls(name or getattr(value, "__name__", type(value).__name__))
        reference.value = value
        return reference


@contextmanager
def user_errors(what: str) -> Iterator[None]:
    """Report an exception in the user's code in one line, with the place that raised it."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(blamed(what, error)) from error


def blamed(what: str, error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not f.filename.startswith("<") and _is_users(Path(f.filename))]
    place = f" ({theirs[-1].filename}, line {theirs[-1].lineno})" if theirs else ""
    return f"{what} raised {type(error).__name__}: {error}{place}"


class _SourceLoader(SourceFileLoader):
    """Cached bytecode goes by the file's size and second, so it can miss an edit."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _SourceFinder(PathFinder):
    """Has the user's own modules compiled from their source, which is what was hashed."""

    @classmethod
    def find_spec(cls, *arguments: Any, **named: Any) -> ModuleSpec | None:
        spec = super().find_spec(*arguments, **named)
        if spec and type(spec.loader) is SourceFileLoader and _is_users(Path(spec.loader.path)):
            spec.loader = _SourceLoader(spec.name, spec.loader.path)
        return spec


def import_module(source: str) -> ModuleType:
    """Import a module by name, or from a file, which may import its neighbours in turn."""
    _search(Path.cwd())
    if not source.startswith("rl.") and _SourceFinder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _SourceFinder)
    if not source.endswith(".py"):
        with user_errors(f"Importing {source}"):
            return importlib.import_module(source)
    if source in SENT_FILES:
        with user_errors(f"Importing {source}"):
            return importlib.import_module(SENT_FILES[source])
    path = Path(source).expanduser().resolve()
    name = module_name_of(source)
    if name not in sys.modules:
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        _search(path.parent)
        spec = importlib.util.spec_from_file_location(
            name, path, loader=_SourceLoader(name, str(path))
        )
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            with user_errors(f"Importing {source}"):
                spec.loader.exec_module(module)
        except InputError:
            del sys.modules[name]
            raise
        # A worker process cannot import it by that name, so its classes are sent whole.
        cloudpickle.register_pickle_by_value(module)
    return sys.modules[name]


def module_name_of(file: str) -> str:
    """A name for a file's module, so that a file called random.py or env.py shadows nothing."""
    path = os.path.realpath(os.path.expanduser(file))
    return f"user_file{''.join(c if c.isalnum() else '_' for c in path)}"


def load(reference: str) -> Any:
    if isinstance(reference, InMemory):
        return reference.value
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InputError(f"'{reference}' should look like path/to/file.py:name or module:name.")
    module = import_module(source)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(f"{source} defines no '{name}'.{suggestion(name, dir(module))}") from None


def file_of(reference: str) -> Path | None:
    """The source file behind a reference, if it is one."""
    source = reference.rpartition(":")[0]
    file = getattr(import_module(source), "__file__", None) if source else None
    return Path(file) if file else None


def code_and_inputs(reference: str, start: Callable[[], list[Path | None]]) -> list[Path]:
    """The source files that `start` returns, and the files nearby that are read while it runs."""
    opened = _OPENED[Path.cwd(), reference]

    def note(path: Path, writes: bool) -> None:
        opened[path] = writes or opened.get(path, False)

    with watching_opens(note):
        code = list(filter(None, start()))
    homes = [Path.cwd(), *(file.parent for file in code)]
    return code + [p for p, writes in sorted(opened.items()) if not writes and _is_input(p, homes)]


def _is_input(path: Path, homes: list[Path]) -> bool:
    near = (
        path.relative_to(home) for home in map(Path.resolve, homes) if path.is_relative_to(home)
    )
    plain = any(not any(p.startswith((".", "__pycache__")) for p in each.parts) for each in near)
    return plain and path.is_file() and _is_users(path)


def _is_users(path: Path) -> bool:
    return not (is_ours(path) or is_library(path))


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def is_ours(path: Path) -> bool:
    return path.is_relative_to(_OWN_FOLDER)
