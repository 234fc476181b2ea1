import json
import shutil

import numpy as np
import pandas as pd
import pytest

import rl
from rl.data.files import replacing
from rl.data.transitions import concatenate, read_transitions, write_transitions
from rl.envs.slot_filling import SlotFilling
from rl.errors import InputError
from rl.nets.autoencoder import load_autoencoder
from rl.reporting import results
from rl.reporting.report import write_report
from tests.support import ROOT, play, same_arrays, toy

VERSION_1 = ROOT / "tests" / "fixtures" / "format1"


@pytest.mark.parametrize(
    "env", [SlotFilling(), toy("Signal", {"form": "image"})], ids=["box", "image"]
)
def test_transitions_read_back_the_same(env, tmp_path):
    batch = play(env, 20)
    write_transitions(tmp_path / "data.parquet", batch)
    back = read_transitions(tmp_path / "data.parquet")
    assert back.task == batch.task
    assert back.observation.dtype == batch.observation.dtype
    assert same_arrays(back.columns(), batch.columns())


def test_joined_batches_keep_their_episodes_apart():
    batch = play(toy("Gamble", {"steps": 2}), 2)
    assert concatenate([batch, batch]).episode.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail():
        with replacing(tmp_path / "file") as partial:
            partial.write_text("half")
            raise KeyError

    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyError):
        fail()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_format_1_data_and_autoencoder_still_open():
    batch = read_transitions(VERSION_1 / "transitions.parquet")
    expected = json.loads((VERSION_1 / "expected.json").read_text())
    assert batch.totals(batch.reward).tolist() == expected["returns"]
    errors = load_autoencoder(VERSION_1 / "results/policies/mftq/seed0").errors(batch)
    assert errors[:5] == pytest.approx(expected["errors"], rel=1e-3)


@pytest.mark.parametrize("learner", ["bftq", "mftq"])
def test_format_1_policies_still_act_the_same(learner):
    expected = json.loads((VERSION_1 / "expected.json").read_text())
    policy = rl.load_policy(VERSION_1 / "results" / "policies" / learner / "seed0")
    observations = np.array(expected["observations"])
    actor = policy.start(np.linspace(0, 1, len(observations)), seed=0)
    assert [actor.act(observations).tolist() for _ in range(2)] == expected[learner]


@pytest.mark.parametrize("learner", ["drqn", "ppo", "q_table"])
def test_format_1_online_policies_still_act_the_same(learner):
    expected = json.loads((VERSION_1 / "online" / "expected.json").read_text())[learner]
    policy = rl.load_policy(VERSION_1 / "online" / "policies" / learner / "seed0")
    actor = policy.restore(expected["saved_actor"])
    assert [actor.act(seen).tolist() for seen in expected["observations"]] == expected["actions"]
    seen, step = np.float32([[0], [1], [3]]), np.array([0, 0, 1])
    values = policy.family.controllers[0].value(seen, step, np.ones((3, 2), bool))
    assert values == pytest.approx(expected["values"], rel=1e-4)


def test_a_format_1_actor_of_a_policy_from_logs_still_goes_on():
    state = json.loads((VERSION_1 / "expected.json").read_text())["saved_actor"]
    policy = rl.load_policy(VERSION_1 / "logs" / "policies" / "mftq" / "seed0")
    acts = [policy.restore(state).act({"wear": 0.1, "site": site}) for site in ("north", "south")]
    assert acts == ["repair", "wait"]


@pytest.mark.parametrize("name", ["results", "logs", "transfer", "online"])
def test_format_1_results_still_give_their_frontier(name, tmp_path):
    copy = shutil.copytree(
        VERSION_1 / name, tmp_path / "moved", ignore=shutil.ignore_patterns("*.csv")
    )
    write_report(results.load(copy))
    for table in (VERSION_1 / name).glob("*.csv"):
        stored, rebuilt = pd.read_csv(table), pd.read_csv(copy / table.name)
        pd.testing.assert_frame_equal(rebuilt[stored.columns], stored)


@pytest.mark.parametrize("name", ["family.json", "weights.safetensors", "certificate.json"])
def test_a_truncated_policy_file_is_named(name, tmp_path):
    copy = shutil.copytree(VERSION_1 / "results" / "policies" / "bftq" / "seed0", tmp_path / "p")
    (copy / name).write_bytes((copy / name).read_bytes()[:-40])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        rl.load_policy(copy)


def test_a_truncated_data_set_is_named(tmp_path):
    (tmp_path / "cut.parquet").write_bytes((VERSION_1 / "transitions.parquet").read_bytes()[:-40])
    with pytest.raises(InputError, match=r"cut\.parquet is damaged"):
        read_transitions(tmp_path / "cut.parquet")


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (tmp_path / "family.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        rl.load_policy(tmp_path)
