"""What format 2 added opens, and behaves as it did when it was stored."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import rl
from rl.cli import main
from rl.data.transitions import read_transitions
from tests.support import ROOT

VERSION_2 = ROOT / "tests" / "fixtures" / "format2"
EXPECTED = json.loads((VERSION_2 / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_policy_acts_as_before(name):
    expected, policy = EXPECTED[name], rl.load_policy(VERSION_2 / name)
    actor = policy.restore(expected["saved_actor"])
    actions = actor.act(expected["observations"], cost=expected["costs"])
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)
    assert [each["certified"] for each in actor.explain()] == expected["certified"]


def test_results_rebuild_and_transitions_keep_each_cost(folder):
    shutil.copytree(VERSION_2 / "results", "copy")
    assert main(["analyze", "copy"]) == 0
    before, after = (
        pd.read_csv(each / "frontier.csv") for each in (VERSION_2 / "results", folder / "copy")
    )
    pd.testing.assert_frame_equal(after[before.columns], before)
    batch = read_transitions(VERSION_2 / "transitions.parquet")
    assert (batch.task.costs, batch.cost.shape) == (("waste", "missed"), (6, 2))
