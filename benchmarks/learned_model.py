"""`auto` with a learned model: under a tenth of the steps, and where the model cannot be right.

Each task of benchmarks/operations.py runs under its cap. `pendulum` and `dimmer` have continuous
actions, and `hidden_wear` a state that the model cannot learn. Those run beside the learner that
would otherwise be used. `speed` counts imagined steps in a CPU second.
"""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from itertools import product
from time import process_time
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from gymnasium.spaces import Box

from benchmarks import pendulum
from benchmarks.long_episodes import Row, compared, fitted, operation
from benchmarks.models import Model, dial_totals
from benchmarks.operations import OPERATIONS, HeatingModel, ModelEnv, Operation, tuned_rule
from benchmarks.running import mapped
from benchmarks.size import MBPPO, few, shrunk, sized
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.learners.goal import Goal
from rl.learners.mbppo.learner import Mbppo
from rl.learners.source import Source
from rl.types import Array

CAPS = {"Battery": 120_000, "Heating": 160_000, "Autoscale": 320_000}
PENDULUM_CAPS = {"pendulum": 160_000, "short_pendulum": 40_000}


class MillModel(Operation):
    """A mill sells at a changing price. Grinding hard grain wears it, which shows only later.

    The cost is the breakdowns that this wear causes, eight steps on.
    """

    horizon = 96
    actions = 3
    budgets = (1, 2, 4, 8)
    grid: ClassVar = {"price": np.arange(0.2, 2.0, 0.1), "hardness": np.arange(0.05, 1.01, 0.05)}
    delay = 8

    def reset(self, episodes: int, rng: np.random.Generator) -> Array:
        self.rng = rng
        self.time = 0
        self.wear = [np.zeros(episodes)] * self.delay
        self.noise = rng.normal(0, 0.3, episodes)
        return self._observe()

    def step(self, action: Array) -> tuple[Array, Array, Array]:
        reward = action * np.exp(self.noise)
        due, *self.wear = *self.wear, 0.25 * action * self.hardness**2
        breaks = self.rng.random(len(action)) < due
        self.time += 1
        self.noise = 0.8 * self.noise + self.rng.normal(0, 0.18, len(action))
        return self._observe(), reward, breaks.astype(float)

    def _observe(self) -> Array:
        self.hardness = self.rng.random(len(self.noise))
        return np.column_stack([np.exp(self.noise), self.hardness])

    @staticmethod
    def rule(observation: Array, price: float, hardness: float) -> Array:
        """Work in full where the price is high and the grain is soft."""
        return 2 * ((observation[..., 0] > price) & (observation[..., 1] < hardness))


class Mill(ModelEnv):
    model_type = MillModel


class DimmerModel(HeatingModel):
    """Heating, with any power from none to the greatest."""

    def step(self, action: Array) -> tuple[Array, Array, Array]:
        return super().step(action.ravel())


class Dimmer(ModelEnv):
    model_type = DimmerModel

    def __init__(self) -> None:
        super().__init__()
        self.action_space = Box(0, HeatingModel.actions - 1, (1,))


def _judged(source: Any, model: Model, budgets: Any, best: Array, settings: dict[str, Any]) -> Row:
    """The lead is over `best`, the (cost, reward) corners of a frontier."""
    policy, row = fitted(source, shrunk(settings | {"budgets": list(budgets)}, MBPPO))
    played = (dial_totals(model, policy, budget, sized(2000, 10), seed=2) for budget in budgets)
    own = np.array([np.column_stack([cost, reward]) for reward, cost in played])
    return compared(policy, budgets, own, best) | row


def capped(name: str, seed: int) -> Row:
    return operation(name, {"seed": seed, "max_steps": CAPS[name]}, MBPPO)


def swing_up(cap: int, learner: str, seed: int) -> Row:
    """Beside the optimum, by backward induction."""
    settings = {"env.cost": pendulum.strain, "max_steps": cap}
    settings |= {"learner": learner, "seed": seed}
    best = pendulum.grid_optimum()
    return _judged("Pendulum-v1", pendulum.PendulumModel(), (1, 3, 6, 10), best, settings)


def dimmer(learner: str, seed: int) -> Row:
    model = DimmerModel()
    settings = {
        "env.horizon": model.horizon,
        "max_steps": CAPS["Heating"],
        "learner": learner,
        "seed": seed,
    }
    return _judged(Dimmer, model, model.budgets, tuned_rule(model), settings)


def hidden_wear(learner: str, seed: int) -> Row:
    model = MillModel()
    settings = {"env.horizon": model.horizon, "learner": learner, "seed": seed}
    return _judged(Mill, model, model.budgets, tuned_rule(model), settings)


def speed(seed: int) -> Row:
    """Of a whole fit on each task, with its real steps, its models' fits and their tests."""
    row = {}
    for name in few(OPERATIONS):
        env = OPERATIONS[name]
        source = Source(Gym(InMemory.of(env), horizon=sized(env.model_type.horizon, 4)))
        began = process_time()
        fit = Mbppo(steps=sized(None, 200)).fit(source, Goal(seed))
        row[f"{name} speed"] = round(fit.chosen["imagined_steps"] / (process_time() - began))
    return row


CASES: dict[str, Callable[[int], Row]] = {
    **{name: partial(capped, name) for name in CAPS},
    **{name: partial(swing_up, cap, "auto") for name, cap in PENDULUM_CAPS.items()},
    **{f"{name}_msac": partial(swing_up, cap, "msac") for name, cap in PENDULUM_CAPS.items()},
    "dimmer": partial(dimmer, "auto"),
    "dimmer_msac": partial(dimmer, "msac"),
    "hidden_wear": partial(hidden_wear, "auto"),
    "hidden_wear_mppo": partial(hidden_wear, "mppo"),
    "speed": speed,
}


def measured(case: str, seed: int) -> Row:
    logging.disable()
    row = {"case": case, "seed": seed} | CASES[case](seed)
    print(row, flush=True)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=few(CASES))
    parser.add_argument(
        "--seeds", nargs="+", type=int, default=few([0, 1, 2]), help="develop from 100"
    )
    given = parser.parse_args()
    print(pd.DataFrame(mapped(measured, product(given.cases, given.seeds))).round(3).to_string())


if __name__ == "__main__":
    main()
