"""Cutting decides what workers can share, and never which episodes are played."""

from functools import partial

import numpy as np
import pytest

from rl.data.transitions import concatenate
from rl.rollouts.cutting import Cutter
from rl.rollouts.players import RandomPlayer, ScriptedPlayer
from rl.rollouts.runner import Request, Runner, whole
from tests.support import same_arrays, toy

ENV = toy("Gamble", {"steps": 3}, horizon=3, copies=4)
BY_OBSERVATION = partial(ScriptedPlayer, lambda rows: (rows[:, 0] > 0.5).astype(int))


def sizes(cutter, episodes, is_alone=True):
    pieces = cutter.cut(range(5, 5 + episodes), is_alone)
    assert [number for piece in pieces for number in piece] == list(range(5, 5 + episodes))
    return list(map(len, pieces))


@pytest.mark.parametrize("episodes", range(2, 9))
def test_under_a_cap_each_episode_of_a_small_round_can_have_a_worker(episodes):
    assert sizes(Cutter(32, 100, True, max_steps=50_000), episodes) == [1] * episodes


def test_without_a_cap_only_a_small_round_of_its_own_is_split():
    cutter = Cutter(32, 100, True)
    assert sizes(cutter, 7) == [4, 3]
    assert sizes(cutter, 7, is_alone=False) == [7]
    assert sizes(cutter, 70) == [32, 32, 6]


def test_a_generous_cap_keeps_chunks_large_and_their_number_even():
    assert sizes(Cutter(32, 100, True, max_steps=10**7), 70) == [18, 17, 18, 17]


def test_a_simulator_that_seeds_a_batch_as_a_whole_is_not_cut_further():
    assert sizes(Cutter(32, 100, False, max_steps=50_000), 40) == [32, 8]


def test_an_episode_is_the_same_however_its_round_is_cut():
    with Runner(ENV) as runner:
        in_fours = runner.play(BY_OBSERVATION, 11, 0, whole)
    with Runner(ENV, max_steps=2000) as runner:
        requests = [
            Request(BY_OBSERVATION, 6, 0, whole),
            Request(BY_OBSERVATION, 5, 0, whole, first=6),
        ]
        singly = [batch for played in runner.play_all(requests) for batch in played.digests]
    assert (len(in_fours), len(singly)) == (3, 11)
    assert len(np.unique(concatenate(singly).observation)) == 11 * 3
    assert same_arrays(concatenate(singly).columns(), concatenate(in_fours).columns())


def test_each_request_keeps_within_its_steps_and_uses_what_short_episodes_leave():
    with Runner(toy("Gamble", {"steps": 2}, horizon=5)) as runner:
        requests = [Request(RandomPlayer, 100, 0, len, steps) for steps in (4, 5, 20)]
        assert [played.steps for played in runner.play_all(requests)] == [0, 2, 16]
