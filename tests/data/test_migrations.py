"""Migrations change our own fields in files of earlier formats, and nothing that a user named."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from rl.data.files import from_json
from rl.data.migrations import FORMAT_VERSION, STEPS, current_arrays, current_name, migrate
from rl.deploy.storage import load_family, save_family
from rl.errors import InputError
from rl.families.constant import ConstantFamily
from rl.families.pool import PooledFamily
from rl.planning.config.validation import class_of
from rl.reporting.results import Experiment
from tests.support import VERSION_1

VERSION_3 = VERSION_1.with_name("format3")
OLD_WORDS = {"kind": "team", "family": 1, "transfer": 2, "max_costs": [3], "chance": 0.5}
OLD_WORDS |= {"reference": 4, "fallback": 5, "settings": 6, "id": "rl.envs.cue.Cue"}


def migrated_settings(version, **sections):
    """The settings of a run that was stored with these sections."""
    folder = VERSION_1 if version == 1 else VERSION_3
    stored = json.loads((folder / "results" / "settings.json").read_text())
    stored["format_version"] = version
    stored["runs"][0]["settings"] |= sections
    return from_json(Experiment, json.dumps(stored), Path()).runs[0].settings


def test_every_format_has_its_steps():
    assert list(STEPS) == list(range(2, FORMAT_VERSION + 1))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_rule_s_parameters_keep_their_names_and_values(version):
    stored = {"kind": "rule", "task": {}, "rule": {"parameters": [OLD_WORDS]}} | {"max_costs": [3]}
    fields = json.loads(json.dumps(stored))
    migrate(fields, "family", version)
    assert fields == stored


def test_a_record_that_names_no_sort_is_read_as_it_is():
    stored = OLD_WORDS | {"format_version": 1, "task": {"max_costs": [3]}}
    assert from_json(dict, json.dumps(stored), Path()) == stored


@pytest.mark.parametrize(("version", "kind"), [(1, "controllers"), (2, "team")])
def test_a_kind_that_we_gave_up_is_the_user_s_in_later_formats(version, kind):
    fields = {"kind": "team", "task": {}}
    migrate(fields, "family", version)
    assert fields["kind"] == kind


def test_an_old_experiment_is_migrated_around_its_environment_s_arguments():
    env = {"_target_": "rl.envs.gym.Gym", "id": "rl.envs.cue:CueEnv", "kwargs": OLD_WORDS}
    settings = migrated_settings(1, env=env)
    assert settings["env"] == env | {"id": "rl.envs.tasks.cue:CueEnv"}
    assert settings["learner"]["_target_"] == "rl.learners.fitted.bftq.Bftq"


def test_a_user_s_file_and_a_user_s_id_keep_their_names():
    env = {"_target_": "rl.envs.gym.Gym", "id": "rl.envs.cue.py:Mine"}
    for id in 7, "rl.learners.dqn.Dqn":
        learner = {"_target_": "mine.py:Learner", "id": id}
        settings = migrated_settings(1, env=env, learner=learner)
        assert (settings["env"], settings["learner"]) == (env, learner)


@pytest.mark.parametrize(
    ("version", "stored", "current"),
    [
        (1, "rl.learners.dqn.Dqn", "rl.lab.agents.dqn.Dqn"),
        (3, "rl.learners.online.dqn.Dqn", "rl.lab.agents.dqn.Dqn"),
        (3, "rl.learners.dqn.Dqn", "rl.learners.dqn.Dqn"),
        (4, "rl.learners.online.dqn.Dqn", "rl.learners.online.dqn.Dqn"),
    ],
)
def test_a_name_takes_only_the_steps_after_its_format(version, stored, current):
    assert migrated_settings(version, learner={"_target_": stored})["learner"] == {
        "_target_": current
    }


def test_every_class_that_format_3_named_still_resolves():
    for target in (VERSION_3 / "targets.txt").read_text().split():
        found = class_of({"_target_": current_name(target, 3)}, "")
        name = target.split(".")[-1]
        assert found.__name__ == {"RuleLearner": "IncumbentAlone"}.get(name, name)


@pytest.mark.parametrize(("version", "shape"), [(2, (3, 1)), (3, (3,))])
def test_only_our_own_arrays_of_an_old_format_are_reshaped(version, shape):
    limited = {"kind": "limited", "within": {"kind": "theirs"}, "safest": {"kind": "table"}}
    theirs = "within.multipliers", "within.family.max_price"
    stored = dict.fromkeys([*theirs, "safest.multipliers"], np.ones(3))
    shapes = {name: each.shape for name, each in current_arrays(stored, limited, version).items()}
    assert shapes == dict.fromkeys(theirs, (3,)) | {"safest.multipliers": shape}


@pytest.mark.parametrize("key", ["format_version", "kind", "task", "name"])
def test_a_family_may_not_overwrite_the_fields_that_are_stored_beside_it(key, tmp_path):
    @dataclass(frozen=True)
    class Mine(ConstantFamily):
        def description(self):
            return {key: 1}

    family = Mine(load_family(VERSION_3 / "budget").task, np.zeros(1, int))
    with pytest.raises(InputError, match=f"has the key '{key}'"):
        save_family(tmp_path, PooledFamily.of({"mine": family}) if key == "name" else family)
