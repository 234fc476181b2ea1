"""The settings that the library's algorithms share.

Those that pass straight through keep the library's own names.

The defaults are the library's, except for smaller networks and a faster rate off policy, which
suit a laptop, and for normalisation, without which results would depend on a task's units.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal, Self

from annotated_types import Ge, Le, MaxLen

from rl.data.defaults import is_default
from rl.data.task import Task
from rl.errors import require_extra
from rl.learners.declarations import USUAL, Takes
from rl.learners.goal import Goal
from rl.learners.online.base import OnlineLearner
from rl.models.network import Activation
from rl.types import Array, Count, NonNegative, Positive, Probability, Width

Size = Annotated[int, Ge(1), Le(65_536)]
Names = tuple[str, ...]
ACHIEVED, DESIRED = "achieved_goal", "desired_goal"
LEAST_EPISODES_FOR_AN_ENV = 10


@dataclass(frozen=True)
class Sb3(OnlineLearner):
    algorithm: ClassVar[str]  # module:Class
    uses_adam: ClassVar[bool] = True
    passed: ClassVar[Names] = ()  # the settings that go to its constructor unchanged
    architecture: ClassVar[Names] = (
        "hidden",
        "activation",
        "normalize_observations",
        "normalize_rewards",
    )

    hidden: Annotated[tuple[Width, ...], MaxLen(16)] = (64, 64)
    activation: Activation = "relu"
    learning_rate: Positive = 1e-3
    learning_rate_schedule: Literal["constant", "linear"] = "constant"  # linear falls to 0
    envs: Annotated[int, Ge(1), Le(256)] = 1
    subprocesses: bool = False  # a process for each of them, which pays for slow simulators
    normalize_observations: bool = True
    normalize_rewards: bool = True

    def unsuitable_because(self, task: Task, rows: Array) -> str | None:
        require_extra("sb3", "sb3_contrib", f"learner={type(self).__name__.lower()}")
        return None

    def threads(self) -> int:
        return self.envs if self.subprocesses else 1

    def seconds_needed(self, actions: int) -> float:
        return self.steps * 1e-3

    def policy_arguments(self) -> dict[str, Any]:
        """For the constructor's `policy_kwargs`."""
        return {}

    def arguments(self) -> dict[str, Any]:
        """For the algorithm's constructor."""
        return {name: getattr(self, name) for name in self.passed}


@dataclass(frozen=True)
class WithSde(Sb3):
    """Can explore with state-dependent noise (gSDE), which is smoother."""

    architecture: ClassVar[Names] = (*Sb3.architecture, "use_sde")

    use_sde: bool = False
    sde_sample_freq: Annotated[int, Ge(-1)] = -1  # steps between new draws; -1 for each rollout

    def unsuitable_because(self, task: Task, rows: Array) -> str | None:
        found = super().unsuitable_because(task, rows)
        if self.use_sde and not task.actions.continuous:
            return found or "needs continuous actions for learner.use_sde"
        return found


@dataclass(frozen=True)
class OnPolicy(WithSde):
    takes = USUAL | Takes.DISCRETE | Takes.CONTINUOUS
    passed: ClassVar[Names] = ("gae_lambda", "ent_coef", "vf_coef", "max_grad_norm")

    activation: Activation = "tanh"
    envs: Annotated[int, Ge(1), Le(256)] = 8
    n_steps: Annotated[Size, Ge(2)] = 5  # in each environment, between updates
    gae_lambda: Probability = 1.0
    ent_coef: NonNegative = 0.0
    vf_coef: NonNegative = 0.5
    max_grad_norm: Positive = 0.5

    def __post_init__(self) -> None:
        if self.steps < 2 * self.envs:
            raise ValueError("steps must be at least twice learner.envs")

    def least_steps(self, horizon: int) -> int:
        return self.envs * max(2, horizon)

    def sized(self, task: Task, goal: Goal) -> Self:
        """Under a small allowance it has fewer `envs`, so that each of them ends some episodes."""
        envs = self.envs
        if is_default(self, "envs"):
            episodes = goal.allowed_steps(task) / (task.horizon or 1)
            envs = int(max(1, min(envs, episodes / LEAST_EPISODES_FOR_AN_ENV)))
        return Sb3.sized(replace(self, envs=envs), task, goal)

    @property
    def rollout(self) -> int:
        """`n_steps`, or fewer if the whole run is shorter."""
        return min(self.n_steps, self.steps // self.envs)


@dataclass(frozen=True)
class OffPolicy(Sb3):
    takes = USUAL & ~Takes.MASKS | Takes.CONTINUOUS
    passed: ClassVar[Names] = ("batch_size", "tau", "gradient_steps")
    architecture: ClassVar[Names] = (*Sb3.architecture, "has_hindsight")

    steps: Annotated[Count, Ge(2)] = 20_000
    capacity: Count = 200_000
    warmup: Count = 1000  # steps before the first update
    batch_size: Size = 256
    tau: Probability = 0.005
    train_freq: Size | Literal["episode"] = 1  # steps between rounds of updates
    gradient_steps: Annotated[int, Ge(-1), Le(100_000)] = -1  # in a round; -1 for one a step
    noise: Literal["none", "normal", "linear", "ornstein_uhlenbeck"] = "none"
    noise_size: NonNegative = 0.1  # where actions run from -1 to 1; `linear` falls from it to 0
    hindsight: Literal["none", "future", "final", "episode"] = "none"
    hindsight_goals: Annotated[int, Ge(1), Le(100)] = 4  # relabelled transitions per real one

    def __post_init__(self) -> None:
        if self.train_freq == "episode" and self.envs > 1:
            raise ValueError("train_freq=episode needs learner.envs=1")

    def overrun(self, episode_steps: float) -> float:
        return self.envs * (episode_steps if self.train_freq == "episode" else self.train_freq)

    @property
    def has_hindsight(self) -> bool:
        return self.hindsight != "none"

    def unsuitable_because(self, task: Task, rows: Array) -> str | None:
        if found := super().unsuitable_because(task, rows):
            return found
        goals = {part.path for part in task.layout.parts if part.kind == "numbers"}
        if self.has_hindsight and not (task.has_goals and {(ACHIEVED,), (DESIRED,)} <= goals):
            return (
                f"needs, for hindsight, a Dict observation with arrays named {ACHIEVED} and "
                f"{DESIRED}, and the environment's compute_reward(achieved, desired, infos)"
            )
        if self.has_hindsight and not 0 < 2 * self.envs * (task.horizon or 0) <= self.rows_kept():
            return "needs, for hindsight, env.horizon, and steps and capacity for two episodes"
        return None

    def rows_kept(self) -> int:
        return min(self.steps, self.capacity)

    def seconds_needed(self, actions: int) -> float:
        weights = sum(self.hidden) * max(self.hidden, default=64)
        return self.steps * (1e-2 + self.batch_size * weights / 1e9)
