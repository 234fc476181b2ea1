"""What formats 2 to 4 added opens, and behaves as it did when it was stored."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import rl
from rl.cli import main
from rl.data.transitions import read_transitions
from rl.errors import InputError
from rl.learners.goal import Goal
from rl.learners.mppo.learner import Mppo
from rl.learners.online.agent import OnlineProblem
from tests.offers import blind, threshold
from tests.support import ROOT, same_arrays

FIXTURES = ROOT / "tests" / "fixtures"
VERSION_2 = FIXTURES / "format2"
VERSION_3 = FIXTURES / "format3"
VERSION_4 = FIXTURES / "format4"
LIMITED_MPPO = VERSION_3 / "limited_mppo"
EXPECTED = {
    f"{version.name}/{name}": expected
    for version in (VERSION_2, VERSION_3, VERSION_4)
    for name, expected in json.loads((version / "expected.json").read_text()).items()
}
EXPECTED["format3/limited_mppo"] = json.loads((LIMITED_MPPO / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_policy_acts_as_before(name):
    expected, policy = EXPECTED[name], rl.load_policy(FIXTURES / name)
    actor = policy.restore(expected["saved_actor"])
    actions = actor.act(expected["observations"], cost=expected["costs"])
    assert actions.ravel().tolist() == pytest.approx(
        np.ravel(expected["actions"]).tolist(), abs=1e-5
    )
    assert [each["certified"] for each in actor.explain()] == expected["certified"]


def test_a_run_of_mppo_under_a_limit_trains_on():
    learner = Mppo(steps=100, hidden=(4,), start_from=str(LIMITED_MPPO))
    within = rl.load_policy(LIMITED_MPPO).family.within
    start = learner.starting_point()
    learner.check(within.task, Goal())
    problem = OnlineProblem(None, 0, start=start.parameters)
    vars(problem)["runner"] = SimpleNamespace(task=start.task)
    resumed = learner.agent(problem).family()
    assert same_arrays(resumed.actor.weights, within.actor.weights)
    assert same_arrays(resumed.critic.weights, within.critic.weights)
    assert resumed.baseline == pytest.approx(within.baseline)


@pytest.mark.slow
def test_results_rebuild_and_transitions_keep_each_cost(folder):
    shutil.copytree(VERSION_2 / "results", "copy")
    assert main(["analyze", "copy"]) == 0
    before, after = (
        pd.read_csv(each / "frontier.csv") for each in (VERSION_2 / "results", folder / "copy")
    )
    assert before.pop("raw_cost").isna().all()  # each cost now has a column of its own
    pd.testing.assert_frame_equal(after[before.columns], before)
    batch = read_transitions(VERSION_2 / "transitions.parquet")
    assert (batch.task.costs, batch.cost.shape) == (("waste", "missed"), (6, 2))


def test_results_and_transitions_of_format_3_open(folder):
    shutil.copytree(VERSION_3 / "results", "copy")
    assert main(["analyze", "copy"]) == 0
    for name in "frontier.csv", "baselines.csv":
        before, after = (
            pd.read_csv(each / name) for each in (VERSION_3 / "results", folder / "copy")
        )
        pd.testing.assert_frame_equal(after[before.columns], before)
    assert read_transitions(VERSION_3 / "transitions.parquet").cost.shape == (6, 1)


def test_a_stored_rule_is_known_again_and_acts_as_before():
    policy = rl.load_policy(VERSION_3 / "rule", rule=threshold)
    offers = [{"worth": np.array(worth), "noise": np.zeros(2)} for worth in (0.4, 0.6)]
    assert policy.start([4, 4], 0).act(offers).tolist() == [5, 6]
    with pytest.raises(InputError, match="rule"):
        rl.load_policy(VERSION_3 / "rule", rule=blind)


@pytest.mark.slow
def test_a_saved_run_of_format_3_trains_on_from_its_weights():
    settings = {"learner": "mppo", "learner.start_from": str(LIMITED_MPPO), "risk.limit": 0.5}
    settings |= {"learner.hidden": [4], "learner.heads": 3, "learner.learning_rate": 1e-9}
    settings |= {"learner.steps": 200, "learner.round_steps": 100, "learner.evaluations": 1}
    settings |= {"calibrate.episodes": 30, "evaluate.episodes": 2, "budgets": [0.5], "workers": 1}
    resumed = rl.fit("rl.envs:Corridors-v0", settings).policy.family.within.actor
    stored = rl.load_policy(LIMITED_MPPO).family.within.actor
    for name, weights in stored.weights.items():
        assert resumed.weights[name] == pytest.approx(weights, abs=1e-5)


@pytest.mark.slow
def test_results_of_format_4_open(folder):
    shutil.copytree(VERSION_4 / "results", "copy")
    assert main(["analyze", "copy"]) == 0
    for name in "frontier.csv", "baselines.csv":
        before = pd.read_csv(VERSION_4 / "results" / name)
        after = pd.read_csv(folder / "copy" / name)
        pd.testing.assert_frame_equal(after[before.columns], before)
