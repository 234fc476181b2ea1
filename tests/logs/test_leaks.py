"""Nothing that is known only after the decision becomes an input in silence."""

import numpy as np
import pandas as pd
import pytest

import rl
from rl.logs.source import FrameLogs

ROWS = 2000
WORDS = [first + second for first in "bdfgklmn" for second in ("ar", "en", "il", "ot", "um")]
PRICED = {"episode_key": "none", "prices": {"mail": 1, "none": 0}}
ROUTING = {"outcomes": {"small": "small", "large": "large"}, "prices": {"small": 0, "large": 1}}


@pytest.fixture
def rng():
    return np.random.default_rng(100)


@pytest.fixture
def trial(rng):
    table = pd.DataFrame({"x": rng.random(ROWS), "action": rng.choice(["mail", "none"], ROWS)})
    return table.assign(reward=1 * (rng.random(ROWS) < 0.1 + 0.2 * table.x))


@pytest.fixture
def routes(rng):
    table = pd.DataFrame({"length": rng.integers(50, 500, ROWS)})
    return table.assign(small=rng.random(ROWS) > table.length / 600, large=rng.random(ROWS) < 0.9)


def task_of(table, **settings):
    return FrameLogs("DataFrame", table, **settings).read().batch.task


def texts(marked, rng):
    chosen = rng.choice(WORDS, (len(marked), 8))
    return [
        " ".join([*row, "yes" if each else "ot"]) for row, each in zip(chosen, marked, strict=True)
    ]


@pytest.mark.parametrize("name", ["taps", "shipped_on", "stage", "memo", "score_after", "minutes"])
def test_a_later_column_of_a_trial_is_suspected(name, trial, rng):
    mailed, bought = trial.action == "mail", trial.reward == 1
    days = pd.Series(pd.to_datetime(rng.integers(19_000, 19_050, ROWS), unit="D"))
    settings = PRICED
    if name == "minutes":
        chance = 0.2 + 0.6 * trial.x
        mailed = rng.random(ROWS) < chance
        trial["action"] = np.where(mailed, "mail", "none")
        trial["propensity"] = np.where(mailed, chance, 1 - chance)
    trial[name] = {
        "taps": mailed * rng.poisson(0.3, ROWS),
        "shipped_on": days.where(bought),
        "stage": np.where(bought & (rng.random(ROWS) < 0.6), "won", rng.choice([*"abc"], ROWS)),
        "memo": texts(bought & (rng.random(ROWS) < 0.7), rng),
        "score_after": rng.normal(trial.reward),
        "minutes": rng.normal(1.0 * mailed),
    }[name]
    assert task_of(trial, **settings).suspects == (name,)
    assert not task_of(trial, **settings, observations=("x", name)).suspects


def test_what_was_known_before_is_not_suspected(trial, rng):
    keen = rng.normal(trial.reward)
    trial = trial.assign(previous_response=keen, affinity=keen, member=rng.random(ROWS) < 0.8)
    trial["action"] = trial.action.where(trial.member, "none")
    trial["opted_out"] = ~trial.member
    trial["post_code"] = np.where(keen > 0, "N1", "E2")
    trial["message"] = texts(keen > 0, rng)
    assert task_of(trial, **PRICED).suspects == ()


def test_columns_named_after_each_action_are_suspected_unless_they_are_forecasts(routes, rng):
    for action in "small", "large":
        routes[f"tokens_{action}"] = rng.integers(900, size=ROWS)
        routes[f"{action}_predicted"] = rng.normal(routes[action])
    assert task_of(routes, **ROUTING).suspects == ("tokens_large", "tokens_small")


def test_an_episodes_total_is_suspected_and_a_state_that_sets_the_reward_is_not(trial):
    trial = trial.assign(episode=np.arange(ROWS) // 5, reward=trial.x)
    trial["sum"] = trial.groupby("episode").reward.transform("sum")
    assert task_of(trial, cost="none").suspects == ("sum",)


@pytest.mark.parametrize("rambles", [0, 100])
def test_a_price_that_knows_its_outcome_is_suspected(rambles, routes, rng):
    routes["usd"] = (routes.length + rambles * ~routes.small + rng.random(ROWS)) / 1000
    task = task_of(routes, **ROUTING | {"prices": {"small": "usd", "large": 1}})
    assert task.suspects == (("usd",) if rambles else ())


@pytest.mark.parametrize("settings", [{"observations": ("x",)}, {"ignore": ("postage",)}])
def test_a_price_that_is_no_input_is_a_random_cost(settings, trial, rng):
    trial["postage"] = rng.random(ROWS)
    priced = PRICED | {"prices": {"mail": "postage", "none": 0}}
    batch = FrameLogs("DataFrame", trial, **priced, **settings).read().batch
    assert (batch.task.layout.names, batch.task.is_priced) == (("x",), False)
    assert batch.cost[:, 0].tolist() == (trial.postage * (trial.action == "mail")).tolist()
    assert task_of(trial, **priced, observations=("x", "postage")).is_priced


def test_a_leak_leads_a_verdict_of_no_gain(trial):
    settings = {f"env.{key}": value for key, value in PRICED.items()}
    verdict = rl.fit(trial.assign(basket=20 * trial.reward)[:600], settings).verdict
    assert verdict.standing == "unknown"
    assert verdict.text.startswith("This result may rest on a leak.")
    assert "decision: basket." in verdict.text
