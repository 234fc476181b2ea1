"""Pig Chase, the cue, and `a3c`. Each ± is a 95% interval across seeds."""

from contextlib import closing
from functools import partial

import pandas as pd

from benchmarks.running import Need, interval, run, run_parts, show
from benchmarks.size import ONLINE, sized
from benchmarks.timing import seconds
from rl.envs.gym import Gym
from rl.lab.agents.a3c.learner import A3c
from rl.learners.online.agent import OnlineProblem
from rl.planning.locations import RESULTS
from rl.reporting.results import load

WARM_STEPS, TIMED_STEPS = 5000, 100_000
NEEDS = {"imitation": Need("minigrid", "minigrid")}


def pig_chase(seeds: str) -> None:
    rows = run("pig chase", ["experiment=pig_chase", seeds], ONLINE)
    show("by budget", rows[["learner", "budget", "reward", "cost"]], ["learner", "budget"])
    print(rows.groupby(["learner", "certified"]).status.value_counts().to_string())
    runs = [each for each in load(RESULTS / "pig chase").experiment.runs if each.learner == "drqn"]
    scripted = pd.DataFrame(vars(player) for each in runs for player in each.evaluated.baselines)
    show("baselines", scripted[["name", "reward", "cost"]], ["name"])
    probe = pd.read_csv(RESULTS / "pig chase" / "probe.csv")
    table = probe.pivot_table("accuracy", "step", ["learner", "network"], aggfunc=interval)
    print(table.to_string(), flush=True)


def cue(seeds: str) -> None:
    rows = run("cue", ["experiment=cue", seeds], ONLINE | {"learner": "drqn"})
    print(rows.groupby("learner").reward.agg(["mean", list]).to_string(), flush=True)


def cartpole(seeds: str) -> None:
    rows = run("a3c", ["env=cartpole", "learner=a3c", "learner.workers=1,2", seeds], ONLINE)
    print(rows.groupby("trial").reward.agg(["mean", list]).to_string(), flush=True)


def imitation(seeds: str) -> None:
    rows = run("self imitation", ["experiment=self_imitation", seeds], ONLINE)
    curves = pd.read_csv(RESULTS / "self imitation" / "curves.csv")
    print(rows.groupby("trial").reward.agg(["mean", list]).to_string())
    print(curves.pivot_table("reward", "steps", "trial").round(2).to_string(), flush=True)


def workers(seeds: str) -> None:
    """Steps per second, start-up aside. Keep the machine otherwise idle."""
    rates = dict.fromkeys((1, 2), 0.0)
    for count in (1, 2) * sized(3, 1):
        learner, env = A3c(WARM_STEPS + TIMED_STEPS, workers=count), Gym("CartPole-v1", cost="none")
        with closing(OnlineProblem(env, 0)) as problem, closing(learner.agent(problem)) as agent:
            agent.train_until(WARM_STEPS)
            taken = seconds(partial(agent.train_until, learner.steps))
        rates[count] = max(rates[count], TIMED_STEPS / taken)
    print(f"{rates[1]:,.0f} and {rates[2]:,.0f} steps a second: {rates[2] / rates[1]:.2f}×")


def main() -> None:
    run_parts(__doc__, "0,1,2", cue, pig_chase, cartpole, imitation, workers, needs=NEEDS)


if __name__ == "__main__":
    main()
