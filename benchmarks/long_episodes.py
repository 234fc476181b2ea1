"""Default settings on long episodes, beside the short rule that an engineer would tune.

`--operations` names a file with the tasks Battery, Heating and Autoscale, their batched models and
their rules. `lander` needs Box2D, and `inventory` needs or-gym-inventory. Every policy is judged
afresh, through the public actor. CPU time is that of `rl.fit` in one process.
"""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from itertools import product
from time import process_time
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from loky import ProcessPoolExecutor
from scipy.optimize import minimize

import rl
from rl.envs import user_code
from rl.envs.gym import Gym
from rl.learners.mppo.learner import Mppo
from rl.learners.online.agent import OnlineProblem
from rl.ops.mixture import upper_hull
from rl.ops.threads import ONE_THREAD, allowed_cores
from rl.types import Array

OPERATIONS, EPISODES = ("Battery", "Heating", "Autoscale"), 5000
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


def operation(path: str, name: str, settings: dict[str, Any]) -> Row:
    tasks = user_code.import_module(path)
    model = getattr(tasks, name).model_type()
    policy, row = fitted(
        f"{path}:{name}", {"env.horizon": model.horizon, "budgets": list(model.budgets)} | settings
    )
    actors = (policy.start(np.full(EPISODES, budget), seed=1) for budget in model.budgets)
    own = np.array([tasks.totals(model, actor.act, EPISODES, 2) for actor in actors])
    return compared(policy, model.budgets, own, tasks.tuned_rule(model)) | row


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


def sweep(path: str, settings: dict[str, Any]) -> Row:
    """Five `ppo` agents on Heating, which share mppo's steps. The multipliers suit the budgets."""
    own = {"learner.multipliers": [0.35, 0.6, 1, 2, 4], "learner.steps": 150_000}
    return operation(
        path, "Heating", settings | own | {"learner": "ppo", "calibrate.episodes": 6300}
    )


def speed(path: str, settings: dict[str, Any]) -> Row:
    """Steps of training in a CPU second on Heating, with PPO's defaults in one environment or 8."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    def rate(train: Callable[[], object], steps: int) -> int:
        began = process_time()
        train()
        return round(steps / (process_time() - began))

    kind, env = user_code.load(f"{path}:Heating"), Gym(f"{path}:Heating", horizon=96)
    agent = Mppo(steps=250_000).agent(OnlineProblem(env, settings["seed"]))
    row = {"mppo": rate(partial(agent.train_until, 250_000), 250_000)}
    for count in 1, 8:
        theirs = PPO("MlpPolicy", make_vec_env(kind, count), device="cpu")
        row[f"PPO in {count}"] = rate(partial(theirs.learn, 32_768), 32_768)
    return row


def measured(path: str, overrides: dict[str, Any], task: str, seed: int) -> Row:
    others = {"lander": lander, "inventory": inventory}
    others |= {"sweep": partial(sweep, path), "speed": partial(speed, path)}
    own = others.get(task) or partial(operation, path, task)
    row = {"task": task, "seed": seed} | own({"seed": seed} | overrides)
    print(row, flush=True)
    return row


def main() -> None:
    parser, tasks = (
        argparse.ArgumentParser(description=__doc__),
        [*OPERATIONS, "lander", "inventory", "sweep", "speed"],
    )
    parser.add_argument("--operations", metavar="FILE")
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="develop from 100")
    parser.add_argument("--learner", default="auto")
    given = parser.parse_args()
    each = partial(measured, given.operations, {"learner": given.learner})
    with ProcessPoolExecutor(allowed_cores(), env=ONE_THREAD) as pool:
        rows = pool.map(each, *zip(*product(given.tasks, given.seeds), strict=True))
        print(pd.DataFrame(rows).round(3).to_string())


if __name__ == "__main__":
    main()
