"""How `max_steps`, the cap on a run's simulator steps, is shared among its stages."""

from dataclasses import dataclass, field
from math import inf, log
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge

from rl.data.context import Context
from rl.data.task import Task
from rl.errors import InputError

Stage = Literal["training", "calibration", "evaluation"]
Steps = Annotated[int, Ge(1)]

LEAST_EPISODES = 30  # at full length; with fewer, some stage could not play all that it must

# Shares of the cap that no stage has.
EXAMINATION_SHARE = 0.05
TRIAL_SHARE = 0.01  # for each of two: one times the simulator, and one shows `auto` its episodes
VIDEOS_SHARE = 0.01
SET_ASIDE = EXAMINATION_SHARE + 2 * TRIAL_SHARE + VIDEOS_SHARE

# A bound needs some dozens of episodes however few there are, and gains little from very many. So
# training's share grows between these two sizes of run. All were set by hand.
FEW_AND_MANY_EPISODES = (150, 3000)
TRAINING_SHARES = (0.4, 0.65)
CALIBRATION_SHARE = 0.8  # of what training leaves


@dataclass(frozen=True)
class Allowances:
    """The keys under `allowance.`, which divide `max_steps`. `max_minutes` chooses them."""

    checks: Steps | None = None
    training: Steps | None = None
    calibration: Steps | None = None
    calibration_episodes: Annotated[int, Ge(LEAST_EPISODES)] | None = None  # the most it plans
    evaluation: Steps | None = None
    # By the name of a fit, where its loops end early. See learners/pacing.py.
    cuts: dict[str, tuple[tuple[Steps, Steps], ...]] = field(default_factory=dict)

    def check(self, max_steps: int, task: Task) -> None:
        """Refuse a cap that is too low for any run, or a division of it that cannot be kept."""
        stages: tuple[Stage, ...] = "training", "calibration", "evaluation"
        usual = {stage: int(steps_for(stage, max_steps, task)) for stage in stages}
        steps = {stage: getattr(self, stage) or usual[stage] for stage in stages}
        for stage in stages[:2]:
            if steps[stage] < (least := least_steps(stage, task.horizon or 0)):
                raise InputError(f"allowance.{stage} must be {least:,} or more for this task.")
        if sum(steps.values()) > (most := steps_of_stages(max_steps)):
            raise InputError(
                f"Training, calibration and evaluation are allowed {sum(steps.values()):,} steps, "
                f"and max_steps leaves them {most:,.0f}. Raise it, or lower the allowance keys."
            )


def steps_to_examine(max_steps: float | None) -> float:
    """The most that the checks of a simulator's assumptions may take, over a whole run."""
    return inf if max_steps is None else EXAMINATION_SHARE * max_steps


def steps_to_try(max_steps: float | None) -> float:
    """The most that one brief trial of a simulator may take."""
    return inf if max_steps is None else TRIAL_SHARE * max_steps


def episodes_to_record(max_steps: float | None, horizon: int | None) -> float:
    """The most episodes that the report's videos may take."""
    return inf if max_steps is None else VIDEOS_SHARE * max_steps // (horizon or 1)


def shares_for(episodes: float) -> dict[Stage, float]:
    """Each stage's share of what the stages have, in a run of so many episodes."""
    size = log(max(1, episodes))
    training = float(np.interp(size, np.log(FEW_AND_MANY_EPISODES), TRAINING_SHARES))
    calibration = CALIBRATION_SHARE * (1 - training)
    return {
        "training": training,
        "calibration": calibration,
        "evaluation": 1 - training - calibration,
    }


def steps_of_stages(max_steps: float) -> float:
    """What the cap leaves for training, calibration and evaluation together."""
    return (1 - SET_ASIDE) * max_steps


def least_steps(stage: Stage, horizon: int) -> int:
    """What a stage has under the least cap."""
    return int(shares_for(LEAST_EPISODES)[stage] * steps_of_stages(LEAST_EPISODES * horizon))


def steps_for(stage: Stage, max_steps: float | None, task: Task) -> float:
    """A stage's usual share of the cap. It refuses a cap that is too low for any run."""
    if max_steps is None:
        return inf
    if not task.horizon:
        raise InputError("max_steps needs env.horizon, to know how long an episode can be.")
    if max_steps < (least := LEAST_EPISODES * task.horizon):
        raise InputError(
            f"max_steps={max_steps:,} is too few to learn and certify a policy whose episodes have "
            f"up to {task.horizon:,} steps. Raise it to {least:,} or more, or lower env.horizon."
        )
    return shares_for(max_steps / task.horizon)[stage] * steps_of_stages(max_steps)


def allowed_steps(stage: Stage, context: Context, task: Task) -> float:
    """The most steps that the stage which has this context may take."""
    usual = steps_for(stage, context.max_steps, task)
    return context.steps_given if context.max_steps and context.steps_given else usual
