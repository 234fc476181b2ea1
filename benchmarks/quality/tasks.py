"""The gate's tasks: what `rl.fit` is given, and how its policy is then measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from gymnasium.envs.classic_control import PendulumEnv

from benchmarks import lake, pendulum
from benchmarks.campaigns import Campaign, numbered
from benchmarks.log_kinds.customers import Reminders
from benchmarks.loggers import Walker, as_table, logged
from benchmarks.models import BuiltIn, Model, dial_totals, totals
from benchmarks.operations import Battery, Heating, ModelEnv, fleet_log, tuned_rule
from benchmarks.size import FITTED, LOGS, MBPPO, MPPO, MSAC, RULE, sized
from rl.data.risk import Risk
from rl.data.summaries import Reference
from rl.envs.dynamics import Dynamics
from rl.envs.tasks.corridors import Corridors
from rl.envs.tasks.finite import RandomFinite
from rl.envs.tasks.slot_filling import SlotFilling
from rl.envs.tasks.stock import Stock
from rl.evidence.exact import Solver
from rl.evidence.limits import limited_frontier
from rl.types import Array

SEEDS_IN_A_SET = 5  # so sets 0 to 19 have the seeds below 100
SHARES = np.linspace(0.1, 0.9, 5)  # where the budgets lie in a frontier's range of costs
MEASURING_SEED = 1_000_000  # every policy meets the same episodes, which no fit has seen

# From a policy, a budget and a seed to rewards [episodes] and costs [episodes, costs].
Measure = Callable[[Any, Any, int], tuple[Array, Array]]


@dataclass(frozen=True)
class Case:
    """A task made ready for one fit.

    Its score is the sum over the budgets of the reward less `floor`, over that of `reference`.
    """

    source: Any
    settings: Mapping[str, Any]
    budgets: Sequence[Any]
    measure: Measure
    reference: Array  # [budgets]
    floor: float = 0.0
    simulator: type | None = None  # the class whose steps are counted
    tiny: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Task:
    """How to make a task's case from a seed, and how many fits one set of seeds has."""

    case: Callable[[int], Case]
    fits: int = 1


def _played(model: Model, episodes: int) -> Measure:
    def measure(policy: Any, budget: Any, seed: int) -> tuple[Array, Array]:
        return dial_totals(model, policy, budget, sized(episodes, 10), seed)

    return measure


def _along(cost: Any, reward: Any) -> tuple[list[float], Array]:
    """Budgets along a frontier with these corners, and its rewards there."""
    budgets = cost[0] + SHARES * (cost[-1] - cost[0])
    return budgets.tolist(), np.interp(budgets, cost, reward)


def _published(rules: Dynamics) -> tuple[list[float], Array]:
    best = rules.reference()
    assert best
    return _along(np.ravel(best.cost), best.reward)


def slot_filling(seed: int) -> Case:
    """Short episodes that need a network, against the best known frontier."""
    budgets, best = _published(SlotFilling())
    measure = _played(BuiltIn(SlotFilling()), 40_000)
    return Case("slot_filling", {}, budgets, measure, best, 0.0, SlotFilling, FITTED)


def finite(seed: int) -> Case:
    """A random finite task, against its optimum. Rewards count above a random policy's."""
    rules = RandomFinite(0)
    solver = Solver(rules.model())
    budgets, best = _along(*solver.frontier())
    floor = solver.value_of(np.array(1 / len(rules.task.actions)))[0]
    measure = _played(BuiltIn(rules), 10_000)
    return Case("finite", {}, budgets, measure, best, floor, RandomFinite, FITTED)


def noisy_lake(seed: int) -> Case:
    """A sparse reward and noisy observations, against the optimum of one who sees the state."""
    model = lake.LakeModel()
    budgets = [0.02, 0.05, 0.1]
    best = np.interp(budgets, *Solver(model.exact()).frontier())
    settings = {"env.horizon": lake.HORIZON, "env.max_cost": 1}
    measure = _played(model, 5000)
    tiny = FITTED | {"env.horizon": 4}
    return Case(lake.NoisyLake, settings, budgets, measure, best, 0.0, lake.NoisyLake, tiny)


def two_costs(seed: int) -> Case:
    """Stock keeping with budgets for waste and for missed orders, against its optimum."""
    rules = Stock(("waste", "missed"))
    pairs = [(1.2, 1.2), (1.2, 3.0), (2.0, 2.0), (3.0, 1.2), (2.5, 2.5)]
    cost, reward = Solver(rules.model()).corners_for(pairs)
    optimum = Reference("optimum", tuple(map(tuple, cost)), tuple(reward))
    best = np.array([optimum.at(pair) for pair in pairs])
    budgets = [dict(zip(rules.costs, pair, strict=True)) for pair in pairs]
    settings = {"env.costs": list(rules.costs)}
    measure = _played(BuiltIn(rules), 20_000)
    return Case("stock", settings, budgets, measure, best, 0.0, Stock, FITTED)


def limit(seed: int) -> Case:
    """Stock keeping with a budget on the mean excess of missed orders, against its optimum."""
    rules = Stock(("missed",))
    most_missed = 2.0
    risk = Risk(most_missed, "excess")
    corners = limited_frontier(Solver(rules.model()), risk)
    assert corners
    budgets, best = _along(*corners)
    model = BuiltIn(rules)

    def measure(policy: Any, budget: float, seed: int) -> tuple[Array, Array]:
        reward, cost = dial_totals(model, policy, budget, sized(20_000, 10), seed, tell_cost=True)
        return reward, np.maximum(cost - most_missed, 0)

    settings = {"env.costs": ["missed"], "risk.limit": risk.limit, "risk.measure": risk.measure}
    return Case("stock", settings, budgets, measure, best, 0.0, Stock, FITTED)


def operation(env: type[ModelEnv], extra: Mapping[str, Any], tiny: Any, seed: int) -> Case:
    """Long episodes. The score is 1 plus the lead over the tuned rule, as a share of its span."""
    model = env.model_type()
    best = np.interp(model.budgets, *tuned_rule(model).T)
    floor = best.mean() - max(np.ptp(best), 1e-9)
    settings = {"env.horizon": model.horizon, "budgets": list(model.budgets), **extra}
    return Case(env, settings, model.budgets, _played(model, 2500), best, floor, env, tiny)


def _rule_of(env: type[ModelEnv]) -> dict[str, Any]:
    return {"rule.function": env.model_type.rule, "rule.ranges": env.model_type.ranges()}


def continuous(seed: int) -> Case:
    """The pendulum, against backward induction. Rewards count above a random policy's."""
    model = pendulum.PendulumModel()
    budgets = [1.0, 3.0, 6.0, 10.0]
    best = np.interp(budgets, *pendulum.grid_optimum().T)
    rng = np.random.default_rng(0)
    random, _ = totals(model, lambda seen, _: rng.uniform(-2, 2, (len(seen), 1)), 1000, 0)
    # The one departure from the defaults: all of msac's 150,000 steps would be a third of the gate.
    settings = {"env.cost": pendulum.strain, "learner.steps": 50_000}
    measure = _played(model, 1000)
    return Case("Pendulum-v1", settings, budgets, measure, best, random.mean(), PendulumEnv, MSAC)


def campaign(seed: int) -> Case:
    """Logs of one step, against the best possible gain over doing nothing."""
    world = Campaign(0)
    log = world.log(sized(50_000, 400), np.random.default_rng(seed))
    customers = world.customers(sized(50_000, 50), np.random.default_rng(MEASURING_SEED))
    truth = world.truth(customers)
    budgets, gain = _along(*truth.frontier())
    rows = np.arange(len(customers))

    def measure(policy: Any, budget: float, seed: int) -> tuple[Array, Array]:
        actor = policy.start(np.full(len(customers), budget), seed=seed)
        action = numbered(actor.act(customers))
        return truth.reward[rows, action] - truth.reward[:, 0], truth.cost[rows, action, None]

    return Case(log, {"env.episode_key": "none"}, budgets, measure, gain)


def corridor_logs(seed: int) -> Case:
    """Logs of several steps from a scripted walker, against the optimum of corridors."""
    rules = Corridors()
    log = as_table(rules, logged(rules, Walker, sized(5000, 100), 1000 + seed))
    budgets, best = _published(rules)
    return Case(log, {}, budgets, _played(BuiltIn(rules), 10_000), best, tiny=LOGS)


def long_log(seed: int) -> Case:
    """A fleet's log of 200 days of heating. The score is as in `operation`."""
    model = Heating.model_type()
    best = np.interp(model.budgets, *tuned_rule(model).T)
    model.horizon = sized(model.horizon, 6)
    log = fleet_log(model, sized(200, 24), 1000 + seed)
    floor = best.mean() - max(np.ptp(best), 1e-9)
    settings = {"budgets": list(model.budgets)}
    return Case(log, settings, model.budgets, _played(model, 2500), best, floor, tiny=LOGS)


def reminders(seed: int) -> Case:
    """A trial of daily reminders, against reminding as many of those who are online."""
    world, budgets, users = Reminders(), [5.0, 10.0], sized(20_000, 20)

    def measure(policy: Any, budget: float, seed: int) -> tuple[Array, Array]:
        played = world.totals(policy.start(np.full(users, budget), seed=seed).act, users, seed)
        return played[:, 0], played[:, 1:]

    floor, most = (
        world.totals(act, users, MEASURING_SEED)[:, 0].mean()
        for act in (lambda seen: 0 * seen.online, lambda seen: seen.online)
    )
    best = floor + (most - floor) * np.array(budgets) / (world.horizon / 3)
    log = world.log(sized(world.episodes, 24), 1000 + seed)
    return Case(
        log, world.settings | {"budgets": budgets}, budgets, measure, best, floor, tiny=LOGS
    )


# The dearest come first, so that two processes end together.
TASKS = {
    "continuous": Task(continuous),
    "beside_rule": Task(partial(operation, Heating, _rule_of(Heating), RULE | MPPO)),
    "battery": Task(partial(operation, Battery, {}, MPPO)),
    "capped": Task(partial(operation, Heating, {"max_steps": 160_000}, MBPPO)),
    "rule": Task(partial(operation, Battery, _rule_of(Battery) | {"learner": "rule"}, RULE)),
    "lake": Task(noisy_lake),
    "corridor_logs": Task(corridor_logs),
    "long_log": Task(long_log),
    "reminders": Task(reminders),
    "slot_filling": Task(slot_filling),
    "campaign": Task(campaign, fits=2),
    "two_costs": Task(two_costs, fits=2),
    "limit": Task(limit, fits=2),
    "finite": Task(finite, fits=2),
}
