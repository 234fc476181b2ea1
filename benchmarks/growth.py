"""How a fit's time and memory grow with its data."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.loggers import Clerk, logged
from benchmarks.size import sized
from rl.data.transitions import write_transitions
from rl.envs.tasks.slot_filling import SlotFilling

# Linux keeps a process's peak in VmHWM, which unlike getrusage's is not inherited.
PROBE = """
import re, sys, time
def peak(): return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
path = sys.argv[1]
{setup}
before, began = peak(), time.perf_counter()
{work}
print(time.perf_counter() - began, peak() - before)
"""
SETUP = """
from pathlib import Path
from threadpoolctl import threadpool_limits
from rl.data.transitions import read_transitions
from rl.learners.problem import Problem
from rl.learners.fitted.bftq import Bftq
from rl.models.features import fit_features
import rl.models.compiled.inference, rl.ops.kernels, scipy.linalg
threadpool_limits(1)
"""
FIT = """
batch = read_transitions(Path(path))
Bftq().fit_batch(Problem(batch, fit_features(batch), 0))
"""
ITERATIONS = 2 * 20  # the pilot's and the fit's, for a horizon of 10


def measured(setup: str, work: str, path: Path) -> tuple[float, float]:
    """The seconds that `work` takes in a new process, and the bytes that it adds to the peak."""
    command = [sys.executable, "-c", PROBE.format(setup=setup, work=work), str(path)]
    time, memory = subprocess.check_output(command).split()
    return float(time), float(memory)


def growth() -> Iterator[str]:
    yield "\n| transitions | data | whole `bftq` fit | per iteration | peak memory added |"
    yield "| --- | --- | --- | --- | --- |"
    with TemporaryDirectory() as folder:
        for count in sized([100_000, 1_000_000, 10_000_000], [1000]):
            batch = logged(SlotFilling(), Clerk, count // 6, 0).take(np.s_[:count])
            write_transitions(path := Path(folder) / "data.parquet", batch)
            size = batch.nbytes
            del batch
            time, memory = measured(SETUP, FIT, path)
            yield (
                f"| {count:,} | {size / 1e6:,.0f} MB | {time:.1f} s | {time / ITERATIONS:.2f} s "
                f"| {memory / 1e6:,.0f} MB, or {memory / size:.1f}× the data |"
            )
