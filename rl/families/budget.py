"""The policies that `bftq` learns."""

from dataclasses import dataclass

import numpy as np

from rl.families.q_values import Choice, ValueFamily
from rl.models.network import kernels
from rl.ops import bellman
from rl.types import Array


@dataclass(frozen=True)
class BudgetFamily(ValueFamily):
    """The knob is the budget in hand. Head k leaves the budget `grid[step, k]` for the next step.

    A budget of -inf keeps to the first head, so that noise in the costs never earns it more.
    """

    kind = "budget"
    turns_knob = True

    grid: Array  # [steps, heads]
    start_budgets: Array
    max_multiplier: Array  # one number: the most reward that saving a unit of cost may give up

    @property
    def knobs(self) -> Array:
        return np.concatenate([[-np.inf], self.start_budgets, [np.inf]])

    def label(self, setting: int) -> str:
        knob = self.knobs[setting]
        return {-np.inf: "least cost", np.inf: "no limit"}.get(knob, f"β = {knob:.3g}")

    def accepts(self, knob: Array) -> bool:
        return not np.isnan(knob).any()

    def choice(self, q: Array, allowed: Array, knob: Array) -> Choice:
        return Choice(*bellman.budgeted_choices(q, allowed, knob, self.max_multiplier.item()))

    def next_knob(self, head: Array, step: Array | int) -> Array:
        return self.grid[np.minimum(step, len(self.grid) - 1), head]

    def options(self, q: Array, allowed: Array) -> Array:
        return np.where(allowed[..., None, None], q, np.nan).reshape(len(q), -1, q.shape[-1])

    def knob_for(self, budget: Array) -> Array:
        """[episodes]: the budgets, [episodes, 1], since those are its knobs."""
        return budget[:, 0].copy()

    def exploring_knob(self, knob: Array, uniform: Array) -> Array:
        """Uniform on the widest useful range around the budget, so its mean is the budget."""
        room = np.minimum(knob - self.start_budgets[0], self.start_budgets[-1] - knob)
        return knob + np.maximum(room, 0) * (2 * uniform - 1)

    def _act_alone(
        self, inputs: Array, time: int, allowed: Array, knob: Array, uniform: float
    ) -> tuple[int, Array]:
        q = kernels().values_of_one(inputs, time, *self.q_functions[0].packed)
        most = self.max_multiplier.item()
        action, head = bellman.compiled().budgeted_draw(q, allowed, knob.item(), most, uniform)
        return action, self.grid[time, head : head + 1].copy()
