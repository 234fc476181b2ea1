"""Users' text stays text, however long it is and whatever it starts with."""

import csv

import numpy as np
import pandas as pd
import pytest

import rl
from rl.logs.source import Logs
from rl.reporting.tables.sheets import read_sheet, write_sheet

pytestmark = pytest.mark.usefixtures("folder")


def test_a_formula_is_escaped_in_any_column_and_read_back(folder):
    rows = pd.DataFrame({"anything": ["=1+1", "plain"], "mixed": ["@x", -2], "rate": ["-3", "-x"]})
    write_sheet(folder / "t.csv", rows.assign(gain=[-1.5, 2]), ["rate"])
    _, *cells = csv.reader((folder / "t.csv").read_text().splitlines())
    assert cells == [["'=1+1", "'@x", "-3", "-1.5"], ["plain", "-2", "'-x", "2.0"]]
    assert read_sheet(folder / "t.csv").anything.tolist() == ["=1+1", "plain"]


@pytest.mark.parametrize(("row", "length"), [(0, 200_000), (4, 3_000_000), (150, 200_000)])
def test_a_long_cell_is_read_in_any_row(row, length):
    table = pd.DataFrame({"note": "short", "action": [0, 1] * 100, "reward": range(200)})
    table.loc[row, "note"] = "x" * length
    table.to_csv("t.csv", index=False)
    notes = Logs("t.csv", episode_key="none", cost="none").sheet().columns["note"]
    assert notes.to_pylist() == table.note.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("numbers", [[], ["a", "b"]])
def test_a_policy_that_reads_text_is_saved_and_acts(numbers, folder):
    rng = np.random.default_rng(100)
    words = rng.choice([f"word{i}" for i in range(40)], (200, 6))
    log = pd.DataFrame({"prompt": list(map(" ".join, words)), "x": 0.0, "y": rng.random(200)})
    log[numbers] = rng.random((200, len(numbers)))
    settings = {"env.outcomes": {"x": "x", "y": "y"}, "env.prices": {"x": 0, "y": 1}}
    saved = rl.fit(log, settings).save(folder / "run")
    policy = rl.load_policy(saved / "policies/auto/seed0")
    assert policy.start(1).act(log.iloc[0]) == "y"
