"""Copied rows, units of two columns, and leaks and confounders that no single value shows."""

import numpy as np
import pandas as pd
import pytest

import rl
from rl.errors import InputError
from rl.logs.source import FrameLogs

PRICED = {"episode_key": "none", "prices": {"mail": 1, "none": 0}}
ROUTING = {"outcomes": {"small": "small", "large": "large"}, "prices": {"small": 0, "large": 1}}
WORDS = [first + vowel + last for first in "bdfgklmnprst" for vowel in "aeiou" for last in "lmnrst"]


@pytest.fixture
def rng():
    return np.random.default_rng(100)


def read(table, **settings):
    return FrameLogs("DataFrame", table, **PRICED | settings).read().batch


def people(rng, count, **levels):
    table = pd.DataFrame({name: rng.integers(most, size=count) for name, most in levels.items()})
    return table.assign(
        action=rng.choice(["mail", "none"], count), reward=1.0 * (rng.random(count) < 0.3)
    )


def repeated(table, times):
    return table.loc[table.index.repeat(times)].reset_index(drop=True)


def count_of_units(batch):
    return len(np.unique(batch.unit))


@pytest.mark.parametrize("sign", ["counts", "order", "outcomes", "inputs"])
def test_copies_of_coarse_rows_count_once(sign, rng):
    table = people(rng, 300, tier=4, sex=2, **({"band": 9, "area": 9} if sign == "inputs" else {}))
    if sign == "outcomes":
        table["reward"] *= rng.gamma(2, 20, 300)
    table = repeated(table, 3 if sign == "counts" else rng.integers(2, 7, 300))
    if sign != "order":
        table = table.sample(frac=1, random_state=0)
    assert 210 <= count_of_units(read(table)) <= 300


@pytest.mark.parametrize("order", [[], ["tier", "sex"], ["action", "reward"], ["sex", "reward"]])
def test_rows_that_agree_by_chance_are_no_copies(order, rng):
    assert read(people(rng, 1000, tier=4, sex=2).sort_values(order)).unit is None


def test_a_rule_on_two_columns_makes_no_units(rng):
    table = people(rng, 2000, age=20, store=6)
    table["action"] = np.where((table.age > 8) & (table.store > 1), "mail", "none")
    assert read(table).unit is None


def test_a_prompt_under_several_templates_is_one_unit(rng):
    prompts = [" ".join(rng.choice(WORDS, 18)) for _ in range(120)]
    table = repeated(pd.DataFrame({"prompt": prompts, "small": rng.integers(2, size=120)}), 3)
    table["prompt"] += [" be brief", " think first", " in json"] * 120
    assert count_of_units(read(table.assign(large=1), **ROUTING)) == 120


@pytest.mark.parametrize(("noise", "units"), [(0.001, 120), (0.15, 120), (1.0, None)])
def test_only_embeddings_that_nearly_coincide_are_one_unit(noise, units, rng):
    table = pd.DataFrame(rng.normal(size=(120, 16))).add_prefix("e_")
    table = repeated(table, 4) + noise * rng.normal(size=(480, 16))
    batch = read(table.assign(small=rng.integers(2, size=120).repeat(4), large=1), **ROUTING)
    assert (None if batch.unit is None else count_of_units(batch)) == units


@pytest.mark.parametrize(("inner", "regions", "each"), [("store", 5, 8), ("hh_no", 12, 20)])
def test_a_number_that_restarts_in_each_region_marks_units_with_it(inner, regions, each, rng):
    count = regions * each
    table = people(rng, count).assign(
        region=np.arange(count) // each, reward=rng.normal(size=count)
    )
    table = repeated(table.assign(**{inner: np.arange(count) % each}), 8)
    batch = read(table.assign(reward=table.reward + rng.normal(size=len(table))))
    assert count_of_units(batch) == count
    assert batch.task.layout.names == ("region",)


def test_names_that_lean_to_an_action_are_units_or_are_allowed_for(rng):
    who = rng.integers(40, size=1200)
    takes_part = (who % 2 == 1) ^ (rng.random(1200) < 0.15)
    table = people(rng, 1200, age=50).assign(action=np.where(takes_part, "mail", "none"))
    table["reward"] += rng.normal(size=40)[who]
    names = np.array(WORDS)[who]
    assert count_of_units(read(table.assign(teacher=names))) == 40
    by_city = read(table.assign(city=names))
    assert by_city.unit is None
    assert np.ptp(pd.Series(takes_part).groupby(by_city.confounders[:, 0]).mean()) > 0.6


@pytest.mark.parametrize("sign", ["gaps", "prefix", "word", "pair"])
def test_an_unused_column_sways_the_action_in_any_form(sign, rng):
    is_far = rng.random(1000) < 0.4
    codes = np.array([f"{number}x" for number in rng.permutation(1000)], object)
    shift = rng.integers(2, size=1000)
    unused = {
        "gaps": {"phone": np.where(is_far, None, codes)},
        "prefix": {"ref": np.where(is_far, "KW", "EH") + codes},
        "word": {"memo": codes + np.where(is_far, " by ferry", " by road")},
        "pair": {"site": 1 * (is_far ^ (shift == 1)), "shift": shift},
    }[sign]
    is_mailed = rng.random(1000) < np.where(is_far, 0.15, 0.65)
    table = people(rng, 1000, age=50).assign(action=np.where(is_mailed, "mail", "none"), **unused)
    batch = read(table, observations=("age",), propensity="randomised")
    share_of_far = pd.Series(is_far).groupby(batch.confounders[:, 0]).transform("mean")
    assert np.mean((share_of_far > 0.5) == is_far) > 0.9


def test_a_column_that_is_filled_in_only_for_the_usual_outcome_is_suspected(rng):
    table = people(rng, 1000, age=50)
    is_asked = (table.reward == 0) & (rng.random(1000) < 0.3)
    table["nps"] = np.where(is_asked, rng.integers(11, size=1000), np.nan)
    assert read(table).task.suspects == ("nps",)


@pytest.mark.parametrize("combine", [np.add, np.multiply])
def test_the_parts_of_the_reward_are_suspected(combine, rng):
    table = people(rng, 500, age=50).assign(web=rng.gamma(2, 9, 500), shop=rng.gamma(2, 9, 500))
    table = table.round(2)
    batch = read(table.assign(reward=combine(table.web, table.shop)))
    assert set(batch.task.suspects) == {"web", "shop"}


@pytest.mark.parametrize(("lag", "suspects"), [(0, ("invoice",)), (1, ())])
def test_in_episodes_a_state_may_fix_the_reward_but_not_follow_its_own_action(lag, suspects, rng):
    table = people(rng, 900, age=50).assign(episode=np.arange(900) // 3)
    is_paid = rng.random(900) < 0.2 + 0.4 * np.roll(table.action == "mail", lag)
    table = table.assign(reward=1 * is_paid, invoice=np.where(is_paid, "paid", "open"))
    assert read(table, episode_key="episode").task.suspects == suspects


def test_rows_that_repeat_by_any_name_are_not_said_to_be_single_decisions(rng):
    table = people(rng, 400, age=50).assign(plate=rng.permutation(np.repeat(WORDS[:100], 4)))
    with pytest.raises(InputError, match="Rows repeat by plate"):
        rl.fit(table)
