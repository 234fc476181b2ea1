"""Each of the library's algorithms as a learner, with the settings that only it takes."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Le

from rl.lab.agents.sb3.settings import Names, OffPolicy, OnPolicy, Sb3, Size, WithSde
from rl.learners.declarations import Takes
from rl.learners.online.agent import Agent, OnlineProblem
from rl.types import NonNegative, Positive, Probability

# The library starts at 1, which drowns normalised rewards for thousands of steps.
FIRST_ENTROPY_WEIGHT = 0.1


class _Algorithm(Sb3):
    def agent(self, problem: OnlineProblem) -> Agent:
        from rl.lab.agents.sb3.adapter import Sb3Agent  # planning must not load torch

        return Sb3Agent(self, problem)


@dataclass(frozen=True)
class Ppo(OnPolicy, _Algorithm):
    algorithm = "stable_baselines3:PPO"
    passed: ClassVar[Names] = (*OnPolicy.passed, "batch_size", "n_epochs", "clip_range")

    learning_rate: Positive = 3e-4
    n_steps: Annotated[Size, Ge(2)] = 256
    gae_lambda: Probability = 0.95
    batch_size: Annotated[Size, Ge(2)] = 64
    n_epochs: Annotated[int, Ge(1), Le(1000)] = 10
    clip_range: Positive = 0.2


@dataclass(frozen=True)
class A2c(OnPolicy, _Algorithm):
    algorithm = "stable_baselines3:A2C"
    takes, uses_adam = OnPolicy.takes & ~Takes.MASKS, False

    learning_rate: Positive = 7e-4


@dataclass(frozen=True)
class Sac(OffPolicy, WithSde, _Algorithm):
    algorithm = "stable_baselines3:SAC"
    architecture: ClassVar[Names] = (*OffPolicy.architecture, "use_sde")

    ent_coef: NonNegative | Literal["auto"] = "auto"

    def arguments(self) -> dict[str, Any]:
        weight = f"auto_{FIRST_ENTROPY_WEIGHT}" if self.ent_coef == "auto" else self.ent_coef
        return super().arguments() | {"ent_coef": weight}


@dataclass(frozen=True)
class Tqc(Sac):
    algorithm = "sb3_contrib:TQC"
    passed: ClassVar[Names] = (*Sac.passed, "top_quantiles_to_drop_per_net")
    architecture: ClassVar[Names] = (*Sac.architecture, "n_quantiles")

    n_quantiles: Annotated[int, Ge(1), Le(200)] = 25
    top_quantiles_to_drop_per_net: Annotated[int, Ge(0)] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.top_quantiles_to_drop_per_net >= self.n_quantiles:
            raise ValueError("top_quantiles_to_drop_per_net must be below n_quantiles")

    def policy_arguments(self) -> dict[str, Any]:
        return {"n_quantiles": self.n_quantiles}


@dataclass(frozen=True)
class Ddpg(OffPolicy, _Algorithm):
    algorithm = "stable_baselines3:DDPG"

    noise: Literal["none", "normal", "linear", "ornstein_uhlenbeck"] = "normal"


@dataclass(frozen=True)
class Td3(Ddpg):
    algorithm = "stable_baselines3:TD3"
    passed: ClassVar[Names] = (*Ddpg.passed, "policy_delay", "target_policy_noise")

    policy_delay: Annotated[int, Ge(1), Le(100)] = 2
    target_policy_noise: NonNegative = 0.2
