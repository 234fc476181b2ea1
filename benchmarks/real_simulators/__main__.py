"""Other people's simulators under `max_minutes`, against their own rules, tuned for as long.

`fit` needs a machine that is otherwise idle, and saves each result in a folder. `judge` then plays
those policies, and the rule, in a plain loop. Each simulator's file says what to install.
"""

import argparse
import sys
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import pandas as pd

from benchmarks.real_simulators.fitting import timed_fit
from benchmarks.real_simulators.judging import judged
from benchmarks.running import executor

PACKAGES = {
    "insulin": "simglucose",
    "ev_charging": "ev2gym",
    "power_grid": "grid2op",
    "call_centre": "ciw",
}
JUDGING_EPISODES = {"insulin": 100, "ev_charging": 30, "power_grid": 200, "call_centre": 1000}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", nargs="+", choices=["fit", "judge"], default=["fit", "judge"])
    parser.add_argument("--only", nargs="+", choices=PACKAGES, default=list(PACKAGES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--folder", type=Path, default=Path("results/real_simulators"))
    given = parser.parse_args()
    if missing := [f"{name}.py" for name in given.only if not find_spec(PACKAGES[name])]:
        sys.exit(f"Run the pip install line at the top of each of these: {', '.join(missing)}")
    for step, name, seed in product(given.steps, given.only, given.seeds):
        folder = given.folder.resolve() / f"{name}_{seed}"
        if step == "fit":
            table = pd.DataFrame([timed_fit(name, seed, given.minutes, given.workers, folder)])
        else:
            seconds = 60 * given.minutes * given.workers
            arguments = name, seed, folder, JUDGING_EPISODES[name], seconds
            with executor(1) as process:  # Grid2Op and simglucose cannot share one
                table = process.submit(judged, *arguments).result()
        print(f"\n{name}, seed {seed}\n{table.to_string(index=False)}", flush=True)


if __name__ == "__main__":
    main()
