"""Saved actors know their policy by its stored numbers, in this release and from earlier ones."""

import json
from dataclasses import replace

import numpy as np
import pytest

import rl
from rl.deploy.dial import Measurement
from rl.deploy.storage import read_policy, save_policy
from rl.errors import InputError
from tests.support import ROOT

VERSION_3 = ROOT / "tests/fixtures/format3"


def with_settings(policy, change):
    settings = tuple(map(change, policy.certificate.settings))
    return replace(policy, certificate=replace(policy.certificate, settings=settings))


def test_no_fingerprint_depends_on_how_a_measurement_prints(monkeypatch):
    saved = json.loads((VERSION_3 / "expected.json").read_text())["budget"]["saved_actor"]
    before = rl.load_policy(VERSION_3 / "budget").fingerprint
    monkeypatch.setattr(Measurement, "__repr__", lambda self: "changed")
    policy = rl.load_policy(VERSION_3 / "budget")
    policy = with_settings(policy, lambda row: replace(row, reward=np.float64(row.reward)))
    assert policy.fingerprint == before
    assert json.loads(policy.restore(saved).save())["policy"] == before


@pytest.mark.parametrize("name", ["budget", "pool", "rule", "two_costs"])
def test_a_fingerprint_survives_storing(name, tmp_path):
    policy = read_policy(VERSION_3 / name)
    save_policy(tmp_path, policy)
    assert read_policy(tmp_path).fingerprint == policy.fingerprint


def test_another_policy_refuses_the_actors_of_both_formats():
    earlier = json.loads((VERSION_3 / "expected.json").read_text())["budget"]["saved_actor"]
    policy = rl.load_policy(VERSION_3 / "budget")
    current = policy.restore(earlier).save()
    other_numbers = with_settings(policy, lambda row: replace(row, reward=row.reward + 1e-9))
    other_arrays = replace(policy, family=replace(policy.family, grid=policy.family.grid + 1))
    for other, saved in (other_numbers, earlier), (other_numbers, current), (other_arrays, current):
        with pytest.raises(InputError, match="another policy"):
            other.restore(saved)
