"""Catching a rule that steps its `env`, so that rewards and costs go uncounted.

A rule may do so only in a rare state, so every decision is watched. The methods are replaced on
the class, since a copy of the environment would take along any that were put on the instance.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import Any

from rl.data.object_graph import State, moved, state_of
from rl.errors import InputError

ADVANCING = "step", "reset"

# By the id of each innermost environment that is watched, what hears of such a call.
_LISTENERS: dict[int, Callable[[Any, str], None]] = {}


@contextmanager
def left_in_place(envs: Sequence[Any]) -> Iterator[None]:
    """Refuse a block that steps or resets one of these environments, and does not put it back."""
    innermost = [getattr(env, "unwrapped", env) for env in envs]
    first_calls: dict[int, tuple[Any, str, State]] = {}

    def note(env: Any, method: str) -> None:
        if id(env) not in first_calls:
            first_calls[id(env)] = env, method, state_of({"env": env})

    with ExitStack() as stack:
        for env in innermost:
            _LISTENERS[id(env)] = note
            stack.callback(_LISTENERS.pop, id(env), None)
        for kind in set(map(type, innermost)):
            for method in ADVANCING:
                with suppress(AttributeError, TypeError):  # a native class cannot be changed
                    _announce_calls(kind, method, stack)
        yield
    for env, method, before in first_calls.values():
        if names := moved(before, state_of({"env": env})):
            raise InputError(
                f"The rule calls its environment's {method}, which changes {names[0].strip()}, so "
                "some rewards and costs would go uncounted. Let it only return an action. To look "
                "ahead, step copy.deepcopy(env)."
            )


def _announce_calls(kind: type, method: str, stack: ExitStack) -> None:
    """Until the stack closes."""
    original = getattr(kind, method)
    own = vars(kind).get(method)

    @wraps(original)
    def announced(env: Any, *arguments: Any, **named: Any) -> Any:
        if listener := _LISTENERS.get(id(env)):
            listener(env, method)
        return original(env, *arguments, **named)

    setattr(kind, method, announced)
    if own is None:
        stack.callback(delattr, kind, method)
    else:
        stack.callback(setattr, kind, method, own)
