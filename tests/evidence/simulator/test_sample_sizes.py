import numpy as np

from rl.evidence.simulator.sample_sizes import Margins, final_sizes

# Rewards and costs like those of a mean excess: the safest earns far less, for a sliver of cost.
MEANS = np.array([[55, 0], [75, 0.002], [77, 0.02], [79, 0.06], [80, 0.18]])
GREATEST_COST = 54


def planned(means, budgets=()):
    """Each corner's episodes out of 50,000, and the bound that it would then have."""
    cost = means[:, 1:]
    margins = Margins(np.sqrt(2 * cost), GREATEST_COST - cost, 0.01, np.array([True]))
    episode_shares = np.full(len(means), 1 / 50_000)
    sizes = final_sizes(means, budgets, margins, np.array([50, 0.2]), episode_shares, 1, None)
    return sizes, (cost + margins.at(sizes))[:, 0]


def test_the_corner_that_starts_the_dial_gets_episodes_for_the_drop_below_it():
    sizes, bounds = planned(MEANS)
    assert sizes.argmax() == 1
    assert bounds[1] < 0.015


def test_without_a_drop_it_gets_no_more_than_its_neighbour():
    sizes, _ = planned(MEANS[1:])
    assert sizes[0] < sizes[1]


def test_named_budgets_that_are_far_from_the_drop_keep_their_episodes():
    sizes, _ = planned(MEANS, [(0.08,), (0.12,)])
    assert sizes.argmax() > 1
