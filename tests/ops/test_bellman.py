import numpy as np
import pytest

from rl.ops import bellman

# One state with three actions, as (reward, cost), the same for both heads.
Q = np.array([[0, 0], [10, 1], [50, 2]], np.float32)[None, :, None].repeat(2, axis=2)


def test_an_end_and_a_cut_get_different_targets():
    following = np.array([[[10.0, 4.0]]] * 2)
    ones, ended = np.ones(2), np.array([True, False])
    found = bellman.targets(ones, 2 * ones[:, None], ended, following, gamma=0.9, gamma_c=0.5)
    assert found[:, 0].tolist() == [[1, 2], [10, 4]]


def test_each_head_is_greedy_for_its_multiplier_among_allowed_actions():
    multipliers = np.array([[0.0], [30.0]])
    free = bellman.penalised_values(Q, np.array([[True, True, True]]), multipliers)
    masked = bellman.penalised_values(Q, np.array([[False, True, False]]), multipliers)
    assert (free.tolist(), masked.tolist()) == ([[[50, 2], [0, 0]]], [[[10, 1], [10, 1]]])


def test_a_budget_mixes_allowed_actions():
    allowed, budgets = np.array([[True, True, False]]), np.array([[0.5, 3]])
    assert bellman.budgeted_values(Q, allowed, budgets, 1e9).tolist() == [[[5, 0.5], [10, 1]]]


def test_a_saving_within_the_noise_does_not_forfeit_free_reward():
    q = np.array([[[[0, 0.0]], [[140, 0.002]], [[290, 1.1]]]], np.float32)
    values = bellman.budgeted_values(
        q, np.ones((1, 3), bool), np.zeros((1, 1)), max_multiplier=1000
    )
    assert values[0, 0] == pytest.approx([140, 0.002])


def test_advantage_learning_makes_both_parts_worse_by_a_share_of_the_gap():
    """The best action gives (1, 1), and this one (8, 3). At a multiplier of 4 the gap is 1."""
    penalties = bellman.gap_penalties(np.array([4.0]), 0.5, usual_multiplier=4)
    (((reward, cost),),) = bellman.gap_losses(np.array([[[1, 1]]]), np.array([[[8, 3]]]), penalties)
    assert (reward, cost) == (0.25, -0.0625)
