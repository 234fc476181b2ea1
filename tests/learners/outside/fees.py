"""A learner from outside the package, which trains another in a simulator of its own making."""

from dataclasses import dataclass
from functools import partial

from rl.envs.wrappers import SimulatorWrapper
from rl.learners.base import Learner
from rl.learners.mppo.learner import Mppo
from rl.learners.table import Table

INNER = {"table": Table(), "mppo": Mppo(steps=4000, learning_rate=0.01, evaluations=1, heads=5)}


class ChargesAFee(SimulatorWrapper):
    """One action earns less than it really does."""

    def __init__(self, action, fee, inner):
        super().__init__(inner)
        self.action = action
        self.fee = fee

    def step(self, actions):
        after = self.inner.step(actions)
        return after._replace(reward=after.reward - self.fee * (actions == self.action))


@dataclass(frozen=True)
class WithFee(Learner):
    """Its policies shun an action that the user would rather not rely on."""

    inner: str = "table"
    action: int = 0
    fee: float = 0.0

    def fit(self, source, goal):
        charged = source.wrapped(partial(ChargesAFee, self.action, self.fee))
        return INNER[self.inner].fit(charged, goal)
