"""`learner=msac`: soft actor-critic (Haarnoja et al., 2018), for every multiplier at once.

The critics give a reward and a cost, and the actor maximises reward - λ * cost. Each episode
explores under its own λ, and each replayed step trains under a fresh one. Unlike in plain SAC, the
critics are averaged, and leave out the entropy, which would otherwise count as reward or as cost.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from annotated_types import Ge, Le

from rl.learners.continuous.msac_agent import MsacAgent
from rl.learners.continuous.settings import MsacSettings
from rl.learners.declarations import Takes
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.online.base import OnlineLearner


@dataclass(frozen=True)
class Msac(MsacSettings, OnlineLearner):
    name = "msac"
    takes = Takes.CONTINUOUS | Takes.SIMULATOR | Takes.SEVERAL_STEPS | Takes.ONNX
    architecture = ("hidden",)
    multipliers: ClassVar[tuple[float]] = (0.0,)  # type: ignore[misc]  # one agent learns all
    keeps_best = False  # one point of the learning curve cannot judge a whole dial
    plays_in_workers = True

    evaluations: Annotated[int, Ge(1), Le(1000)] = 10
    evaluation_episodes: Annotated[int, Ge(1), Le(100_000)] = 2

    def overrun(self, episode_steps: float) -> float:
        return 0

    def rows_kept(self) -> int:
        return min(self.steps, self.capacity)

    def seconds_needed(self, actions: int) -> float:
        return self.steps * self.updates_per_step * 4e-3

    def agent(self, problem: OnlineProblem) -> Agent:
        return MsacAgent(self, problem)
