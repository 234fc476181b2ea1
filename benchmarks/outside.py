"""Scores on other people's simulators, computed exactly from their transition tables."""

import argparse
import logging
import signal
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rl
from benchmarks.outside_tasks import TASKS, Noisy
from benchmarks.running import Need, runnable
from benchmarks.size import TABLE, few, shrunk, sized
from rl.data.model import FiniteModel
from rl.deploy.policy import Policy
from rl.evidence.exact import Solver
from rl.families.base import Family, Situation
from rl.supervision import INSIDE, place
from rl.types import Array

EPISODES, NOISY_ROWS = 5000, 20_000
MO_GYMNASIUM = Need("mo_gymnasium", "mo-gymnasium")
NEEDS = {
    "treasure": MO_GYMNASIUM,
    "resources": MO_GYMNASIUM,
    "sepsis": Need("icu_sepsis", "icu-sepsis"),
}


def true_values(
    family: Family, settings: Iterable[int], solver: Solver, observations: Any, noise: float = 0
) -> Array:
    """[settings, 2]: the (reward, cost). It is exact but for a mean over draws of any noise."""
    states, actions = solver.model.reward.shape
    draws = NOISY_ROWS // states if noise else 1
    rows = np.tile(family.task.layout.flatten(observations, states), (draws, 1))
    allowed, rng = np.ones((len(rows), len(family.task.actions)), bool), np.random.default_rng(0)
    values = np.zeros((len(family.knobs), 1 + family.task.cost_count))
    for k in settings:
        own, knob = family.narrowed(np.full(len(rows), family.knobs[k]))
        memory, chances = own.blank_memory(len(rows)), []
        for step in range(solver.model.horizon):
            seen = rows + noise * rng.standard_normal(rows.shape, np.float32) if noise else rows
            chosen = family.task.actions.decode(
                own.act(Situation(seen, step, allowed, memory), knob, rng)[0]
            )
            chances.append(np.eye(actions)[chosen].reshape(draws, states, actions).mean(axis=0))
        values[k] = solver.value_of(np.array(chances))
    return values


def true_dial(
    policy: Policy, solver: Solver, observations: Any, budgets: Array, noise: float = 0
) -> Array:
    """[budgets, 2]: the true (reward, cost)."""
    chances = policy.certificate.solve(budgets.reshape(len(budgets), -1)).weights
    settings = np.array([m.setting for m in policy.certificate.settings])
    played = settings[chances.any(axis=0)]
    return chances @ true_values(policy.family, played, solver, observations, noise)[settings]


def drawn(
    model: FiniteModel, chances: Array, episodes: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Episodes of a policy, [states, actions]. A next state past the last is the end."""
    state, running = rng.choice(len(model.start), episodes, p=model.start), np.arange(episodes)
    moves, steps = model.transition.cumsum(axis=2), []
    for step in range(model.horizon):
        action = (rng.random((len(state), 1)) > chances[state].cumsum(axis=1)[:, :-1]).sum(axis=1)
        after = (rng.random((len(state), 1)) > moves[state, action]).sum(axis=1)
        columns = {"episode": running, "step": step, "state": state, "action": action}
        steps.append(pd.DataFrame(columns | {"after": after}))
        state, running = after[on := after < len(model.start)], running[on]
    return pd.concat(steps)


def plain_counts(model: FiniteModel, budgets: Array, seed: int) -> Array:
    """The simplest rival: plan in a model counted from random episodes, and trust its costs."""
    shape = model.reward.shape
    log = drawn(
        model, np.full(shape, 1 / shape[1]), sized(EPISODES, 20), np.random.default_rng(seed)
    )
    counts = np.zeros((*shape, shape[0] + 1))
    np.add.at(counts, (log.state, log.action, log.after), 1)
    tries = counts.sum(axis=2)
    # It is even given the true mean reward and cost of every action that it tried.
    signals = np.stack(
        [np.where(tries, model.reward, model.reward.min()), model.cost[..., 0] * (tries > 0)], -1
    )
    moves, believed, true = counts[..., :-1] / tries.clip(1)[..., None], [], []
    for price in np.append(np.geomspace(1e3, 1e-2, 30), 0):
        values, chosen = np.zeros((shape[0], 2)), list[Array]()
        for _ in range(model.horizon):
            q = signals + moves @ values
            chosen.insert(0, (q @ (1, -price)).argmax(axis=1))
            values = q[np.arange(shape[0]), chosen[0]]
        believed.append(model.start @ values[:, 1])
        true.append(Solver(model).value_of(np.eye(shape[1])[chosen]))
    costs = np.maximum.accumulate(believed)
    return np.column_stack([np.interp(budgets, costs, each) for each in np.array(true).T])


@contextmanager
def sampled() -> Iterator[list[bool]]:
    """Whether the simulator's own step or reset was running, at every 10 ms of CPU time."""
    samples = list[bool]()
    signal.signal(signal.SIGPROF, lambda *_: samples.append(bool(place[INSIDE])))
    signal.setitimer(signal.ITIMER_PROF, 0.01, 0.01)
    try:
        yield samples
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def scored(name: str, noise: float, given: dict[str, Any], seed: int) -> dict[str, Any]:
    task = TASKS[name]
    model, observations = task.model()
    solver, actions = Solver(model), model.reward.shape[1]
    cost, reward = solver.frontier()
    budgets = np.linspace(cost[0], cost[-1], 11)
    floor = min(0, solver.value_of(np.full(actions, 1 / actions))[0])
    best = (np.interp(budgets, cost, reward) - floor).sum()
    settings = task.settings | {"seed": seed, "env.horizon": task.horizon, "workers": 1} | given
    if noise:
        settings.pop("env.cost", None)
    began = process_time()
    with sampled() as inside:
        result = rl.fit(partial(Noisy, name, noise) if noise else task.id, shrunk(settings, TABLE))
    seconds, steps = process_time() - began, sum(result.simulator_steps.values())
    seen = task.coordinates(observations) if noise else observations
    dials = {"": true_dial(result.policy, solver, seen, budgets, noise)}
    if given["learner"] == "table":
        dials["plain counts' "] = plain_counts(model, budgets, seed)
    found: dict[str, Any] = {}
    for whose, values in dials.items():
        found[f"{whose}score"] = (values[:, 0] - floor).sum() / best
        found[f"{whose}overspend"] = (values[:, 1] - budgets).max()
    certified = [result.policy.certified(budget) != "no" for budget in budgets]
    return found | {
        "if certified": (dials[""][:, 1] - budgets)[certified].max(initial=0),
        "CPU s": seconds,
        "simulator's": seconds * np.mean(inside),
        "steps": steps,
        "flagged": not repr(result).startswith("The policy"),
        "winners": " ".join(
            sorted({w for b in budgets for w in result.policy.certificate.winners((b,))})
        ),
    }


def sepsis(given: dict[str, Any], seed: int) -> dict[str, Any]:
    """From 10,000 logged episodes of the clinicians' policy. The vasopressor level is the cost."""
    package: Any = find_spec("icu_sepsis")
    data = np.load(Path(package.origin).parent / "envs" / "assets" / "dynamics.npz")
    patients, survived = 713, 714
    moves, cost = data["tx_mat"][:patients], np.tile(np.arange(25) % 5, (patients, 1))
    model = FiniteModel(
        data["d_0"][:patients], moves[..., :patients], moves[..., survived], cost[..., None], 200
    )
    clinicians, rng = data["expert_policy"][:patients], np.random.default_rng(seed)
    log, features = drawn(model, clinicians, 10_000, rng), data["state_cluster_centers"][:patients]
    ending = moves[log.state, log.action, patients:]
    lives = (log.after == patients) & (rng.random(len(log)) * ending.sum(axis=1) < ending[:, 1])
    observed = pd.DataFrame(features).add_prefix("x")
    table = observed.iloc[log.state].set_axis(log.index)
    table = table.assign(
        **log[["episode", "step", "action"]], reward=lives * 1, cost=log.action % 5
    )
    settings = {"seed": seed} | given
    policy, solver = rl.fit(table, settings).policy, Solver(model)
    ((survival, spent),) = true_dial(policy, solver, observed, np.ones(1))
    return {
        "survival at budget 1": survival,
        "cost": spent,
        "winners": " ".join(policy.certificate.winners((1,))),
        "clinicians'": solver.value_of(clinicians)[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tasks", nargs="+", choices=[*TASKS, "sepsis"], default=sized(list(TASKS), ["lake"])
    )
    parser.add_argument("--learner", default=sized("auto", "table"))
    parser.add_argument("--noise", type=float, default=0, help="on coordinates that it then sees")
    parser.add_argument("--updates", type=int, help="10 cripples a network")
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=few([0, 1, 2]), help="develop from 100 up"
    )
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", ".*precision lowered")
    given = {"learner": options.learner} | (
        {"learner.updates": options.updates} if options.updates else {}
    )
    for name in runnable(options.tasks, NEEDS):
        run = partial(scored, name, options.noise) if name in TASKS else sepsis
        table = pd.DataFrame([run(given, seed) for seed in options.seeds], options.seeds)
        table = pd.concat([table, table.select_dtypes("number").mean().to_frame("mean").T])
        print(name, table.round(4).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
