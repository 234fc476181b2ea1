import shutil

import pytest

import rl
from rl.data.files import replacing
from rl.data.transitions import concatenate, read_transitions, write_transitions
from rl.envs.tasks.slot_filling import SlotFilling
from rl.errors import InputError
from tests.support import VERSION_1, play, same_arrays, toy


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
