"""Running the product as a user does, and printing what came out."""

import argparse
import subprocess
import sys
from collections.abc import Callable

import pandas as pd
from scipy import stats

from rl.planning.locations import RESULTS

BRL_RUN = (sys.executable, "-m", "rl.cli", "run")


def run(name: str, overrides: list[str]) -> pd.DataFrame:
    command = [*BRL_RUN, f"name={name}", "render.episodes=0", *overrides]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return pd.read_csv(RESULTS / name / "frontier.csv")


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
