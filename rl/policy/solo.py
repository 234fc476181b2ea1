"""One episode's steps with little Python in between, since there it takes most of the time."""

from functools import cache
from typing import Any

import numpy as np

from rl.kinds import Array
from rl.nets.network import kernels
from rl.policy.families import BudgetFamily, MultiplierFamily
from rl.policy.players import FamilyPlayer, TeamPlayer
from rl.policy.team import Family, Team


def player_for(family: Family, rng: np.random.Generator, knob: Array) -> FamilyPlayer | TeamPlayer:
    if isinstance(family, Team):
        return TeamPlayer(family, rng, knob)
    compiled = not family.features.encoder and all(q.network.packed for q in family.q_functions)
    return (SoloPlayer if len(knob) == 1 and compiled else FamilyPlayer)(family, rng, knob)


@cache
def choices() -> Any:
    from rl.ops import kernels

    return kernels


class SoloPlayer(FamilyPlayer):
    """Chooses as `FamilyPlayer` does, and from the same draws."""

    def choose(self, rows: Array, allowed: Array) -> Array:
        if self.budget is not None:
            return super().choose(rows, allowed)
        family, features, loops = self.family, self.family.features, kernels()
        time, uniform = min(self.step, features.steps - 1), self.rng.random()
        inputs = loops.scaled(rows, *features.packed, np.array((time,)))
        if family.support:
            allowed = family.support(inputs, allowed)
        knob, self.last_knob = self.knob.item(), self.knob
        if isinstance(family, BudgetFamily):
            q = loops.values_of_one(inputs, time, *family.q_functions[0].packed)
            price = family.max_price.item()
            action, head = choices().budgeted_draw(q, allowed[0], knob, price, uniform)
            self.knob = family.grid[time, head : head + 1].copy()
        else:
            assert isinstance(family, MultiplierFamily)
            network, head = divmod(knob, family.q_functions[0].heads)
            q = loops.values_of_one(inputs, time, *family.q_functions[network].packed)
            action = choices().greedy_action(q, allowed[0], head, family.multipliers[knob])
        self.step += 1
        return np.array((action,))
