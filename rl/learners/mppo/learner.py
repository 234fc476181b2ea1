"""What `mppo` takes. agent.py has the algorithm."""

from dataclasses import dataclass
from typing import ClassVar

from rl.learners.declarations import USUAL, Takes
from rl.learners.mppo.settings import MppoSettings
from rl.learners.online.agent import Agent, OnlineProblem


@dataclass(frozen=True)
class Mppo(MppoSettings):
    name = "mppo"
    takes = USUAL & ~Takes.IMAGES | Takes.DISCRETE | Takes.CONTINUOUS | Takes.MIXED
    takes |= Takes.SEVERAL_COSTS | Takes.LIMIT
    architecture = ("hidden",)
    multipliers: ClassVar[tuple[float]] = (0.0,)  # type: ignore[misc]  # one agent learns all
    keeps_best = False
    is_steered = True
    plays_in_workers = True

    def agent(self, problem: OnlineProblem) -> Agent:
        from rl.learners.mppo.agent import MppoAgent  # planning a run needs none of it

        return MppoAgent(self, problem)
