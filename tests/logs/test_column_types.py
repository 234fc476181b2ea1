"""A column is read in one way when fitting and when acting, whatever type it arrives in."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rl.errors import InputError
from rl.logs.source import FrameLogs, Logs

pytestmark = pytest.mark.usefixtures("folder")

ROWS = {"episode_key": "none", "cost": "none"}
LEVELS = np.arange(4)
EVENINGS = pd.Series(pd.date_range("2025-03-03 19:00", periods=4, freq="h"))
OUTCOMES = {"action": [False, True, True, False], "reward": [0, 1, 1, 0]}


def read(column, **settings):
    table = pd.DataFrame({"x": column} | OUTCOMES)
    return FrameLogs("DataFrame", table, **ROWS | settings).read().batch


@pytest.mark.parametrize(
    ("logged", "used"),
    [
        (pd.cut(LEVELS, [-1, 0, 1, 2, 3]), None),
        (pd.arrays.SparseArray(1.0 * LEVELS, fill_value=0), LEVELS),
        (pd.to_timedelta(LEVELS, unit="D"), None),
        (pd.period_range("2025-01", periods=4, freq="M"), None),
        (EVENINGS, EVENINGS.dt.tz_localize("Asia/Tokyo")),
        (EVENINGS.dt.tz_localize("Asia/Tokyo"), EVENINGS),
        (
            EVENINGS.dt.tz_localize("Etc/GMT-9"),
            (EVENINGS - pd.Timedelta("9h")).dt.tz_localize("UTC"),
        ),
        (EVENINGS.astype(str) + "+01:00", EVENINGS.astype(str) + "+02:00"),
    ],
)
def test_a_pandas_column_gives_the_same_rows_in_use(logged, used):
    batch, new = read(logged), pd.DataFrame({"x": logged if used is None else used})
    assert len(np.unique(batch.observation, axis=0)) == 4
    for form in new, new.to_dict("records"), new.set_index("x"):
        np.testing.assert_array_equal(batch.task.layout.flatten(form, 4), batch.observation)
    assert batch.task.actions.decode(batch.action).dtype == bool


@pytest.mark.parametrize(
    ("logged", "used"),
    [
        (["01034", "01035", "01036", "01034"], [1034, 1035.0, "1036", 1034]),
        (4006381333000 + np.array([1, 2, 3, np.nan]), [*(4006381333001 + LEVELS[:3]), None]),
    ],
)
def test_a_code_is_the_same_as_text_or_number(logged, used):
    batch = read(logged, categories=("x",))
    rows = batch.task.layout.flatten({"x": used}, 4)
    assert rows.tolist() == batch.observation.tolist()
    assert len(np.unique(rows[:3])) == 3


def test_the_column_that_is_spelt_as_in_the_log_wins_and_twins_are_refused():
    layout = read(LEVELS).task.layout
    assert layout.flatten(pd.DataFrame([[1, 2]], columns=["x", "X"]), 1).tolist() == [[1]]
    with pytest.raises(InputError, match="Two columns"):
        layout.flatten(pd.DataFrame([[1, 2]], columns=["x", "x"]), 1)


def test_labels_on_some_of_a_stata_column_leave_it_numbers():
    table = pd.DataFrame({"x": LEVELS, "action": [0, 1, 1, 0], "reward": [0, 1, 1, 0]})
    labels = {"x": {0: "None"}, "action": {0: "wait", 1: "call"}, "reward": {0: "Left", 1: "Paid"}}
    table.to_stata("survey.dta", write_index=False, value_labels=labels)
    batch = Logs("survey.dta", **ROWS).read().batch
    assert (batch.observation[:, 0].tolist(), batch.reward.tolist()) == ([0, 1, 2, 3], [0, 1, 1, 0])
    assert batch.task.actions.values == ("call", "wait")


@pytest.mark.parametrize(("last", "rows"), [("Total 6 a 3", 3), ("Total 5 a 1", 4)])
def test_a_total_is_left_out_only_if_it_adds_up(last, rows):
    Path("log.txt").write_text(f"firm x action reward\nA 1 a 1\nB 2 b 1\nC 3 a 1\n{last}\n")
    assert len(Logs("log.txt", **ROWS).read().batch) == rows


def test_a_covariate_is_not_suggested_as_the_outcome():
    table = pd.DataFrame({"age": LEVELS, "cd4": 2 * LEVELS, "arms": [0, 1, 1, 0]})
    with pytest.raises(InputError, match=r"give as env\.reward_key.*action_key=arms"):
        FrameLogs("DataFrame", table).read()


def test_a_program_and_a_table_read_the_same_numerals():
    written = ["1.234,5", "(2,5)", "3,25-", "\uff14,5", "−7"]
    table = pd.DataFrame({"x": written, "action": [0, 1, 0, 1, 0], "reward": 1.0})
    batch = FrameLogs("DataFrame", table, episode_key="none", cost="none").read().batch
    for rows in batch.observation, batch.task.layout.flatten(table, 5):
        assert rows.ravel().tolist() == [1234.5, -2.5, -3.25, 4.5, -7]
