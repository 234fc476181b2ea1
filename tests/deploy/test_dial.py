"""A single episode draws its setting by a quicker way than a batch does, with the same result."""

from dataclasses import replace

import numpy as np
import pytest

from rl.deploy.dial import Certificate, Measurement


@pytest.mark.parametrize("costs", [1, 2, 3])
@pytest.mark.parametrize("draws_as_listed", [False, True])
def test_one_episode_draws_what_it_would_in_a_batch(costs, draws_as_listed):
    rng = np.random.default_rng(100 + costs)
    means = rng.random((10, costs))
    bounds = means + 0.2
    rows = [
        Measurement(20 - k, "", float(mean.sum() ** 0.5), tuple(mean), tuple(bound), 1)
        for k, (mean, bound) in enumerate(zip(means, bounds, strict=True))
    ]
    beyond = replace(rows[0], setting=0, reward=2.0, cost_bound=(2.0,) * costs, trusted=False)
    fallbacks = tuple(row.setting for row in rows[:4])
    certificate = Certificate(
        "exact", "", 0.95, 1.0, (*rows, beyond), fallbacks, draws_as_listed=draws_as_listed
    )
    extremes = np.full((2, costs), [[-np.inf], [np.inf]])
    budgets = np.vstack([rng.uniform(0, 2.2, (400, costs)), bounds, means, extremes])
    uniform = rng.random(len(budgets))
    in_batch = certificate.draw(budgets, uniform).tolist()
    assert list(map(certificate.draw_one, budgets.tolist(), uniform.tolist())) == in_batch
    assert beyond.setting in in_batch
    assert certificate.solve(budgets).excess.any()
