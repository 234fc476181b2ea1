import pandas as pd

from rl.reporting.tables.wording import formatter


def test_small_means_keep_a_decimal_under_a_wide_interval():
    rows = pd.DataFrame({"cost": [0.3, 1.4], "cost_low": [0, 0], "cost_high": [6.5, 7.0]})
    assert rows.cost.map(formatter(rows, "cost")).tolist() == ["0.3", "1.4"]
    assert formatter(rows + 100, "cost")(100.3) == "100"
