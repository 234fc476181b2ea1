"""Points that nearly coincide, as the embeddings of a text and of its paraphrase do."""

import numpy as np

from rl.ops.clusters import numbered
from rl.types import Array

DIMENSIONS = 64  # a random projection to so many keeps distances to within about a tenth
PROBES, POINTS_COMPARED = 200, 50_000
# Radii as shares of the median distance, and the ring around each that must be nearly empty. They
# were set by hand on generated embeddings and templated prompts.
RADII, RING, MOST_IN_RING = (0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5), 1.4, 0.1
LEAST_WITH_A_TWIN = 0.1  # of the points
NEIGHBOURS, DIMENSIONS_SEARCHED, SEARCHES = 6, 5, 4


def projected(points: Array) -> Array:
    """Dense or sparse points, in at most `DIMENSIONS` dense columns."""
    if isinstance(points, np.ndarray) and points.shape[1] <= DIMENSIONS:
        return points
    directions = np.random.default_rng(0).normal(size=(points.shape[1], DIMENSIONS))
    return np.asarray(points @ directions.astype(np.float32))


def near_duplicates(points: Array) -> Array | None:
    """Each point's group, if many have a twin that is far nearer than any other point."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    radius = _radius_of_twins(points)
    if radius is None:
        return None
    sources, targets = [], []
    # A tree is quick only in a few dimensions, so it proposes neighbours and all of them decide.
    for first in range(0, points.shape[1], DIMENSIONS_SEARCHED)[:SEARCHES]:
        some = points[:, first : first + DIMENSIONS_SEARCHED]
        for neighbour in KDTree(some).query(some, NEIGHBOURS)[1].T:
            is_twin = np.linalg.norm(points - points[neighbour], axis=1) <= radius
            sources.append(np.flatnonzero(is_twin))
            targets.append(neighbour[is_twin])
    ends = np.concatenate(sources), np.concatenate(targets)
    links = coo_array((np.ones(len(ends[0])), ends), (len(points), len(points)))
    return numbered(csgraph.connected_components(links, directed=False)[1])


def _radius_of_twins(points: Array) -> float | None:
    """The largest radius that holds many pairs, with hardly any just beyond it.

    Where points are spread smoothly, even along a line, the pairs grow with the radius.
    """
    rng = np.random.default_rng(0)
    others = points[rng.permutation(len(points))[:POINTS_COMPARED]].astype(float)
    others -= others.mean(axis=0)
    probes = others[:PROBES]
    lengths = (others**2).sum(axis=1)
    squares = lengths[: len(probes), None] + lengths - 2 * probes @ others.T
    usual = np.median(squares[:, :PROBES])
    np.fill_diagonal(squares, np.inf)
    nearest = squares.min(axis=1)
    close = squares[squares <= (RING * RADII[-1]) ** 2 * usual]
    for radius in reversed(RADII):
        within = radius**2 * usual
        pairs = np.count_nonzero(close <= within)
        in_ring = np.count_nonzero(close <= RING**2 * within) - pairs
        if np.mean(nearest <= within) >= LEAST_WITH_A_TWIN and in_ring <= MOST_IN_RING * pairs:
            return float(within**0.5)
    return None
