"""Two public files, each from the unedited table to a report in one `brl fit`, with its CPU time.

They are Kevin Hillstrom's e-mail trial, and ZOZO's sample of the Open Bandit Dataset.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

FILES = {
    "hillstrom.csv.gz": (
        "env.action_key=segment",
        "env.reward_key=visit",
        "env.ignore=[conversion,spend]",
        "env.prices={Mens E-Mail: 1, Womens E-Mail: 1, No E-Mail: 0}",
    ),
    "open_bandit.csv.gz": (
        "env.action_key=item_id",
        "env.reward_key=click",
        "env.cost=none",
        "env.propensity_key=propensity_score",
    ),
}


def timed(name: str, folder: str, *words: str, checkout: Path = Path(__file__).parents[1]) -> None:
    before = os.times()
    command = sys.executable, "-m", "rl.cli", *words, f"name={name}"
    variables = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    done = subprocess.run(command, cwd=folder, env=variables, check=True, stdout=subprocess.PIPE)
    assert Path(folder, "results", name, "report.html").exists()
    spent, first = sum(os.times()[2:4]) - sum(before[2:4]), done.stdout.decode().strip()
    print(f"{name}: {spent:.0f} CPU s.", first.splitlines()[0], flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=f"it holds {' and '.join(FILES)}")
    parser.add_argument("--earlier", type=Path, help="a checkout whose mftq is timed on the first")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        for name, settings in FILES.items():
            path = str(options.folder.resolve() / name)
            timed(name, folder, "fit", path, "env.episode_key=none", *settings)
        if options.earlier:
            table = pd.read_csv(options.folder / "hillstrom.csv.gz")
            table = table.assign(episode=table.index, cost=1 * (table.segment != "No E-Mail"))
            table.drop(columns=["conversion", "spend"]).to_csv(f"{folder}/t.csv", index=False)
            words = "run", "env=logs", "env.path=t.csv", "learner=mftq"
            timed(
                "earlier", folder, *words, *FILES["hillstrom.csv.gz"][:2], checkout=options.earlier
            )


if __name__ == "__main__":
    main()
