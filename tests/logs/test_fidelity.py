"""Logs are read whole, and as they were written."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rl.errors import InputError
from rl.logs.overview import overview
from rl.logs.source import FrameLogs, Logs
from rl.planning.config.overrides import parse
from rl.planning.planner import plan_jobs

pytestmark = pytest.mark.usefixtures("folder")


def table(first=0, n=100, **columns):
    rng = np.random.default_rng(first)
    own = {
        "episode": range(first, first + n),
        "x": rng.random(n),
        "action": rng.integers(2, size=n),
    }
    return pd.DataFrame(own | {"reward": 1, "cost": 0} | columns)


def read(frame, **settings):
    frame.to_csv("t.csv", index=False)
    return Logs("t.csv", **settings).read().batch


@pytest.mark.parametrize(
    ("written", "returned"),
    [
        (["010", "10"], ["010", "10"]),
        (["1E3", "1000"], ["1E3", "1000"]),
        (["01", "02"], ["01", "02"]),
        (["9007199254740993", "9007199254740992"], [9007199254740993, 9007199254740992]),
        (["1" * 30, "1" * 29 + "2"], ["1" * 30, "1" * 29 + "2"]),
        (["1.0", "2"], [1, 2]),
    ],
)
def test_actions_come_back_as_they_were_written(written, returned):
    batch = read(table(action=written * 50))
    assert batch.task.actions.decode(batch.action[:2]).tolist() == returned


@pytest.mark.parametrize(
    "ids", [["07", "7", "007"], ["1E3", "1000", "1e3"], ["9" * 25, "9" * 24 + "8", "1"]]
)
def test_episodes_stay_apart(ids):
    assert read(table(n=3, episode=ids)).episodes == 3


def test_codes_among_the_observations_stay_apart_and_padded_numbers_stay_numbers():
    batch = read(table(code=["010", "10"] * 50, hour=["08", "11"] * 50))
    assert [part.labels for part in batch.task.layout.parts] == [(), (), ("010", "10")]


def test_time_stamps_stay_distinct_when_read_and_when_acting():
    stamps = 1_750_000_000 + 20 * np.arange(100)
    batch = read(table(x=stamps))
    layout = batch.task.layout
    assert [values.tolist() for values in layout.split(batch.observation).values()] == [
        list(stamps)
    ]
    assert np.array_equal(layout.flatten({"x": stamps}, 100), batch.observation)


def test_a_folder_is_read_whole_and_what_is_left_is_named():
    Path("logs/march/week 1").mkdir(parents=True)
    table(0).to_csv("logs/a.csv", index=False)
    table(100).to_csv("logs/march/week 1/b.txt", sep="\t", index=False)
    with zipfile.ZipFile("logs/c.zip", "w") as archive:
        archive.writestr("old/c.csv", table(200).to_csv(index=False))
        archive.writestr("old/d.csv.gz", gzip.compress(table(300).to_csv(index=False).encode()))
    Path("logs/README.txt").write_text("The action and the reward of each call.")
    Path("logs/march/more.json").write_text("[]")
    logs = Logs("logs").read()
    assert logs.batch.episodes == 400
    assert "were not read: README.txt, march/more.json." in overview(logs)
    assert Logs("logs/c.zip").read().batch.episodes == 200


def test_partitioned_parquet_keeps_its_partition_columns():
    frame = table(site=["north east", "south"] * 50)
    frame.to_parquet("logs", partition_cols=["site", "action"])
    expected, found = read(frame), Logs("logs").read().batch
    assert np.array_equal(found.observation, expected.observation)
    assert np.array_equal(found.action, expected.action)
    assert found.task.layout.parts == expected.task.layout.parts


@pytest.mark.parametrize("name", ["pscore", "z"])
def test_a_column_that_gives_the_action_away_is_named(name):
    frame = table(n=400)
    assert "action away" not in overview(FrameLogs("t", frame).read())
    frame[name] = np.where(frame.action, 0.3, 0.7) if name == "z" else frame.x
    assert f"action away: {name}." in overview(FrameLogs("t", frame).read())


def test_a_continuing_log_without_end_columns_is_cut_and_never_ends():
    batch = read(table(episode=np.arange(100) // 10), continuing=True)
    assert (len(batch), batch.ended.any()) == (90, False)


def test_string_views_are_text():
    arrow = pa.Table.from_pandas(table(), preserve_index=False)
    pq.write_table(
        arrow.append_column("site", pa.array(["a", "b"] * 50, pa.string_view())), "t.parquet"
    )
    assert Logs("t.parquet").read().batch.task.layout.parts[-1].labels == ("a", "b")


def test_limits_refuse_before_anything_is_hashed_or_read(monkeypatch):
    pq.write_table(pa.table({f"x{i}": [0] for i in range(5015)}), "wide.parquet")
    with pytest.raises(InputError, match="5,015 columns"):
        Logs("wide.parquet").read()
    with Path("huge.csv").open("w") as file:
        file.truncate(2**40)
    monkeypatch.setattr("hashlib.file_digest", lambda *_: pytest.fail("it was hashed"))
    with pytest.raises(InputError, match="this machine can work with"):
        plan_jobs(["env=logs", "env.path=huge.csv"])


def test_paths_and_names_are_not_read_as_numbers_or_grammar():
    typed = [
        "env.path=2024_01,007",
        "name=1e3",
        "env.kwargs.data=~/x y.csv",
        "collect.episodes=1_000",
    ]
    assert list(parse(typed).values()) == [["2024_01", "007"], ["1e3"], ["~/x y.csv"], [1000]]
