"""A learner that is one Python file and one YAML file in the user's folder."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import rl
from rl.planning.planner import plan_jobs
from rl.stages.entry import run_here
from tests.api.test_fit import coupons
from tests.pipeline.test_commands import call
from tests.pipeline.test_results import Page
from tests.support import TOYS

pytestmark = pytest.mark.slow

PLAY = """
import numpy as np, rl
policy = rl.load_policy("results/default/policies/coins/seed0")
actor = policy.restore(policy.start(np.full(20_000, 0.3), seed=0).save())
print(actor.act(np.zeros((20_000, 1))).mean(), actor.explain()[0]["certified"])
"""


@pytest.fixture(autouse=True)
def their_files(folder):
    shutil.copytree(Path(__file__).parent / "outside", folder, dirs_exist_ok=True)


def test_it_is_calibrated_saved_loaded_and_reported():
    few = "collect.episodes=50", "collect.exploration=random", "autoencoder.updates=5"
    settings = "learner=coins", "learner.coins=5", "env.max_cost=1", "calibrate.episodes=3000", *few
    # Only the later jobs must find the user's learner from a process of their own.
    run_here(plan_jobs(["env=gym", f"env.id={TOYS}:Gamble", *settings]), "fit_autoencoder")
    command = sys.executable, "-m", "rl.cli", "fit", f"{TOYS}:Gamble", "budgets=[0.3]"
    assert "Running 5 jobs" in call(*command, *settings)
    (row,) = pd.read_csv("results/default/frontier.csv").itertuples()
    assert (row.learner, row.certified, row.reward) == (
        "coins",
        "exact",
        pytest.approx(0.3, abs=0.05),
    )
    assert "knob = 1" in Page(Path("results/default")).text

    spent, certified = subprocess.check_output(
        [sys.executable, "-c", f"import coins{PLAY}"]
    ).split()
    assert (float(spent), certified) == (pytest.approx(0.29, abs=0.02), b"exact")
    assert "import that learner's file first" in call(sys.executable, "-c", PLAY, succeeds=False)


def test_it_is_calibrated_from_logs_too():
    settings = {"experiment": "smoke", "learner": "coins", "budgets": [2]}
    (row,) = rl.fit(coupons(2000), settings).frontier.itertuples()
    assert (row.reward, 5 * row.cost) == pytest.approx((5, 5), abs=0.6)


def test_a_class_needs_no_config_file():
    shutil.rmtree("conf")
    settings = {"experiment": "smoke", "learner": "coins.py:Coins", "learner.coins": 4}
    assert len(rl.fit(coupons(500), settings).policy.family.knobs) == 4
