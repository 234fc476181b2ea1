"""Running the product as a user does, and printing what came out."""

import argparse
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import pandas as pd
from loky import ProcessPoolExecutor
from scipy import stats

from rl.ops.threads import ONE_THREAD, allowed_cores
from rl.planning.locations import RESULTS

BRL_RUN = (sys.executable, "-m", "rl.cli", "run")


def run(name: str, overrides: list[str]) -> pd.DataFrame:
    command = [*BRL_RUN, f"name={name}", "render.episodes=0", *overrides]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return pd.read_csv(RESULTS / name / "frontier.csv")


def executor(processes: int) -> Executor:
    """Worker processes with one thread each."""
    return ProcessPoolExecutor(processes, env=ONE_THREAD)


def interval(values: pd.Series) -> str:
    half = stats.t.ppf(0.975, len(values) - 1) * values.sem()
    return f"{values.mean():.4g} ± {half:.2g}"


def show(title: str, table: pd.DataFrame, by: list[str]) -> None:
    print(title, table.groupby(by, sort=False).agg(interval).to_string(), "", sep="\n", flush=True)


def run_parts(description: str, seeds: str, *parts: Callable[[str], None]) -> None:
    """A command line for a benchmark whose parts each take a `seed=` override."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=named, default=list(named))
    parser.add_argument("--seeds", default=seeds, help="develop on others than these")
    options = parser.parse_args()
    for name in options.only:
        print(f"\n{name}", flush=True)
        named[name](f"seed={options.seeds}")


def count_outcomes(
    description: str, trial: Callable[[str, int], dict[str, Any]], kinds: Sequence[str], runs: int
) -> None:
    """A command line that sums what `trial` finds, over seeds of each kind of case."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=runs, help="of each kind")
    parser.add_argument("--first-seed", type=int, default=200, help="develop on others than these")
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    given = parser.parse_args()
    cases = [(kind, given.first_seed + i) for kind in given.kinds for i in range(given.runs)]
    with ProcessPoolExecutor(allowed_cores(), env=ONE_THREAD) as pool:
        table = pd.DataFrame(pool.map(trial, *zip(*cases, strict=True)), dtype=float).assign(runs=1)
    print(
        table.groupby(pd.Series([kind for kind, _ in cases]), sort=False)
        .sum(min_count=1)
        .to_string(float_format="{:g}".format, na_rep="")
    )
