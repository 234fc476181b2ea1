"""What the user runs today, with a correction that is scaled to its own actions.

An actuator's range may be a thousand times the amounts that are of use. So a corrector never names
an action. It sees the incumbent's, and answers with numbers from -1 to 1 that stand for a change.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from rl.data.actions import Actions
from rl.data.files import nested, under
from rl.data.observations import Part
from rl.data.task import Task
from rl.families.base import KINDS, Family, Situation, described
from rl.families.wrappers import Wrapper
from rl.types import Array

# An answer of 0.1 changes an action by 15% of its size, 0.5 by as much again, and 1 by five times.
CURVATURE = 3.0
GAIN = 0.5
LARGEST_SIZE = 1.0  # half of the range
NEGLIGIBLE = 1e-6  # of the range, which float32 can barely tell from nothing


def task_of_corrections(task: Task) -> Task:
    """The corrector's task. Its observation ends its numbers with the incumbent's action."""
    count = len(task.actions)
    layout = task.layout.with_numbers(Part("numbers", (count,), ("advice",)))
    actions = Actions((), (), (count,), low=(-1.0,) * count, high=(1.0,) * count)
    return replace(task, layout=layout, actions=actions)


@dataclass(frozen=True)
class Scales:
    """The incumbent's usual actions. Each array is [numbers], as learners number an action."""

    zero: Array  # the action that is nearest to none
    median: Array
    size: Array  # how far from `zero` it usually is, when it acts at all

    @classmethod
    def of(cls, actions: Actions, taken: Array) -> Self:
        """From [n, numbers] actions. A number that never acts has the size of the others."""
        (zero,) = actions.encode(np.clip(0, actions.low, actions.high)[None])
        distances = np.abs(taken - zero)
        acts = distances > NEGLIGIBLE
        overall = np.median(distances[acts]) if acts.any() else LARGEST_SIZE
        by_number = zip(distances.T, acts.T, strict=True)
        sizes = [np.median(each[at]) if at.any() else overall for each, at in by_number]
        size = np.minimum(sizes, LARGEST_SIZE).astype(np.float32)
        return cls(zero, np.median(taken, axis=0), size)

    def observed(self, task: Task, rows: Array, advice: Array) -> Array:
        """Rows of `task_of_corrections`, from the task's rows and the incumbent's actions."""
        shown = np.arcsinh((advice - self.median) / self.size)
        at = task.layout.measured
        return np.hstack([rows[:, :at], shown, rows[:, at:]], dtype=np.float32)

    def corrected(self, advice: Array, answers: Array) -> Array:
        """[n, numbers]: the actions. One that is larger than usual is changed by more."""
        size = np.clip(np.abs(advice - self.zero), self.size, LARGEST_SIZE)
        change = size * GAIN * np.sinh(CURVATURE * answers)
        return np.clip(advice + change, -1, 1).astype(np.float32)


@dataclass(frozen=True)
class CorrectedFamily(Wrapper):
    """One setting of the incumbent, whose actions each setting of the corrector changes."""

    kind = "corrected"

    incumbent: Family
    setting: int  # the incumbent's
    scales: Scales
    corrector: Family  # for `task_of_corrections`; it has no memory
    means: Array = field(default_factory=lambda: np.zeros(0))  # [settings, 1 + costs], if tuned

    @property
    def inner(self) -> Sequence[Family]:
        return (self.incumbent,)

    def with_inner(self, families: Sequence[Family]) -> Self:
        return replace(self, incumbent=families[0])

    def inner_knob(self, index: int, knob: Array) -> Array:
        return np.full(len(knob), self.incumbent.knobs[self.setting])

    @property
    def knobs(self) -> Array:
        return self.corrector.knobs

    def label(self, setting: int) -> str:
        return f"{self.incumbent.label(self.setting)} corrected, {self.corrector.label(setting)}"

    def act(self, now: Situation, knob: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        advice, _ = self.incumbent.act(now, self.inner_knob(0, knob), rng)
        rows = self.scales.observed(self.task, now.rows, advice)
        answers, knob = self.corrector.act(Situation(rows, now.step, now.allowed), knob, rng)
        return self.scales.corrected(advice, answers), knob

    def description(self) -> dict[str, Any]:
        parts = {"incumbent": described(self.incumbent), "corrector": described(self.corrector)}
        return parts | {"setting": self.setting}

    def arrays(self) -> dict[str, Array]:
        arrays = nested("incumbent", self.incumbent.arrays())
        arrays |= nested("corrector", self.corrector.arrays())
        return arrays | nested("scales", vars(self.scales)) | {"means": self.means}

    @classmethod
    def load(cls, task: Task, description: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        def load_part(name: str, its_task: Task) -> Family:
            about = description[name]
            return KINDS[about["kind"]].load(its_task, about, under(name, arrays))

        incumbent = load_part("incumbent", task)
        corrector = load_part("corrector", task_of_corrections(task))
        scales = Scales(**under("scales", arrays))
        return cls(task, incumbent, description["setting"], scales, corrector, arrays["means"])
