"""The cost of the made-up episode in an approximate bound, where a setting has few episodes.

The worst of a few says little about a heavy tail, so it is raised. The constants were set by hand
on the benchmark `promise`, with seeds from 1000.
"""

from collections.abc import Mapping

import numpy as np

from rl.types import Array

HEAVY_TAIL = 3.0  # how fast a setting's own worst is raised by the spread of the costs
BORROWED_SIZE = 1.75  # times the mean of all costly episodes, for a setting that has few of its own
DOUBT_OF_BORROWED = 5.0  # that is raised by this share over the number of costly episodes
TRAINING_WEIGHT = 2.0  # the worst of training counts as much as so many costly episodes
LEAST_RISE = 0.5  # of the mean, since a steady cost may have rare incidents on top
DOUBT_OF_TINY = 5.0  # its distance from the mean grows by this share over the episodes squared


def plausible_worst(
    costs: Mapping[int, Array], settings: Array, alike: Array, dearest_step: float, trained: float
) -> Array:
    """[settings], from each played setting's episode totals of one cost.

    `alike` is [settings]: the worst of the settings with a similar mean. `trained` is the worst of
    training. A rare cost can hide only a small share of episodes, so what a setting borrows from
    the others is the usual size of a costly episode, and not the worst.
    """
    costly = [each[each > 0] for each in costs.values()]
    count = max(map(len, costly))  # settings share their seeds, so their episodes do not add up
    spread = max((np.log(each.max() / np.median(each)) for each in costly if len(each)), default=0)
    borrowed = alike
    if count:
        usual = BORROWED_SIZE * np.concatenate(costly).mean()
        borrowed = np.minimum(alike, usual) * (1 + DOUBT_OF_BORROWED / count)

    found = []
    for setting, least in zip(settings.tolist(), borrowed, strict=True):
        own = costs[setting]
        mean = own.mean()
        hits = np.count_nonzero(own > 0)
        raised = own.max() * np.exp(
            HEAVY_TAIL * spread * (hits / len(own)) ** 0.25 / len(own) ** 0.5
        )
        worst = max(raised, least, mean + max(dearest_step, LEAST_RISE * abs(mean)))
        if 0 < worst < trained:
            worst *= (trained / worst) ** (TRAINING_WEIGHT / (TRAINING_WEIGHT + count))
        found.append(worst + DOUBT_OF_TINY * (worst - mean) / len(own) ** 2)
    return np.array(found)
