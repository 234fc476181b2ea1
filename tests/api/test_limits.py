import gymnasium as gym
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import rl
from rl.data.model import Branches, FiniteModel
from rl.data.risk import Risk
from rl.deploy.onnx.graph import to_onnx
from rl.evidence.exact import Solver
from rl.evidence.limits import limited_frontier
from rl.families.totals import Levels
from rl.planning.planner import plan_jobs

STEPS = 4
QUICK = {"collect.episodes": 300, "collect.exploration": "random", "calibrate.episodes": 3000}
QUICK |= {"evaluate.episodes": 300, "env.horizon": STEPS, "render.episodes": 0}
SMALL = {"learner.updates": 600, "learner.heads": 5, "learner.weight_decay": 0.01}
PRICES = {0: 0, 1: 0.1}


class Pushing(gym.Env):
    """A push earns 1, and costs 1 half of the time."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, action, False, False, {"cost": action * float(self.np_random.random() < 0.5)}


def played(policy, budget, n=20_000, price=None):
    """Each episode's pushes and costs, [steps, episodes]."""
    rng, actor, cost, steps = (
        np.random.default_rng(1),
        policy.start(np.full(n, budget), 0),
        None,
        [],
    )
    for _ in range(STEPS):
        action = actor.act(np.zeros(n, int), cost=cost)
        cost = action * (price or 1.0 * (rng.random(n) < 0.5))
        steps.append((action, cost))
    return np.swapaxes(steps, 0, 1)


@pytest.fixture(scope="module")
def limited():
    return rl.fit(Pushing, QUICK | {"risk.limit": 1, "budgets": [0.02, 0.3, 1]})


def test_the_exact_solver_agrees_with_a_case_worked_by_hand():
    """Pushing until the first cost earns 1 + 1/2 + 1/4 + 1/8, and until the second 3.25."""
    chance, cost = np.full((1, 2, 2), 0.5), np.array([[[0.0, 0], [0, 1]]])
    signals = np.array([[0.0, 1]]), cost.mean(axis=2)[..., None]
    branches = Branches(chance, np.zeros((1, 2, 2), int), cost)
    solver = Solver(FiniteModel(np.ones(1), np.ones((1, 2, 1)), *signals, STEPS, branches))
    risk, reward = limited_frontier(solver, Risk(1))
    assert (*risk[[0, -1]], *reward[[0, -1]]) == pytest.approx((0, 11 / 16, 1.875, 3.25))
    assert limited_frontier(solver, Risk(1), safest=False)[1][-1] == 4


@pytest.mark.slow
def test_the_chance_of_passing_is_kept_and_past_the_limit_it_plays_safe(limited):
    for budget, best in (0.02, 1.875), (0.3, 2.475), (1, 3.25):
        pushes, costs = played(limited.policy, budget)
        assert (costs.sum(axis=0) > 1).mean() <= budget + 0.005
        assert pushes.sum(axis=0).mean() > 0.95 * best
        assert not pushes[costs.cumsum(axis=0) - costs > 1].any()
    frontier = limited.frontier
    assert frontier.cost.tolist() == frontier.over_budget_share.tolist()
    assert frontier.total_cost.iloc[-1] == pytest.approx(3.25 / 2, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["mftq", "bftq"])
def test_networks_keep_a_mean_excess(learner):
    settings = QUICK | SMALL | {"learner": learner, "risk": {"limit": 1.5, "measure": "excess"}}
    pushes, costs = played(rl.fit(Pushing, settings).policy, 0.15)
    assert (costs.sum(axis=0) - 1.5).clip(0).mean() <= 0.15
    assert pushes.sum(axis=0).mean() > 2.2


@pytest.mark.slow
def test_the_actor_must_be_told_each_cost_and_remembers_them(limited, folder):
    policy = rl.load_policy(limited.save("limit") / limited.frontier.policy[0])
    actor = policy.start(0.02, seed=0)
    with pytest.raises(ValueError, match="episode's first"):
        actor.act(0, cost=1)
    assert actor.act(0) == 1
    for cost, words in (None, "cost=last_cost"), (-1, "at least 0"), ("much", "at least 0"):
        with pytest.raises(ValueError, match=words):
            actor.act(0, cost=cost)
    assert actor.act(0, cost=1) == 0
    assert policy.restore(actor.save()).act(0, cost=0) == 0
    assert actor.explain()["cost_to_come"] == pytest.approx(0, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("from_logs", [False, True])
def test_with_prices_a_budget_of_0_is_a_cap_however_badly_it_learned(from_logs):
    settings, source = {"env.prices": PRICES, "risk.limit": 0.3, "learner": "mftq"}, Pushing
    settings |= SMALL | {"learner.updates": 1}
    if from_logs:
        episode, step = np.divmod(np.arange(800), STEPS)
        action = np.random.default_rng(0).integers(2, size=800)
        source = pd.DataFrame({"episode": episode, "step": step, "x": 0, "action": action})
        source, settings = source.assign(reward=action), settings | {"offline.refits": 2}
    policy = rl.fit(source, settings | ({"offline.updates": 20} if from_logs else QUICK)).policy
    assert policy.certified(0) == "exact"
    assert (played(policy, 0, 100, price=0.1)[0].sum(axis=0) == 3).all()
    assert (played(policy, 1, 100, price=0.1)[0].sum(axis=0) == 4).all()

    session, total, knob = onnxruntime.InferenceSession(to_onnx(policy)), np.zeros(2), np.zeros(2)
    for step in range(STEPS):
        inputs = {"budget": np.array([0.0, 1]), "cost_so_far": total, "step": np.full(2, step)}
        inputs |= {"knob": knob, "draws": np.zeros((2, 2))}
        seen = (
            {"observation.x": np.zeros(2, "f")} if from_logs else {"observation": np.zeros(2, int)}
        )
        action, knob = session.run(["action", "next_knob"], inputs | seen)
        total = total + 0.1 * action
    assert total == pytest.approx([0.3, 0.4])


@pytest.mark.slow
def test_one_decision_per_row_avoids_the_action_whose_price_passes_the_limit():
    action = np.random.default_rng(0).integers(3, size=600)
    table = pd.DataFrame({"x": 0, "action": action, "reward": action})
    settings = {"env.episode_key": "none", "env.prices": {0: 0, 1: 1, 2: 5}, "risk.limit": 2}
    policy = rl.fit(table, settings).policy
    assert (policy.start(0).act({"x": 0}), policy.start(1).act({"x": 0})) == (1, 2)


def test_totals_are_exact_where_they_are_few_and_otherwise_evenly_spaced():
    assert Levels.of(Risk(0.5), np.array([0.2, 0.3, 9])).totals == pytest.approx(
        [0, 0.2, 0.3, 0.4, 0.5]
    )
    assert np.diff(Levels.of(Risk(8), np.linspace(0, 1, 999)).totals) == pytest.approx(0.25)


def test_a_new_limit_reuses_the_transitions(folder):
    jobs = plan_jobs(["env=stock", "env.costs=[missed]", "learner=auto", "risk.limit=2,5"]).jobs
    stages = [job.stage for job in jobs.values()]
    assert (stages.count("collect"), stages.count("fit")) == (1, 2)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"gamma_c": 0.9}, "gamma_c below 1"),
        ({"learner": "dqn"}, "dqn does not take risk.limit"),
        ({"risk.limit": -1}, "risk.limit=-1"),
        ({"risk.limit": None, "risk.measure": "excess"}, "needs risk.limit"),
        ({"env.prices": {0: -1, 1: 1}}, "no cost may be negative"),
    ],
)
def test_what_a_limit_cannot_go_with_is_named(settings, words):
    with pytest.raises(ValueError, match=words):
        rl.fit(Pushing, QUICK | {"risk.limit": 1} | settings)
