"""Logs as three sets of episodes: to learn from, to calibrate on, and to evaluate on."""

from collections.abc import Iterator

import numpy as np

from rl.data.transitions import Transitions
from rl.errors import InputError

LEAST_EPISODES = 3


def check_enough(batch: Transitions) -> None:
    if batch.episodes < LEAST_EPISODES:
        raise InputError(
            f"The logs hold {batch.episodes} of the {LEAST_EPISODES} episodes that are needed: one "
            "each to learn, calibrate and evaluate. Check env.episode_key, or cut a long run into "
            "episodes and set env.continuing=true."
        )


def split(batch: Transitions, held_out: float, rng: np.random.Generator) -> Iterator[Transitions]:
    """Each set is in random order, so its first episodes are a fair sample of it."""
    check_enough(batch)
    each = int(np.clip(round(held_out * batch.episodes / 2), 1, (batch.episodes - 1) // 2))
    place = rng.permutation(batch.episodes)[batch.episode]
    order = np.argsort(place, kind="stable")
    ends = np.searchsorted(place[order], [batch.episodes - 2 * each, batch.episodes - each])
    return (batch.whole_episodes(rows) for rows in np.split(order, ends))
