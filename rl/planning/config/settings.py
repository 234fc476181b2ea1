"""The typed settings of one run. Each section's dataclass lives beside the code it configures."""

import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

from annotated_types import Ge, Le, Len

from rl.data.context import Device
from rl.data.risk import Risk
from rl.evidence.calibration.budgets import Budgets
from rl.evidence.calibration.certificate import Calibrate
from rl.evidence.simulator.episodes import Evaluate
from rl.lab.autoencoder import FitAutoencoder
from rl.lab.transfer.selection import Transfer
from rl.learners.exploration.rounds import Collect
from rl.learners.incumbent import IncumbentTuner
from rl.learners.rule.tuner import RuleTuner
from rl.logs.settings import Offline
from rl.planning.config.variants import Variants
from rl.planning.config.workers import WorkersSetting
from rl.planning.locations import CACHE
from rl.rollouts.allowances import Allowances
from rl.types import USUAL_OBJECTIVE, Discount, Objective, Positive, Seed

# Sections whose `_target_` names their dataclass, so that a new one needs no change here.
CHOICES = ("env", "learner", "collect.learner")


@dataclass(frozen=True)
class Probe:
    points: Annotated[int, Ge(0), Le(5000)] = 1000  # in each projection


@dataclass(frozen=True)
class Render:
    episodes: Annotated[int, Ge(0), Le(100)] = 2  # videos or dialogues per budget shown


@dataclass(frozen=True)
class Settings:
    name: str
    trial: Annotated[str, Len(1, 200)] | None = None  # a name for it in tables and figures
    objective: Objective = USUAL_OBJECTIVE
    solved: float | None = None  # the return of a known solution, which scales `fitness`
    reward_value: Positive | None = None  # what a unit of reward is worth, in units of the cost
    seed: Seed = 0
    budgets: Budgets = None
    gamma: Discount = 1.0
    gamma_c: Discount = 1.0
    features: Literal["raw", "latent"] = "raw"
    device: Device = "cpu"
    workers: WorkersSetting = None  # by default, one per core
    max_memory_gb: Positive | None = None  # for one job; by default, this machine's
    max_steps: Annotated[int, Ge(1)] | None = None  # in the simulator, over all of a run's stages
    max_minutes: Annotated[Positive, Le(10**6)] | None = None  # of the wall clock, likewise
    allowance: Allowances = field(default_factory=Allowances)
    tensorboard: bool = False
    risk: Risk = field(default_factory=Risk)
    rule: RuleTuner = field(default_factory=RuleTuner)
    collect: Collect = field(default_factory=Collect)
    autoencoder: FitAutoencoder = field(default_factory=FitAutoencoder)
    calibrate: Calibrate = field(default_factory=Calibrate)
    evaluate: Evaluate = field(default_factory=Evaluate)
    probe: Probe = field(default_factory=Probe)
    render: Render = field(default_factory=Render)
    offline: Offline = field(default_factory=Offline)
    variants: Variants = field(default_factory=Variants)
    transfer: Transfer = field(default_factory=Transfer)

    def __post_init__(self) -> None:
        if self.allowance != Allowances() and (self.max_minutes or not self.max_steps):
            raise ValueError("the allowance keys need max_steps, and max_minutes chooses its own")
        if not re.fullmatch(r"\w[\w .,+=-]{0,99}", self.name) or self.name.lower() == CACHE.name:
            raise ValueError(
                f"name={self.name} cannot be a folder under results/. Use up to 100 letters, "
                f"digits, spaces and . , + = - _, and not '{CACHE.name}'"
            )

    @property
    def incumbent(self) -> IncumbentTuner | None:
        """The tuner of what the user runs today, if they named anything."""
        return self.rule if self.rule.function else None

    def without_incumbent(self) -> Self:
        return replace(self, rule=RuleTuner())
