"""Each sampler's 30-trial search on slot filling, from a poor starting point."""

import argparse

import numpy as np
import pandas as pd

from benchmarks.running import brl, interval
from benchmarks.size import FITTED, few
from rl.data.files import read_record, write_text
from rl.envs.tasks.slot_filling import SlotFilling
from rl.planning.locations import RESULTS
from rl.reporting.results import Experiment

POOR_START = """# @package _global_
defaults:
  - override /env: slot_filling
  - override /learner: mftq
collect: { episodes: 3000, exploration: random }
learner: { updates: 2000, learning_rate: 0.00003, hidden: [4], batch_size: 8, weight_decay: 10 }
autoencoder: { updates: 1 }
calibrate: { episodes: 60000 }
evaluate: { episodes: 4000 }
sweep:
  learner.learning_rate: tag(log, interval(1e-5, 0.1))
  learner.hidden: choice([4], [16], [32,32], [64,64,64])
  learner.batch_size: tag(log, int(interval(8, 512)))
  learner.weight_decay: tag(log, interval(0.001, 30))
"""
TINY = FITTED | {"search.trials": 1, "search.fresh_seeds": 1, "render.episodes": 0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samplers", nargs="+", default=few(["random", "tpe", "evolution"]))
    write_text(start := RESULTS / "poor_start.yaml", POOR_START)
    best = SlotFilling().reference()
    assert best
    possible = np.interp(np.linspace(0, 0.5, 11), np.ravel(best.cost), best.reward).mean()
    print("| sampler | median trial | best trial | winner, fresh seeds | start, fresh seeds |")
    for sampler in parser.parse_args().samplers:
        folder = RESULTS / f"search {sampler}"
        settings = [f"experiment={start}", f"search={sampler}", "search.trials=30"]
        brl("search", [*settings, f"name={folder.name}"], TINY)
        scores = pd.read_csv(folder / "trials.csv").objective / possible
        search = read_record(folder / "settings.json", Experiment).search
        assert search
        fresh = " | ".join(interval(pd.Series(each) / possible) for each in search.fresh.values())
        print(f"| `{sampler}` | {scores.median():.3f} | {scores.max():.3f} | {fresh} |", flush=True)


if __name__ == "__main__":
    main()
