"""What a run keeps between its stages: idle instances of an environment, and what it found of them.

Building an instance may take seconds. One is used again only where the examination has shown that
a seed decides its episodes, so that no result depends on which instance played.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from rl.data.findings import Findings
from rl.envs.user_code import user_errors
from rl.ops.process_state import seeded_global_generators

Known = dict[str, Findings]  # by a stock's key


def close_env(env: Any) -> None:
    with user_errors("The environment's close"):
        getattr(env, "close", lambda: None)()


@dataclass
class ActionForm:
    """What an environment's step takes where an action is a `Box` of one number."""

    is_known: bool = False
    is_plain_number: bool = False  # and not an array


class Stock:
    """The idle instances of one environment. Outside a run, each simulator has one to itself."""

    def __init__(self, run: "Stocks | None" = None, findings: Findings | None = None) -> None:
        self.findings = findings
        self.action_form = ActionForm()
        self._run = run
        self._idle: list[tuple[Any, bool]] = []  # each with whether it has been used
        self._retired: list[Any] = []
        self._builds = 0

    @property
    def is_sound(self) -> bool:
        return self.findings is not None and self.findings.allows_reuse

    def take(self, make: Callable[[], Any]) -> tuple[Any, bool]:
        """An instance, and whether it has been used."""
        return self._idle.pop() if self._idle else (self.build(make), False)

    def build(self, make: Callable[[], Any]) -> Any:
        """A new instance. Its constructor leaves the global generators as they were."""
        for other in self._run.each() if self._run else ():
            if not other.is_sound:  # its engine may allow only one instance
                other.close()
        self._builds += 1
        with seeded_global_generators(self._builds):
            return make()

    def give_back(self, env: Any, is_used: bool) -> None:
        """Keep an instance for later. Until the examination, one may be kept."""
        if self.is_sound or (self.findings is None and not self._idle):
            self._idle.append((env, is_used))
        else:
            close_env(env)

    def retire(self, env: Any) -> None:
        """Never use it again. It is closed with the rest, which might not outlive its closing."""
        if self.is_sound:
            self._retired.append(env)
        else:
            close_env(env)

    def leave(self) -> None:
        """A simulator has given back all that it took."""
        if self._run is None:
            self.close()

    def clear_the_way(self) -> None:
        """Close every idle instance of the run, as an examination needs."""
        for stock in self._run.each() if self._run else (self,):
            stock.close()

    def close(self) -> None:
        envs = [*(env for env, _ in self._idle), *self._retired]
        self._idle = []
        self._retired = []
        with ExitStack() as stack:  # one that raises does not leave the others open
            for env in envs:
                stack.callback(close_env, env)


class Stocks:
    """A run's stock for each environment that it opens."""

    def __init__(self, known: Mapping[str, Findings]) -> None:
        self.process = os.getpid()
        self._known = dict(known)
        self._stocks: dict[str, Stock] = {}
        self._makers: list[Any] = []  # a key may hold the address of one, which must stay its own

    def get(self, key: str, maker: Any) -> Stock:
        if key not in self._stocks:
            self._stocks[key] = Stock(self, self._known.get(key))
            self._makers.append(maker)
        return self._stocks[key]

    def each(self) -> list[Stock]:
        return list(self._stocks.values())

    @property
    def known(self) -> Known:
        found = {key: stock.findings for key, stock in self._stocks.items() if stock.findings}
        return self._known | found

    def adopt(self, known: Mapping[str, Findings]) -> None:
        """Take findings from elsewhere. Instances that had others, or none, are closed."""
        self._known |= known
        for key, findings in known.items():
            if key in self._stocks and self._stocks[key].findings != findings:
                self._stocks.pop(key).close()


_RUN: ContextVar[Stocks | None] = ContextVar("stocks", default=None)


@contextmanager
def reusing(known: Mapping[str, Findings] = {}, joins: bool = False) -> Iterator[Stocks]:
    """Within this block, simulators share instances and findings. All are closed at its end.

    If it `joins` a block that is already open, they last until the end of that one.
    """
    if joins and (outer := _RUN.get()):
        outer.adopt(known)
        yield outer
        return
    stocks = Stocks(known)
    token = _RUN.set(stocks)
    with ExitStack() as stack:
        try:
            yield stocks
        finally:
            _RUN.reset(token)
            for stock in stocks.each():
                stack.callback(stock.close)


def stock_for(key: str, maker: Any) -> Stock:
    stocks = _RUN.get()
    if stocks is None:
        return Stock()
    if stocks.process != os.getpid():  # a forked child leaves its parent's instances alone
        return Stock(findings=stocks.known.get(key))
    return stocks.get(key, maker)
