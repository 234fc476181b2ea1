"""Long series with no episode column, which `env.horizon` cuts into episodes."""

import numpy as np
import pandas as pd
import pytest

from rl.errors import InputError
from rl.logs.source import FrameLogs


def meters(buildings=12, days=5, first="2026-01-05"):
    """Each hour's reward is its hour of the day, and its cost is the building's number."""
    times = pd.date_range(first, periods=24 * days, freq="h")
    rng = np.random.default_rng(0)
    return pd.concat(
        pd.DataFrame(
            {
                "building": f"B{i:02}",
                "timestamp": times,
                "inside": rng.normal(20, 1, len(times)),
                "action": rng.choice(["off", "on"], len(times)),
                "reward": times.hour,
                "cost": i,
            }
        )
        for i in range(buildings)
    ).reset_index(drop=True)


def is_by_building(batch):
    return len(set(zip(batch.unit, batch.cost[:, 0], strict=True))) == len(set(batch.unit)) == 12


def read(table, **settings):
    return FrameLogs("logs", table, **{"horizon": 24} | settings).read()


@pytest.mark.parametrize("settings", [{}, {"unit_key": "building"}, {"episode_key": "building"}])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_each_day_is_an_episode_and_each_building_a_unit(settings, is_shuffled):
    table = meters().sample(frac=1, random_state=0) if is_shuffled else meters()
    batch, _, warnings, _ = read(table, **settings)
    assert batch.episodes == 60
    assert batch.reward.tolist() == batch.step.tolist() == [*range(24)] * 60
    assert is_by_building(batch)
    assert batch.task.layout.names == ("timestamp", "inside")
    assert not any("left out" in each for each in warnings)


def test_days_begin_at_midnight_and_those_with_gaps_or_repeats_are_left_out():
    table = meters(first="2026-01-05 13:40")  # so each building has four whole days
    table = pd.concat([table.drop(index=20), table.iloc[[50]]])
    batch, _, warnings, _ = read(table)
    assert batch.episodes == 46
    assert batch.reward.tolist() == [*range(24)] * 46
    assert f"{len(table) - 46 * 24} of 1,440 rows are left out" in " ".join(warnings)


def test_without_a_time_the_rows_count_in_file_order():
    batch = read(meters().drop(columns="timestamp")).batch
    assert batch.reward.tolist() == [*range(24)] * 60


def test_a_count_orders_the_rows_and_is_no_input():
    table = meters().drop(columns="timestamp").assign(step=np.arange(1440) % 120)
    batch = read(table.iloc[::-1]).batch
    assert batch.reward.tolist() == [*range(24)] * 60
    assert batch.task.layout.names == ("inside",)


def test_one_building_is_judged_by_stretches_of_days():
    batch, _, warnings, _ = read(meters(1, 96))
    assert "building" not in batch.task.layout.names
    by_stretch = batch.unit[batch.step == 0].reshape(24, 4)
    assert (by_stretch == by_stretch[:, :1]).all()
    assert len(set(batch.unit)) == 24
    assert "The results hold for other times in this one series." in warnings


def test_continuous_actions_keep_their_units():
    table = meters().assign(action=np.random.default_rng(0).random(1440))
    batch = read(table).batch
    assert batch.task.actions.continuous
    assert is_by_building(batch)


def test_a_no_break_space_in_a_name_splits_no_series():
    table = meters().assign(building=lambda table: "site " + table.building)
    table.loc[30, "building"] = "site\xa0B00"
    assert read(table).batch.episodes == 12 * 5


def test_a_table_of_episodes_still_keeps_only_the_start_of_each():
    batch = read(meters().rename(columns={"building": "episode"})).batch
    assert (batch.episodes, len(batch)) == (12, 12 * 24)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (meters().drop(columns="building"), {}, "Set env.unit_key"),
        (meters(), {"horizon": 200}, "No series has 200 steps"),
        (meters(), {"horizon": None}, "set env.horizon"),
    ],
)
def test_what_cannot_be_cut_is_refused_with_the_remedy(table, settings, message):
    with pytest.raises(InputError, match=message):
        read(table, **settings)
