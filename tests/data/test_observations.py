import numpy as np
import pytest
from gymnasium import spaces

from rl.envs.spaces import actions_of, layout_of
from rl.errors import InputError

MIXED = layout_of(spaces.Dict(gear=spaces.Discrete(3, start=-1), speed=spaces.Box(0, 9, (2,))))


def test_categories_become_one_hot_after_the_numbers():
    rows = MIXED.flatten([{"gear": 1, "speed": [4, 5]}, {"gear": -1, "speed": [6, 7]}], 2)
    assert MIXED.expand(rows).tolist() == [[4, 5, 0, 0, 1], [6, 7, 1, 0, 0]]


def test_a_batch_may_be_stacked_by_key():
    stacked = {"gear": np.array([1, -1]), "speed": np.array([[4, 5], [6, 7]])}
    assert MIXED.flatten(stacked, 2).tolist() == [[4, 5, 2], [6, 7, 0]]


@pytest.mark.parametrize(
    ("observation", "words"),
    [
        ({"gear": 2, "speed": [0, 0]}, r"\['gear'\] holds a value outside"),
        ({"gear": 0, "speed": [0, 0, 0]}, r"shape \(3,\), but should have \(2,\)"),
        ({"gear": 0, "speed": [0, np.nan]}, "NaN"),
        ({"gear": 0, "speed": ["a", "b"]}, "not numbers"),
        ({"gear": 0}, r"\['speed'\] is missing"),
    ],
)
def test_a_bad_observation_is_named(observation, words):
    with pytest.raises(InputError, match=words):
        MIXED.flatten([observation], 1)


def test_images_are_averaged_down_and_cut_into_patches_in_either_channel_order():
    image = np.zeros((16, 16, 3), np.uint8)
    image[0, 8], image[0, 9] = 200, 200
    last = layout_of(spaces.Box(0, 255, image.shape, np.uint8), image_size=8)
    first = layout_of(spaces.Box(0, 255, (3, 16, 16), np.uint8), image_size=8)
    row = last.flatten([image], 1)
    assert last.images == ((4, 48),)
    assert row.dtype == np.uint8
    assert (np.flatnonzero(row).tolist(), row.max()) == ([48, 49, 50], 100)
    np.testing.assert_array_equal(first.flatten([image.transpose(2, 0, 1)], 1), row)


def test_every_combined_action_has_one_number():
    space = spaces.MultiDiscrete([2, 3], start=[0, 10])
    actions = actions_of(space).decode(np.arange(6))
    assert len({tuple(action) for action in actions}) == 6
    assert all(space.contains(action) for action in actions)


def test_spaces_past_the_limits_are_refused():
    with pytest.raises(InputError, match="50,000"):
        layout_of(spaces.Discrete(10**6))
    with pytest.raises(InputError, match="10,000 in all"):
        actions_of(spaces.MultiDiscrete([400] * 30))
