"""The settings decide a result, and a run leaves its process as it found it."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from rl.api.request import run_for
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.ops.process_state import seeded_global_generators
from rl.planning import launching, trial
from tests.learners.test_candidates import Coins
from tests.support import ROOT


def choice(settings, source=Coins):
    run, _ = run_for(source, {"env.horizon": 64} | settings, Path("conf"))
    return run.learner, [other.learner.name for other in run.others]


@pytest.mark.slow
@pytest.mark.parametrize(
    "typed",
    [
        {"autoencoder.latent": 16, "autoencoder.hidden": [64, 64]},
        {"collect.episodes": 5000, "collect.gamma": 1},
        {"collect.learner": "bftq", "collect.learner.updates": 1800},
        {"features": "raw", "transfer.method": "autoencoder"},
        {"learner.always_mftq": False, "learner.heads": None, "learner.gae_lambda": 0.9},
    ],
)
def test_typing_a_default_changes_no_learner(typed):
    learner, others = choice(typed)
    assert (learner.name, others) == ("mbppo", [])
    assert learner == type(learner)()


def test_a_setting_that_only_the_pool_reads_keeps_the_pool():
    learner, others = choice({"collect.episodes": 4000})
    assert (type(learner).__name__, others) == ("Auto", [])


@pytest.mark.slow
def test_a_slow_simulator_gets_the_learner_that_a_quick_one_does():
    class Slow(Coins):
        def reset(self, **given):
            time.sleep(0.12)
            return super().reset(**given)

    assert choice({}, Slow) == choice({})


def test_a_label_that_comes_late_is_found_however_little_time_the_trial_has(monkeypatch):
    class Late(Coins):
        def reset(self, **given):
            self.time = 0
            return super().reset(**given)

        def step(self, action):
            self.time += 1
            *outcome, info = super().step(action)
            return *outcome, info | ({"mood": "good"} if self.time > 5 else {})

    monkeypatch.setattr(trial, "TRIAL_SECONDS", 0)
    assert "mood" in trial.sample_of(Gym(InMemory.of(Late), horizon=9), label="mood").labels


def test_the_global_generators_repeat_inside_and_carry_on_outside():
    def draws():
        return random.random(), np.random.random()

    with seeded_global_generators(1):
        expected = draws(), draws()
    with seeded_global_generators(1):
        first = draws()
        with seeded_global_generators(2):
            assert draws() not in expected
        assert (first, draws()) == expected


@pytest.mark.slow
def test_torch_gets_its_threads_back_though_a_stage_was_the_first_to_import_it():
    code = """
from rl.envs.gym import Gym
from rl.envs.user_code import InMemory
from rl.ops.process_state import keep_torch_to_one_thread, one_thread
with one_thread():
    with one_thread():
        import torch
        torch.set_num_threads(3)  # as on a machine with three cores
        keep_torch_to_one_thread()
        print(torch.get_num_threads())
print(torch.get_num_threads())
"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).split() == [b"1", b"3"]


def test_snakemake_gets_a_cache_and_a_user_only_where_it_would_lack_them(tmp_path, monkeypatch):
    def nobody():
        raise KeyError("uid not found")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "not yet"))
    assert launching._environment(tmp_path / "scratch") == dict(os.environ)
    (tmp_path / "not yet").touch()
    monkeypatch.setattr("getpass.getuser", nobody)
    env = launching._environment(tmp_path / "scratch")
    assert (env["XDG_CACHE_HOME"], env["USER"]) == (str(tmp_path / "scratch" / "cache"), "unknown")
    monkeypatch.setenv("HOME", "")
    assert launching._environment(tmp_path)["HOME"] == str(tmp_path)
