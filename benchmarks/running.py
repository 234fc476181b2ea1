"""Running the product as a user does."""

import subprocess
import sys

import pandas as pd

from rl.planning.locations import RESULTS

BRL_RUN = (sys.executable, "-m", "rl.cli", "run")


def run(name: str, overrides: list[str]) -> pd.DataFrame:
    command = [*BRL_RUN, f"name={name}", "render.episodes=0", *overrides]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return pd.read_csv(RESULTS / name / "frontier.csv")
