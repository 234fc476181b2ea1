"""`auto`: pooled learners, the verdict on what they learned, and the steps that it took."""

from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import rl
from benchmarks.onnx_agreement import disagreements
from rl.cli import main
from rl.commands.summary import summary_text
from rl.deploy.storage import load_family, save_family
from rl.envs.gym import Gym
from rl.envs.tasks.corridors import Corridors
from rl.envs.tasks.finite import RandomFinite
from rl.envs.user_code import InMemory
from rl.families.base import Situation
from rl.families.pool import PooledFamily, keeping
from rl.learners.auto import Auto
from rl.learners.fitted.mftq import Mftq
from rl.learners.goal import Goal
from rl.learners.source import Source
from tests.deploy.test_deploy import with_dial
from tests.pipeline.test_results import Page
from tests.support import TOYS, VERSION_1, play, toy

pytestmark = pytest.mark.usefixtures("folder")

SMALL = {"experiment": "smoke", "render.episodes": 0, "learner.heads": 3}
CRIPPLED = {"learner.updates": 10, "learner.learning_rate": 1e-7, "learner.weight_decay": 0.1}


def in_a_hole(observation, action, after, info):
    return float(after in (5, 7, 11, 12))


def on_the_lake(**more):
    settings = {"env.cost": in_a_hole, "env.max_cost": 1, "env.horizon": 8, "budgets": [0.1]}
    settings |= {"env.kwargs.is_slippery": False, "collect.episodes": 900, "collect.rounds": 6}
    return rl.fit("FrozenLake-v1", SMALL | settings | CRIPPLED | more)


@pytest.mark.slow
def test_a_table_wins_where_the_network_fails_and_only_the_winner_is_stored():
    result = on_the_lake(**{"learner.always_mftq": True})
    assert result.frontier[["reward", "cost", "winner"]].to_numpy().tolist() == [[1, 0, "table"]]
    assert result.policy.family.kind == "table"
    assert repr(result).startswith("The policy beats random and constant actions.")


@pytest.mark.slow
def test_a_failure_is_named_first_in_python_in_the_terminal_and_in_the_report():
    result = on_the_lake(learner="mftq")
    assert result.frontier.reward.tolist() == [0]
    folder = result.save("out")
    page = Page(folder).text
    for text in repr(result), summary_text(folder), page.partition("worth having")[2]:
        assert "Learning has failed. The policy earns at most 0" in text
        assert "Try learner=auto" in text
    assert repr(result).startswith("Learning has failed.")
    assert page.index("Learning has failed.") < page.index("What does")


def test_predictions_that_nothing_could_reach_are_a_failure(monkeypatch):
    honest = Mftq.fit_batch

    def boastful(self, problem):
        found = honest(self, problem)
        (q,) = found.family.q_functions
        q = replace(q, baseline=q.baseline + np.float32([70, 0]), limits=q.limits * 100)
        return found._replace(family=replace(found.family, q_functions=(q,)))

    settings = SMALL | {"learner": "mftq", "env.horizon": 1}
    assert repr(rl.fit(f"{TOYS}:Gamble", settings)).startswith("No gain is shown")
    monkeypatch.setattr(Mftq, "fit_batch", boastful)
    assert "though no episode has earned more than 1." in repr(rl.fit(f"{TOYS}:Gamble", settings))


class Clockwork(gym.Env):
    """Action 1 pays 5 at the last of four steps if it was always taken, and the state is hidden."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.taken = []
        return 0, {}

    def step(self, action):
        self.taken.append(action)
        return 0, 5.0 * (self.taken == [1] * 4) + (1 - action), len(self.taken) == 4, False, {}


@pytest.mark.slow
def test_it_is_never_worse_than_a_constant_action():
    settings = SMALL | {"env.cost": "none", "collect.exploration": "random"}
    assert rl.fit(Clockwork, settings | {"learner": "table"}).frontier.reward.tolist() == [4]
    frontier = rl.fit(Clockwork, settings).frontier
    assert frontier[["reward", "winner"]].to_numpy().tolist() == [[5, "constant"]]


@pytest.mark.slow
@pytest.mark.parametrize("env", [Corridors(), RandomFinite(102)], ids=["cells", "states"])
def test_a_pool_plays_as_its_members_do_after_loading_and_in_onnx(env, folder):
    learner = Auto(updates=100, iterations=3, heads=3, weight_decay=0.1, always_mftq=True)
    batch = play(env, 300)
    save_family(folder, learner.fit(Source(transitions=batch), Goal()).family)
    pool, rows = load_family(folder), batch.take(batch.step == 1)
    assert list(pool.members) == ["table", "mftq", "constant"]

    def actions(family, knob):
        memory, rng = family.blank_memory(len(rows)), np.random.default_rng(0)
        knobs = np.broadcast_to(knob, len(rows))
        return family.act(Situation(rows.observation, 1, rows.allowed, memory), knobs, rng)[0]

    alone = [actions(member, k) for member in pool.members.values() for k in member.knobs]
    mixed = np.arange(len(rows)) % len(alone)
    assert (actions(pool, mixed) == np.array(alone)[mixed, np.arange(len(rows))]).all()
    kept, number = keeping(pool, [1, len(alone) - 1])
    assert list(kept.members) == ["table", "constant"]
    assert all((actions(kept, new) == alone[old]).all() for old, new in number.items())

    reordered = PooledFamily(pool.task, {k: pool.members[k] for k in ("table", "constant", "mftq")})
    for family in reordered, pool.members["constant"]:
        assert disagreements(env, with_dial(family), np.linspace(0, 1, 200))[0] == 0


@pytest.mark.slow
def test_from_logs_a_table_is_pooled_and_the_figures_agree():
    batch = play(RandomFinite(102), 400)
    columns = {key: getattr(batch, key) for key in ("episode", "action", "reward")}
    columns["cost"] = batch.cost[:, 0]
    logs = pd.DataFrame(columns | {"state": [f"s{x:.0f}" for x in batch.observation[:, 0]]})
    result = rl.fit(logs, SMALL | CRIPPLED)
    row = result.frontier.iloc[5]
    assert "table" in row.winner
    explained = result.policy.start(row.budget).explain()
    assert explained["expected_reward"] == pytest.approx(row.reward)
    assert result.simulator_steps == {}


class Counted(gym.Wrapper):
    steps = 0

    def __init__(self):
        super().__init__(gym.make("FrozenLake-v1", max_episode_steps=12))

    def step(self, action):
        Counted.steps += 1
        return super().step(action)


@pytest.mark.slow
@pytest.mark.every_trial
@pytest.mark.parametrize("more", [{}, {"learner": "q_table", "learner.steps": 500}])
def test_steps_are_counted_and_one_setting_caps_them_all(more):
    Counted.steps = 0
    settings = {"env.cost": in_a_hole, "env.max_cost": 1, "workers": 1, "max_steps": 12_000}
    result = rl.fit(Counted, settings | (more or {"learner.updates": 100, "learner.heads": 3}))
    counted = sum(result.simulator_steps.values())
    assert 5000 < counted <= Counted.steps <= 12_000
    assert Counted.steps - counted < 1500  # the checks that open each stage
    assert f"It took {counted:,} simulator steps" in repr(result)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("max_steps=100", "Raise it to"),
        ("max_steps=9000 learner=dqn learner.steps=9000", "Training may take"),
        ("max_steps=0", "max_steps=0 is not allowed"),
    ],
)
def test_a_cap_that_cannot_be_kept_is_refused_before_any_work(more, message, capsys):
    assert main(["fit", "corridors", *more.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("results").exists()


def test_a_stored_pool_opens_and_acts():
    policy = rl.load_policy(VERSION_1 / "pool")
    expected = pd.read_csv(VERSION_1 / "pool" / "actions.csv")
    assert policy.start(expected.budget, 0).act(expected.state).tolist() == expected.action.tolist()


@pytest.mark.parametrize(
    ("env", "enough"),
    [
        (RandomFinite(102), True),
        (Corridors(), False),
        (Gym(InMemory.of(Clockwork), horizon=4, cost="none"), False),
        (toy("Masked", {"where": "info"}, horizon=2), False),
    ],
    ids=["counts", "no repeats", "hidden state", "random masks"],
)
def test_the_network_is_dropped_only_where_counts_hold_all_that_it_could_learn(env, enough):
    names = [each.name for each in Auto().learners(Source(transitions=play(env, 1000)), Goal())]
    assert names == ["table", *["mftq"] * (not enough), "constant"]
