"""Whether state that outlasts an episode matters, found by setting it and playing again.

A worn part may change nothing for a thousand episodes, and a counter never does. No brief trial
tells them apart. So whatever keeps moving one way is carried far on, and behaviour decides.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from rl.data.object_graph import Leaf, State, changed, items_of, refill
from rl.errors import InputError
from rl.types import Array

# In episodes. They are not round, so that a cycle of seasons is met at different points.
AGES = (373, 4_111, 52_361, 618_031)
OTHER_AGES = (1_237, 13_711, 173_203, 1_732_051)  # for a second look, between and beyond those
MOST_ADDED_ITEMS = 100_000
LARGEST_COUNT = 2**32  # a larger whole number may be an address, which native code would follow
MOST_TRIES_TO_BLAME = 10

Look = Callable[[], State]
Trends = dict[str, Any]  # by name, the change over some episodes
Values = Mapping[str, Any]  # by name, a new value, or a collection's new items
Repeats = Callable[[], bool]  # whether a recording plays as it did; it may raise an InputError


def trends_in(first: State, second: State, third: State) -> Trends:
    """What moved the same way twice. A cache that has been filled stays as it is."""
    trends: Trends = {}
    for name in changed(second, third):
        leaf = third[name]
        if name not in second or second[name].kind != leaf.kind:
            continue
        with suppress(TypeError, ValueError), np.errstate(all="ignore"):
            later = _difference(leaf, second[name])
            is_comparable = name in first and first[name].kind == leaf.kind
            earlier = _difference(second[name], first[name]) if is_comparable else later
            zero = later - later
            goes_on = ((earlier > zero) & (later > zero)) | ((earlier < zero) & (later < zero))
            if np.any(goes_on):
                trends[name] = np.where(goes_on, later, 0) if leaf.kind == "array" else later
    return trends


def ageing_causes(
    look: Look, trends: Trends, episodes: int, repeats: Repeats, ages: Sequence[int] = AGES
) -> tuple[str, ...]:
    """The names whose trends, seen over so many episodes, change behaviour in the end."""

    def repeats_at(age: int, names: Sequence[str]) -> bool:
        chosen = {name: trends[name] for name in names}
        with altered(look, partial(aged, trends=chosen, times=age / episodes)):
            return repeats()

    names = list(trends)
    for age in ages if names else ():
        try:
            if not repeats_at(age, names):
                return to_blame(names, partial(repeats_at, age))
        except InputError:
            # An index into a ring of logs never gets so far. Some other value may still matter.
            harmless = partial(_unless_it_raises, repeats_at, age)
            raising = to_blame(names, harmless)
            names = [name for name in names if name not in raising]
            if not names:
                break
            with suppress(InputError):
                if not repeats_at(age, names):
                    return to_blame(names, partial(repeats_at, age))
    return ()


def to_blame(names: Sequence[str], is_harmless: Callable[[Sequence[str]], bool]) -> tuple[str, ...]:
    """A few of these names that do the harm which all do together."""
    for _ in range(MOST_TRIES_TO_BLAME // 2):
        if len(names) == 1:
            break
        middle = len(names) // 2
        for half in names[:middle], names[middle:]:
            with suppress(InputError):
                if not is_harmless(half):
                    names = half
                    break
        else:
            break
    needed = list(names)
    for name in reversed(names) if 2 < len(names) <= MOST_TRIES_TO_BLAME else ():
        with suppress(InputError):
            others = [each for each in needed if each != name]
            needed = others if others and not is_harmless(others) else needed
    return tuple(needed)


def aged(state: State, trends: Trends, times: float) -> Values:
    """The values after the trends have gone on for so many times as long."""
    values = {}
    for name in trends.keys() & state.keys():
        with suppress(ArithmeticError, TypeError, ValueError), np.errstate(all="ignore"):
            values[name] = _carried_on(state[name], trends[name], max(1, round(times)))
    return values


def suspects(young: State, *later: State) -> list[list[str]]:
    """What has changed, to be put back: at first without flags, which may guard a one-off step."""
    kinds = {name: state[name].kind for state in later for name in changed(young, state)}
    names = [name for name, kind in kinds.items() if kind != "generator"]
    without_flags = [name for name in names if kinds[name] != "constant"]
    return [names] if without_flags == names else [without_flags, names]


def put_back(look: Look, earlier: State, names: Iterable[str]) -> AbstractContextManager[None]:
    """Give these names their earlier values for a while."""
    chosen = {name: earlier[name] for name in names if name in earlier}
    return altered(look, partial(_as_they_were, before=chosen))


def _as_they_were(now: State, before: State) -> Values:
    """The earlier values of what has changed. Objects stay, since an engine may have freed one."""
    values = {}
    for name in filter(before.__contains__, changed(before, now)):
        old = before[name]
        if old.kind == now[name].kind == "collection":
            if old.items is not None and _is_plain(old.items):
                values[name] = old.items
        elif old.kind in ("number", "constant", "array") and not _may_be_an_address(old.saved):
            values[name] = old.saved
    return values


@contextmanager
def altered(look: Look, values_for: Callable[[State], Values]) -> Iterator[None]:
    """Set some values for a while. Counters and logs keep what they gain meanwhile."""
    state = look()
    values = values_for(state)
    done = []
    # A collection comes after its items, which may be gone once it is set.
    for name in filter(values.__contains__, reversed(state)):
        with suppress(Exception):  # it may be read-only in any way
            _set(state[name], values[name])
            done.append(name)
    try:
        yield
    finally:
        after = look() if done else {}
        for name in reversed(done):
            with suppress(Exception):  # it may have become something else
                _set_back(state[name], values[name], after.get(name))


def can_be_set(leaf: Leaf) -> bool:
    if leaf.kind == "iterator":
        return isinstance(leaf.live, itertools.count) and leaf.put is not None
    return leaf.kind in ("array", "collection") or leaf.put is not None


def _unless_it_raises(repeats_at: Callable[..., bool], age: int, names: Sequence[str]) -> bool:
    try:
        repeats_at(age, names)
    except InputError:
        return False
    return True


def _difference(later: Leaf, earlier: Leaf) -> Any:
    if later.kind == "array":
        if later.saved.shape != earlier.saved.shape:
            raise ValueError("it has another shape")
        return later.saved.astype(float) - earlier.saved
    if later.kind in ("constant", "generator") or _may_be_an_address(later.saved):
        raise TypeError("it has no direction")
    return later.saved - earlier.saved


def _may_be_an_address(value: Any) -> bool:
    return isinstance(value, Integral) and abs(int(value)) > LARGEST_COUNT


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or np.isscalar(value) or isinstance(value, np.ndarray)


def _carried_on(leaf: Leaf, trend: Any, times: int) -> Any:
    if leaf.kind == "array":
        return (leaf.saved + trend * times).astype(leaf.saved.dtype)
    if isinstance(leaf.live, itertools.count):
        return itertools.count(int(leaf.saved + trend * times))
    if leaf.kind == "number":
        return leaf.saved + trend * times
    if leaf.kind != "collection":
        raise TypeError("it cannot be set")
    items = items_of(leaf.live)
    if trend < 0:
        return items[: max(0, len(items) + trend * times)]
    added = list(itertools.islice(itertools.cycle(items[-trend:]), MOST_ADDED_ITEMS))
    added = added[: trend * times]
    if isinstance(leaf.live, dict):
        return items + [(object(), value) for _, value in added]
    return items + ([object() for _ in added] if isinstance(leaf.live, set) else added)


def fits(value: Any, array: Array) -> bool:
    """Whether it has the array's shape and type."""
    return bool(np.shape(value) == array.shape and np.asarray(value).dtype == array.dtype)


def _set(leaf: Leaf, value: Any) -> None:
    if leaf.kind == "collection" and leaf.items is not None:
        refill(leaf.live, value)
    elif leaf.kind == "array" and fits(value, leaf.live):
        np.copyto(leaf.live, value)
    elif leaf.kind != "collection" and leaf.put:
        leaf.put(value.copy() if isinstance(value, np.ndarray) else value)
    else:
        raise TypeError("it cannot be set")


def _set_back(before: Leaf, value: Any, after: Leaf | None) -> None:
    if before.kind == "collection":
        holder = after.live if after and after.kind == "collection" else before.live
        gained = [] if isinstance(holder, set) else items_of(holder)[len(value) :]
        refill(holder, [*(before.items or ()), *gained])
    elif before.kind == "array":
        if fits(value, before.live):
            np.copyto(before.live, before.saved)
        if after and after.put and not np.may_share_memory(after.live, before.live):
            after.put(before.live)
    elif after and after.put and before.kind == after.kind == "number":
        gain = after.saved - value
        # Otherwise the code has given it a value of its own, such as a new handle.
        if abs(gain) <= abs(after.saved - before.saved):
            after.put(before.saved + gain if isinstance(gain, Integral) else before.saved)
    elif put := (after or before).put:
        put(before.live)
