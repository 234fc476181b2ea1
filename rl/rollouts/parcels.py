"""Values on their way to a worker, which may hold the user's code."""

from typing import Any, Generic, TypeVar

import cloudpickle

from rl.envs.sent_code import SentCode, code_named_in

T = TypeVar("T")


class CannotBeSent(Exception):
    """Something refused to be pickled."""


class Parcel(Generic[T]):
    """A value that any executor can send, even one whose plain pickle could not.

    It is unpickled only when it is opened, and only in another process. `with_code` adds the source
    of the user's modules that it needs, for a worker that does not have their files.
    """

    def __init__(self, value: T, with_code: bool) -> None:
        self._held = [value]
        try:
            self._pickled: bytes = cloudpickle.dumps(value)
        except Exception as error:  # what cannot be sent may refuse in any way
            raise CannotBeSent(str(error)) from error
        self._code = code_named_in(self._pickled) if with_code else SentCode()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": []}

    @property
    def size(self) -> int:
        """In bytes."""
        return len(self._pickled)

    def is_like(self, other: "Parcel[T]") -> bool:
        """Whether a worker would get the same from both."""
        return self._pickled == other._pickled

    def open(self) -> T:
        if self._held:
            return self._held[0]
        self._code.install()
        return cloudpickle.loads(self._pickled)
