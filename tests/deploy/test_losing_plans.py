"""A plan at a value agrees with the most profitable budget."""

import numpy as np
import pandas as pd

import rl


def test_a_plan_spends_only_at_values_where_the_logs_show_a_profit():
    rng = np.random.default_rng(100)
    log = pd.DataFrame(rng.normal(size=(400, 4)), columns=list("abcd"))
    log["action"] = rng.choice(["gift", "none"], 400)
    log["reward"] = 0.2 * (log.action == "gift") + rng.normal(size=400)
    result = rl.fit(log, {"env.episode_key": "none", "env.prices": {"gift": 1, "none": 0}})
    rows = log[list("abcd")]
    gains = result.policy.allocate(rows, total=400).expected_gain
    held_back = 0
    for value in 2, 3, 4, 6, 10, 30:
        spent = result.policy.allocate(rows, value=value).expected_cost.sum()
        by_the_model = np.count_nonzero(value * gains > 1)
        pays = result.most_profitable(value).budget > 0
        assert spent == (by_the_model if pays else 0)
        held_back += by_the_model > spent
    assert held_back
