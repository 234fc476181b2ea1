"""The tuned numbers of `table`. No user should have to decide by them, so none is a key."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TableTuning:
    # Planning. Each action gets pseudo-counts: made-up tries that lead to an unknown state.
    # They were set by hand on Gymnasium's grids and on icu-sepsis.
    pseudo_count_in_simulator: float = 0.02
    pseudo_count_in_logs: float = 0.2
    pseudo_count_while_exploring: float = 1.0  # the mean of a random one for each action
    least_tries_in_logs: int = 10  # the default of `least_tries` there

    # Exploring. These were set by hand on Gymnasium's grids.
    explorers: int = 16  # optimistic plans in each round
    explorer_multipliers: int = 8  # for each cost, which the explorers share
    explorer_discount: float = 0.98  # so that an explorer makes for the nearest unknown at once
    explorer_lookahead: int = 150  # steps, beyond which that discount leaves little to see

    # Whether counts hold all that can be learned. These were set by hand.
    well_tried: int = 20  # tries of a state and an action
    well_tried_share: float = 0.95  # of all steps, which must belong to such pairs
    most_noise_share: float = 0.3  # of the variance among the counted means
    time_standard_errors: float = 6.0  # beyond which outcomes count as depending on the time

    # Grouping observations into cells. These were set by hand on noisy grids.
    least_cells: int = 16
    most_cells: int = 1024
    steps_per_cell_and_action: int = 8  # on average, with the most cells that a batch affords
    rows_per_cell: int = 24  # in the sample that places the centres
    lloyd_rounds: int = 4  # of k-means on that sample
    cell_count_ratio: float = 1.5  # between the numbers of cells that are tried
    hopeless_error_ratio: float = 1.2  # to the least error so far, at which that search ends
    tolerated_error_ratio: float = 1.02  # within it fewer cells win, as they have more counts

    # Finding clusters. These were set by hand on noisy 9 x 9 lakes.
    merge_standard_errors: float = 5.0  # two cells are merged unless outcomes differ by so many
    # Cells are clusters if this share of the observations are so many times further from the next
    # centre than from their own. For evenly spread observations that ratio is 1.2 at most.
    clustered_share: float = 0.9
    cluster_distance_ratio: float = 2.0
