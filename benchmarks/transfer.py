"""Transfer and drift. Each ± is a 95% interval across seeds."""

from contextlib import redirect_stdout
from functools import partial
from io import StringIO

import numpy as np
import pandas as pd

import rl
from benchmarks.loggers import Walker, logged, write_csv
from benchmarks.running import interval, run, run_parts, show, with_tiny
from benchmarks.size import ONLINE
from rl import cli
from rl.data.summaries import AUTOENCODER
from rl.deploy.policy import on_dial
from rl.envs.tasks.classic import CartPole
from rl.envs.tasks.corridors import Corridors
from rl.envs.tasks.slot_filling import SlotFilling
from rl.lab.transfer.selection import FIRST_CHOICE, SourceLibrary
from rl.models.autoencoder import load_autoencoder
from rl.planning.locations import CACHE, RESULTS
from rl.planning.planner import plan_jobs
from rl.rollouts.players import RandomPlayer

CARTPOLE = "experiment=transfer_cartpole"
DRAWS, DRIFT_LOGS = 20, 10
TINY = ONLINE | {
    "transfer.source_steps": 200,
    "transfer.method": "autoencoder,random",
    "variants.grid": "{length:[0.3]}",
}


def cartpole(seeds: str) -> None:
    run(
        "transfer cartpole",
        [CARTPOLE, seeds],
        TINY | {"transfer.method": "autoencoder,random,none"},
    )
    curves, runs = _tables("transfer cartpole")
    final = curves.groupby(["trial", "seed"]).reward.last()
    runs = runs.join(final.rename("last point"), on=["trial", "seed"])
    goal = runs[runs.method == "none"].groupby("task")["last point"].mean()
    # A run that never gets there counts as all of its steps.
    reached = curves.steps.where(curves.reward >= curves.task.map(goal), curves.steps.max())
    steps = reached.groupby([curves.trial, curves.seed]).min()
    runs = runs.join(steps.rename("steps to no transfer's last point"), on=["trial", "seed"])
    columns = ["mean_reward", "final_reward", *runs.columns[-2:]]
    show("unseen poles", runs[["target", "method", *columns]], ["target", "method"])
    each = runs.pivot_table("mean_reward", "seed", "method")
    print("autoencoder less random, in mean reward:", interval(each.autoencoder - each.random))


def recognition(seeds: str) -> None:
    settings = [CARTPOLE, seeds, "transfer.method=autoencoder", "variants.targets=[{length:0.4}]"]
    run("transfer recognition", settings, TINY | {"transfer.method": "autoencoder"})
    hits = []
    for job in plan_jobs(
        with_tiny(settings, TINY | {"transfer.method": "autoencoder"})
    ).jobs.values():
        if labels := job.settings.get("sources"):
            folders = (
                CACHE / "fit_autoencoder" / job.inputs[f"autoencoder {n}"][0] for n in labels
            )
            models = tuple(load_autoencoder(each / AUTOENCODER) for each in folders)
            library, right = SourceLibrary("autoencoder", (), models, 0), []
            for i, name in enumerate(labels):
                env = CartPole(float(name.removeprefix("length=")))
                for draw in range(DRAWS):
                    batch = logged(env, RandomPlayer, 25, 1000 * job.settings["seed"] + draw)
                    errors = library.errors(batch.take(np.s_[:FIRST_CHOICE]), 1)
                    right.append(library.choice(errors) == i)
            hits.append(np.mean(right))
    print(f"right source from {FIRST_CHOICE} transitions: {interval(pd.Series(hits))}\n")


def misleading_sources(seeds: str) -> None:
    run("transfer sources", ["experiment=transfer_misleading", seeds], TINY)
    _, runs = _tables("transfer sources")
    runs["reversed source"] = runs.source.str.contains("force=-", na=False) * 1.0
    columns = ["method", "mean_reward", "final_reward", "reversed source"]
    show("half of the sources mislead", runs[columns], ["method"])
    each = runs.pivot_table("mean_reward", "seed", "method")
    print("autoencoder less random, in mean reward:", interval(each.autoencoder - each.random))


def misleading(seeds: str) -> None:
    target = "variants.targets=[{length:0.5,force:-10}]"
    run("transfer misleading", [CARTPOLE, seeds, "transfer.method=autoencoder,none", target], TINY)
    curves, runs = _tables("transfer misleading")
    last = curves.groupby(["trial", "seed"])[["reward", "gate"]].last().add_prefix("last ")
    runs = runs.join(last, on=["trial", "seed"])
    show("reversed actions", runs[["method", "final_reward", *last.columns]], ["method"])


def slot_filling(seeds: str) -> None:
    rows, best = (
        run("transfer slots", ["experiment=transfer_slot_filling", seeds]),
        SlotFilling().reference(),
    )
    assert best
    runs = rows.assign(
        possible=np.interp(rows.budget, np.ravel(best.cost), best.reward),
        overspend=rows.cost - rows.budget,
        missed=rows.status == "budget not met",
    ).groupby(["trial", "seed"], sort=False)
    score = runs.reward.sum() / runs.possible.sum()
    table = pd.DataFrame({"score": score, "overspend": runs.overspend.max()})
    show(f"a new caller; {runs.missed.sum().sum()} budgets not met", table, ["trial"])
    gain = score["transfer.method=autoencoder"] - score["transfer.method=none"]
    print(f"autoencoder less none, in score: {interval(gain)}\n")


def drift(seeds: str) -> None:
    rows, path, shares = run("drift", ["learner=mftq", seeds]), RESULTS / "drift" / "new.csv", []
    for seed, place in enumerate(rows.policy.unique()):
        folder = RESULTS / "drift" / place
        own = partial(on_dial, rl.load_policy(folder), (0.5,))
        for name, logger in ("itself", own), ("scripted", Walker), ("random", RandomPlayer):
            for noise in 0.25, 0.5:
                env, flags = Corridors(noise), []
                for log in range(DRIFT_LOGS):
                    write_csv(path, env, logged(env, logger, 200, 1000 * seed + log))
                    with redirect_stdout(StringIO()):
                        flags.append(cli.main(["drift", str(folder), str(path)]) == 1)
                shares.append({"logged by": name, "noise": noise, "flagged": np.mean(flags)})
    show("drift, from 200 episodes", pd.DataFrame(shares), ["noise", "logged by"])


def _tables(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    return pd.read_csv(RESULTS / name / "curves.csv"), pd.read_csv(RESULTS / name / "transfer.csv")


def main() -> None:
    parts = misleading_sources, cartpole, recognition, misleading, slot_filling, drift
    run_parts(__doc__, "0,1,2,3,4", *parts)


if __name__ == "__main__":
    main()
