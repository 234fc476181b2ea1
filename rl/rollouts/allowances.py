"""How `max_steps`, the cap on a run's simulator steps, is shared among its stages."""

from math import inf
from typing import Literal

from rl.data.task import Task
from rl.envs import independence
from rl.errors import InputError

Stage = Literal["training", "calibration", "evaluation"]

SHARES: dict[Stage, float] = {"training": 0.45, "calibration": 0.4, "evaluation": 0.15}
LEAST_EPISODES = 200  # at full length; with fewer, some stage could not play all that it must
VIDEOS_PER_BUDGET, VIDEO_BUDGETS = 2, 3
# Shares of the cap, for what comes before training.
EXAMINATION_SHARE = 0.05
TRIAL_SHARE = 0.01


def steps_to_examine(max_steps: float | None) -> float:
    """The most that the checks of a simulator's assumptions may take, over a whole run."""
    return inf if max_steps is None else EXAMINATION_SHARE * max_steps


def steps_to_try(max_steps: float | None) -> float:
    """The most that the trial may take which times a simulator."""
    return inf if max_steps is None else TRIAL_SHARE * max_steps


def steps_for(stage: Stage, max_steps: float | None, task: Task) -> float:
    if max_steps is None:
        return inf
    if not task.horizon:
        raise InputError("max_steps needs env.horizon, to know how long an episode can be.")
    aside = steps_set_aside(task.horizon)
    if max_steps < (least := aside + LEAST_EPISODES * task.horizon):
        raise InputError(
            f"max_steps={max_steps:,} is too few to learn and certify a policy whose episodes have "
            f"up to {task.horizon:,} steps. Raise it to {least:,} or more, or lower env.horizon."
        )
    return SHARES[stage] * (max_steps - aside)


def steps_set_aside(horizon: int) -> int:
    """The most that the videos, and the checks that open each stage, can take."""
    episodes = 1 + VIDEOS_PER_BUDGET * VIDEO_BUDGETS
    return steps_before_exploring(horizon) + 3 * _steps_to_examine(horizon) + episodes * horizon


def steps_before_exploring(horizon: int) -> int:
    """The most that the checks take which open one exploration."""
    return _steps_to_examine(horizon)


def _steps_to_examine(horizon: int) -> int:
    longest = min(horizon, independence.LONGEST)
    return 4 * (independence.LEAST_STEPS + independence.SIDE_BY_SIDE * longest)
