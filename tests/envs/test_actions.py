"""Actions as users declare them."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.vector.utils import batch_space

from rl.envs.spaces import actions_of
from rl.errors import InputError

SPACES = [
    Box(-3, 4, (1,), np.int32),
    Box(np.array([0, 5]), np.array([100, 5]), dtype=np.int64),
    Box(0, 255, (2, 2), np.uint8),
    MultiDiscrete([30, 40, 5], start=[1, 0, -2]),
    MultiBinary(12),
    Dict(by=Discrete(3, start=1), amount=Box(0.1, 0.7, (2,))),
    Tuple([Discrete(2), Dict(units=Box(0, 9, (), np.int64), on=MultiBinary(2))]),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_every_action_lies_in_its_space_and_maps_back(space):
    actions, rng = actions_of(space), np.random.default_rng(0)
    numbers = actions.at_random(np.ones((200, len(actions)), bool), rng)
    if actions.continuous:
        numbers[:2] = [[-1], [1]]
    for action in actions.each(numbers):
        assert space.contains(action)
        (again,) = actions.each(actions.number_of(action))
        assert actions.decode(actions.number_of(again)) == pytest.approx(
            actions.decode(actions.number_of(action)), abs=1e-6
        )
    assert not actions.continuous or batch_space(space, 200).contains(actions.stacked(numbers))


def test_whole_numbers_are_equally_likely_and_reach_both_ends():
    actions = actions_of(Box(0, 39, (1,), np.int64))
    middles = (np.arange(400)[:, None] + 0.5) / 200 - 1
    assert np.bincount(actions.stacked(middles)[:, 0]).tolist() == [10] * 40


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Box(0, np.inf, (1,), np.int64), r"finite bounds.*Box\(0, 100"),
        (Dict(amount=Box(-np.inf, 0, (1,))), "finite bounds"),
        (Discrete(5000), "too many options"),
        (Tuple([Text(3)]), "not supported"),
    ],
)
def test_a_space_that_cannot_be_learned_says_what_to_do(space, message):
    with pytest.raises(InputError, match=message):
        actions_of(space)
