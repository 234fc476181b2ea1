"""Giving each paused simulation a separate state of the generators that a whole process shares.

Those are the global ones of `random` and NumPy, and any that is a module's variable, as `ciw.rng`
is. A generator that is shared in another way is found by the trial of independence.
"""

import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from rl.data.generators import is_generator, reseed
from rl.data.libraries import is_library
from rl.ops.seeds import derive

Namespace = dict[str, Any]

FEW_BITS = np.random.PCG64(0)  # nothing draws from it
NOT_SEARCHED = {"rl", "gymnasium", "numpy", "pandas", "scipy"}
NOT_SEARCHED |= sys.stdlib_module_names


class _Variable(NamedTuple):
    """A module's variable that holds a generator, which a model may seed or replace."""

    namespace: Namespace
    name: str

    @property
    def value(self) -> Any:
        return self.namespace.get(self.name)

    def get(self) -> tuple[Any, Any]:
        return self.value, _state_of(self.value)

    def put(self, saved: tuple[Any, Any]) -> None:
        self.namespace[self.name] = saved[0]
        _put_state(*saved)


class _States(NamedTuple):
    python: Any
    numpy_bits: Any  # NumPy's state is slow to set, so its whole bit generator is exchanged
    numpy_normal: float | None  # normals are drawn in pairs, and this one is waiting
    variables: list[tuple[Any, Any]]


class Luck:
    """Inside its `with` block, the shared generators go on from where the last block left them."""

    def __init__(self, simulate: Callable[..., Any]) -> None:
        self._simulate = simulate
        self._variables: list[_Variable] = []
        self._find_variables()
        self._has_looked_again = False
        self._inside = _States(random.getstate(), np.random.MT19937(0), None, [])

    def __enter__(self) -> None:
        self._outside = self._exchange(self._inside)

    def __exit__(self, *error: object) -> None:
        self._inside = self._exchange(self._outside)

    def seed(self, seed: int) -> None:
        """Inside the block, begin streams that differ from any that `seed` itself would give."""
        random.seed(derive(seed, "random"))
        np.random.seed(derive(seed, "numpy") % 2**32)
        generators = [each.value for each in self._variables if is_generator(each.value)]
        reseed(generators, seed % 2**32)

    def look_again(self) -> None:
        """Inside the block, find the generators that the model's first run has made."""
        if not self._has_looked_again:
            self._find_variables()
            self._has_looked_again = True

    def _find_variables(self) -> None:
        known = {(id(each.namespace), each.name) for each in self._variables}
        for namespace in _namespaces_of(self._simulate):
            for name, value in list(namespace.items()):
                if is_generator(value) and (id(namespace), name) not in known:
                    self._variables.append(_Variable(namespace, name))

    def _exchange(self, new: _States) -> _States:
        """Put these states in place, and return those that were."""
        with _without_bits():
            numpy_state: Any = np.random.get_state(legacy=False)
        old = _States(
            random.getstate(),
            np.random.mtrand.get_bit_generator(),
            numpy_state["gauss"] if numpy_state["has_gauss"] else None,
            [each.get() for each in self._variables],
        )
        random.setstate(new.python)
        np.random.mtrand.set_bit_generator(new.numpy_bits)
        if new.numpy_normal is not None:
            with _without_bits():
                np.random.set_state(numpy_state | {"has_gauss": 1, "gauss": new.numpy_normal})
        for variable, saved in zip(self._variables, new.variables, strict=False):
            variable.put(saved)
        return old


@contextmanager
def _without_bits() -> Iterator[None]:
    """NumPy's global state is then only its waiting normal, and is ten times as quick to copy."""
    generator = np.random.mtrand._rand
    bits = generator._bit_generator
    generator._bit_generator = FEW_BITS
    try:
        yield
    finally:
        generator._bit_generator = bits


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.get_state() if is_generator(generator) else None


def _put_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    elif state is not None:
        generator.set_state(state)


def _namespaces_of(simulate: Any) -> list[Namespace]:
    """The variables of the user's modules that it reaches, and of the packages that those use."""
    while isinstance(simulate, partial):
        simulate = simulate.func
    function = inspect.unwrap(simulate if inspect.isroutine(simulate) else simulate.__call__)
    found = [getattr(function, "__globals__", {})]
    imported_inside = getattr(getattr(function, "__code__", None), "co_names", ())
    waiting = [*_modules_in(found[0]), *filter(None, map(sys.modules.get, imported_inside))]
    seen = {id(found[0])}
    for module in waiting:
        package = module.__name__.partition(".")[0]
        if id(vars(module)) in seen or package in NOT_SEARCHED:
            continue
        seen.add(id(vars(module)))
        found.append(vars(module))
        file = vars(module).get("__file__")
        if file and not is_library(Path(file)):
            waiting += _modules_in(vars(module))
    return found


def _modules_in(namespace: Namespace) -> Iterator[ModuleType]:
    """Those that it has imported, or has imported a function or a class from."""
    for value in list(namespace.values()):
        if isinstance(value, ModuleType):
            yield value
        elif inspect.isfunction(value) or inspect.isclass(value):
            home = str(value.__module__)
            yield from filter(None, map(sys.modules.get, (home, home.partition(".")[0])))
