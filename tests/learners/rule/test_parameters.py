"""A rule's parameters are the tuned ones, under the user's names."""

from functools import partial

import numpy as np
import pytest

import rl
from rl.data.summaries import Gain
from rl.envs.user_code import InMemory
from rl.evidence.tuned import settings_to_measure, with_best_parameters
from rl.learners.rule.tuner import RuleTuner
from rl.planning.config.validation import build
from tests.offers import Offers, blind, threshold


def wrapper(observation, **given):
    return threshold(observation, given["least"])


@pytest.mark.parametrize(
    ("rule", "as_it_is"),
    [
        (wrapper, None),
        (partial(wrapper, least=0.3), {"least": 0.3}),
        (partial(threshold, least=np.float32(0.25)), {"least": 0.25}),
    ],
)
def test_a_rule_is_played_as_it_is_only_if_each_parameter_has_a_default(rule, as_it_is):
    space = RuleTuner(InMemory.of(rule), ranges={"least": (0, 1)}).space()
    assert space.given == as_it_is
    assert space.usual == (as_it_is or {"least": 0.5})


def test_a_grid_may_mix_types_but_holds_no_objects():
    given = {"function": "rule.py:rule", "grid": {"cap": [False, 2.5, "auto", None]}}
    assert build(RuleTuner, given, "rule").grid["cap"] == (False, 2.5, "auto", None)
    with pytest.raises(ValueError, match=r"rule\.grid\.pick holds a builtin"):
        rl.fit(Offers, {"rule.function": wrapper, "rule.grid": {"pick": [min, max]}})


def test_the_best_setting_is_the_richest_whose_cost_is_clearly_within_the_budget():
    means = np.array([[1.0, 0], [5, 2], [9, 4]])
    draws = means + np.array([0, 0.5, -0.5])[:, None, None] * (means > 0)
    gains = [
        Gain("budget", "tuned incumbent", (budget,), 0, (0,), 0, (0,), None, None)
        for budget in (-1, 0, 2.2, 3, 5)
    ]
    found = with_best_parameters(gains, [{"level": level} for level in "abc"], draws)
    assert [gain.parameters and gain.parameters["level"] for gain in found] == [None, *"aabc"]


def test_a_setting_between_corners_is_measured_if_it_is_best_alone_and_there_is_room():
    means = np.array([[0.0, 0], [0.9, 1], [1.9, 2], [3, 3]])
    assert settings_to_measure(means, [(1.5,), (2.5,)], most=7) == [0, 3, 1, 2]
    assert settings_to_measure(means, [(1.5,), (2.5,)], most=3) == [0, 3, 1]


@pytest.mark.slow
def test_beside_a_learner_each_budget_names_the_tuned_setting_that_suits_it():
    settings = {"experiment": "smoke", "env.horizon": 4, "budgets": [0.9, 1.9, 2.9], "workers": 1}
    settings |= {"rule.function": blind, "rule.grid": {"least": [0.1, 0.35, 0.6, 0.85]}}
    settings |= {"rule.steps": 4000, "calibrate.episodes": 600, "collect.rounds": 1}
    frontier = rl.fit(Offers, settings).frontier
    # A threshold t costs 4 * (1 - t), and a lower one earns more.
    assert frontier["rule.least"].tolist() == [0.85, 0.6, 0.35]
