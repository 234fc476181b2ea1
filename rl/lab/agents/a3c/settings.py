"""The settings of `a3c`, under the names that `a2c` uses where they mean the same."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from annotated_types import Ge, Le, MaxLen

from rl.learners.declarations import Takes
from rl.learners.online.base import OnlineLearner
from rl.models.network import Activation
from rl.types import Count, NonNegative, Positive, Probability, Width


@dataclass(frozen=True)
class A3cTuning:
    """The numbers of `a3c` that are not users' keys, set by hand on CartPole and MiniGrid."""

    scaling_steps: int = 1000  # played at random, to find the task's scales
    last_layer_gain: float = 0.1  # so that a new actor is nearly uniform
    initial_std: float = 0.5  # of a Gaussian action
    adam_epsilon: float = 1e-5  # as in most actor-critic code, where torch has 1e-8
    variance_rate: float = 0.01  # at each update, of the running mean of the squared advantage
    # The least that advantages are divided by, or the critic's noise would drive the actor.
    min_advantage_scale: float = 0.05
    imitation_value_weight: float = 0.05  # of the critic in self-imitation, which only raises it


@dataclass(frozen=True)
class A3cSettings(OnlineLearner):
    """The defaults were set by hand on CartPole, the cue task and MiniGrid."""

    tuning: ClassVar[A3cTuning] = A3cTuning()
    takes = OnlineLearner.takes | Takes.CONTINUOUS
    architecture = ("hidden", "activation", "memory", "shared_body", "optimizers")

    steps: Annotated[Count, Ge(2)] = 100_000
    workers: Annotated[int, Ge(1), Le(256)] = 1  # with more, runs do not repeat
    hidden: Annotated[tuple[Width, ...], MaxLen(16)] = (64, 64)
    activation: Activation = "tanh"
    memory: Annotated[int, Ge(0), Le(4096)] = 0  # LSTM cells
    shared_body: bool = False  # one network gives both the actor's and the critic's outputs
    optimizers: Literal[1, 2] = 1  # with two, each loss has its own moments, clipping and rate
    learning_rate: Positive = 1e-3
    critic_learning_rate: Positive | None = None
    learning_rate_schedule: Literal["constant", "linear"] = "linear"
    n_steps: Annotated[int, Ge(1), Le(65_536)] = 64  # a worker's, between its updates
    gae_lambda: Probability = 1.0
    ent_coef: NonNegative = 0.05  # beside advantages of about unit size
    vf_coef: NonNegative = 0.5
    max_grad_norm: Positive = 1.0
    self_imitation: NonNegative = 0.0  # the weight of that loss (Oh et al., 2018)
    good_episodes: Annotated[int, Ge(1), Le(10_000)] = 16  # that each worker keeps to imitate

    def __post_init__(self) -> None:
        if self.critic_learning_rate and self.optimizers == 1:
            raise ValueError("critic_learning_rate needs learner.optimizers=2")

    def overrun(self, episode_steps: float) -> float:
        return episode_steps + (self.workers - 1) * self.n_steps

    def threads(self) -> int:
        return self.workers

    def bytes_needed(self, actions: int) -> float:
        return 4e8 * self.workers

    def seconds_needed(self, actions: int) -> float:
        return self.steps * 5e-4
