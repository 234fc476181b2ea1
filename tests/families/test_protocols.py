"""A family only acts, and wrappers pass on what their parts can do beyond that."""

import json
from dataclasses import dataclass, fields, replace

import numpy as np
import onnxruntime
import pytest

from rl.data.actions import Actions
from rl.data.observations import Layout, Part
from rl.data.risk import Risk
from rl.data.task import Task
from rl.deploy.onnx.graph import to_onnx
from rl.deploy.storage import load_family, read_policy, save_family
from rl.families.base import Family, Situation
from rl.families.constant import ConstantFamily
from rl.families.incumbents import incumbent_setting, parameters_of
from rl.families.limited import LimitedFamily
from rl.families.memory import memory_as_plain, memory_from_plain
from rl.families.networks import network_of
from rl.families.outcomes import outcomes_of
from rl.families.pool import PooledFamily
from rl.families.predictions import PredictsTotals, expected_totals, predicts_cost
from rl.families.rules.family import RuleFamily
from rl.families.totals import layout_with_total, reads_total
from rl.families.user_code import code_name, lacks_code, with_code
from rl.rollouts.players import FamilyPlayer
from tests.support import ROOT

TASK = Task(Layout((Part("numbers", (1,)),)), Actions((8,)), horizon=5)
AMOUNTS = replace(TASK, actions=Actions((), shape=(1,), low=(-1.0,), high=(1.0,)))
ROWS = np.zeros((2, 1), np.float32)
ANYTHING = np.ones((2, 8), bool)


@dataclass(frozen=True)
class Counting(Family):
    """Its action is the number of steps that it has played before."""

    knobs = np.arange(1)

    def blank_memory(self, episodes):
        return np.zeros((episodes, 1), np.float32)

    def act(self, now, knob, rng):
        action = now.memory[:, 0].astype(int)
        now.memory[:] += 1
        return action, knob


@dataclass(frozen=True)
class Predicting(ConstantFamily):
    predicts_cost = True

    def expected(self, now, knob):
        return np.tile([3.0, 1.0], (len(knob), 1))


@dataclass(frozen=True)
class Echoing(Family):
    """Its continuous action is its knob times its last input."""

    kind = "echoing"
    knobs = np.array([1.0, 0.5])

    def act(self, now, knob, rng):
        return knob[:, None] * now.rows[:, -1:], knob


def with_total(task):
    return replace(task, layout=layout_with_total(task.layout))


def limited(task, within, safest, safest_setting=0):
    under_limit = task.under(Risk(limit=1))
    totals = np.array([0, 0.75, 1])
    return LimitedFamily(under_limit, within, safest, totals, np.zeros(0), safest_setting)


def test_a_family_has_at_most_twelve_public_members():
    names = {*dir(Family), *Family.__annotations__, *(each.name for each in fields(Family))}
    assert len([name for name in names if not name.startswith("_")]) <= 12
    assert Family.__abstractmethods__ == {"knobs", "act"}


def test_wrappers_of_plain_families_offer_nothing_more():
    plain = ConstantFamily(TASK, np.array([1]))
    pool = PooledFamily.of({"a": plain, "b": plain})
    for family in plain, pool, limited(TASK, pool, plain):
        assert not isinstance(family, PredictsTotals)
        assert not predicts_cost(family)
        assert np.isnan(
            expected_totals(family, Situation(ROWS, 0, ANYTHING), np.zeros(2, int))
        ).all()
        assert outcomes_of(family, ROWS) is None
        assert network_of(family, 0) is None
        assert code_name(family) is None
        assert incumbent_setting(family) is None
        assert reads_total(family) == isinstance(family, LimitedFamily)


def test_wrappers_pass_on_the_predictions_of_the_part_that_has_them():
    plain = ConstantFamily(TASK, np.array([1]))
    pool = PooledFamily.of({"plain": plain, "predicting": Predicting(TASK, np.array([2]))})
    for family in pool, limited(TASK, pool, plain):
        assert predicts_cost(family)
        totals = expected_totals(family, Situation(ROWS, 0, ANYTHING), np.arange(2))
        np.testing.assert_array_equal(totals, [[np.nan, np.nan], [3, 1]])


def test_a_pool_finds_the_incumbent_and_gives_it_its_code():
    plain = ConstantFamily(TASK, np.array([1, 2]))
    rule = RuleFamily(TASK, "mine", ({"action": 5},), has_own=True)
    pool = PooledFamily.of({"plain": plain, "rule": rule})
    assert incumbent_setting(pool) == 2
    assert [parameters_of(pool, setting) for setting in range(3)] == [None, None, {"action": 5}]
    assert code_name(pool) == "mine"
    assert lacks_code(pool)
    whole = with_code(pool, lambda observation, action: action)
    assert not lacks_code(whole)
    assert whole.actions_at(Situation(ROWS, 0, ANYTHING), [2, 0]).tolist() == [[5, 5], [1, 1]]


def test_a_limit_keeps_the_memories_of_both_its_parts_and_saves_them():
    family = limited(TASK, Counting(with_total(TASK)), Counting(TASK))
    player = FamilyPlayer(family, np.random.default_rng(0), np.zeros(2, int))
    actions = []
    for _ in range(4):
        actions.append(player.choose(ROWS, ANYTHING).tolist())
        player.keep(np.ones(2, bool), np.array([[0], [0.75]]))
        saved = json.dumps(memory_as_plain(family, player.memory))
        player.memory = memory_from_plain(family, json.loads(saved), player.knob)
    assert actions == [[0, 0], [1, 1], [2, 0], [3, 1]]


def test_a_continuous_family_sees_the_total_and_plays_its_own_safest_setting(tmp_path):
    within = Echoing(with_total(AMOUNTS))
    save_family(tmp_path, limited(AMOUNTS, within, within, safest_setting=1))
    now = Situation(np.zeros((3, 1)), 1, np.ones((3, 1), bool), total=np.array([0, 0.75, 2]))
    action, _ = load_family(tmp_path).act(now, np.ones(3), np.random.default_rng(0))
    assert action.ravel() == pytest.approx([1, 0.5, -0.5])


@pytest.mark.slow
def test_onnx_plays_the_safest_setting_of_a_family_that_sees_the_total():
    policy = read_policy(ROOT / "tests/fixtures/format2/limit")
    within = policy.family.within
    # Only setting 1 then takes action 1, and only in the states that are past the limit.
    is_past = within.states[:, within.task.layout.measured - 1] < 0
    actions = np.zeros_like(within.actions)
    actions[1, :, is_past] = 1
    within = replace(within, actions=actions)
    family = replace(policy.family, within=within, safest=within, safest_setting=1)
    total = np.array([0, 1e3])
    rows = family.task.layout.flatten(np.zeros((2, 3), int), 2)
    now = Situation(rows, 1, np.ones((2, len(family.task.actions)), bool), total=total)
    assert family.act(now, np.zeros(2, int), np.random.default_rng(0))[0].tolist() == [0, 1]
    session = onnxruntime.InferenceSession(to_onnx(replace(policy, family=family)))
    inputs = {"observation": np.zeros((2, 3), int), "cost_so_far": total, "step": np.ones(2, int)}
    inputs |= {"budget": np.zeros(2), "knob": np.zeros(2), "draws": np.zeros((2, 2))}
    assert session.run(["action"], inputs)[0].tolist() == [0, 1]
