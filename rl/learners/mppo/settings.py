"""The settings of `mppo`."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le, Len

from rl.data.task import Task
from rl.learners.base import Workload
from rl.learners.goal import Goal
from rl.learners.online.base import ROWS_SHOWN, OnlineLearner
from rl.types import Count, Discount, NonNegative, Positive, Probability, Width


@dataclass(frozen=True)
class MppoTuning:
    """The numbers of `mppo` that are not users' keys.

    All were set by hand on the tasks of benchmarks/long_episodes.py. A share is of the run's steps.
    """

    # The default length of a run grows with the root of the horizon, within a range.
    steps_per_root_of_horizon: int = 76_000
    default_steps_range: tuple[int, int] = (250_000, 2_800_000)
    assumed_horizon: int = 200  # where a task states none

    min_rounds: int = 60  # a short run has smaller rounds, so that it has this many
    round_episodes_range: tuple[int, int] = (4, 400)
    length_rate: float = 0.2  # of the running mean of an episode's length

    # The effective horizon, 1 / (1 - discount), rises geometrically over the first half of a run.
    first_effective_horizon: float = 40
    min_last_effective_horizon: float = 100
    effective_horizon_share: float = 0.25  # of an episode that has no outcome to reach
    early_end_share: float = 0.9  # episodes shorter than this share of the horizon have an outcome

    statistics_rate: float = 0.1  # of the running scales of the inputs and of the returns
    input_scaling_share: float = 0.3  # the inputs' scales are then frozen
    actor_warmup_share: float = 0.06  # the actor's steps grow over it, while the critic learns

    # A position is the logarithm of a multiplier over the usual one. See positions.py.
    position_unit: float = 2.0  # of a position as an input, where the others have a spread of 1
    first_position_mean: float = -1.0
    first_position_std: float = 1.7
    positions_fixed_share: float = 0.08  # their density adapts only after it
    density_renewals: float = 12  # how many times over a run the density is replaced
    max_density_rate: float = 0.5  # the share of it that one round may replace
    position_episodes: int = 400  # the latest ones, which the density follows
    position_bandwidth: float = 0.5  # of the kernel that smooths their costs and advantages
    uniform_share: float = 0.08  # of the density, which stays spread over all positions
    clear_response: float = 0.25  # a change of cost that is not luck, as a share of the greatest
    negligible_cost: float = 0.01  # as a share of the costs' range
    budget_factor: float = 1.5  # costs within this factor of the named budgets count in full
    beyond_budgets_weight: float = 0.05  # and the others by this much
    calibrated_quantiles: tuple[float, float] = (0.02, 0.98)  # of the density

    last_layer_gain: float = 0.01  # so that a new actor is nearly uniform
    initial_log_std: float = -0.7  # of each continuous amount
    max_grad_norm: float = 1.0
    totals_weight: float = 0.1  # in the critic's loss, of the totals that the policy predicts
    amount_entropy_weight: float = 0.25  # of an amount's entropy, beside a choice's
    max_mean: float = 1.2  # an amount's mean is penalised beyond this, since actions stop at 1
    # The weight of the mean log-probability. Unlike the entropy, it revives a dead action.
    log_barrier_weight: float = 0.3

    # Imitating an incumbent lasts for the lesser of these two.
    imitation_steps: int = 80_000
    imitation_share: float = 0.25
    imitation_epochs_factor: int = 3  # on `n_epochs`
    imitation_entropy_bonus: float = 0.2  # or the actor could never try anything else


def usual_steps(task: Task) -> float:
    """The steps that `mppo` trains for by default, where nothing limits them."""
    tuning = MppoSettings.tuning
    horizon = task.horizon or tuning.assumed_horizon
    steps = tuning.steps_per_root_of_horizon * horizon**0.5
    return float(np.clip(steps, *tuning.default_steps_range))


@dataclass(frozen=True)
class MppoSettings(OnlineLearner):
    """The defaults were set by hand on the tasks of benchmarks/long_episodes.py."""

    tuning: ClassVar[MppoTuning] = MppoTuning()

    steps: Annotated[Count, Ge(2)] | None = None  # type: ignore[assignment]
    discount: Discount | None = None  # type: ignore[assignment]
    evaluations: Annotated[int, Ge(1), Le(1000)] = 10
    evaluation_episodes: Annotated[int, Ge(1), Le(100_000)] = 2
    hidden: Annotated[tuple[Width, ...], Len(1, 16)] = (64, 64)
    learning_rate: Positive = 2e-3  # it falls to 0, as the entropy bonus does
    entropy_bonus: NonNegative = 0.01
    round_steps: Annotated[int, Ge(1), Le(1_000_000)] = 4096  # played between two updates
    n_epochs: Annotated[int, Ge(1), Le(100)] = 4
    batch_size: Annotated[int, Ge(2), Le(65_536)] = 512
    gae_lambda: Probability = 0.9
    clip_range: Positive = 0.2
    heads: Annotated[int, Ge(2), Le(201)] = 21  # for each cost, the settings to calibrate

    def wanted_steps(self, task: Task) -> int:
        return self.steps or int(usual_steps(task))

    def overrun(self, episode_steps: float) -> float:
        return 0

    def workload(self, task: Task, goal: Goal, episode_steps: float) -> Workload:
        """It plays whole episodes, and so reports them all."""
        workload = super().workload(task, goal, episode_steps)
        return workload._replace(steps_reported=self.sized(task, goal).steps or 0)

    def rows_kept(self) -> int:
        return min(self.steps or ROWS_SHOWN, ROWS_SHOWN)

    def seconds_needed(self, actions: int) -> float:
        return (self.steps or 0) * 2e-5
