"""Migrations change our own fields in files of earlier formats, and nothing that a user named."""

import json
from pathlib import Path

import numpy as np
import pytest

from rl.data.files import from_json
from rl.data.migrations import current_arrays
from rl.reporting.results import Experiment
from tests.support import VERSION_1

OLD_WORDS = {"kind": "team", "family": 1, "transfer": 2, "max_costs": [3], "chance": 0.5}
OLD_WORDS |= {"reference": 4, "fallback": 5, "settings": 6, "id": "rl.envs.cue.Cue"}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_rule_s_parameters_keep_their_names_and_values(version):
    stored = {"format_version": version, "task": {}, "rule": {"parameters": [OLD_WORDS]}}
    assert from_json(dict, json.dumps(stored), Path()) == stored


def test_an_old_experiment_is_migrated_around_its_environment_s_arguments():
    stored = json.loads((VERSION_1 / "results" / "settings.json").read_text())
    stored["runs"][0]["settings"]["env"]["kwargs"] = OLD_WORDS
    settings = from_json(Experiment, json.dumps(stored), Path()).runs[0].settings
    assert settings["env"]["kwargs"] == OLD_WORDS
    assert settings["learner"]["_target_"] == "rl.learners.fitted.bftq.Bftq"


@pytest.mark.parametrize(("version", "shape"), [(2, (3, 1)), (3, (3,))])
def test_only_an_old_format_s_arrays_are_reshaped(version, shape):
    assert current_arrays({"multipliers": np.ones(3)}, version)["multipliers"].shape == shape
