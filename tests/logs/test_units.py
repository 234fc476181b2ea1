"""Units are found from any column that repeats with the action or the outcome, and no other."""

import numpy as np
import pandas as pd
import pytest

from rl.logs.source import FrameLogs

GROUPS, SIZE = 300, 10
ROWS = GROUPS * SIZE
WHO = np.repeat(np.arange(GROUPS), SIZE)
WORDS = [first + second for first in "bdfgklmn" for second in ("ar", "en", "il", "ot", "um")]


@pytest.fixture
def rng():
    return np.random.default_rng(100)


@pytest.fixture
def table(rng):
    columns = {"x": rng.random(ROWS), "action": rng.integers(2, size=ROWS)}
    return pd.DataFrame(columns | {"reward": rng.normal(size=ROWS)})


def read(table, **settings):
    return FrameLogs(
        "DataFrame", table, **{"episode_key": "none", "cost": "none"} | settings
    ).read()


def same_groups(unit, expected):
    pairs = len(set(zip(unit.tolist(), expected.tolist(), strict=True)))
    return pairs == len(set(unit.tolist())) == len(set(expected.tolist()))


def labels(kind, codes, rng):
    count = codes.max() + 1
    return {
        "names": np.array([f"K{each:x}" for each in rng.permutation(count)]),
        "numbers": rng.choice(10**6, count, replace=False),
        "in order": np.arange(count),
        "days": pd.date_range("2024", periods=count),
    }[kind][codes]


@pytest.mark.parametrize("count", [24, GROUPS])
@pytest.mark.parametrize("kind", ["names", "numbers", "days"])
@pytest.mark.parametrize("settings", [{}, {"ignore": ("k",), "propensity": "randomised"}])
def test_groups_that_were_drawn_whole_are_units(kind, count, settings, table, rng):
    who = rng.integers(count, size=ROWS)
    table["k"] = labels(kind, who, rng)
    table["action"] = (rng.permutation(count) % 2)[who] ^ (rng.random(ROWS) < 0.02)
    batch = read(table, **settings).batch
    assert same_groups(batch.unit, who)
    assert ("k" in batch.task.layout.names) == (kind == "days" and not settings)
    assert (batch.task.suspects, batch.is_stratified, batch.confounders) == ((), False, None)


@pytest.mark.parametrize("kind", ["names", "numbers", "in order"])
@pytest.mark.parametrize("shared", ["level", "effect"])
def test_groups_that_share_their_luck_are_units(kind, shared, table, rng):
    sign = 1 if shared == "level" else 2 * table.action - 1
    table["reward"] += sign * rng.normal(size=GROUPS)[WHO]
    table["k"] = labels(kind, WHO, rng)
    table["floor_area"] = rng.integers(200, size=GROUPS)[WHO]
    batch = read(table).batch
    assert same_groups(batch.unit, WHO)
    assert batch.task.layout.names == ("x", "floor_area")


def test_the_hours_of_a_switchback_trial_are_units(table, rng):
    seconds = 3600 * WHO + rng.integers(3600, size=ROWS)
    table["at"] = pd.Timestamp("2024") + pd.to_timedelta(seconds, "s")
    table["action"] = rng.integers(2, size=GROUPS)[WHO]
    assert same_groups(read(table).batch.unit, WHO)


def test_the_widest_groups_that_were_drawn_count(table, rng):
    table = table.assign(room=labels("names", WHO, rng), site=labels("names", WHO // 10, rng))
    table["action"] = (rng.permutation(30) % 2)[WHO // 10]
    batch = read(table).batch
    assert same_groups(batch.unit, WHO // 10)
    assert (batch.task.layout.names, batch.task.unit_key) == (("x",), "site")


def test_a_measurement_that_recurs_with_an_attribute_marks_units_and_stays(table, rng):
    table["reward"] += rng.normal(size=GROUPS)[WHO]
    table = table.assign(x=rng.normal(size=GROUPS)[WHO], tier=rng.choice(["a", "b"], GROUPS)[WHO])
    batch = read(table).batch
    assert same_groups(batch.unit, WHO)
    assert batch.task.layout.names == ("x", "tier")


def test_texts_that_differ_in_nothing_that_the_policy_sees_are_one_unit(table, rng):
    texts = np.array(list(map(" ".join, rng.choice(WORDS, (GROUPS, 12)))))[WHO]
    table["reward"] += rng.normal(size=GROUPS)[WHO]
    table["body"] = [
        f"ticket{i}: {text.upper() if i % 2 else text}" for i, text in enumerate(texts)
    ]
    batch = read(table).batch
    assert same_groups(batch.unit, WHO)
    assert batch.task.layout.names == ("x", "body")


def test_a_driver_is_a_unit_of_episodes_with_several_steps(table, rng):
    table["episode"] = np.arange(ROWS) // 2
    table["reward"] += rng.normal(size=GROUPS)[WHO]
    table["badge"] = labels("names", WHO, rng)
    assert same_groups(read(table, episode_key="episode").batch.unit, WHO)


@pytest.mark.parametrize("case", ["threshold", "curve", "postcode", "large", "listed", "greedy"])
def test_what_a_policy_should_learn_from_is_no_unit(case, table, rng):
    name, settings = "k", {}
    values = labels("names", WHO, rng)
    if case == "threshold":
        values = rng.integers(18, 80, ROWS)
        table["action"] = 1 * (values > 50)
    elif case == "curve":
        values = rng.integers(400, size=ROWS)
        table["reward"] += 3 * np.sin(values / 30) + 5 * (values == 0)
    elif case == "greedy":
        explores = rng.random(ROWS) < 0.03
        table["action"] = rng.integers(2, size=GROUPS)[WHO] ^ explores
        table["propensity"] = np.where(explores, 0.03, 0.97)
    else:
        who = WHO // 3 if case == "large" else WHO
        values = labels("names", who, rng)
        table["reward"] += rng.normal(size=GROUPS)[who]
        name = "postcode" if case == "postcode" else name
        settings = {"observations": ("x", "k")} if case == "listed" else {}
    batch = read(table.assign(**{name: values}), **settings).batch
    assert batch.unit is None
    assert name in batch.task.layout.names
