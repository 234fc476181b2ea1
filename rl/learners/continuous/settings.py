"""The settings of `msac` and `miql`."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Ge, Le, Len, Lt

from rl.learners.base import Learner
from rl.types import Count, Discount, Positive, Width


@dataclass(frozen=True)
class ConditionedTuning:
    """The numbers of both learners that are not users' keys.

    Unless a comment names a paper, they were set by hand on Pendulum and the two
    Bullet-Safety-Gym circles.
    """

    critics: int = 2
    # A return stops before an action this far from the actor's, where actions span -1 to 1.
    max_action_distance: float = 0.4

    # See positions.py. The scale of multipliers is linear below the first, and ends at the second.
    small_multiplier: float = 0.1
    max_multiplier: float = 60.0
    condition_range: float = 6.0  # of a position as an input, where others have a spread of 1
    large_multiplier: float = 4.0  # beyond it, the penalised value is scaled down to unit size
    uniform_share: float = 0.4  # of training, spread evenly; the rest goes where the cost changes
    survey_states: int = 256  # from which the critics say what each position costs
    survey_rate: float = 0.5  # the weight of the latest survey


@dataclass(frozen=True)
class MsacTuning(ConditionedTuning):
    """The further numbers of `msac`."""

    block_steps: int = 32  # the minibatches for so many played steps are drawn together
    blocks_between_surveys: int = 32
    rounds: int = 400  # of playing and then learning, where episodes are short enough
    policy_delay: int = 2  # critic updates for each of the actor's (Fujimoto et al., 2018)
    target_entropy: float = -1.0  # for each part of the action (Haarnoja et al., 2018)
    initial_temperature: float = 0.1
    temperature_rate: float = 2e-3  # of its logarithm, for each unit of entropy off the target
    log_std_range: tuple[float, float] = (-5.0, 1.0)  # of an action, before its tanh
    decay_share: float = 1 / 3  # of the steps, at the end, over which the learning rate falls to 0


@dataclass(frozen=True)
class MiqlTuning(ConditionedTuning):
    """The further numbers of `miql`."""

    round_updates: int = 200  # between surveys, and between chances to take a checkpoint
    max_weight: float = 100.0  # of an imitated action (Kostrikov et al., 2022)


@dataclass(frozen=True)
class ConditionedSettings(Learner):
    """The defaults were set by hand on Pendulum and the two Bullet-Safety-Gym circles."""

    tuning: ClassVar[ConditionedTuning]
    calibrates_briefly = True

    hidden: Annotated[tuple[Width, ...], Len(1, 16)] = (128, 128)
    learning_rate: Positive = 1e-3
    batch_size: Annotated[int, Ge(2), Le(65_536)] = 256
    discount: Discount = 0.97  # for learning; `gamma` sets what is reported
    return_steps: Annotated[int, Ge(1), Le(100)] = 3
    tau: Annotated[Positive, Le(1)] = 0.01  # how fast the target critics follow
    heads: Annotated[int, Ge(2), Le(201)] = 13  # the multipliers that calibration measures


@dataclass(frozen=True)
class MsacSettings(ConditionedSettings):
    """The keys of `learner=msac`."""

    tuning: ClassVar[MsacTuning] = MsacTuning()

    steps: Annotated[Count, Ge(2)] = 150_000
    updates_per_step: Annotated[Positive, Le(64)] = 0.33
    round_episodes: Annotated[int, Ge(1), Le(10_000)] = 2  # at least, played between updates
    warmup: Count = 2000  # random steps, which also set the scale of the observations
    capacity: Count = 1_000_000


@dataclass(frozen=True)
class MiqlSettings(ConditionedSettings):
    """The keys of `learner=miql`."""

    tuning: ClassVar[MiqlTuning] = MiqlTuning()

    updates: Count = 24_000
    expectile: Annotated[float, Ge(0.5), Lt(1)] = 0.8  # at 0.5 it values the logging policy
    sharpness: Positive = 3.0  # of the imitation's weights, per standard deviation of the advantage
