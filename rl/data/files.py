"""Versioned files that are either whole or absent, and whose errors name them."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load, save

from rl.data.migrations import FORMAT_VERSION, migrate
from rl.errors import InputError
from rl.types import Array

T = TypeVar("T")

STAMP = ".generated"
PARTIAL = ".partial-"

# Building one takes far longer than using it.
adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only once it is fully written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure to read `path` into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist.") from None
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        reason = str(error)
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            reason = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise InputError(
            f"{path} is damaged or incomplete ({reason}). Copy it again, or make it again."
        ) from None


def claim(folder: Path) -> Path:
    """Make a folder among the results, with a stamp that says that we made it."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / STAMP).touch()
    return folder


def check_inside(relative: str) -> None:
    """A folder that came by mail must not name files outside itself."""
    if Path(relative).anchor or ".." in Path(relative).parts:
        raise ValueError(f"{relative} leads out of its folder")


def to_json(record: Any) -> str:
    """A dataclass or a dict as JSON, with today's format version."""
    fields = adapter(type(record)).dump_python(record, mode="json")
    return json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=1)


def check_version(version: int, path: Path) -> None:
    """Refuse a file of a later format than this release knows."""
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this budgeted-rl reads up to "
            f"{FORMAT_VERSION}. Upgrade budgeted-rl."
        )


def from_json(kind: type[T], text: str | bytes, path: Path) -> T:
    """A stored record. One of an earlier format is migrated, if its class has `stored_as`."""
    fields = json.loads(text)
    version = fields["format_version"]
    check_version(version, path)
    if sort := getattr(kind, "stored_as", None):
        migrate(fields, sort, version)
    record: T = adapter(kind).validate_python(fields)
    return record


def write_text(path: Path, text: str) -> None:
    """Write a text file whole, or not at all."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_record(path: Path, record: Any) -> None:
    """Store a dataclass or a dict as JSON."""
    write_text(path, to_json(record))


def read_record(path: Path, kind: type[T]) -> T:
    """The record that `write_record` stored."""
    with reading(path):
        return from_json(kind, path.read_bytes(), path)


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Store named arrays as safetensors."""
    contiguous = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    with replacing(path) as partial:
        partial.write_bytes(save(contiguous, {"format_version": str(FORMAT_VERSION)}))


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays that `write_arrays` stored, in the order of their names."""
    with reading(path):
        return dict(sorted(load(path.read_bytes()).items()))


def nested(prefix: str, arrays: Mapping[str, T]) -> dict[str, T]:
    """The arrays, each with this prefix and a dot before its name."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def joined(parts: Mapping[str, Mapping[str, T]]) -> dict[str, T]:
    """Several sets of arrays as one, each `nested` under its name."""
    return {f"{prefix}.{k}": array for prefix, part in parts.items() for k, array in part.items()}


def under(prefix: str, arrays: Mapping[str, T]) -> dict[str, T]:
    """The inverse of `nested`."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}
