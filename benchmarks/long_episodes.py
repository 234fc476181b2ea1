"""Default settings on long episodes, beside the short rule that an engineer would tune.

Battery, Heating and Autoscale are in benchmarks/operations.py. Every policy is judged afresh,
through the public actor. CPU time is that of `rl.fit` in one process.
"""

import argparse
import logging
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from time import process_time
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy.optimize import minimize

import rl
from benchmarks.models import dial_totals
from benchmarks.operations import OPERATIONS, tuned_rule
from benchmarks.running import Need, mapped, runnable
from benchmarks.size import MPPO, few, shrunk, sized
from rl.envs import user_code
from rl.envs.gym import Gym
from rl.learners.mppo.learner import Mppo
from rl.learners.online.agent import OnlineProblem
from rl.ops.mixture import upper_hull
from rl.types import Array

EPISODES = 5000
SB3 = Need("stable_baselines3", "stable-baselines3")
NEEDS = {
    "lander": Need("Box2D", "'gymnasium[box2d]'"),
    "inventory": Need("or_gym_inventory", "or-gym-inventory"),
    "sweep": SB3,
    "speed": SB3,
}
INVENTORY = "or_gym_inventory.inventory_management:InvManagementLostSalesEnv"
Row = dict[str, Any]


def fitted(source: Any, settings: dict[str, Any]) -> tuple[Any, Row]:
    logging.disable()
    began = process_time()
    result = rl.fit(source, settings | {"workers": 1})
    return result.policy, {"CPU s": round(process_time() - began), **result.simulator_steps}


def compared(policy: Any, budgets: Any, own: Array, rule: Array) -> Row:
    """`own` is [budgets, episodes, (cost, reward)], and `rule` the corners of its frontier."""
    (cost, reward), theirs = own.mean(axis=1).T, np.interp(budgets, *rule.T)
    errors = (cost - budgets) / (own[..., 0].std(axis=1) / own.shape[1] ** 0.5 + 1e-12)
    return {
        "reward": reward.round(1).tolist(),
        "rule": theirs.round(1).tolist(),
        "lead": float((reward - theirs).mean() / np.ptp(theirs)),
        "spent": float((cost / budgets).mean()),
        "overspent": int((errors > 2).sum()),
        "certified": sum(policy.certified(budget) != "no" for budget in budgets),
    }


def operation(name: str, settings: dict[str, Any], tiny: Mapping[str, Any] = MPPO) -> Row:
    env = OPERATIONS[name]
    model = env.model_type()
    task = {"env.horizon": model.horizon, "budgets": list(model.budgets)}
    policy, row = fitted(env, shrunk(task | settings, tiny))
    outcomes = []
    for budget in model.budgets:
        reward, cost = dial_totals(model, policy, budget, sized(EPISODES, 10), seed=2)
        outcomes.append(np.column_stack([cost, reward]))
    return compared(policy, model.budgets, np.array(outcomes), tuned_rule(model)) | row


def played(env: Any, cost: Any, start: Callable[[int], Any], episodes: int, first: int) -> Array:
    totals = np.zeros((episodes, 2))
    for i, total in enumerate(totals):
        (seen, _), act, over = env.reset(seed=first + i), start(i), False
        while not over:
            after, reward, *ends, info = env.step(action := act(seen))
            total += cost(seen, action, after, info), reward
            seen, over = after, any(ends)
    return totals


def on_dial(env: Any, cost: Any, policy: Any, budgets: list[float], episodes: int) -> Array:
    def start(budget: float, seed: int) -> Any:
        return policy.start(budget, seed=seed).act

    return np.array([played(env, cost, partial(start, b), episodes, 10**6) for b in budgets])


def fuel(seen: Any, action: int, after: Any, info: Any) -> float:
    return (0, 0.03, 0.3, 0.03)[action]


def lander(settings: dict[str, Any]) -> Row:
    from gymnasium.envs.box2d.lunar_lander import heuristic

    policy, row = fitted("LunarLander-v3", {"env.cost": fuel} | settings)
    env, largest = gym.make("LunarLander-v3"), policy.certificate.corners[-1].cost_bound[0]
    (own,) = on_dial(env, fuel, policy, [largest], 200)
    rule = played(env, fuel, lambda _: partial(heuristic, env.unwrapped), 200, 10**6)
    means = {"reward": own.mean(axis=0)[::-1], "rule": rule.mean(axis=0)[::-1]}
    return {name: each.round(1).tolist() for name, each in means.items()} | row


def unmet(seen: Any, action: Any, after: Any, info: Any) -> float:
    return float(info["unfulfilled"][0])


def order_up_to() -> Array:
    """The frontier of order-up-to levels: by a random search in rounds, and by Nelder-Mead."""
    env, rng = user_code.load(INVENTORY)(), np.random.default_rng(0)

    def order(by_echelon: bool, levels: Array, seen: Array) -> Array:
        """A stage counts all that has entered it and is not sold, or only its own stock."""
        t, ordered = env.period, env.R[: env.period]
        if by_echelon:
            held = np.cumsum(env.init_inv) + ordered.sum(0) - env.S[:t, 0].sum()
        else:
            held = env.I[t] + [ordered[-lead:, i].sum() for i, lead in enumerate(env.lead_time)]
        return (levels - held).clip(0, env.action_space.high).astype(int)

    def means(by_echelon: bool, each: Array, episodes: int, first: int) -> Array:
        def start(levels: Array, seed: int) -> Any:
            return partial(order, by_echelon, levels)

        totals = (played(env, unmet, partial(start, levels), episodes, first) for levels in each)
        return np.array([own.mean(axis=0) for own in totals])

    points = []
    for by_echelon in True, False:
        levels = rng.uniform([40, 0, 0], [160, 300, 450], (400, 3))
        for spread, episodes in (25, 4), (12, 10), (5, 20), (0, 50):
            best = levels[upper_hull(*means(by_echelon, levels, episodes, 0).T)]
            near = rng.choice(best, 6 * spread) + rng.normal(0, spread, (6 * spread, 3))
            levels = np.vstack([best, near])
        points += list(means(by_echelon, levels, 500, 10**6))
    start = np.array([100.0, 220.0, 350.0])
    for price in 20, 6, 2, 0.7, 0:
        loss = partial(lambda price, x: means(True, x[None], 30, 0)[0] @ (price, -1), price)
        options = {"maxfev": 90, "initial_simplex": start - 25 * np.eye(4, 3, -1)}
        start = minimize(loss, start, method="Nelder-Mead", options=options).x
        points += list(means(True, start[None], 500, 10**6))
    return np.array(points)[upper_hull(*np.transpose(points))]


def inventory(settings: dict[str, Any]) -> Row:
    env, budgets = user_code.load(INVENTORY)(), [2.0, 5.0, 15.0, 40.0]
    given = {"env.cost": unmet, "env.horizon": env.num_periods, "budgets": budgets}
    policy, row = fitted(type(env), given | settings)
    return compared(policy, budgets, on_dial(env, unmet, policy, budgets, 500), order_up_to()) | row


def sweep(settings: dict[str, Any]) -> Row:
    """Five `ppo` agents on Heating, which share mppo's steps. The multipliers suit the budgets."""
    own: dict[str, Any] = {"learner.multipliers": [0.35, 0.6, 1, 2, 4], "learner.steps": 150_000}
    own |= {"learner": "ppo", "calibrate.episodes": 6300}
    return operation("Heating", settings | own, MPPO | {"learner": "ppo"})


def speed(settings: dict[str, Any]) -> Row:
    """Steps of training in a CPU second on Heating, with PPO's defaults in one environment or 8."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    def rate(train: Callable[[], object], steps: int) -> int:
        began = process_time()
        train()
        return round(steps / (process_time() - began))

    env = Gym("benchmarks.operations:Heating", horizon=96)
    agent = Mppo(steps=250_000).agent(OnlineProblem(env, settings["seed"]))
    row = {"mppo": rate(partial(agent.train_until, 250_000), 250_000)}
    for count in 1, 8:
        theirs = PPO("MlpPolicy", make_vec_env(OPERATIONS["Heating"], count), device="cpu")
        row[f"PPO in {count}"] = rate(partial(theirs.learn, 32_768), 32_768)
    return row


TASKS: dict[str, Callable[[dict[str, Any]], Row]] = {
    **{name: partial(operation, name) for name in OPERATIONS},
    **{each.__name__: each for each in (lander, inventory, sweep, speed)},
}


def measured(learner: str, task: str, seed: int) -> Row:
    row = {"task": task, "seed": seed} | TASKS[task]({"seed": seed, "learner": learner})
    print(row, flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=few(TASKS))
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=few([0, 1, 2]), help="develop from 100"
    )
    parser.add_argument("--learner", default="auto")
    given = parser.parse_args()
    cases = product([given.learner], runnable(given.tasks, NEEDS), given.seeds)
    print(pd.DataFrame(mapped(measured, cases)).round(3).to_string())


if __name__ == "__main__":
    main()
