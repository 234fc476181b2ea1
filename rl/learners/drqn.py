"""Recurrent Q-learning (Hausknecht and Stone, 2015), from a prioritised replay of whole episodes.

Every episode is run from its start, so the memory needs no burn-in. As in R2D2, the targets are
double Q over several steps, the head is duelling, and a priority leans to the largest error.
"""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from rl.kinds import Positive, Probability, Width
from rl.learners.online import Trainee, World
from rl.learners.replaying import QLearning, UpdateRate


@dataclass(frozen=True)
class Drqn(QLearning):
    form = (*QLearning.form, "memory")

    memory: Width = 32  # LSTM cells
    batch_size: Annotated[int, Ge(1), Le(65_536)] = 256  # steps, as about that many whole episodes
    updates_per_step: UpdateRate = 0.05
    max_grad_norm: Positive = 1.0
    priority: Probability = 0.6  # the power of an episode's error; 0 draws them alike
    importance: Probability = 0.4  # the power of the weights that undo that, which rises to 1

    def trainee(self, world: World) -> Trainee:
        from rl.learners.recurrent_q import RecurrentQ

        return RecurrentQ(self, world)

    def seconds_needed(self, actions: int) -> float:
        return super().seconds_needed(actions) + 0.01 * self.steps * self.updates_per_step
