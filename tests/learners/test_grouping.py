"""Grouping noisy observations into cells, on a line of states whose far end is seldom visited."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rl.learners.counting.grouping import best_cells, clusters_among, grouped
from rl.learners.counting.tuning import TableTuning
from rl.logs.source import FrameLogs

TUNING = TableTuning()
VISITS = np.geomspace(4000, 100, 20).astype(int)  # of each state


def walk(noise, offset_matters=False):
    """Single steps. Action 0 moves down the line and action 1 up, two times in three."""
    rng = np.random.default_rng(0)
    state = rng.permutation(np.arange(len(VISITS)).repeat(VISITS))
    action = rng.integers(2, size=len(state))
    move = (2 * action - 1) * (rng.random(len(state)) < 2 / 3)
    offset, next_offset = noise * rng.standard_normal((2, len(state)))
    reward = np.sin(60 * offset) if offset_matters else 0.0
    steps = pd.DataFrame({"x": state + offset, "action": action, "reward": reward, "cost": 0.0})
    batch = FrameLogs("", steps.assign(episode=steps.index)).read().batch
    return replace(batch, next_observation=np.float32(state + move + next_offset)[:, None])


def test_each_blurred_state_gets_one_cell_however_rare_it_is():
    cells = best_cells(walk(0.08), TUNING, np.random.default_rng(0)).cells
    assert np.sort(cells.centres[:, 0]) == pytest.approx(np.arange(len(VISITS)), abs=0.05)


def test_observations_with_no_space_between_them_are_no_clusters():
    batch = walk(0.5)
    rng = np.random.default_rng(0)
    assert clusters_among(batch, grouped(batch, 200, TUNING, rng), TUNING, rng) is None


def test_a_cluster_is_not_one_state_where_the_place_within_it_matters():
    cells = best_cells(walk(0.08, offset_matters=True), TUNING, np.random.default_rng(0)).cells
    assert len(cells) > 3 * len(VISITS)
