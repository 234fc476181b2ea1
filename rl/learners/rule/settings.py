"""The settings under `rule.`, and the learner that only tunes the rule."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Len

from rl.data.task import Task
from rl.envs import user_code
from rl.families.rules.parameters import stored
from rl.learners.base import Learner
from rl.learners.declarations import Takes
from rl.learners.mppo.settings import usual_steps
from rl.types import Count

MAX_PARAMETERS, MAX_VALUES = 30, 1000
MOST_EPISODES, SHARE_BESIDE_A_LEARNER = 10_000, 0.25


@dataclass(frozen=True)
class RuleSettings:
    function: str | None = None  # path/to/file.py:name or module:name
    ranges: dict[str, Annotated[tuple[int | float, ...], Len(2, 2)]] = field(default_factory=dict)
    grid: dict[str, Annotated[tuple[Any, ...], Len(1, MAX_VALUES)]] = field(default_factory=dict)
    steps: Annotated[Count, Ge(1)] | None = None  # in a simulator, for tuning

    def __post_init__(self) -> None:
        grid = {name: tuple(map(stored, values)) for name, values in self.grid.items()}
        object.__setattr__(self, "grid", grid)
        if not self.function and (self.ranges or self.grid or self.steps):
            raise ValueError("set rule.function to the rule that these settings are for")
        if both := sorted(self.ranges.keys() & self.grid.keys()):
            raise ValueError(f"{both[0]} is in both rule.ranges and rule.grid. Keep it in one")
        if len(self.ranges) + len(self.grid) > MAX_PARAMETERS:
            raise ValueError(f"at most {MAX_PARAMETERS} parameters can be tuned. Fix the others")
        for name, (low, high) in self.ranges.items():
            if low > high:
                raise ValueError(f"the range of {name} must be [least, greatest], in that order")

    def load(self) -> Any:
        self.files()  # only the first import shows what it reads
        return user_code.load(self.function) if self.function else None

    def files(self) -> list[Path]:
        """Its code, and what that reads nearby as it is imported, such as an agent's weights."""
        name = self.function or ""
        return user_code.code_and_inputs(name, lambda: [user_code.file_of(name)])

    def steps_to_tune(self, task: Task, is_alone: bool, allowed: float) -> float:
        """Beside a learner it takes only a share of the usual steps, and of those `allowed`."""
        share = 1 if is_alone else SHARE_BESIDE_A_LEARNER
        usual = min(usual_steps(task), MOST_EPISODES * (task.horizon or usual_steps(task)))
        return min(self.steps or share * usual, share * allowed)


@dataclass(frozen=True)
class RuleLearner(Learner):
    name = "rule"
    takes = ~(Takes.ONNX | Takes.TRANSFER | Takes.LATENT)
