"""How many times as long a whole `rl.fit` would take with a library in place of each compiled loop.

Each task is fitted once, and every call of a loop is timed. A sample of the calls also goes to the
library's version, so the two are timed on the same arguments and under the same load. The time to
import torch, which these fits would then need, is printed apart.
"""

import argparse
import logging
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from time import process_time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch

import rl
from benchmarks.compiled_loops import library
from benchmarks.quality.tasks import TASKS
from benchmarks.size import FITTED, few, is_tiny, shrunk, sized
from rl.families.q_values import ValueFamily
from rl.learners.continuous.msac_agent import MsacAgent
from rl.models.compiled_trainer import CompiledTrainer
from rl.models.features import Features
from rl.models.network import Network
from rl.models.q_function import QFunction
from rl.ops import kernels

SEED = 100
TORCH_IMPORT = (
    "import time, numpy; began = time.process_time(); import torch; "
    "torch.optim.Adam([torch.zeros(1)]).step(); print(time.process_time() - began)"
)


@dataclass
class Loop:
    """A compiled loop and its library version, which gets `run` calls in a row out of `period`."""

    group: str
    owner: Any
    attribute: str
    library: Callable[..., Any]
    period: int = 8
    run: int = 1
    calls: int = 0
    seconds: float = 0.0
    sampled_seconds: float = 0.0
    library_seconds: float = 0.0

    @property
    def saved_seconds(self) -> float:
        """How much longer all of its calls would take in the library."""
        if not self.sampled_seconds:
            return 0.0
        return self.seconds * (self.library_seconds / self.sampled_seconds - 1)


class Timer:
    """It times the outermost loop only, and counts the seconds that are no part of the fit."""

    def __init__(self) -> None:
        self.extra_seconds = 0.0
        self._is_timing = False

    def wrapped(self, loop: Loop) -> Callable[..., Any]:
        """The compiled loop, timed."""
        compiled = getattr(loop.owner, loop.attribute)

        def timed(*arguments: Any) -> Any:
            if self._is_timing:
                return compiled(*arguments)
            self._is_timing = True
            began = process_time()
            result = compiled(*arguments)
            self._record(loop, arguments, process_time() - began)
            self._is_timing = False
            return result

        return timed

    def _record(self, loop: Loop, arguments: tuple[Any, ...], seconds: float) -> None:
        loop.calls += 1
        if loop.calls == 1:  # each version loads its code
            began = process_time()
            loop.library(*arguments)
            self.extra_seconds += seconds + process_time() - began
            return
        loop.seconds += seconds
        if (loop.calls - 2) % loop.period < loop.run:
            began = process_time()
            loop.library(*arguments)
            library_seconds = process_time() - began
            loop.sampled_seconds += seconds
            loop.library_seconds += library_seconds
            self.extra_seconds += library_seconds


def loops() -> list[Loop]:
    """Every compiled loop that a fit spends time in, apart from those of the trees."""
    return [
        Loop("regression", CompiledTrainer, "fit", library.regression, period=11),
        Loop("msac's update", MsacAgent, "_update", library.SacUpdate(), period=200, run=20),
        Loop("inference", Network, "__call__", library.network_outputs, period=7),
        Loop("inference", QFunction, "__call__", library.q_values, period=7),
        Loop("inference", Features, "__call__", library.scaled_inputs, period=7),
        Loop("greedy mixtures", kernels, "budgeted_values", library.budgeted_values, period=101),
    ]


def gate_task(name: str, settings: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The source and settings of one of the quality gate's tasks."""
    case = TASKS[name].case(SEED)
    return case.source, shrunk({**case.settings, **settings}, case.tiny)


FITS: dict[str, Callable[[], tuple[Any, dict[str, Any]]]] = {
    "mftq": lambda: gate_task("slot_filling", {"learner": "mftq"}),
    "bftq": lambda: ("corridors", shrunk({"learner": "bftq"}, FITTED)),
    "logs": lambda: gate_task("corridor_logs", {}),
    # Fewer steps than usual. Calibration shrinks with them.
    "msac": lambda: gate_task("continuous", {"learner.steps": 20_000}),
}


def measured(name: str) -> pd.DataFrame:
    """A row for each group of loops that this fit calls."""
    source, settings = FITS[name]()
    timer = Timer()
    timed_loops = loops()
    with ExitStack() as patches:
        for loop in timed_loops:
            patches.enter_context(patch.object(loop.owner, loop.attribute, timer.wrapped(loop)))
        began = process_time()
        rl.fit(source, settings | {"seed": SEED, "workers": 1})
        whole = process_time() - began - timer.extra_seconds
    rows = [(loop.group, loop.seconds, loop.saved_seconds) for loop in timed_loops if loop.calls]
    table = pd.DataFrame(rows, columns=["loop", "takes", "saves"]).groupby("loop").sum()
    return table.assign(fit=name, whole=whole, ratio=1 + table.saves / whole)


def acting() -> str:
    """One `actor.act` of `mftq`, with the loops of inference and with NumPy in their place."""
    source, settings = gate_task("slot_filling", {"learner": "mftq", **FITTED})
    policy = rl.fit(source, settings | {"seed": SEED, "workers": 1}).policy
    observation = np.zeros(policy.family.task.layout.inputs, np.float32)

    def seconds() -> float:
        actors = [policy.start(0.3, seed) for seed in range(sized(300, 2))]
        began = process_time()
        for actor in actors:
            actor.act(observation)
        return (process_time() - began) / len(actors)

    compiled = []
    in_numpy = []
    for _ in range(5):
        compiled.append(seconds())
        with ExitStack() as patches:
            patches.enter_context(
                patch.object(ValueFamily, "_is_compiled", property(lambda _: False))
            )
            for loop in loops():
                if loop.group == "inference":
                    patches.enter_context(patch.object(loop.owner, loop.attribute, loop.library))
            in_numpy.append(seconds())
    return f"One act takes {1e6 * min(compiled):.0f} µs, and in NumPy {1e6 * min(in_numpy):.0f}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=FITS, default=few(FITS))
    names = parser.parse_args().only
    logging.getLogger("rl").setLevel(logging.ERROR)
    torch.optim.Adam([torch.zeros(1)]).step()  # the first step imports more of torch
    for name in names:
        print(measured(name).round(2).to_string(), flush=True)
    print(acting())
    if not is_tiny():
        seconds = float(subprocess.check_output([sys.executable, "-c", TORCH_IMPORT]))
        print(f"Importing torch and torch.optim takes {seconds:.1f} CPU seconds.")


if __name__ == "__main__":
    main()
