"""Tables with one decision per row, as they come."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rl.cli import main
from rl.errors import InputError
from rl.logs.source import FrameLogs, Logs
from tests.support import same_arrays

pytestmark = pytest.mark.usefixtures("folder")

TABLE = pd.DataFrame(
    {
        "age": [30, np.nan, 50, 70],
        "seen": pd.to_datetime(["2024-01-31 10:00", "2024-02-01 11:00", None, "2024-02-04 12:00"]),
        "tier": ["gold", None, "basic", "gold"],
        "action": ["mail", "None", "mail", "mail"],
        "reward": [1.5, 0, 0, 2],
    }
)
ROWS = {"episode_key": "none", "prices": {"Mail": 2, "none": 0}}


def read(table=TABLE, **settings):
    return FrameLogs("DataFrame", table, **ROWS | settings).read()


def test_gaps_dates_and_prices_are_read_as_worked_by_hand():
    batch = read().batch
    age, age_missing, seconds, weekday, hour, date_missing, tier = batch.observation.T.tolist()
    assert (age, age_missing) == ([30, 50, 50, 70], [0, 1, 0, 0])
    assert seconds == [-25 * 3600, 0, 0, 73 * 3600]
    assert (weekday, hour, date_missing) == ([2, 3, 3, 6], [10, 11, 11, 12], [0, 0, 1, 0])
    assert tier == [2, 0, 1, 2]
    assert batch.cost[:, 0].tolist() == [2, 0, 2, 2]
    assert (batch.task.one_step, batch.task.max_cost, batch.episodes) == (True, (2,), 4)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("t.csv", lambda path: TABLE.to_csv(path)),
        (
            "t.csv",
            lambda path: TABLE.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
        ),
        ("t.csv", lambda path: TABLE.to_csv(path, date_format="%m/%d/%Y %I:%M %p")),
        ("t.parquet", TABLE.to_parquet),
        ("t.xlsx", lambda path: TABLE.to_excel(path, startrow=2)),
        ("t.dta", TABLE.to_stata),
    ],
)
def test_every_kind_of_file_gives_what_the_table_does(name, save):
    save(name)
    assert same_arrays(Logs(name, **ROWS).read().batch.columns(), read().batch.columns())


def test_a_date_that_could_be_read_either_way_is_refused():
    with pytest.raises(InputError, match="the day or the month first"):
        read(TABLE.assign(seen=["01/02/2024", "03/02/2024", "05/02/2024", "02/02/2024"]))


def test_incomplete_rows_are_refused_or_dropped_and_counted():
    table = TABLE.assign(reward=[1, np.nan, 0, 2])
    with pytest.raises(InputError, match=r"row 1, column 'reward'.*env\.incomplete=drop"):
        read(table)
    logs = read(table, incomplete="drop")
    assert logs.batch.reward.tolist() == [1, 0, 2]
    assert "1 of 4 episodes lack" in logs.warnings[0]


def test_propensities_come_from_a_column_or_from_the_shares():
    table = TABLE.assign(p=[0.5, 0.2, 1, 0.1])
    logs = read(table, propensity_key="p")
    assert logs.batch.propensity.tolist() == [0.5, 0.2, 1, 0.1]
    assert "p" not in logs.batch.task.layout.names
    assert read(propensity="randomised").batch.propensity.tolist() == [0.75, 0.25, 0.75, 0.75]
    with pytest.raises(InputError, match="a probability above 0"):
        read(table.assign(p=50), propensity_key="p")


def test_an_action_without_a_price_is_named():
    with pytest.raises(InputError, match=r"no price for None\. It prices nothing"):
        read(prices={"mail": 1, "nothing": 0})


def test_a_flag_as_the_action_takes_its_prices_as_flags():
    table = TABLE.assign(action=TABLE.action == "mail")
    assert read(table, prices={"True": 3, "False": 1}).batch.cost[:, 0].tolist() == [3, 1, 3, 3]


def trial(rows=6000):
    rng = np.random.default_rng(0)
    visit = 1 * (rng.random(rows) < 0.2)
    return pd.DataFrame(
        {
            "customer_id": rng.permutation(rows),
            "postcode": [f"P{i}" for i in rng.integers(1500, size=rows)],
            "age": rng.integers(18, 80, rows),
            "treatment": rng.choice(["an e-mail", "nothing"], rows),
            "visit": visit,
            "basket": visit * rng.random(rows).round(2),
        }
    )


def test_the_command_that_an_error_shows_works_and_names_doubtful_columns(capsys):
    trial().to_csv(Path("my trial.csv"), index=False)
    assert main(["inspect", "my trial.csv"]) == 2
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "brl fit" in line)
    assert main(["inspect", *shlex.split(line)[2:]]) == 0
    printed = capsys.readouterr().out
    assert "look like outcomes: basket." in printed
    assert "look like identifiers: customer_id." in printed


def test_a_dataframe_is_shown_the_settings_that_would_work():
    with pytest.raises(InputError, match=r"rl\.fit\(table, .*'env\.action_key': 'treatment'"):
        FrameLogs("DataFrame", trial()).read()


def test_thousands_of_names_stay_apart_and_rare_ones_share_a_place():
    table = trial().rename(columns={"treatment": "action", "visit": "reward"})
    layout = read(table, prices=None, cost="none", ignore=("basket",)).batch.task.layout
    counts, postcode = table.postcode.value_counts(), layout.parts[-1]
    assert set(postcode.labels) == {*counts.index[counts > 1], "(other)"}
    assert postcode.coded(np.array(["never seen"], object)).tolist() == [postcode.other]
    assert "basket" not in layout.names
