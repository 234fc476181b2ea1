import numpy as np

from rl.ops.frontier import nearly_safest_multipliers


def solver_of(points):
    points = np.array(points)
    return lambda multipliers: points[(points[:, 0] - points[:, 1:] @ multipliers).argmax()]


def test_a_policy_is_found_that_earns_far_more_than_the_safest_for_a_sliver_of_cost():
    value_at = solver_of([[50, 0], [70, 0.0001], [75, 0.01], [80, 0.2]])
    (multipliers,) = nearly_safest_multipliers(value_at, np.array([10.0, 1.0]))
    assert value_at(multipliers).tolist() == [70, 0.0001]


def test_none_is_added_where_all_reward_has_its_price():
    value_at = solver_of([[50, 0], [75, 0.01], [80, 0.2]])
    assert nearly_safest_multipliers(value_at, np.array([10.0, 1.0])).shape == (0, 1)
