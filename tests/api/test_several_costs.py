import json

import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import rl
from rl.cli import main
from rl.data.summaries import Reference
from rl.deploy.onnx.graph import to_onnx
from rl.envs.tasks.stock import SHAPE, Stock
from rl.evidence.exact import Solver
from tests.exact import optimum
from tests.support import means, play, run_pipeline

QUICK = {"collect.episodes": 600, "collect.exploration": "random", "calibrate.episodes": 6000}
QUICK |= {"evaluate.episodes": 300, "autoencoder.updates": 20, "render.episodes": 0}
BUDGETS = [{"waste": 2, "missed": 8}, {"waste": 8, "missed": 2}, {"waste": -1, "missed": 20}]
COLUMNS = {"env.episode_key": "none", "env.costs": ["money", "minutes"]}


class Workshop(gym.Env):
    """Action 1 earns 2 for a unit of fuel, and action 2 earns 3 for a fault."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(3)

    def __init__(self, form="keys"):
        self.form = form

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        reward, costs = [0, 2, 3][action], {"fuel": action == 1, "faults": action == 2}
        vector = np.array(list(costs.values()))
        if self.form == "six":
            return 0, reward, vector, True, False, {}
        info = {"keys": costs, "vector": {"cost": vector}, "dict": {"cost": costs}}.get(
            self.form, {}
        )
        return 0, np.append(reward, vector) if self.form == "parts" else reward, True, False, info


def in_the_workshop(form="keys", **more):
    settings = QUICK | {"env.costs": ["fuel", "faults"], "env.horizon": 1, "learner": "table"}
    settings |= {"collect.episodes": 60, "calibrate.episodes": 1500, "evaluate.episodes": 50}
    settings |= {"env.reward_parts": ["reward", "cost", "cost"]} if form == "parts" else {}
    return rl.fit(Workshop, settings | {"env.kwargs.form": form} | more)


@pytest.fixture(scope="module")
def stock():
    more = {"collect.episodes": 3000, "calibrate.episodes": 30_000, "budgets": BUDGETS}
    return rl.fit("stock", QUICK | more | {"learner": "table", "learner.heads": 10})


@pytest.fixture(scope="module")
def calls():
    """A letter costs money and pays where x is high. A call takes time and pays where it is low."""
    rng, n = np.random.default_rng(0), 3000
    x, action = rng.random(n), rng.choice(["none", "letter", "call"], n)
    reward = (action == "letter") * 2 * x + (action == "call") * 2 * (1 - x) + rng.normal(0, 0.1, n)
    costs = {
        "money": 1.0 * (action == "letter"),
        "minutes": (action == "call") * rng.uniform(4, 6, n),
    }
    return pd.DataFrame({"x": x, "action": action, "reward": reward, **costs})


def test_the_stock_tasks_model_is_what_its_simulator_plays():
    solver, batch = Solver(Stock().model()), play(Stock(), 6000)
    exact = solver.value_of(np.array(1 / 12))
    assert batch.totals(batch.signals).mean(axis=0) == pytest.approx(exact, rel=0.03, abs=0.5)
    cost, reward = solver.corners_for([(3.0, 5.0)])
    best = Reference("", tuple(map(tuple, cost)), tuple(reward))
    assert best.at((3.0, 5.0)) == pytest.approx(optimum(solver, (3.0, 5.0)))
    assert means(play(Stock(("missed",)), 6000))[1] == pytest.approx(exact[2], rel=0.03)


@pytest.mark.slow
def test_each_budget_is_kept_near_the_optimum_or_marked_with_the_cost_in_the_way(stock):
    impossible, *rows = stock.frontier.to_dict("records")
    assert (impossible["status"], impossible["certified"]) == ("budget not met", "no")
    assert impossible["in_the_way"] == "waste"
    assert stock.policy.in_the_way(BUDGETS[-1]) == ["waste"]
    for row in rows:
        assert row["certified"] == "exact"
        assert row["reward"] > 0.8 * row["optimum"]
        for name in "waste", "missed":
            assert row[f"cost_low.{name}"] <= row[f"cost.{name}"] <= row[f"cost_high.{name}"]
            assert row[f"cost_low.{name}"] <= row[f"budget.{name}"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["keys", "vector", "dict", "six", "parts"])
def test_however_costs_are_reported_the_mixture_and_its_prices_are_those_by_hand(form):
    policy, budget = in_the_workshop(form).policy, {"faults": 0.2, "fuel": 0.5}
    actions = policy.start(budget | {"fuel": np.full(20_000, 0.5)}, seed=0).act(np.zeros(20_000))
    assert np.bincount(actions) / 20_000 == pytest.approx([0.3, 0.5, 0.2], abs=0.02)
    assert policy.shadow_prices(budget) == pytest.approx({"fuel": 2, "faults": 3}, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["mftq", "ftq"])
def test_networks_learn_it_too(learner):
    more = {"learner": learner, "learner.updates": 200, "learner.heads": 4}
    explained = in_the_workshop(**more).policy.start({"fuel": 0.5, "faults": 0.2}).explain()
    assert explained["expected_reward"] == pytest.approx(1.6, abs=0.05)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            {"learner": "bftq"},
            "not take several costs. Use auto, ftq, mbppo, mftq, mppo, table, uplift",
        ),
        ({"env.costs": list("abcde")}, "the limit is 4"),
        ({"env.costs": ["fuel", "fault"]}, "reports no 'fault'"),
        ({"env.max_cost": 1}, "one number for each cost"),
        ({"budgets": [0.5]}, "one number for each cost"),
        ({"budgets": {"fuel": [1], "fault": [1]}}, "Did you mean faults"),
        ({"risk.limit": 1}, "risk.limit is for one cost"),
    ],
)
def test_settings_that_cannot_work_are_named(settings, words):
    with pytest.raises(ValueError, match=words):
        in_the_workshop(**settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("budget", "words"),
    [
        (3, "names each"),
        ({"waste": 1}, "nothing for missed"),
        ({"waste": 1, "mised": 1}, "Did you mean missed"),
        ({"waste": [1, 2], "missed": [1, 2, 3]}, "as many budgets"),
        ({"waste": np.nan, "missed": 1}, "A budget is a number"),
    ],
)
def test_a_budget_that_is_not_one_for_each_cost_is_refused(stock, budget, words):
    with pytest.raises(ValueError, match=words):
        stock.policy.start(budget)


@pytest.mark.slow
def test_a_saved_policy_explains_restores_and_exports_alike(stock, folder):
    policy = rl.load_policy(stock.save("shop") / stock.frontier.policy[0])
    actor = stock.policy.start(BUDGETS[0], seed=1)
    actor.act([1, 2, 0])
    twin = policy.restore(actor.save())
    assert actor.act([0, 3, 1]) == twin.act([0, 3, 1])
    explained = json.loads(json.dumps(twin.explain()))
    assert explained["expected_cost"]["waste"] <= explained["budget"]["waste"] == 2
    assert explained["shadow_prices"]["waste"] > 0
    twin.set_budget({"waste": 0, "missed": 50})
    twin.act([0, 3, 1])
    assert twin.explain()["cost_to_come"]["waste"] < explained["cost_to_come"]["waste"] + 1e-9

    rng, n = np.random.default_rng(0), 500
    budgets, draws, seen = (
        rng.uniform(-1, 12, (n, 2)),
        rng.random((n, 2)),
        rng.integers(SHAPE, size=(n, 3)),
    )
    inputs = {"budget.waste": budgets[:, 0], "budget.missed": budgets[:, 1], "draws": draws}
    inputs |= {"observation": seen, "step": np.zeros(n, int), "knob": np.zeros(n)}
    _, knob = onnxruntime.InferenceSession(to_onnx(policy)).run(["action", "next_knob"], inputs)
    assert knob.tolist() == policy.certificate.draw(budgets, draws[:, 0]).tolist()
    again = rl.evaluate(policy, "Stock-v0", {"budgets": [[8, 2]], "evaluate.episodes": 60})
    assert again["cost_low.missed"][0] <= 2


@pytest.mark.slow
def test_a_table_goes_to_a_plan_within_both_totals(calls, folder, capsys):
    result = rl.fit(calls, COLUMNS | {"env.max_cost": {"money": 1, "minutes": 6}})
    assert (result.frontier["cost_low.money"] <= result.frontier["budget.money"]).all()
    assert result.verdict.headline == "Choosing for each row pays."
    plan = result.policy.allocate(calls[["x"]], {"money": 600, "minutes": 1500})
    assert plan["expected_cost.money"].sum() == 600
    assert 1490 < plan["expected_cost.minutes"].sum() <= 1500
    assert plan.x[plan.action == "call"].max() < 0.2 < 0.7 < plan.x[plan.action == "letter"].min()
    with pytest.raises(ValueError, match="Raise the total for minutes"):
        result.policy.allocate(calls[["x"]], {"money": 600, "minutes": -1})
    place = result.save("calls") / result.frontier.policy[0]
    calls[["x"]].to_csv("people.csv", index=False)
    assert main(["allocate", str(place), "people.csv", "--total", "money=600,minutes=1500"]) == 0
    assert (pd.read_csv("plan.csv").action == "letter").sum() == 600
    assert len(rl.evaluate(place, calls)) == len(result.frontier)


@pytest.mark.slow
def test_collected_steps_export_as_logs_that_teach_the_same_costs(folder):
    quick = "collect.exploration=random", "learner=table", "learner.heads=4", "render.episodes=0"
    quick += ("collect.episodes=3000",)  # so that the logs can vouch for a table
    results, _ = run_pipeline("env=stock", "budgets={waste:[3,9],missed:6}", *quick)
    assert main(["export", str(results), "steps.csv"]) == 0
    settings = {"env.costs": ["waste", "missed"], "learner": "table", "learner.heads": 4}
    frontier = rl.fit("steps.csv", settings | {"offline": {"refits": 2, "updates": 50}}).frontier
    assert {"budget.waste", "cost_high.missed", "shadow_price.waste"} <= set(frontier)
    assert frontier["cost.waste"].corr(frontier["budget.waste"]) > 0
