"""`mppo` on tasks whose best policies are known."""

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import rl
from rl.api.request import run_for
from rl.data.checkpoints import Checkpoints
from rl.deploy.onnx.graph import to_onnx
from rl.learners.mppo.learner import Mppo
from rl.learners.mppo.positions import GRID, Positions
from rl.learners.online.agent import OnlineProblem
from tests.support import same_arrays, toy
from tests.toys import Masked

BRIEF = {"learner": "mppo", "learner.steps": 24_000, "learner.batch_size": 128, "workers": 1}
BRIEF |= {"calibrate.episodes": 3000, "evaluate.episodes": 400, "learner.learning_rate": 0.005}


class Offers(gym.Env):
    """Each of 4 steps offers x, uniform on 0 to 1. Taking a share a earns a * x, and costs a.

    The best policy takes all above a threshold, and earns b - b² / 8 at a budget of b.
    """

    observation_space = Box(0, 1, (1,))

    def __init__(self, kind="discrete"):
        mixed = Dict(by=Discrete(3), units=Box(0, 50, (1,), np.int64))
        self.kind = kind
        self.action_space = {"discrete": Discrete(2), "box": Box(0, 1, (1,)), "mixed": mixed}[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.offer(), {}

    def offer(self):
        self.x = self.np_random.random(1, np.float32)
        return self.x

    def step(self, action):
        assert self.action_space.contains(action)
        share = action["units"][0] / 50 if self.kind == "mixed" else float(np.sum(action))
        reward = share * self.x[0] - 0.2 * (self.kind == "mixed" and action["by"] != 1)
        info = {
            "cost": share,
            "large": share * (self.x[0] > 0.5),
            "small": share * (self.x[0] <= 0.5),
        }
        return self.offer(), float(reward), False, False, info


def fitted(kind="discrete", **more):
    given = {key.replace("__", "."): value for key, value in more.items()}
    return rl.fit(Offers, BRIEF | {"env.horizon": 4, "env.kwargs.kind": kind} | given)


def from_onnx(policy, x, budget, **more):
    session, n = onnxruntime.InferenceSession(to_onnx(policy)), len(x)
    given = {"observation": x, "budget": np.full(n, budget), "step": np.zeros(n, np.int64)}
    given |= {"knob": np.zeros(n), "draws": np.zeros((n, 2))} | more
    return dict(
        zip([each.name for each in session.get_outputs()], session.run(None, given), strict=True)
    )


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "least"), [("discrete", 0.94), ("box", 0.88), ("mixed", 0.88)])
def test_it_comes_near_the_best_frontier_and_onnx_agrees(kind, least, tmp_path):
    result = fitted(kind, budgets=[1, 2], evaluate__episodes=2500)
    rows = result.frontier
    assert (rows.cost < rows.budget + 0.15).all()
    assert (rows.cost > 0.8 * rows.budget).all()
    assert (rows.reward > least * (rows.cost - rows.cost**2 / 8)).all()  # at random it is 0.57

    result.save(tmp_path / "out")
    policy = rl.load_policy(tmp_path / "out" / rows.policy[0])
    x = np.linspace(0, 1, 50, dtype=np.float32)[:, None]
    budget = policy.certificate.corners[1].cost_bound[0]
    actor = policy.start(np.full(50, budget))
    own, graph = actor.act(x), from_onnx(policy, x, budget)
    for name, values in own.items() if kind == "mixed" else [("", own)]:
        assert graph[f"action.{name}".rstrip(".")] == pytest.approx(values, abs=1e-4)
    predicted = np.mean([each["cost_to_come"] for each in actor.explain()])
    assert predicted == pytest.approx(budget, abs=0.4)


@pytest.mark.slow
def test_two_costs_each_get_their_own_multiplier():
    budgets = [{"large": 0.3, "small": 1.5}, {"large": 1.5, "small": 0.3}]
    rows = fitted(env__costs=["large", "small"], budgets=budgets).frontier
    assert (rows["cost.large"] < rows["budget.large"] + 0.1).all()
    assert (rows["cost.small"] < rows["budget.small"] + 0.1).all()
    assert rows["cost.small"][0] > 0.6
    assert rows["cost.large"][1] > 1.1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["discrete", "box"])
def test_under_a_limit_it_spends_up_to_it_and_least_beyond(kind):
    result = fitted(kind, risk__limit=2, budgets=[0.05])
    (row,) = result.frontier.itertuples()
    assert row.cost < 0.08
    assert row.reward > 1.05  # the best is 1.39, and the first two offers give 1
    actor, x = result.policy.start(1), np.ones(1, np.float32)
    actor.act(x)
    assert np.sum(actor.act(x, cost=3)) < 0.1
    assert from_onnx(result.policy, x[None], 1.0, cost_so_far=np.full(1, 3.0))["action"].sum() < 0.1


@pytest.mark.slow
def test_it_takes_the_best_action_that_a_mask_allows():
    settings = BRIEF | {"env.horizon": 3, "learner.steps": 6000, "env.cost": "none"}
    rows = rl.fit(lambda: Masked("observation"), settings).frontier
    assert rows.reward.max() == pytest.approx(3 * (2 - 1 / 3), abs=0.15)


@pytest.mark.slow
def test_it_goes_on_from_its_state_as_if_never_stopped():
    learner, env = Mppo(steps=3000), toy("Gamble", {"steps": 5}, horizon=5)
    whole, first, second = (
        learner.agent(OnlineProblem(env, 0, checkpoints=Checkpoints())) for _ in range(3)
    )
    whole.train_until(3000)
    first.train_until(1400)
    second.load_training_state(first.training_state())
    second.load_parameters(first.parameters())
    second.train_until(3000)
    assert same_arrays(second.family().arrays(), whole.family().arrays())
    assert same_arrays(second.batch().columns(), whole.batch().columns())
    assert second.played() == whole.played() == (600, 3000)


@pytest.mark.parametrize(("budgets", "middle"), [([], 0.3), ([(0.5,), (2.0,)], np.log(99) / 2)])
def test_positions_move_to_where_the_cost_responds_or_meets_the_budgets(budgets, middle):
    positions, rng = Positions.first(1, Mppo.tuning), np.random.default_rng(0)
    for _ in range(100):
        played = positions.drawn(30, rng)
        positions.note(played, 100 / (1 + np.exp(2 * played)), np.ones(30))
        positions.adapt(0.01, budgets)
    assert GRID[positions.density.argmax()] == pytest.approx(middle, abs=0.7)


class Flat(Offers):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, -1.0, *rest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "settings", "chosen"),
    [
        (Offers, {}, "Mbppo"),
        (Offers, {"learner.steps": 1000}, "Mppo"),
        (Offers, {"env.horizon": 20}, "Auto"),
        (Offers, {"collect.episodes": 100}, "Auto"),
        (Offers, {"max_steps": 200_000}, "Mbppo"),
        (Offers, {"max_steps": 19_000}, "Auto"),
        (Flat, {}, "Auto"),
        ("FrozenLake-v1", {"env.cost": "none"}, "Auto"),
        (Offers, {"env.kwargs.kind": "box"}, "Msac"),
        (Offers, {"env.kwargs.kind": "box", "risk.limit": 3}, "Mppo"),
        (Offers, {"env.kwargs.kind": "mixed", "env.horizon": 2}, "Mppo"),
    ],
)
def test_auto_chooses_it_for_long_varied_episodes_and_for_what_only_it_takes(
    source, settings, chosen, tmp_path
):
    run, _ = run_for(source, {"env.horizon": 100} | settings, tmp_path)
    assert type(run.choices["learner"]).__name__ == chosen
