"""`learner=a3c`. Planning imports this file, so it loads torch only once training starts."""

from dataclasses import dataclass

from rl.lab.agents.a3c.settings import A3cSettings
from rl.learners.online.agent import Agent, OnlineProblem


@dataclass(frozen=True)
class A3c(A3cSettings):
    def agent(self, problem: OnlineProblem) -> Agent:
        from rl.lab.agents.a3c.agent import A3cAgent

        return A3cAgent(self, problem)
