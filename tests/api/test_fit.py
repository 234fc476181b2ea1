"""`rl.fit` and `rl.evaluate`, and the commands of the same names."""

import logging
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import rl
from rl.cli import main
from rl.planning.config.sources import env_settings
from tests import toys
from tests.support import TOYS, run_pipeline

pytestmark = pytest.mark.usefixtures("folder")

SMALL = {"experiment": "smoke", "collect.exploration": "random", "render.episodes": 0}
GAMBLE = f"{TOYS}:Gamble"


def coupons(rows=900, seed=0):
    """A coupon costs 1, and earns 10 from the keen half."""
    rng = np.random.default_rng(seed)
    keen, given = rng.random(rows).round(2), rng.random(rows) < 0.5
    return pd.DataFrame(
        {
            "episode": range(rows),
            "keen": keen,
            "site": rng.choice(["north", "south"], rows),
            "action": np.where(given, "coupon", "nothing"),
            "reward": given * 10.0 * (keen > 0.5),
            "cost": given * 1,
        }
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("slot_filling", {"collect.exploration": "risk_sensitive", "seed": 3, "gamma": 0.9}),
        ("corridors", {"learner": "bftq", "features": "latent", "budgets": [0.2, 0.7]}),
        (GAMBLE, {"learner": "dqn", "learner.steps": 300, "learner.multipliers": [0, 2]}),
        (GAMBLE, {"variants.grid.kwargs.reward": [-1, 2], "env.horizon": 1, "budgets": [0.5]}),
        ("coupons.csv", {}),
    ],
    ids=["explored", "latent", "online", "transfer", "logs"],
)
def test_python_gives_the_numbers_of_the_command_line_and_writes_nothing(source, settings, folder):
    coupons().to_csv("coupons.csv", index=False)
    result = rl.fit(pd.read_csv(source) if "csv" in source else source, SMALL | settings)
    assert [path.name for path in folder.iterdir()] == ["coupons.csv"]

    typed = (
        env_settings(source, ["corridors", "slot_filling"]) | {"learner": "auto"} | SMALL | settings
    )
    results, expected = run_pipeline(*(f"{key}={value}" for key, value in typed.items()))
    saved = result.save("mine")
    for frontier in result.frontier, pd.read_csv(saved / "frontier.csv"):
        assert list(frontier) == list(expected)
        compared = expected.columns.drop(["unfamiliar_share", "task"])
        pd.testing.assert_frame_equal(frontier[compared], expected[compared], rtol=1e-12)

    def files(root):
        found = (path for path in root.rglob("[!.]*") if path.is_file())
        return {path.relative_to(root): path.read_bytes() for path in found}

    ours, theirs = files(saved), files(results)
    assert ours.keys() == theirs.keys()
    assert [p for p in ours if p.suffix == ".safetensors" and ours[p] != theirs[p]] == []


@pytest.mark.slow
def test_a_function_with_a_cost_of_its_own_keeps_gymnasium_s_time_limit():
    def in_a_hole(observation, action, after, info):
        return float(after in (5, 7, 11, 12))

    def lake():
        return gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=8)

    effort = {"collect.episodes": 3000, "learner.updates": 1500, "learner.heads": 3}
    result = rl.fit(lake, SMALL | effort | {"env.cost": in_a_hole, "budgets": np.array([0.1])})
    assert result.policy.family.task.horizon == 8
    assert result.frontier[["reward", "cost"]].to_numpy().tolist() == [[1, 0]]
    random, *constants = result.baselines.itertuples()
    assert [(each.reward, each.cost) for each in constants] == [(0, 0), (0, 1), (0, 0), (0, 0)]
    assert (random.baseline, random.cost > 0.5) == ("random actions", True)


@pytest.mark.slow
def test_a_script_s_own_class_runs_in_worker_processes_without_a_main_guard():
    Path("script.py").write_text(f"""
import os, sys
import rl
from rl.rollouts import executors
sys.path.append({str(TOYS.parent)!r})
from toys import Gamble
print("began")

class Mine(Gamble):
    def __init__(self, prize):
        super().__init__(reward=prize["size"][0])

    def close(self):
        pass

    def step(self, action):
        open(f"pid{{os.getpid()}}", "a").close()
        return super().step(action)

executors.SECONDS_BEFORE_WORKERS = 0
settings = {SMALL!r} | {{"env.kwargs.prize": {{"size": (7,)}}, "budgets": [2]}}
settings |= {{"collect.rounds": 1, "learner.heads": 3, "calibrate.episodes": 200}}
print(rl.fit(Mine, settings | {{"workers": 2}}).frontier.reward[0])
""")
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout.split() == ["began", "7.0"], done.stderr
    assert "[calibrate] done in" in done.stderr
    assert len(list(Path().glob("pid*"))) > 1


@pytest.mark.slow
@pytest.mark.pictures
def test_a_result_shows_itself_with_users_text_as_text(capsys):
    logger = logging.getLogger("rl")
    logger.setLevel(logging.WARNING)
    try:
        result = rl.fit(toys.Gamble(), SMALL | {"trial": "<b>x</b>", "budgets": [0.5]})
    finally:
        logger.setLevel(logging.NOTSET)
    assert capsys.readouterr().err == ""
    page = result._repr_html_()
    assert ("&lt;b&gt;x" in page, "<b>x" in page, "<img" in page) == (True, False, True)
    assert all(words in repr(result) for words in ("<b>x</b>", "certified", "over random and"))


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("corridors", {"colect.episodes": 5}, "Did you mean collect.episodes"),
        ("corridors", {"seed": [0, 1]}, r"seed=\[0, 1\] is not allowed"),
        ("corridors", {"env": "cue"}, "follows from the source"),
        ("corridors", ["seed=1"], "must be a dict"),
        ("pendulum", {"learner": "mftq"}, "mftq does not take continuous actions"),
        ("FrozenLake-v9", {}, "Did you mean FrozenLake-v1"),
        ("FrozenLake-v1", {}, "reports no cost"),
        (np.zeros(3), {}, "The source is a ndarray"),
        (coupons().drop(columns="cost"), {}, "The DataFrame has no column 'cost'"),
        (coupons().assign(reward=[1] * 899 + [None]), {}, "row 899, column 'reward'"),
        (coupons()[:0], {}, "has no rows"),
    ],
)
def test_bad_input_raises_the_command_line_s_error(source, settings, message):
    with pytest.raises(ValueError, match=message):
        rl.fit(source, settings)


@pytest.mark.slow
def test_evaluate_repeats_fit_s_frontier_and_sees_a_changed_simulator(capsys):
    settings = SMALL | {"budgets": [0.5, 3], "env.kwargs.steps": 2, "gamma": 0.5}
    result = rl.fit(toys.Gamble, settings)
    del settings["gamma"]
    numbers = ["budget", "reward", "cost", "cost_high", "certified", "gamma"]
    again = rl.evaluate(result.policy, toys.Gamble, settings)
    pd.testing.assert_frame_equal(again[numbers], result.frontier[numbers])

    policy = str(result.save("mine") / result.frontier.policy[0])
    costlier = "env.kwargs={steps:2,cost:5}", "budgets=[3]", "evaluate.episodes=10"
    assert main(["evaluate", policy, GAMBLE, *costlier, "--out", "new.csv"]) == 0
    assert "budget not met" in capsys.readouterr().out
    assert pd.read_csv("new.csv")[["reward", "cost"]].to_numpy().tolist() == [[1.5, 10]]
    assert main(["evaluate", policy, "corridors"]) == 2
    assert main(["export", "mine", "data.csv"]) == 2
    assert "keeps no data" in capsys.readouterr().err


@pytest.mark.slow
def test_a_policy_from_a_table_is_judged_on_new_logs_and_in_a_simulator():
    class Shop(gym.Env):
        observation_space = gym.spaces.Dict(
            keen=gym.spaces.Box(0, 1, ()), age=gym.spaces.Discrete(2)
        )
        action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.seen = {"keen": self.np_random.random(), "age": 1}
            return self.seen, {}

        def step(self, action):
            return self.seen, action * 10 * (self.seen["keen"] > 0.5), True, False, {"cost": action}

    def table(seed):
        rows = coupons(2000, seed).set_index("episode").drop(columns="site")
        return rows.assign(action=rows.cost, age=np.arange(2000) % 2)

    settings = SMALL | {"budgets": [2], "learner.multipliers": [2], "evaluate.episodes": 2000}
    policy = rl.fit(table(0), settings | {"learner": "mftq"}).policy
    for source in table(1).iloc[:, ::-1], Shop:
        (row,) = rl.evaluate(policy, source, settings).itertuples()
        assert (row.reward, 10 * row.cost) == pytest.approx((5, 5), abs=0.6)
        assert row.evidence == ("simulation" if source is Shop else "estimate")
