import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import rl
from rl.deploy.dial import Certificate, Measurement
from rl.deploy.policy import Policy
from rl.deploy.storage import save_policy
from rl.errors import InputError
from rl.learners.fitted.bftq import Bftq
from rl.learners.fitted.mftq import Mftq
from rl.ops.jit import njit
from tests.support import ROOT, TOYS, play, problem_for, toy

QUICK = {"updates": 900, "weight_decay": 0.01}


def certificate_of(*points):
    """A certificate of (setting, bound, reward) points, which falls back on the first."""
    measured = tuple(Measurement(k, "", reward, (cost,), (cost,), 1) for k, cost, reward in points)
    return Certificate("exact", "betting", 0.95, 1.0, measured, (points[0][0],))


@cache
def gambler(learner=Bftq):
    """Four steps, each of which may buy one reward for one cost."""
    family = learner(**QUICK).fit_batch(problem_for(play(toy("Gamble", {"steps": 4}), 400))).family
    bold, safe = (len(family.knobs) - 1, 0) if learner is Bftq else (0, len(family.knobs) - 1)
    return Policy(family, certificate_of((safe, 0, 0), (bold, 4, 4)))


def uncalibrated(env):
    family = Mftq(multipliers=(0.0,), **QUICK).fit_batch(problem_for(play(env, 100))).family
    return Policy(family, certificate_of((0, 0, 1)))


def test_the_dial_mixes_neighbours_on_the_hull():
    certificate = certificate_of((9, 0.2, 0), (7, 0.1, 1), (3, 0.5, 1.2), (5, 0.9, 3), (2, 2, 3))
    played = [{m.setting: p for m, p in certificate.lottery((b,))} for b in (0, 0.1, 0.3, 5)]
    assert played == [{9: 1}, {7: 1}, pytest.approx({7: 0.75, 5: 0.25}), {5: 1}]
    assert [certificate.certified((budget,)) for budget in (0.09, 0.1)] == ["no", "exact"]


@pytest.mark.slow
def test_each_episode_of_a_batch_has_its_own_budget():
    actor = gambler().start(np.repeat([0, 1, 4], 2000), seed=0)
    spent = sum(actor.act(np.full((6000, 1), 0.5)) for _ in range(4))
    assert spent.reshape(3, -1).mean(axis=1) == pytest.approx([0, 1, 4], abs=0.12)


def test_a_seed_repeats_and_one_episode_gives_plain_integers():
    def actions(seed):
        return [gambler().start(2, seed + i).act([0.5]) for i in range(40)]

    assert actions(0) == actions(0) != actions(100)
    assert {type(action) for action in actions(0)} == {int}


@pytest.mark.parametrize("learner", [Bftq, Mftq])
@pytest.mark.parametrize(("first", "then"), [(4, 0), (0, 1), (0, 2)])
def test_set_budget_holds_for_the_rest_of_the_episode(learner, first, then):
    actor, seen = gambler(learner).start(np.full(2000, first), seed=0), np.full((2000, 1), 0.5)
    assert (actor.act(seen) + actor.act(seen)).mean() == first / 2
    actor.set_budget(then)
    assert (actor.act(seen) + actor.act(seen)).mean() == pytest.approx(then, abs=0.12)


def test_set_budget_before_the_first_step_uses_the_certified_dial():
    cautious = replace(gambler(), certificate=certificate_of((0, 0, 0)))
    actor = cautious.start(0, seed=0)
    actor.set_budget(4)
    assert [actor.act([0.5]) for _ in range(4)] == [0] * 4


@pytest.mark.parametrize("budget", [np.nan, "much", [], [[1]], None])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(InputError, match="A budget is a number"):
        gambler().start(budget)


def test_a_batch_of_the_wrong_size_is_refused():
    with pytest.raises(InputError, match="3 episodes need"):
        gambler().start([1, 1, 1]).act(np.zeros((2, 1)))


@pytest.mark.slow
def test_a_saved_policy_acts_the_same_in_a_process_with_no_training_libraries(tmp_path):
    save_policy(tmp_path, gambler())
    code = (
        "import sys, rl; actor = rl.load_policy('.').start([2] * 30, seed=0);"
        "print(actor.act([[0.5]] * 30).tolist(),"
        "{'torch', 'hydra', 'snakemake', 'pandas', 'gymnasium'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.strip() == f"{gambler().start([2] * 30, 0).act([[0.5]] * 30).tolist()} set()"


def test_a_folder_that_is_no_policy_is_named(tmp_path):
    with pytest.raises(InputError, match="not a policy folder"):
        rl.load_policy(tmp_path)


def test_a_results_folder_opens_if_it_holds_just_one_policy(tmp_path):
    save_policy(tmp_path / "policies/auto/seed0", gambler())
    assert rl.load_policy(tmp_path).certificate == gambler().certificate
    save_policy(tmp_path / "policies/auto/seed1", gambler())
    with pytest.raises(InputError, match="not a policy folder"):
        rl.load_policy(tmp_path)


def test_a_mask_is_obeyed_and_missed():
    actor = uncalibrated(toy("Masked", {"where": "info"}, horizon=3)).start(0)
    assert actor.act({"x": 0}, mask=[1, 1, 0]) == 1
    with pytest.warns(UserWarning, match="got none"):
        assert actor.act({"x": 0}) == 2
    with pytest.raises(InputError, match="at least one"):
        actor.act({"x": 0}, mask=[0, 0, 0])


def test_a_mask_in_the_observation_needs_no_argument():
    policy = uncalibrated(toy("Masked", {"where": "observation"}, horizon=3))
    stacked = {"x": np.zeros(2, int), "action_mask": np.array([[1, 1, 0], [1, 0, 1]])}
    assert policy.start([0, 0]).act(stacked).tolist() == [1, 2]


def test_a_feature_function_is_asked_for_and_never_loaded(tmp_path):
    env = toy("Signal", {"form": "text"}, features=f"{TOYS}:word_length")
    save_policy(tmp_path, uncalibrated(env))
    with pytest.raises(InputError, match=r"toys\.py:word_length"):
        rl.load_policy(tmp_path)
    policy = rl.load_policy(tmp_path, features=lambda word: [len(word)])
    assert policy.start([0, 0]).act(["left", "right"]).tolist() == [5, 6]


@pytest.mark.parametrize("file", ["certificate.json", "weights.safetensors"])
def test_another_policys_file_in_the_folder_is_refused(file, folder):
    ours = gambler(Mftq)
    save_policy(folder / "ours", ours)
    theirs = replace(ours.family, multipliers=ours.family.multipliers + 1e-9)
    save_policy(folder / "theirs", replace(ours, family=theirs))
    assert rl.load_policy("ours").certified(1) == "exact"
    shutil.copy(folder / "theirs" / file, folder / "ours")
    with pytest.raises(InputError, match="was not made for"):
        rl.load_policy("ours")


def test_it_acts_where_compiled_code_cannot_be_cached(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert njit()(lambda x: x + 1)(1) == 2


@pytest.mark.slow
def test_a_fresh_process_knows_every_built_in_kind_of_family():
    code = "import rl; rl.load_policy; from rl.families.base import KINDS; print(*KINDS)"
    sources = "".join(path.read_text() for path in ROOT.glob("rl/families/**/*.py"))
    known = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert sorted(known) == sorted(re.findall(r'^    kind = "(\w+)"', sources, re.MULTILINE))
