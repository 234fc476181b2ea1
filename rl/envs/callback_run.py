"""Running the user's `simulate` on a stack of its own, which pauses at each decision."""

import logging
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from types import FrameType
from typing import Any, NamedTuple

import greenlet

from rl.data.copies import copied
from rl.data.decide import Decide
from rl.envs.callback_luck import Luck
from rl.errors import InputError

log = logging.getLogger(__name__)

# The times that a model may catch the end of its episode and ask for another decision.
CATCHES_BEFORE_FORCE = 3
MOST_CATCHES = 300


class Pause(NamedTuple):
    """The arguments of a call of `decide`."""

    observation: Any
    reward: float
    cost: Any
    mask: Any
    info: Any


class Return(NamedTuple):
    """What came in after the last decision."""

    reward: float
    cost: Any


class EpisodeCut(BaseException):
    """Raised from `decide` to unwind a model whose episode is over."""


class Simulation:
    """One call of `simulate` at a time, with luck of its own."""

    def __init__(self, simulate: Callable[..., Any]) -> None:
        self._simulate = simulate
        self._luck = Luck(simulate)
        self._call: _Call | None = None

    def start(self, seed: int, arguments: Mapping[str, Any]) -> Pause | Return:
        """Stop any earlier call, and run a new one to its first decision or its end."""
        self.stop()
        self._call = call = _Call(self._simulate, seed, arguments)
        with self._luck:
            self._luck.seed(seed)
            event = call.advance()
            self._luck.look_again()
        return event

    def resume(self, action: Any) -> Pause | Return:
        """Answer the decision, and run to the next one or to the end."""
        assert self._call
        with self._luck:
            return self._call.advance(action)

    def stop(self) -> None:
        """Unwind the call, if it is paused, so that its `finally` blocks run."""
        call = self._call
        self._call = None
        if call and call.is_paused:
            with self._luck:
                call.unwind()


class _Call:
    def __init__(
        self, simulate: Callable[..., Any], seed: int, arguments: Mapping[str, Any]
    ) -> None:
        self._decide = Decide(self._pause)
        self._whole = greenlet.greenlet(partial(simulate, self._decide, seed, **arguments))
        self._waiting = self._whole  # the one that called `decide`; a model may have its own
        self._is_cut = False
        self._catches = 0

    @property
    def is_paused(self) -> bool:
        return bool(self._whole)

    def advance(self, *action: Any) -> Pause | Return:
        try:
            result = self._switch(*action)
        except Exception as error:
            first = _first_raised(error)
            raise first from first.__cause__
        if self.is_paused:
            return result
        self._decide.add(*_returned(result))
        return Return(*self._decide.collect())

    def unwind(self) -> None:
        self._is_cut = True
        tracer = sys.gettrace()
        try:
            # Nothing that it raises now is part of an episode, and another thread's cannot be run.
            with suppress(EpisodeCut, Exception):
                self._switch(None)
        finally:
            if self._catches > CATCHES_BEFORE_FORCE:
                sys.settrace(tracer)
        if self._catches > MOST_CATCHES:
            log.warning(
                "warning: The model caught the end of its episode and went on, so its memory is "
                "not freed. Around decide, write 'except Exception:' in place of 'except:'."
            )

    def _switch(self, *answer: Any) -> Any:
        self._whole.parent = greenlet.getcurrent()
        return self._waiting.switch(*answer)

    def _pause(self, observation: Any, reward: float, cost: Any, mask: Any, info: Any) -> Any:
        if self._is_cut:
            self._catches += 1
        if not self._is_cut or self._catches > MOST_CATCHES:
            assert self._whole.parent is not None
            self._waiting = greenlet.getcurrent()
            pause = Pause(observation, reward, cost, copied(mask), copied(info, False))
            action = self._whole.parent.switch(pause)
            if not self._is_cut:
                return action
        elif self._catches > CATCHES_BEFORE_FORCE:
            _cut_again_after(self._catches - CATCHES_BEFORE_FORCE, sys._getframe(2))
        raise EpisodeCut


def _cut_again_after(lines: int, frame: FrameType | None) -> None:
    """Raise once more, some lines on. For some number, that is outside the `try` that catches."""
    passed = count(1)

    def at_event(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line" and next(passed) == lines:
            raise EpisodeCut
        return at_event

    while frame:
        frame.f_trace = at_event
        frame = frame.f_back
    sys.settrace(lambda *_: None)  # a frame's own tracer runs only while there is a global one


def _returned(result: Any) -> tuple[Any, ...]:
    if result is None:
        return 0, 0
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise InputError(
            f"The simulation returned {result!r:.80}. It must return (reward, cost), for what came "
            "in after the last decision, or None."
        )
    return tuple(result)


def _first_raised(error: BaseException) -> BaseException:
    """SimPy raises a copy of a process's error, and only the original knows its line."""
    cause = error.__cause__
    if cause is not None and type(cause) is type(error) and str(cause) == str(error):
        return _first_raised(cause)
    return error
