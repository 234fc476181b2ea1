from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import rl
from rl.cli import main
from rl.data.answers import reader_for
from rl.envs.spaces import actions_of
from rl.errors import InputError
from rl.evidence.gains import Joint
from tests import offers
from tests.offers import FirstFew, Offers, Recurrent, blind, campaign, mail, threshold
from tests.support import toy

QUICK = {"env.horizon": 4, "evaluate.episodes": 400, "workers": 1}
CAMPAIGN = {"env.episode_key": "none"}


def within(row, reward, cost):
    return row.reward_low <= reward <= row.reward_high and row.cost_low <= cost <= row.cost_high


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "reward", "cost"),
    [
        (threshold, 1.5, 2),
        (partial(threshold, least=0.75), 0.875, 1),
        (FirstFew, 1, 2),
        (FirstFew(3), 1.5, 3),
        (FirstFew(1).__call__, 0.5, 1),
        (Recurrent(), 0.5, 1),
    ],
)
def test_every_kind_of_rule_is_measured_in_a_simulator(rule, reward, cost):
    (row,) = rl.evaluate(rule, Offers, QUICK | {"evaluate.episodes": 300}).itertuples()
    assert row.reward == pytest.approx(reward, abs=0.15)
    assert row.cost == pytest.approx(cost, abs=0.2)
    assert cost <= row.budget < cost + 0.2
    assert row.certified == "approximate"


@pytest.mark.slow
def test_a_rule_sees_the_observation_before_any_features_and_in_full_precision():
    def rule(observation):
        assert observation["worth"].dtype == np.float64
        return threshold(observation)

    settings = QUICK | {"env.features": lambda observation: observation["noise"]}
    assert within(rl.evaluate(rule, Offers, settings).iloc[0], 1.5, 2)


@pytest.mark.slow
def test_a_trained_agent_of_stable_baselines_is_a_rule():
    from stable_baselines3 import PPO

    agent = PPO("MlpPolicy", "Pendulum-v1", seed=0, device="cpu")
    settings = {"env.cost": "none", "env.horizon": 5, "evaluate.episodes": 20}
    assert rl.evaluate(agent, "Pendulum-v1", settings).reward.item() < 0


@pytest.mark.slow
def test_a_rule_sees_a_table_as_it_was_written():
    seen = []
    table = campaign(20_000, 0).assign(code=7, day=pd.Timestamp("2026-03-04"), flag=True)
    (row,) = rl.evaluate(lambda row: seen.append(row) or mail(row), table, CAMPAIGN).itertuples()
    assert {each.score for each in seen} == set(table.score)
    assert {(each.code, each.day, each.flag) for each in seen} == {(7, table.day[0], True)}
    assert within(row, 0.2 + 0.5 * 3.9 / 10 / 2, 0.3)
    # The logs mailed half of all rows, and the true gain over them is small.
    assert row.against == "logging policy"
    assert row.gain_low < 0.0975 - 0.5 * 0.5 * 0.45 / 2 < row.gain_high


def test_a_rule_that_would_misread_a_dataframe_is_refused():
    table = campaign(600, 0).assign(grade=lambda t: np.where(t.score > 0.5, "1", "2"))
    with pytest.raises(InputError, match="grade='1' as 1"):
        rl.evaluate(lambda row: "letter" if row.grade == "1" else "nothing", table, CAMPAIGN)


def steps_of_offers(episodes, chance=0.5):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"episode": np.arange(4 * episodes) // 4})
    table["worth"] = (rng.integers(10, size=len(table)) + 0.5) / 10
    taken = rng.random(len(table)) < chance
    return table.assign(action=5 + taken, reward=taken * table.worth, cost=1.0 * taken)


def test_a_rule_is_measured_on_logs_of_several_steps_unless_it_has_a_memory():
    class Threshold:
        def __call__(self, row):
            return threshold(row)

    class Alternating:
        last = 5

        def __call__(self, row):
            self.last = 11 - self.last
            return self.last

    table, settings = steps_of_offers(1500), {"offline.refits": 2, "offline.updates": 50}
    assert within(rl.evaluate(Threshold, table, settings).iloc[0], 1.5, 2)
    with pytest.raises(InputError, match="cannot vouch for a policy or a rule with a memory"):
        rl.evaluate(Alternating, table, settings)


@pytest.mark.slow
def test_under_a_limit_logs_give_a_rule_s_chance_of_passing_it():
    frontier = rl.evaluate(threshold, steps_of_offers(1500), {"risk.limit": 2})
    assert within(frontier.iloc[0], 1.5, 5 / 16)
    assert frontier.cost_high[0] < 0.45


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [CAMPAIGN | {"env.ignore": ["episode"]}, {"offline.updates": 50}]
)
def test_logs_that_hardly_try_what_a_rule_does_say_so(settings, caplog):
    caplog.set_level("INFO", "rl")
    table = steps_of_offers(300).assign(action=lambda t: 5 + (t.worth > 0.8))
    table = table.assign(reward=(table.action - 5) * table.worth, cost=table.action - 5.0)
    rl.evaluate(partial(threshold, least=0.2), table, settings)
    assert "The logs cannot vouch for the rule threshold()" in caplog.text
    with pytest.raises(InputError, match="returned 7, which the logs never tried"):
        rl.evaluate(lambda row: 7, table, settings)


@pytest.mark.slow
def test_two_rules_are_compared_with_the_same_luck():
    frontier = rl.evaluate(threshold, Offers, QUICK | {"rule.function": blind})
    (row,) = frontier.itertuples()
    assert row.gain_low < 0.5 < row.gain_high < row.gain_low + 0.2
    assert frontier.attrs["verdict"]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda seen: 1 / 0, r"raised ZeroDivisionError.*test_rules.py.*step 0.*'worth'"),
        (lambda seen, level=3: level, r"returned 3, which is outside.*5, 6.*as lambda\(\)"),
        (lambda seen: None, "returned None"),
        (lambda seen, level: 5, "also needs level"),
        (type("Model", (), {"predict": lambda self, seen: 5})(), r"must return \(action, state\)"),
        (3, "Give result.policy, its folder or a rule"),
    ],
)
def test_a_faulty_rule_gets_an_error_that_says_where(rule, message):
    with pytest.raises(InputError, match=message):
        rl.evaluate(rule, Offers, QUICK)


def test_a_function_with_a_state_outside_itself_is_refused():
    calls, instance = [0], FirstFew(6)

    def alternating(observation):
        calls[0] += 1
        return 5 + (calls[0] % 4 > 2)

    for rule, name in (alternating, "calls"), (lambda seen: instance(seen), "instance"):
        with pytest.raises(InputError, match=f"keeps a state in '{name}'"):
            rl.evaluate(rule, Offers, QUICK)


def test_a_rule_that_breaks_a_mask_is_stopped():
    with pytest.raises(InputError, match=r"where the mask allows only \[.*step \d"):
        rl.evaluate(
            lambda seen: 0, toy("Masked").id, {"env.horizon": 5, "env.kwargs.where": "info"}
        )


@pytest.mark.parametrize(
    ("space", "inside", "outside"),
    [
        (gym.spaces.Discrete(3), [2, 1.0, True, np.array([2]), np.int8(1)], [3, 0.5, "1", [0, 1]]),
        (gym.spaces.MultiDiscrete([2, 3]), [[1, 2], np.array([0, 1]), (1, 0)], [[2, 0], 1]),
        (gym.spaces.Box(-0.1, 0.1, (1,)), [[0.1], -0.1], [[0.11], [np.nan], [0, 0], "0", None]),
        (gym.spaces.Box(0, 99, (2,), int), [[0, 99], [3.0, 4.0]], [[0.5, 1], [0, 100]]),
    ],
)
def test_only_actions_of_the_space_are_taken(space, inside, outside):
    read = reader_for(actions := actions_of(space))
    for action in inside:
        assert np.ravel(actions.each(np.array([read(action)]))) == pytest.approx(
            np.ravel(action) * 1.0
        )
    assert [read(action) for action in outside] == [None] * len(outside)


def test_shared_luck_cancels_in_a_difference():
    rng = np.random.default_rng(0)
    luck = rng.normal(0, 10, (400, 2))
    draws = Joint.of_episodes([luck, luck + rng.normal(1, 1, (400, 2)), luck[:100]]).draws[..., 0]
    assert (draws[:, 1] - draws[:, 0]).std() == pytest.approx(1 / 20, rel=0.15)
    assert (draws[:, 2] - draws[:, 0]).std() == pytest.approx(
        10 * (1 / 100 - 1 / 400) ** 0.5, rel=0.2
    )


def test_the_command_measures_a_rule_with_the_parameters_that_it_is_given(capsys):
    rule, source = (f"{offers.__file__}:{name}" for name in ("threshold", "Offers"))
    given = ["env.horizon=4", "evaluate.episodes=50", "rule.grid.least=[2]"]
    assert main(["evaluate", rule, source, *given]) == 0
    assert "least=2" in capsys.readouterr().out
