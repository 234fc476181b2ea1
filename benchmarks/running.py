"""Running the product as a user does, and printing what came out."""

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from io import StringIO
from typing import Any, NamedTuple, TypeVar
from unittest.mock import patch

import pandas as pd
from loky import ProcessPoolExecutor
from scipy import stats

from benchmarks.size import FITTED, few, is_tiny, sized
from rl import cli
from rl.ops.threads import ONE_THREAD, allowed_cores
from rl.planning.job import JobGraph
from rl.planning.launching import Launcher
from rl.planning.locations import RESULTS

BRL = (sys.executable, "-m", "rl.cli")
BRL_RUN = (*BRL, "run")

Value = TypeVar("Value")


class Need(NamedTuple):
    """A module that a clone may lack, and what pip installs to get it."""

    module: str
    install: str


def runnable(names: Iterable[str], needs: Mapping[str, Need]) -> list[str]:
    """The cases whose needs are installed. Each other gets a line, and with none left it exits."""
    kept = []
    for name in names:
        if name in needs and not find_spec(needs[name].module):
            print(f"To run {name}: pip install {needs[name].install}", file=sys.stderr)
        else:
            kept.append(name)
    if not kept:
        sys.exit(1)
    return kept


def _run_jobs_here(launcher: Launcher, graph: JobGraph, *options: Any) -> int:
    from rl.stages.entry import execute  # it loads torch

    for job in graph.jobs.values():
        execute(job, import_module(f"rl.stages.{job.stage}").run, 1)
    return 0


def with_tiny(overrides: Iterable[str], tiny: Mapping[str, Any]) -> list[str]:
    """Overrides for the command line, which the settings in `tiny` replace at the tiny size."""
    if not is_tiny():
        return list(overrides)
    settings = {"autoencoder.updates": 1, **tiny}
    kept = [each for each in overrides if each.partition("=")[0] not in settings]
    return kept + [f"{key}={value}" for key, value in settings.items()]


def brl(command: str, overrides: list[str], tiny: Mapping[str, Any]) -> None:
    """Run a command. Tiny jobs stay in this process, since starting others would take longer."""
    arguments = [command, *with_tiny(overrides, tiny)]
    if not is_tiny():
        subprocess.run([*BRL, *arguments], check=True, stdout=subprocess.DEVNULL)
        return
    with patch.object(Launcher, "_call", _run_jobs_here), redirect_stdout(StringIO()):
        if cli.main(arguments):
            raise RuntimeError(f"brl {' '.join(arguments)} failed")


def run(name: str, overrides: list[str], tiny: Mapping[str, Any] = FITTED) -> pd.DataFrame:
    """The frontier of `brl run` with these overrides, whose results go in a folder of this name."""
    brl("run", [f"name={name}", "render.episodes=0", *overrides], tiny)
    return pd.read_csv(RESULTS / name / "frontier.csv")


def executor(processes: int) -> Executor:
    """Worker processes with one thread each."""
    return ProcessPoolExecutor(processes, env=ONE_THREAD)


def mapped(
    work: Callable[..., Value], cases: Iterable[Sequence[Any]], processes: int | None = None
) -> Iterator[Value]:
    """`work(*case)` for each case, on every core or, at the tiny size, in this process."""
    arguments = zip(*cases, strict=True)
    if is_tiny():
        yield from map(work, *arguments)
        return
    with executor(processes or allowed_cores()) as pool:
        yield from pool.map(work, *arguments)


def interval(values: pd.Series) -> str:
    half = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return f"{values.mean():.4g} ± {half:.2g}"


def show(title: str, table: pd.DataFrame, by: list[str]) -> None:
    print(title, table.groupby(by, sort=False).agg(interval).to_string(), "", sep="\n", flush=True)


def run_parts(
    description: str,
    seeds: str,
    *parts: Callable[[str], None],
    needs: Mapping[str, Need] = {},
) -> None:
    """A command line for a benchmark whose parts each take a `seed=` override."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=named, default=few(named))
    parser.add_argument("--seeds", default=sized(seeds, "0"), help="develop on others than these")
    options = parser.parse_args()
    for name in runnable(options.only, needs):
        print(f"\n{name}", flush=True)
        named[name](f"seed={options.seeds}")


def count_outcomes(
    description: str, trial: Callable[[str, int], dict[str, Any]], kinds: Sequence[str], runs: int
) -> None:
    """A command line that sums what `trial` finds, over seeds of each kind of case."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=sized(runs, 1), help="of each kind")
    parser.add_argument("--first-seed", type=int, default=200, help="develop on others than these")
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=few(kinds))
    given = parser.parse_args()
    cases = [(kind, given.first_seed + i) for kind in given.kinds for i in range(given.runs)]
    table = pd.DataFrame(mapped(trial, cases), dtype=float).assign(runs=1)
    print(
        table.groupby(pd.Series([kind for kind, _ in cases]), sort=False)
        .sum(min_count=1)
        .to_string(float_format="{:g}".format, na_rep="")
    )
