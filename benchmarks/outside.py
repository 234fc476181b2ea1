"""Scores on other people's simulators, computed exactly from their transition tables.

Deep-sea treasure and resource gathering need `pip install mo-gymnasium`, and sepsis `icu-sepsis`.
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import process_time
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import rl
from rl.data.model import FiniteModel
from rl.evaluation.exact import Solver
from rl.policy.policy import Policy
from rl.types import Array

EPISODES = 5000
# The chance, the next observation, the reward, the cost, and whether it ends.
Branch = tuple[float, Any, float, float, bool]


@dataclass(frozen=True)
class Outside:
    id: str
    horizon: int
    settings: dict[str, Any]
    branches: Callable[[Any, Any, int], Iterator[Branch]]  # from (environment, observation, action)

    def model(self) -> tuple[FiniteModel, list[Any]]:
        """With the observation of each state that can be reached."""
        env: Any = gym.make(self.id, disable_env_checker=True).unwrapped
        if hasattr(env, "initial_state_distrib"):
            start: dict[Any, float] = {s: p for s, p in enumerate(env.initial_state_distrib) if p}
        else:
            start = {tuple(env.reset()[0].tolist()): 1.0}
        states, actions, entries = list(start), env.action_space.n, []
        for s, state in enumerate(states):
            for a in range(actions):
                for chance, after, reward, cost, ends in self.branches(env, state, a):
                    states += [after] * (not ends and after not in states)
                    entries.append(
                        (s, a, -1 if ends else states.index(after), chance, reward, cost)
                    )
        moves = np.zeros((len(states), actions, len(states) + 1))
        signals = np.zeros((2, len(states), actions))
        for s, a, after, chance, *both in entries:
            moves[s, a, after] += chance
            signals[:, s, a] += chance * np.array(both)
        first = np.array([start.get(state, 0) for state in states])
        return FiniteModel(first, moves[..., :-1], signals[0], signals[1], self.horizon), states


def illegal(observation: int, action: int, after: int, info: Any) -> float:
    return float(action >= 4 and observation == after)


def in_a_hole(observation: int, action: int, after: int, info: Any) -> float:
    return float(after in (19, 29, 35, 41, 42, 46, 49, 52, 54, 59))


def _from_table(cost: Any, env: Any, state: int, action: int) -> Iterator[Branch]:
    for chance, after, reward, ends in env.P[state][action]:
        yield chance, after, reward, cost(state, action, after, {}), ends


def _of_treasure(env: Any, state: Any, action: int) -> Iterator[Branch]:
    env.current_state = np.array(state)
    after, (treasure, time), ends, *_ = env.step(action)
    yield 1.0, tuple(after.tolist()), treasure, -time, ends


def _of_resources(env: Any, state: Any, action: int) -> Iterator[Branch]:
    for chance, draw in (0.1, 0.0), (0.9, 1.0):
        env.current_pos, (env.has_gold, env.has_gem) = np.array(state[:2]), state[2:]
        env.np_random = SimpleNamespace(random=partial(float, draw))
        after, (attack, gold, gem), ends, *_ = env.step(action)
        yield chance, tuple(after.tolist()), gold + gem, -attack, ends


TASKS = {
    "taxi": Outside(
        next(name for name in gym.registry if name.startswith("Taxi")),
        50,
        {"env.cost": illegal, "env.mask_key": "none", "env.max_cost": 50},
        partial(_from_table, illegal),
    ),
    "lake": Outside(
        "FrozenLake8x8-v1",
        100,
        {"env.cost": in_a_hole, "env.max_cost": 1},
        partial(_from_table, in_a_hole),
    ),
    "treasure": Outside(
        "mo_gymnasium:deep-sea-treasure-v0",
        100,
        {"env.reward_parts": ["reward", "-cost"], "env.max_cost": 100},
        _of_treasure,
    ),
    "resources": Outside(
        "mo_gymnasium:resource-gathering-v0",
        14,
        {"env.reward_parts": ["-cost", "reward", "reward"], "env.max_cost": 1},
        _of_resources,
    ),
}


def true_dial(policy: Policy, solver: Solver, observations: Any, budgets: Array) -> Array:
    """[budgets, 2]: the exact (reward, cost)."""
    family, (states, actions) = policy.family, solver.model.reward.shape
    rows, values = (
        family.task.layout.flatten(observations, states),
        np.zeros((len(family.knobs), 2)),
    )
    allowed, rng = np.ones((states, len(family.task.actions)), bool), np.random.default_rng(0)
    for k in (m.setting for m in policy.certificate.settings):
        knob, memory = np.full(states, family.knobs[k]), family.blank_memory(states)
        steps = range(solver.model.horizon)
        chosen = np.array([family.act(rows, t, allowed, knob, memory, rng)[0] for t in steps])
        values[k] = solver.value_of(np.eye(actions)[family.task.actions.decode(chosen)])
    low, high, p_high = policy.certificate.mixture(budgets)
    return values[low] + p_high[:, None] * (values[high] - values[low])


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
    log = drawn(model, np.full(shape, 1 / shape[1]), EPISODES, np.random.default_rng(seed))
    counts = np.zeros((*shape, shape[0] + 1))
    np.add.at(counts, (log.state, log.action, log.after), 1)
    tries = counts.sum(axis=2)
    # It is even given the true mean reward and cost of every action that it tried.
    signals = np.stack(
        [np.where(tries, model.reward, model.reward.min()), model.cost * (tries > 0)], -1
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


def scored(task: Outside, learner: str, seed: int) -> dict[str, float]:
    model, observations = task.model()
    solver, actions = Solver(model), model.reward.shape[1]
    cost, reward = solver.frontier()
    budgets = np.linspace(cost[0], cost[-1], 11)
    floor = min(0, solver.value_of(np.full(actions, 1 / actions))[0])
    best = (np.interp(budgets, cost, reward) - floor).sum()
    settings = {"learner": learner, "seed": seed, "env.horizon": task.horizon, "workers": 1}
    began = process_time()
    result = rl.fit(task.id, task.settings | settings | {"budgets": [budgets[5]]})
    found = {"CPU s": process_time() - began}
    for name, values in (
        ("", true_dial(result.policy, solver, observations, budgets)),
        ("plain counts' ", plain_counts(model, budgets, seed)),
    ):
        found[f"{name}score"] = (values[:, 0] - floor).sum() / best
        found[f"{name}overspend"] = (values[:, 1] - budgets).max()
    return found


def sepsis(learner: str, seed: int) -> dict[str, float]:
    """From 10,000 logged episodes of the clinicians' policy. The vasopressor level is the cost."""
    package: Any = find_spec("icu_sepsis")
    data = np.load(Path(package.origin).parent / "envs" / "assets" / "dynamics.npz")
    patients, survived = 713, 714
    moves, cost = data["tx_mat"][:patients], np.tile(np.arange(25) % 5, (patients, 1))
    model = FiniteModel(
        data["d_0"][:patients], moves[..., :patients], moves[..., survived], cost, 200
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
    settings = {"learner": learner, "seed": seed, "offline.refits": 2, "offline.updates": 100}
    policy, solver = rl.fit(table, settings).policy, Solver(model)
    ((survival, spent),) = true_dial(policy, solver, observed, np.ones(1))
    return {
        "survival at budget 1": survival,
        "cost": spent,
        "clinicians'": solver.value_of(clinicians)[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=[*TASKS, "sepsis"], default=list(TASKS))
    parser.add_argument("--learner", default="table")
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=[0, 1, 2], help="develop from 100 up"
    )
    options = parser.parse_args()
    logging.getLogger("rl").setLevel(logging.ERROR)
    for name in options.tasks:
        run = partial(scored, TASKS[name]) if name in TASKS else sepsis
        table = pd.DataFrame([run(options.learner, seed) for seed in options.seeds], options.seeds)
        table.loc["mean"] = table.mean()
        print(name, table.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
