"""The settings that an error suggests are right, or are left to the user."""

import numpy as np
import pandas as pd
import pytest

from rl.logs.formats.cells import Cells
from rl.logs.formats.guesses import guessed_settings
from rl.logs.formats.sheets import sheet_of_frame
from rl.logs.settings import ReadOptions

RNG = np.random.default_rng(100)
WHO, WHEN = np.divmod(np.arange(1200), 12)
FLAG = RNG.integers(2, size=1200)
STAMPS = pd.Timestamp("2024") + pd.to_timedelta(np.arange(1200), "min")


def guessed(**columns):
    sheet = sheet_of_frame(pd.DataFrame(columns | {"x": RNG.random(1200)}), "table")
    return guessed_settings(Cells(sheet, None), ReadOptions())[0]


@pytest.mark.parametrize(
    ("columns", "episode", "time"),
    [
        ({"pump": WHO, "week": WHEN}, "pump", "week"),
        ({"day": WHO, "pump": WHEN}, "pump", "day"),
        ({"icustay_id": RNG.permutation(WHO), "charted": STAMPS}, "icustay_id", "charted"),
        ({"bed": WHO, "hours": WHEN + RNG.random(1200) / 2}, "bed", "hours"),
        ({"customer_id": RNG.permutation(WHO)}, None, None),
        (
            {"row": np.arange(1200), "age": RNG.integers(60, size=1200), "sent": STAMPS},
            "none",
            None,
        ),
    ],
)
def test_logs_of_several_steps_are_not_taken_for_single_rows(columns, episode, time):
    found = guessed(**columns, action=FLAG, reward=FLAG)
    assert (found["episode_key"], found.get("time_key")) == (episode, time)


@pytest.mark.parametrize(
    ("role", "name", "is_guessed"),
    [
        ("action", "age_group", False),
        ("action", "last_action", False),
        ("action", "days_since_treatment", False),
        ("action", "offer_count", False),
        ("action", "treatmentGroup", True),
        ("action", "selected_model", True),
        ("reward", "revenue_last_year", False),
        ("reward", "click_rate", False),
        ("reward", "net_revenue", True),
    ],
)
def test_a_name_that_only_mentions_a_role_is_no_guess(role, name, is_guessed):
    assert guessed(**{name: FLAG})[f"{role}_key"] == (name if is_guessed else None)


def test_a_counter_is_no_action():
    assert guessed(decision=WHEN)["action_key"] is None
