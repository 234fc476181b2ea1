"""The settings of `mbppo`."""

from dataclasses import dataclass, fields, replace
from math import inf
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from annotated_types import Ge, Le

from rl.data.defaults import is_default
from rl.data.task import Task
from rl.learners.goal import Goal
from rl.learners.mppo.learner import Mppo
from rl.learners.mppo.settings import usual_steps
from rl.types import Count, Positive


@dataclass(frozen=True)
class MbppoTuning:
    """These were set by hand on the tasks of benchmarks/learned_model.py."""

    usual_episodes: int = 500  # real ones, within the next range of steps
    steps_range: tuple[int, int] = (40_000, 100_000)
    capped_share: float = 0.25  # of what `max_steps` has for training; the rest goes to the bound
    least_steps: int = 15_000  # it takes a larger share to reach these
    imagined_for_each_step: int = 170  # at most
    imagined_factor: float = 5.0  # on the usual steps of `mppo`
    most_imagined_steps: int = 7_000_000
    # The share of the imagined steps that is done after each round. Early models are poor.
    rounds: tuple[float, ...] = (0.06, 0.16, 0.32, 0.52, 0.76, 1.0)
    # Many episodes side by side are quick, and many rounds of them learn more.
    imagined_episodes_range: tuple[int, int] = (48, 96)
    imagined_rounds: int = 250
    siblings: int = 2  # imagined episodes that share their luck and their multipliers
    least_updates: int = 3000  # a short run has smaller minibatches, to make so many
    least_batch_size: int = 64
    continuous_epochs: int = 3  # with one, such a policy can settle before it has explored

    members: int = 3
    updates: int = 1000  # of each network, in the last round

    tested_settings: int = 5  # in a round
    twins: int = 2  # pairs of episodes with one seed, in a round
    epsilon: float = 0.05  # the share of random actions in real episodes
    incumbent_epsilon: float = 0.1
    estimate_episodes: int = 256  # imagined, for each setting

    # The greatest `relative_error` of a trusted model. It is stricter where real steps are free.
    tolerance: float = 0.3
    tolerance_under_a_cap: float = 0.5

    # Where nothing is replayed, as on a pendulum, `msac` can beat even a trusted model with so many
    # real steps. As the fallback, it then trains too.
    least_steps_for_msac: int = 20_000

    seconds_for_a_step: float = 6e-6  # an imagined one
    seconds_for_an_epoch: float = 2e-6  # likewise
    seconds_for_models: float = 15.0


@dataclass(frozen=True)
class MbppoSettings(Mppo):
    """`steps` counts real steps. The other keys of `mppo` apply to its training in the model."""

    model_tuning: ClassVar[MbppoTuning] = MbppoTuning()

    imagined_steps: Count | None = None
    # The learner that takes the remaining real steps, if the model fails its test.
    fallback: Literal["mppo", "mftq", "msac", "none"] = "mppo"
    evaluations: Annotated[int, Ge(1), Le(1000)] = 6
    learning_rate: Positive = 7e-3
    round_steps: Annotated[int, Ge(1), Le(1_000_000)] = 8192
    n_epochs: Annotated[int, Ge(1), Le(100)] = 1
    batch_size: Annotated[int, Ge(2), Le(65_536)] = 1024

    def wanted_steps(self, task: Task) -> int:
        tuning = self.model_tuning
        length = task.horizon or self.tuning.assumed_horizon
        usual = np.clip(tuning.usual_episodes * length, *tuning.steps_range)
        return self.steps or int(max(usual, 3 * len(tuning.rounds) * length))

    def sized(self, task: Task, goal: Goal) -> Self:
        tuning = self.model_tuning
        if is_default(self, "steps") and goal.allowed_steps(task) < inf:
            share = np.clip(tuning.least_steps / goal.allowed_steps(task), tuning.capped_share, 1)
            goal = replace(goal, share=float(share) * goal.share)
        sized = super().sized(task, goal)
        assert sized.steps
        return sized.imagining(task, tuning.imagined_for_each_step * sized.steps)

    def imagining(self, task: Task, most_steps: int) -> Self:
        """The learner with the sizes of its training in the model settled."""
        tuning = self.model_tuning
        most = min(most_steps, tuning.most_imagined_steps)
        usual = int(min(most, tuning.imagined_factor * usual_steps(task)))
        sized = replace(self, imagined_steps=(imagined_steps := self.imagined_steps or usual))
        if task.actions.continuous and is_default(self, "n_epochs"):
            sized = replace(sized, n_epochs=tuning.continuous_epochs)
        if not is_default(self, "batch_size"):
            return sized
        batch_size = max(tuning.least_batch_size, imagined_steps // tuning.least_updates)
        return replace(sized, batch_size=min(self.batch_size, batch_size))

    def in_the_model(self, length: float) -> Mppo:
        """The learner that trains in the model, where episodes have about this length."""
        assert self.imagined_steps
        tuning = self.model_tuning
        keys = {key.name: getattr(self, key.name) for key in fields(Mppo)}
        episodes = self.imagined_steps / tuning.imagined_rounds / length
        episodes = np.clip(episodes, *tuning.imagined_episodes_range)
        round_steps = max(self.round_steps, int(episodes * length))
        return replace(Mppo(**keys), steps=self.imagined_steps, round_steps=round_steps)

    def briefly(self, share: float, least_steps: int = 2) -> Self:
        imagined_steps = self.imagined_steps and max(1, int(share * self.imagined_steps))
        return replace(super().briefly(share, least_steps), imagined_steps=imagined_steps)

    def rows_kept(self) -> int:
        return self.steps or self.model_tuning.steps_range[1]

    def seconds_needed(self, actions: int) -> float:
        tuning = self.model_tuning
        models = tuning.seconds_for_models * min(1, self.rows_kept() / tuning.steps_range[0])
        each_step = tuning.seconds_for_a_step + self.n_epochs * tuning.seconds_for_an_epoch
        return models + each_step * (self.imagined_steps or 0)
