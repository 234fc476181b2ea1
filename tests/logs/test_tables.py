"""Tables as people save them give the clean file's result, or a message that names the cause."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rl.errors import InputError
from rl.logs.source import Logs
from tests.support import same_arrays

pytestmark = pytest.mark.usefixtures("folder")

CLEAN = """episode,step,wear,site,action,reward,cost,terminated
1,0,0.5,north,wait,1.25,0,false
1,1,1200.75,north,repair,-2,0.5,true
2,0,0.25,south,wait,1,0,false
2,1,0.5,south,wait,1,0,false
2,2,3,north,repair,0,1,true
10,0,7,south,repair,4,0,true
"""
HEADER, *ROWS = CLEAN.splitlines()


def read(content, name="logs.csv", **settings):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Logs(name, **settings).read().batch


def without(*names):
    return pd.read_csv(pd.io.common.StringIO(CLEAN)).drop(columns=list(names)).to_csv(index=False)


def test_a_clean_table_is_read_as_worked_by_hand():
    batch = read(CLEAN)
    assert batch.episode.tolist() == [0, 0, 1, 1, 1, 2]
    assert batch.task.actions.decode(batch.action).tolist() == [r.split(",")[4] for r in ROWS]
    assert batch.observation.tolist() == [
        [0.5, 0],
        [1200.75, 0],
        [0.25, 1],
        [0.5, 1],
        [3, 0],
        [7, 1],
    ]
    assert batch.next_observation[2:4].tolist() == [[0.5, 1], [3, 0]]
    assert batch.totals(batch.reward).tolist() == [-0.75, 2, 4]
    assert batch.totals(batch.cost).tolist() == [[0.5], [1], [0]]
    assert batch.ended.tolist() == [0, 1, 0, 0, 1, 1]
    assert (batch.task.horizon, batch.task.logged) == (3, True)


SAVED = {
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands too": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "dashes under the header": CLEAN.replace(
        "\n", "\n" + "-," * CLEAN.split()[0].count(",") + "\n", 1
    ),
    "quoted thousands": CLEAN.replace("1200.75", '"1,200.75"'),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "upper case": CLEAN.replace(HEADER, HEADER.upper()),
    "mixed spellings": CLEAN.replace("3,north,repair", "3,North ,Repair"),
    "full-width letters": CLEAN.replace("3,north", "3,\uff4eorth"),
    "padding": CLEAN.replace(",", " , "),
    "empty rows": "\n,,,\n" + CLEAN.replace("\n2,0", "\n\n,,,,,,,\n2,0") + "\n\n",
    "a title": "Pump log, 2025\n\nExported; all sites\n" + CLEAN,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spare columns": CLEAN.replace("\n", ",,\n"),
    "an index": "".join(f"{i or ''},{line}\n" for i, line in enumerate([HEADER, *ROWS])),
    "TRUE": CLEAN.replace("true", "TRUE").replace("false", "FALSE"),
    "yes": CLEAN.replace("true", "yes").replace("false", "No"),
    "ones": CLEAN.replace("true", "1").replace("false", "0"),
    "shuffled": "\n".join([HEADER, *ROWS[::-2], *ROWS[::2]]),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "no step": without("step"),
    "no flags": without("terminated"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(name):
    batch, clean = read(SAVED[name]), read(CLEAN)
    assert same_arrays(batch.columns(), clean.columns())
    assert batch.task.actions == clean.task.actions


def test_parquet_gzip_another_encoding_and_a_folder_read_as_the_clean_file():
    clean = read(CLEAN).columns()
    pd.read_csv("logs.csv").astype({"site": "category"}).to_parquet("logs.parquet")
    Path("days").mkdir()
    for name, rows in ("a.csv", ROWS[:3]), ("b.csv", ROWS[3:]):
        Path("days", name).write_text("\n".join([HEADER, *rows]))
    for batch in (
        Logs("logs.parquet").read().batch,
        Logs("days").read().batch,
        read(gzip.compress(CLEAN.encode()), "logs.csv.gz"),
        read(CLEAN.encode("utf-16"), encoding="utf-16"),
    ):
        assert same_arrays(batch.columns(), clean)


def test_settings_rename_and_choose_columns():
    renamed = CLEAN.replace("episode", "Pump ID").replace("cost", "leak")
    batch = read(renamed, episode_key="pump id", cost_key="leak", observations=("wear",))
    assert batch.task.layout.names == ("wear",)
    assert batch.cost.tolist() == read(CLEAN).cost.tolist()
    assert not read(without("cost"), cost="none").cost.any()


def test_a_cut_episode_bootstraps_from_its_last_row():
    batch = read(
        "episode,x,action,reward,cost,truncated\n"
        + "1,5,0,1,0,0\n1,6,1,2,0,1\n"
        + "2,0,0,0,0,0\n" * 3
    )
    assert (batch.reward[0], batch.ended[0], batch.next_observation[0, 0]) == (1, False, 6)
    assert batch.episode.tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("wait,1,0", "wait,,0", 1), "row 4, column 'reward': the cell is empty"),
        (CLEAN.replace("0.25", "high"), "row 4, column 'wear': 'high' is not"),
        (CLEAN.replace("0.25", "inf"), "row 4, column 'wear': 'inf' is not"),
        (CLEAN.replace("-2", "n/a"), "row 3, column 'reward': 'n/a' is not"),
        ("Title\n\n" + CLEAN.replace("\n2,0,0.25", "\n\n2,0,high"), "row 7, column 'wear'"),
        (CLEAN.replace("3,north,repair", "3,north,"), "row 6, column 'action': the cell is empty"),
        (CLEAN.replace("0,true", "0,maybe"), "'maybe' is not true or false"),
        (CLEAN.replace("0.5,true", "0.5"), "row 3 has 7 cells"),
        (CLEAN.replace("2,1,", "2,0,"), "row 5: episode 2 has the same step"),
        (CLEAN.replace("2,2,", "2,5,"), "episode 2 skips steps"),
        (CLEAN.replace("1.25,0,false", "1.25,0,true"), "the episode stops here but has more"),
        (CLEAN.replace("site", "Wear"), "two columns named 'Wear'"),
        (CLEAN.replace("reward", "rewards"), "no column 'reward'. Did you mean rewards"),
        (without("cost"), "env.cost=none"),
        (without("wear", "site"), "no observation column"),
        ("episode;x;action;reward;cost\n1;1,250;0;1;0\n", "env.decimal=comma"),
        (CLEAN.replace("north", "nörd").encode("cp1252"), "env.encoding=cp1252"),
        (CLEAN.encode("utf-16"), "env.encoding=utf-16"),
        (HEADER + "\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_named_with_its_place(content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(content)


def test_continuous_actions_are_read_and_wrong_paths_are_refused():
    doses = pd.DataFrame({"episode": range(99), "x": 0, "action": np.linspace(0, 1, 99)})
    batch = read(doses.assign(reward=0, cost=0).to_csv(index=False))
    assert batch.task.actions.decode(batch.action)[:, 0] == pytest.approx(doses.action, abs=1e-6)
    with pytest.raises(InputError, match=r"Did you mean logs\.csv"):
        Logs("log.csv").read()
    with pytest.raises(InputError, match="Save it as CSV"):
        read("PK", "book.xlsx")
    with pytest.raises(InputError, match=r"cut\.parquet is damaged"):
        read(doses.to_parquet()[:-30], "cut.parquet")
