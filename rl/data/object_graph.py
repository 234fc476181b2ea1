"""The whole state that some objects can reach, as named values that can be compared and set.

It follows attributes and containers and, through the user's code, class attributes, closures,
defaults and globals. What lives in native code, in a file or in another process stays unseen.
"""

import gc
import inspect
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date, timedelta
from functools import cache, partial
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, GeneratorType, MemberDescriptorType, ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np

from rl.data.generators import generator_state, is_generator
from rl.data.libraries import is_library

# These keep a walk to a fraction of a second, whatever data a simulator holds.
MOST_VALUES, MOST_ITEMS, MOST_SAVED_ITEMS, MOST_ARRAY_ENTRIES = 20_000, 300, 300_000, 200_000
# The objects of the first lead to the whole process. The code of the second keeps no task's state.
PLUMBING = {"logging", "threading", "multiprocessing", "concurrent", "asyncio", "subprocess"}
PLUMBING |= {"weakref", "socket", "tempfile", "pathlib", "matplotlib", "pygame", "_pytest"}
SPACES = "gymnasium.spaces."  # they only describe a task
FRAMEWORKS = {"rl", "gymnasium", "stable_baselines3", "sb3_contrib", "torch", "numpy", "pandas"}

Kind = Literal["number", "constant", "array", "collection", "generator", "iterator"]
Setter = Callable[[Any], None]
Edge = tuple[str, Any, Setter | None]  # a name, its value, and how to bind it to another


class Leaf(NamedTuple):
    """One named value."""

    kind: Kind
    live: Any  # the object itself, which may have changed since
    saved: Any  # its value then; for a collection, its length
    put: Setter | None
    items: list[Any] | None = None  # those that a collection had, unless they were very many


State = dict[str, Leaf]


def state_of(roots: Mapping[str, Any]) -> State:
    """Every value within reach, by a name such as `Crane.cable['strands']`."""
    return _Walk(roots).state


def changed(before: State, after: State) -> list[str]:
    """The names whose values differ, or are new."""
    return [name for name, leaf in after.items() if not _is_same(before.get(name), leaf)]


def moved(before: State, after: State) -> list[str]:
    """The same, less the generators, which any draw changes."""
    return [name for name in changed(before, after) if after[name].kind != "generator"]


def items_of(collection: Any) -> list[Any]:
    return list(collection.items() if isinstance(collection, dict) else collection)


def refill(collection: Any, items: list[Any]) -> None:
    collection.clear()
    if isinstance(collection, dict):
        for key, value in items:
            collection[key] = value
    elif isinstance(collection, set):
        collection.update(items)
    else:
        collection.extend(items)


def _is_same(first: Leaf | None, second: Leaf) -> bool:
    if first is None or first.kind != second.kind:
        return False
    if first.kind == "array":
        return bool(first.saved.tobytes() == second.saved.tobytes())
    if isinstance(first.live, set) and first.items and second.items:
        return set(first.items) == set(second.items)
    both_nan = first.saved != first.saved and second.saved != second.saved
    return bool(both_nan or first.saved == second.saved)


class _Walk:
    """Breadth first, and data before code, so that a value gets its shortest name."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.state: State = {}
        self._packages = {_package_of(root) for root in roots.values()}
        self._seen: dict[Any, Any] = {}  # it holds each object, so that no id is used again
        self._data = deque[Edge]((name, root, None) for name, root in roots.items())
        self._code = deque[Edge]()
        for _ in range(MOST_VALUES):
            if not (self._data or self._code):
                break
            edge = (self._data or self._code).popleft()
            with suppress(Exception):  # a proxy or a handle may refuse in any way
                self._visit(*edge)

    def _visit(self, name: str, value: Any, put: Setter | None) -> None:
        if isinstance(value, bool | np.bool_ | str | bytes | None):
            return self._keep(name, Leaf("constant", value, value, put))
        if isinstance(value, Number | date | timedelta | np.datetime64):
            return self._keep(name, Leaf("number", value, value, put))
        if id(value) in self._seen:
            return None
        self._seen[id(value)] = value
        if leaf := _as_leaf(value, put):
            self._keep(name, leaf)
        if isinstance(value, type):
            self._code.extend(self._of_class(value))
        elif isinstance(value, FunctionType):
            self._code.extend(self._of_function(value))
        elif not (leaf and leaf.kind == "generator") and not isinstance(value, ModuleType):
            self._data.extend(_contents(name, value, put))
            module = type(value).__module__
            if module.partition(".")[0] not in PLUMBING and not module.startswith(SPACES):
                self._data.extend(_attributes(name, value))
                self._code.append((name, type(value), None))
        return None

    def _keep(self, name: str, leaf: Leaf) -> None:
        while name in self.state:
            name += " "
        self.state[name] = leaf

    def _is_followed(self, module: str, file: str | None) -> bool:
        """Whether this is the user's code, or that of the library which a root comes from."""
        package = module.partition(".")[0]
        if package in FRAMEWORKS or package in sys.builtin_module_names:
            return False
        is_roots = package in self._packages and package not in sys.stdlib_module_names
        return is_roots or not (file and _is_library(file))

    def _of_class(self, kind: type) -> Iterator[Edge]:
        for base in kind.__mro__:
            file = getattr(sys.modules.get(base.__module__), "__file__", None)
            if not self._is_followed(base.__module__, file):
                continue
            for key, value in vars(base).items():
                if _is_new(self._seen, base, key) and (callable(value) or key[:2] != "__"):
                    yield f"{base.__name__}.{key}", value, partial(setattr, base, key)

    def _of_function(self, function: FunctionType) -> Iterator[Edge]:
        code = function.__code__
        # A library's decorator holds the user's function in its closure.
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is still empty
                if _is_new(self._seen, cell, name):
                    yield name, cell.cell_contents, partial(setattr, cell, "cell_contents")
        if not self._is_followed(function.__module__ or "", code.co_filename):
            return
        defaults = function.__defaults__ or ()
        names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        for name, value in (*zip(names, defaults, strict=False), *_keywords(function)):
            yield name, value, None
        yield from _attributes(function.__name__, function)
        used = _names_in(code)
        yield from self._of_namespace("", function.__globals__, used, ())
        imported = {name: sys.modules[name] for name in used if name in sys.modules}
        yield from self._of_namespace("", imported, used, ())

    def _of_namespace(
        self, prefix: str, namespace: dict[str, Any], used: tuple[str, ...], way: tuple[Any, ...]
    ) -> Iterator[Edge]:
        """The variables that some code names, and those of the modules among them."""
        for name in filter(namespace.__contains__, used):
            value = namespace[name]
            if isinstance(value, ModuleType):
                file = vars(value).get("__file__")
                if value not in way and self._is_followed(value.__name__, file):
                    inner = f"{prefix}{name}."
                    yield from self._of_namespace(inner, vars(value), used, (*way, value))
            elif _is_new(self._seen, namespace, name):
                yield prefix + name, value, partial(namespace.__setitem__, name)


def _is_new(seen: dict[Any, Any], holder: Any, key: str) -> bool:
    """Whether this is the first time that a variable is met. Each must have only one name."""
    is_new = (id(holder), key) not in seen
    seen[id(holder), key] = holder
    return is_new


def _keywords(function: FunctionType) -> list[tuple[str, Any]]:
    return list((function.__kwdefaults__ or {}).items())


def _package_of(value: Any) -> str:
    owner = value if isinstance(value, type | FunctionType) else type(value)
    return str(owner.__module__).partition(".")[0]


@cache
def _is_library(file: str) -> bool:
    return file.startswith("<frozen") or is_library(Path(file))


@cache
def _names_in(code: CodeType) -> tuple[str, ...]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return tuple(dict.fromkeys(itertools.chain(code.co_names, *inner)))


def _as_leaf(value: Any, put: Setter | None) -> Leaf | None:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        view = np.asarray(value)
        if view.size > MOST_ARRAY_ENTRIES:
            view = view[:: -(-view.size // MOST_ARRAY_ENTRIES)]
        return Leaf("array", view, view.copy(), put)
    if isinstance(value, list | dict | set | deque):
        items = items_of(value) if len(value) <= MOST_SAVED_ITEMS else None
        return Leaf("collection", value, len(value), put, items)
    if is_generator(value):
        return Leaf("generator", value, generator_state(value), put)
    if isinstance(value, itertools.count):
        following = float(repr(value).removeprefix("count(").rstrip(")").partition(",")[0])
        return Leaf("iterator", value, following, put)
    if isinstance(value, Iterator) and not hasattr(value, "fileno"):
        return Leaf("iterator", value, getattr(value, "__length_hint__", int)(), put)
    return None


def _contents(name: str, value: Any, put: Setter | None) -> Iterator[Edge]:
    """What a container, or an object that wraps a function or an array, holds."""
    package = type(value).__module__.partition(".")[0]
    if isinstance(value, dict):
        for key, item in itertools.islice(value.items(), MOST_ITEMS):
            yield f"{name}[{key!r}]", item, partial(value.__setitem__, key)
    elif isinstance(value, tuple):
        parts = list(value)  # one list for all, so that each setter keeps what the others have set
        fields = getattr(value, "_fields", ())
        for i, item in enumerate(value[:MOST_ITEMS]):
            setter = put and partial(_put_in_tuple, put, type(value), parts, i)
            yield f"{name}.{fields[i]}" if fields else f"{name}[{i}]", item, setter
    elif isinstance(value, list | deque) or (isinstance(value, np.ndarray) and value.dtype == "O"):
        for i, item in enumerate(itertools.islice(value, MOST_ITEMS)):
            yield f"{name}[{i}]", item, partial(value.__setitem__, i)
    elif isinstance(value, np.ndarray):
        yield from ((f"{name}[{key!r}]", value[key], None) for key in value.dtype.names or ())
    elif isinstance(value, partial):
        yield name, value.func, None
        yield f"{name}.args", value.args, None
        yield from ((key, item, None) for key, item in value.keywords.items())
    elif isinstance(value, property):
        yield name, value.fget, None
    elif isinstance(value, staticmethod | classmethod):
        yield name, value.__func__, None
    elif hasattr(type(value), "cache_info"):
        yield from ((f"{name}()", answer, None) for answer in _cached_by(value))
    elif inspect.isroutine(value):
        yield name, getattr(value, "__self__", None), None
        yield name, getattr(value, "__func__", None), None
    elif isinstance(value, GeneratorType):
        variables = inspect.getgeneratorlocals(value)
        yield from ((f"{name}.{key}", item, None) for key, item in variables.items())
    elif package == "torch" and hasattr(value, "detach"):
        yield name, value.detach().numpy(), None
    elif package == "pandas" and hasattr(value, "_mgr"):
        yield from ((name, block.values, None) for block in value._mgr.blocks)


def _cached_by(function: Any) -> list[Any]:
    """The objects that `functools.cache` hands out again, without its own table of them."""
    held = gc.get_referents(function)
    if function.cache_info().maxsize is None:
        tables = (each for each in held if type(each) is dict and each is not vars(function))
        answers = list(next(tables).values())
    else:  # its entries come first
        answers = list(itertools.takewhile(lambda each: each is not function.__wrapped__, held))
    changeable = (each for each in answers if not isinstance(each, Number | tuple | str | type))
    return list(itertools.islice(changeable, MOST_ITEMS))


def _put_in_tuple(put: Setter, kind: Any, parts: list[Any], index: int, value: Any) -> None:
    parts[index] = value
    put(getattr(kind, "_make", kind)(parts))


def _attributes(name: str, holder: Any) -> Iterator[Edge]:
    with suppress(AttributeError):
        attributes = object.__getattribute__(holder, "__dict__")
        for key, value in list(attributes.items()):
            if key != "_np_random_seed":  # Gymnasium's note of the last seed
                yield f"{name}.{key}", value, partial(attributes.__setitem__, key)
    for slot in _slots_of(type(holder)):
        with suppress(AttributeError):
            yield f"{name}.{slot.__name__}", slot.__get__(holder), partial(slot.__set__, holder)


def _slots_of(kind: type) -> list[MemberDescriptorType]:
    declared = (vars(base).values() for base in kind.__mro__ if "__slots__" in vars(base))
    return [each for each in itertools.chain(*declared) if isinstance(each, MemberDescriptorType)]
