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
LOOKS_ALIKE = 2.0  # settings whose median cost is within this factor may have the same incidents
TRAINING_WEIGHT = 2.0  # the worst of training counts as much as so many costly episodes
SIZEABLE = 0.01  # of that worst; smaller costs say little of how large an incident can be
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
        if trained > max(each.max(initial=0) for each in costly):
            borrowed = np.minimum(borrowed, trained)  # bolder settings have met no worse
    sizeable = max(int(np.sum(each > SIZEABLE * trained)) for each in costly)
    weight_of_calibration: float = max(sizeable, min(count, TRAINING_WEIGHT))
    share_of_training = TRAINING_WEIGHT / (TRAINING_WEIGHT + weight_of_calibration)

    costly_by_median = [(float(np.median(each)), each[each > 0]) for each in costs.values()]
    found = []
    for setting, least in zip(settings.tolist(), borrowed, strict=True):
        own = costs[setting]
        mean = own.mean()
        hits = np.count_nonzero(own > 0)
        raised = own.max() * np.exp(
            HEAVY_TAIL * spread * (hits / len(own)) ** 0.25 / len(own) ** 0.5
        )
        worst = max(raised, least, mean + max(dearest_step, LEAST_RISE * abs(mean)))
        worst = max(worst, _incident_of_lookalikes(own, costly_by_median))
        if 0 < worst < trained:
            worst *= (trained / worst) ** share_of_training
        found.append(worst + DOUBT_OF_TINY * (worst - mean) / len(own) ** 2)
    return np.array(found)


def _incident_of_lookalikes(own: Array, others: list[tuple[float, Array]]) -> float:
    """The size of the episodes that hold most of the cost, in settings as cheap on a usual day.

    Beside a small, steady cost, the mean of all costly episodes says nothing of such incidents.
    `others` has each setting's median, and its positive costs.
    """
    usual = LOOKS_ALIKE * abs(float(np.median(own)))
    alike = [costly for median, costly in others if median <= usual and len(costly)]
    return max((float(np.average(each, weights=each)) for each in alike), default=0.0)
