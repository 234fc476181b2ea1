"""The family of an online learner: a controller trained apart for each multiplier."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rl.data.task import Task
from rl.kinds import Array
from rl.nets.controllers import Controller, NetworkController
from rl.policy.families import MultiplierFamily, ValueFamily


@dataclass(frozen=True)
class Team:
    """Controller k seeks reward - multipliers[k] * cost. The knob is the controller's number."""

    task: Task
    multipliers: Array
    controllers: tuple[Controller, ...]

    @property
    def knobs(self) -> Array:
        return np.arange(len(self.multipliers))

    @property
    def signature(self) -> list[Array]:
        return [array for each in self.controllers for _, array in sorted(each.arrays().items())]

    def label(self, setting: int) -> str:
        return f"λ = {self.multipliers[setting]:.3g}"

    def takes(self, knob: Array) -> bool:
        return bool(np.isin(knob, self.knobs).all())

    def blank_memory(self, episodes: int) -> Array:
        return self.controllers[0].blank_memory(episodes)

    def act(self, rows: Array, step: Array, allowed: Array, knob: Array, memory: Array) -> Array:
        """It updates `memory` in place."""
        continuous = self.task.actions.continuous
        actions = np.empty(allowed.shape, np.float32) if continuous else np.empty(len(rows), int)
        for k in set(knob.tolist()):
            own = knob == k
            recalled = memory[own]
            actions[own] = self.controllers[k].act(rows[own], step[own], allowed[own], recalled)
            memory[own] = recalled
        return actions


# Every learner returns one: policies indexed by a knob, which calibration turns into a dial.
Family = ValueFamily | Team


def as_team(family: Family) -> Team:
    """An online learner's family, without any estimates of cost that it has."""
    if isinstance(family, Team):
        return family
    assert isinstance(family, MultiplierFamily)
    (q,), (multiplier,) = family.q_functions, family.multipliers
    worth = q.network.combined(np.kron(np.eye(len(family.task.actions)), [[1], [-multiplier]]))
    return Team(family.task, family.multipliers, (NetworkController(family.features, worth),))


def joined(families: Sequence[Family]) -> Family:
    """One family from those of an online learner's jobs."""
    if len(families) == 1:
        return families[0]
    teams = sorted(map(as_team, families), key=lambda team: team.multipliers[0])
    multipliers = np.concatenate([team.multipliers for team in teams])
    return Team(teams[0].task, multipliers, tuple(c for team in teams for c in team.controllers))
