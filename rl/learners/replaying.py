"""What `dqn` and `drqn` share: their settings, and a loop that plays and learns from a replay.

All that happens follows from the seed and the round's number, so a checkpoint between two
rounds resumes exactly.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le, MaxLen

from rl.data.files import nested, under
from rl.data.transitions import Transitions
from rl.kinds import Array, Count, Positive, Probability, Width
from rl.learners.online import OnlineLearner, Trainee, World
from rl.learners.replay import Replay
from rl.nets.network import Activation
from rl.nets.schedule import falling
from rl.ops.seeds import derive, stream
from rl.policy.players import Player, Strategy, with_noise
from rl.policy.rollout import roll_out
from rl.policy.solo import player_for
from rl.policy.team import Family

UPDATES_PER_ROUND = 8  # episodes are played side by side, about so many updates' worth

UpdateRate = Annotated[float, Ge(0.001), Le(100)]


@dataclass(frozen=True)
class QLearning(OnlineLearner):
    form: ClassVar[tuple[str, ...]] = ("hidden", "activation")

    hidden: Annotated[tuple[Width, ...], MaxLen(16)] = (64, 64)
    activation: Activation = "silu"
    learning_rate: Positive = 2e-3  # held, then decayed to zero over the second half
    batch_size: Annotated[int, Ge(1), Le(65_536)] = 128  # steps
    return_steps: Annotated[int, Ge(1), Le(100)] = 5
    updates_per_step: UpdateRate = 0.5
    target_every: Annotated[int, Ge(1), Le(100_000)] = 64  # updates
    capacity: Count = 200_000
    warmup: Count = 1000  # steps before the first update
    final_epsilon: Probability = 0.03
    exploration_share: Probability = 0.2  # of the steps, over which ε falls from 1

    def rows_kept(self) -> int:
        return min(self.steps, self.capacity)

    def seconds_needed(self, actions: int) -> float:
        weights = sum(self.hidden) * max(self.hidden, default=64)
        return self.steps * (5e-4 + self.updates_per_step * self.batch_size * weights / 1e9)


class Replaying(Trainee):
    def __init__(self, settings: QLearning, world: World) -> None:
        self._settings, self._world, self._task = settings, world, world.simulator.task
        self._warmup = min(settings.warmup, settings.steps // 2)
        self._replay = Replay(self._task, settings.capacity)
        self._rounds = self._steps = 0
        self._ahead: Transitions | None = None

    @abstractmethod
    def _explorer(self) -> tuple[Strategy, int]:
        """Who plays the next round, and how many episodes."""

    @abstractmethod
    def _met(self, played: Transitions, whole: bool) -> None:
        """Called once a round is in the replay. The end of training may have cut it."""

    @abstractmethod
    def _learn(self, updates: int, rate: float, rng: np.random.Generator) -> None:
        """Bring the updates up to so many in all."""

    def advance(self, until: int) -> None:
        """A round that would pass `until` waits, so that no point of the curve has seen more."""
        settings, world = self._settings, self._world
        while self._steps < until:
            seed = derive(world.seed, "episode", self._rounds)
            self._ahead = whole = self._ahead or roll_out(world.simulator, *self._explorer(), seed)
            played = whole.take(np.s_[: settings.steps - self._steps])
            if self._steps + len(played) > until:
                return
            self._replay.add(played)
            self._steps, self._ahead = self._steps + len(played), None
            self._met(played, len(played) == len(whole))
            if self._steps >= self._warmup:
                updates = int((self._steps - self._warmup) * settings.updates_per_step)
                rate = settings.learning_rate * min(1, 2 * (1 - self._steps / settings.steps))
                self._learn(updates, rate, stream(world.seed, "learning", self._rounds))
            self._rounds += 1

    @property
    def _exploring(self) -> float:
        """Falls from 1 to 0."""
        settings = self._settings
        return falling(1, 0, self._steps, settings.exploration_share * settings.steps)

    @property
    def _round_size(self) -> int:
        settings = self._settings
        steps = min(UPDATES_PER_ROUND / settings.updates_per_step, settings.steps / 100)
        return min(self._episodes_in(steps), self._world.simulator.capacity)

    def _episodes_in(self, steps: float) -> int:
        return max(1, int(steps * self._replay.count / max(1, len(self._replay))))

    def _noisy(self, family: Family, exploring: float) -> Strategy:
        epsilon = self._settings.final_epsilon
        epsilon += (1 - epsilon) * exploring * (not self._world.start)
        return with_noise(partial(_greedy, family), self._task.actions, epsilon)

    def batch(self) -> Transitions:
        return self._replay.batch

    def experience(self) -> dict[str, Array]:
        counts = np.array([self._rounds, self._steps])
        return nested("replay", self._replay.state()) | {"counts": counts}

    def relive(self, experience: Mapping[str, Array]) -> None:
        self._replay.restore(under("replay", experience))
        self._rounds, self._steps = experience["counts"].tolist()


def _greedy(family: Family, episodes: int, rng: np.random.Generator) -> Player:
    return player_for(family, rng, np.zeros(episodes, int))
