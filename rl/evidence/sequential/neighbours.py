"""For a state and an action, the logged steps that stand in for them.

The steps of each time and action are split into small groups of like states. A state that recurs
often has a group of its own, and is matched with that. Any other is matched with the nearest few.
"""

from dataclasses import dataclass

import numpy as np
import scipy  # its parts are slow to import, and load on first use
from scipy import sparse

from rl.types import Array

# Of n steps, about √n stand in for a state. Fewer add noise, and more add bias. These were set by
# hand on scripted logs of slot filling, and on those of benchmarks/promise_from_logs.py.
NEAREST_GROUPS, GROUP_PER_ROOT, SMALLEST_GROUP = 4, 0.3, 2


@dataclass(frozen=True)
class Points:
    """State-action pairs. `place` holds the coordinates by which they are compared."""

    stratum: Array  # a number for each time and action, which rises with the time
    state: Array  # a number for each distinct observation
    place: Array

    @property
    def key(self) -> Array:
        return self.stratum.astype(np.int64) * 2**32 + self.state


class Groups:
    """They are numbered in the order of their strata."""

    def __init__(self, steps: Points, corrected: bool) -> None:
        """Unless a model has `corrected` for unlike states, even a few exact matches are better."""
        self.of_step, self._own = np.empty(len(steps.state), int), dict[int, int]()
        count = 0
        for rows in _by_stratum(steps.stratum, np.arange(len(steps.state))):
            size = max(SMALLEST_GROUP, GROUP_PER_ROOT * len(rows) ** 0.5)
            keys, which, repeats = np.unique(
                steps.key[rows], return_inverse=True, return_counts=True
            )
            usual = repeats >= (max(size, NEAREST_GROUPS) if corrected else SMALLEST_GROUP)
            self.of_step[rows] = count + np.cumsum(usual)[which] - 1
            self._own |= {key: count + i for i, key in enumerate(keys[usual].tolist())}
            count += int(usual.sum())
            for leaf in _leaves(rows[~usual[which]], steps.place, size):
                self.of_step[leaf], count = count, count + 1
        self.sizes = np.bincount(self.of_step)
        shares = 1 / self.sizes[self.of_step], (self.of_step, np.arange(len(self.of_step)))
        self.averaging = sparse.csr_array(shares)  # [groups, steps]
        self.stratum, self.place = np.empty(count, int), self.averaging @ steps.place
        self.stratum[self.of_step] = steps.stratum

    def __len__(self) -> int:
        return len(self.sizes)

    def matches(self, points: Points) -> sparse.csr_array:
        """[points, groups]: each row's shares sum to 1, or to 0 if nothing can stand in."""
        own = np.array([self._own.get(key, -1) for key in points.key.tolist()])
        groups = own[:, None].repeat(NEAREST_GROUPS, 1)
        shares = np.zeros((len(own), NEAREST_GROUPS))
        shares[own >= 0, 0] = 1
        for asked in _by_stratum(points.stratum, np.flatnonzero(own < 0)):
            first, end = np.searchsorted(self.stratum, points.stratum[asked[0]] + np.arange(2))
            if not (count := min(NEAREST_GROUPS, end - first)):
                continue
            tree = scipy.spatial.KDTree(self.place[first:end])
            found = first + tree.query(points.place[asked], 1 + np.arange(count))[1]
            sizes, enough = self.sizes[found], self.sizes[first:end].sum() ** 0.5
            sizes *= np.cumsum(sizes, axis=1) - sizes < enough
            groups[asked, :count], shares[asked, :count] = found, sizes / sizes.sum(1)[:, None]
        rows, columns = np.nonzero(shares)
        entries = shares[rows, columns], (rows, groups[rows, columns])
        return sparse.csr_array(entries, shape=(len(groups), len(self)))


def _by_stratum(stratum: Array, rows: Array) -> list[Array]:
    order = rows[np.argsort(stratum[rows], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1) if len(rows) else []


def _leaves(rows: Array, place: Array, size: float) -> list[Array]:
    """Rows in parts of about `size`, by cutting across their widest coordinate again and again."""
    if (parts := int(len(rows) // size)) < 2:
        return [rows] if len(rows) else []
    own = place[rows]
    order = rows[np.argsort(own[:, own.var(axis=0).argmax()], kind="stable")]
    halves = np.split(order, [round(len(rows) * (parts // 2) / parts)])
    return [leaf for half in halves for leaf in _leaves(half, place, size)]
