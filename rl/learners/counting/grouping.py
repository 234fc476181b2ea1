"""Grouping observations that do not repeat into cells, which a table then takes for states."""

import numpy as np

from rl.data.transitions import Transitions
from rl.learners.counting.states import MAX_STATE_ACTIONS, States, spread_of
from rl.learners.counting.tuning import TableTuning
from rl.models.cells import Cells
from rl.types import Array

# These bound the time that grouping takes.
MAX_PRODUCTS = 2e10  # to find every row's nearest cell
MAX_PREDICTED_COLUMNS = 16  # of the next observation
ROWS_FOR_SEPARATION = 2000


def most_cells(batch: Transitions, tuning: TableTuning, coarser: int = 1) -> int:
    """As many cells as the batch can fill, each with `coarser` times the least steps."""
    actions = len(batch.task.actions)
    filled = len(batch) // (coarser * tuning.steps_per_cell_and_action * actions)
    layout = batch.task.layout
    products = len(batch) * (layout.measured + 10 * len(layout.counts))  # categories are slower
    affordable = min(MAX_PRODUCTS / products, MAX_STATE_ACTIONS / actions)
    return int(max(tuning.least_cells, min(tuning.most_cells, filled, affordable)))


def grouped(
    batch: Transitions, count: int, tuning: TableTuning, rng: np.random.Generator
) -> States:
    """Up to `count` cells, which cover rare observations as finely as common ones."""
    sample = rng.permutation(len(batch))[: tuning.rows_per_cell * max(count, 256)]
    cells = _cover(batch.observation[sample], spread_of(batch), count, tuning.lloyd_rounds)
    return States.nearest(batch, cells)


def best_cells(batch: Transitions, tuning: TableTuning, rng: np.random.Generator) -> States:
    """The observations' clusters or, without any, the cells that best predict a step's outcome."""
    outcomes = _outcomes(batch, rng)
    count = most_cells(batch, tuning)
    best = grouped(batch, count, tuning, rng)
    if clusters := clusters_among(batch, best, tuning, rng.spawn(1)[0]):
        return clusters

    least_error = _leave_one_out_error(outcomes, best.pairs(batch))
    while (count := int(count / tuning.cell_count_ratio)) >= tuning.least_cells:
        states = grouped(batch, count, tuning, rng)
        error = _leave_one_out_error(outcomes, states.pairs(batch))
        if error > tuning.hopeless_error_ratio * least_error:
            break
        if error < tuning.tolerated_error_ratio * least_error:
            best = states
            least_error = min(error, least_error)
    return best


def clusters_among(
    batch: Transitions, fine: States, tuning: TableTuning, rng: np.random.Generator
) -> States | None:
    """A cell for each cluster, if the observations are discrete states that noise has blurred.

    Any fixed number of cells splits some such states and joins others. So neighbouring `fine`
    cells are merged for as long as steps from them have the same outcomes. What is left counts as
    clusters only if empty space lies between them.
    """
    if not batch.task.layout.measured:
        return None
    cells = _merged(batch, fine, _outcomes(batch, rng), tuning.merge_standard_errors)
    if len(cells) in (1, len(fine.cells)):
        return None
    # One crowded point, such as a fixed start, must not outweigh all the rest.
    sample = batch.observation[rng.choice(len(batch), ROWS_FOR_SEPARATION, p=fine.even_weights())]
    nearest, second = np.partition(_squared_distances(sample, cells), 1, axis=1)[:, :2].T
    is_clear = second > tuning.cluster_distance_ratio**2 * nearest
    return States.nearest(batch, cells) if is_clear.mean() >= tuning.clustered_share else None


def _outcomes(batch: Transitions, rng: np.random.Generator) -> Array:
    """[outcomes, transitions]: the signals, the end and the next observation, standardised."""
    columns = rng.permutation(batch.task.layout.measured)[:MAX_PREDICTED_COLUMNS]
    outcomes = np.vstack([batch.signals.T, batch.ended, batch.next_observation[:, columns].T])
    deviation = np.maximum(outcomes.std(axis=1, keepdims=True), 1e-12)
    return (outcomes - outcomes.mean(axis=1, keepdims=True)) / deviation


def _leave_one_out_error(outcomes: Array, pair: Array) -> float:
    """The squared error of predicting each step by the others of its state and action."""
    others = np.maximum(np.bincount(pair)[pair] - 1, 1)
    error = 0.0
    for values in outcomes:
        predicted = (np.bincount(pair, values)[pair] - values) / others
        error += float(np.mean((values - predicted) ** 2))
    return error


def _merged(batch: Transitions, fine: States, outcomes: Array, standard_errors: float) -> Cells:
    """The cells that remain once no cell is like its nearest neighbour. The closest merge first."""
    measured = len(fine.cells.spread)
    shape = len(fine.cells), len(batch.task.actions), len(outcomes)
    pair = fine.pairs(batch)
    # [cells, actions, outcomes, 3]: the count, the sum and the sum of squares.
    moments = np.empty((*shape, 3))
    moments[..., 0] = np.bincount(pair, None, shape[0] * shape[1]).reshape(*shape[:2], 1)
    for i, values in enumerate(outcomes):
        for power in (1, 2):
            sums = np.bincount(pair, values**power, shape[0] * shape[1])
            moments[:, :, i, power] = sums.reshape(shape[:2])

    centres = fine.cells.centres.copy()
    while len(centres) > 1:
        distances = _squared_distances(centres, Cells(centres, fine.cells.spread))
        np.fill_diagonal(distances, np.inf)
        neighbour = distances.argmin(axis=1)
        is_alike = _have_like_means(moments, moments[neighbour], standard_errors)
        is_alike &= (centres[:, measured:] == centres[neighbour, measured:]).all(axis=1)
        if not is_alike.any():
            break
        is_kept = np.ones(len(centres), bool)
        must_wait = np.zeros(len(centres), bool)  # for the next round, as it has a closer match
        by_distance = np.argsort(distances.min(axis=1), kind="stable")
        for cell in by_distance[is_alike[by_distance]]:
            both = [cell, neighbour[cell]]
            if not must_wait[both].any():
                sizes = moments[both, :, 0, 0].sum(axis=1)
                centres[cell, :measured] = sizes @ centres[both, :measured] / sizes.sum()
                moments[cell] += moments[neighbour[cell]]
                is_kept[neighbour[cell]] = False
            must_wait[both] = True
        centres = centres[is_kept]
        moments = moments[is_kept]
    return Cells.around(centres, fine.cells.spread)


def _have_like_means(first: Array, second: Array, standard_errors: float) -> Array:
    """[cells]: a chi-squared test on two sets of [cells, actions, outcomes, 3] moments."""
    first_count, first_mean, first_variance = _statistics(first)
    second_count, second_mean, second_variance = _statistics(second)
    count, _, joint_variance = _statistics(first + second)
    # With the largest variance, one rare event in a small cell is no proof of a difference.
    variance = np.max([first_variance, second_variance, joint_variance], axis=0)
    difference = first_mean - second_mean
    precision = first_count * second_count / count.clip(1) / variance.clip(1e-9)
    is_compared = (precision > 0) & (variance > 1e-9)
    statistic = (is_compared * precision * difference**2).sum(axis=(1, 2))
    freedom = is_compared.sum(axis=(1, 2))
    return statistic <= freedom + standard_errors * np.sqrt(2 * freedom)


def _statistics(moments: Array) -> tuple[Array, Array, Array]:
    """The count, the mean and the variance, from a count, a sum and a sum of squares."""
    count, total, squares = np.moveaxis(moments, -1, 0)
    mean = total / count.clip(1)
    return count, mean, squares / count.clip(1) - mean**2


def _squared_distances(rows: Array, cells: Cells) -> Array:
    """[rows, cells], with the constant for each row that `Cells.distances` leaves out."""
    origin = cells.affine[0]
    scaled = (rows[:, : len(cells.spread)] - origin) / cells.spread
    return cells.distances(rows) + (scaled**2).sum(axis=1, keepdims=True)


def _cover(rows: Array, spread: Array, count: int, lloyd_rounds: int) -> Cells:
    """Centres by farthest-first traversal (Gonzalez, 1985), then a few rounds of k-means."""
    rows = rows.astype(np.float32)
    quantities = np.ascontiguousarray(rows[:, : len(spread)].T)
    categories = np.ascontiguousarray(rows[:, len(spread) :].T)
    scaled = quantities / spread[:, None]
    to_nearest = np.full(len(rows), np.inf, np.float32)
    chosen = [0]
    while len(chosen) < count:
        offsets = scaled - scaled[:, chosen[-1], None]
        mismatches = (categories != categories[:, chosen[-1], None]).sum(0, np.float32)
        distance = np.einsum("ij,ij->j", offsets, offsets) + mismatches
        np.minimum(to_nearest, distance, out=to_nearest)
        chosen.append(int(to_nearest.argmax()))

    cells = Cells.around(rows[chosen], spread)
    for _ in range(lloyd_rounds):
        used, member = np.unique(cells.nearest(rows), return_inverse=True)
        centres = cells.centres[used]
        for column, values in enumerate(quantities):
            centres[:, column] = np.bincount(member, values) / np.bincount(member)
        cells = Cells.around(centres, spread)
    return cells
