"""Logs as two sets of episodes: one to learn and choose from, and one for the evidence."""

from typing import Any, NamedTuple

import numpy as np

from rl.data.transitions import Transitions
from rl.errors import InputError

LEAST_EPISODES = 3
SET_ASIDE = 0.2  # of the training episodes, for choosing among the learners
LEAST_SET_ASIDE, MOST_SET_ASIDE = 2, 300
# These were set by hand on generated campaigns.
ENOUGH_ROWS, LEAST_SHARE, LEAST_WITH_RANDOM_COSTS = 5000, 0.3, 0.4
HELD_OUT_OF_A_SAMPLE = 150_000


class Splits(NamedTuple):
    training: Transitions
    held_out: Transitions  # the same object, for logs that a policy never learned from
    models: Any = None  # what the evidence has already learned from the training episodes


def check_enough(batch: Transitions) -> None:
    if batch.episodes < LEAST_EPISODES:
        raise InputError(
            f"The logs hold {batch.episodes} of the {LEAST_EPISODES} episodes that are needed: one "
            "to learn from and two to judge by. Check env.episode_key, or cut a long run into "
            "episodes and set env.continuing=true."
        )


def usual_share(batch: Transitions) -> float:
    """Half, but a single step is a far less noisy test than a whole episode, so fewer will do."""
    if batch.task.actions.continuous:
        return 0.5
    least = LEAST_SHARE if batch.task.is_priced or batch.task.is_free else LEAST_WITH_RANDOM_COSTS
    return float(np.clip(ENOUGH_ROWS / len(batch), least, 0.5)) if batch.task.one_step else 0.5


def share_of_a_sample(batch: Transitions) -> float:
    """The other rows of a large table are evidence too, so most of its sample is learned from."""
    return min(usual_share(batch), HELD_OUT_OF_A_SAMPLE / len(batch))


def split(batch: Transitions, held_out: float | None, rng: np.random.Generator) -> Splits:
    """Each set is in random order, so its first episodes are a fair sample of it."""
    check_enough(batch)
    held_out = held_out or usual_share(batch)
    each = int(np.clip(round(held_out * batch.episodes / 2), 1, (batch.episodes - 1) // 2))
    batch = shuffled(batch, rng)
    ends = np.searchsorted(batch.episode, [batch.episodes - 2 * each])
    if batch.unit is not None:
        firsts = np.flatnonzero(np.diff(batch.unit)) + 1
        ends = firsts[[np.clip(round((1 - held_out) * len(firsts)), 0, len(firsts) - 2)]]
    return Splits(*map(batch.whole_episodes, np.split(np.arange(len(batch)), ends)))


def episodes_set_aside(training: Transitions) -> int:
    """How many of the first training episodes choose among learners. Of too few, all do."""
    episodes = min(round(SET_ASIDE * training.episodes), MOST_SET_ASIDE)
    return episodes if episodes >= LEAST_SET_ASIDE else training.episodes


def less_those_set_aside(training: Transitions) -> Transitions:
    """The episodes to learn from, where the learners then compete."""
    is_kept = training.episode >= episodes_set_aside(training)
    return training.whole_episodes(is_kept) if is_kept.any() else training


def shuffled(batch: Transitions, rng: np.random.Generator) -> Transitions:
    """The same episodes in random order, with those of a unit together."""
    order = np.argsort(rng.permutation(batch.episodes)[batch.episode], kind="stable")
    if batch.unit is not None:
        places = rng.permutation(batch.unit.max() + 1)[batch.unit[order]]
        order = order[np.argsort(places, kind="stable")]
    return batch.whole_episodes(order)
