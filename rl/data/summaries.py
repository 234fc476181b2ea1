"""The small records that stages leave for later ones, and the names of their files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from rl.data.files import check_inside
from rl.data.transitions import Transitions
from rl.types import Array

TRANSITIONS = "transitions.parquet"
# Logs are split by episode. The first set is learned from, and the second is held out.
LOGGED_SETS = (TRANSITIONS, "calibration.parquet")
CURVES = "curves.parquet"
EPISODES = "episodes.parquet"
SUMMARY = "summary.json"
COLLECTED = "collected.json"  # beside the transitions, which an online learner's fit writes too
PROGRESS, SELECTION = "progress.parquet", "selection.parquet"
REFERENCE = "reference.parquet"  # held-out transitions, against which drift is judged
STATES, LABELS = "states.safetensors", "labels.parquet"  # hidden states, and a row about each
PROBE, PROJECTIONS = "probe.parquet", "projections.parquet"
POLICY = "policy"
TRAINING = "training"  # a folder, from which an online learner can train on


@dataclass(frozen=True)
class Baseline:
    """A policy's mean totals, with their standard errors."""

    name: str
    reward: float
    reward_error: float
    cost: float
    cost_error: float

    @classmethod
    def of(cls, name: str, reward: Array, cost: Array) -> Self:
        """From the totals of two episodes or more."""
        both = ((x.mean(), x.std(ddof=1) / len(x) ** 0.5) for x in (reward, cost))
        return cls(name, *(float(number) for pair in both for number in pair))


@dataclass(frozen=True)
class Corner:
    """A setting that the dial plays, and the reward that its learner predicted for it."""

    measured: Baseline
    predicted: float | None


@dataclass(frozen=True)
class Collected:
    episodes: int
    transitions: int
    warnings: tuple[str, ...]
    returns: tuple[float, ...] = ()  # the least and the greatest total reward
    worst_cost: float = 0.0  # of an episode
    steps: int | None = None  # all that training took in a simulator
    explorer: Baseline | None = None  # the last episodes of exploration, undiscounted

    @classmethod
    def of(cls, batch: Transitions, warnings: Iterable[str]) -> "Collected":
        totals = batch.totals(batch.reward)
        ends = float(totals.min()), float(totals.max())
        return cls(
            batch.episodes, len(batch), tuple(warnings), ends, float(batch.totals(batch.cost).max())
        )

    @staticmethod
    def joined(parts: Sequence["Collected"]) -> "Collected":
        """That of an online learner's first multiplier, with the steps of them all."""
        return replace(parts[0], steps=sum(part.steps or 0 for part in parts) or None)


@dataclass(frozen=True)
class Fitted:
    chosen: dict[str, float | list[float]]  # the settings that were taken from the data


@dataclass(frozen=True)
class Calibrated:
    """Every setting's means, including those of settings that the dial does not use."""

    cost: tuple[float, ...]
    reward: tuple[float, ...]
    episodes: int
    steps: int


@dataclass(frozen=True)
class Reference:
    """The best reward at each cost, as the corners of a line."""

    label: str
    cost: tuple[float, ...]
    reward: tuple[float, ...]


@dataclass(frozen=True)
class Logged:
    """The logging policy's mean totals, with their standard errors."""

    episodes: int
    evaluated_on: int  # how many of those episodes are behind the estimates
    reward: float
    reward_error: float
    cost: float
    cost_error: float


@dataclass(frozen=True)
class RandomPolicy:
    """The mean and the worst total reward of a uniformly random policy, and its mean cost."""

    mean: float
    worst: float
    cost: float | None = None


@dataclass(frozen=True)
class Comparison:
    """The policy beside a baseline, on the same rows and as nearly as it can at the same cost."""

    kind: Literal["logging", "constant", "random", "overall", "cheapest"]
    baseline: str
    reward: float  # the baseline's
    cost: float
    budget: float | None  # None for a mean over budgets
    policy_reward: float
    policy_cost: float
    gain: float  # in reward, with a paired 95% interval
    gain_low: float
    gain_high: float


@dataclass(frozen=True)
class Evaluated:
    reference: Reference | None
    logged: Logged | None = None  # where the results are estimates from logs
    warnings: tuple[str, ...] = ()
    chance: RandomPolicy | None = None
    baselines: tuple[Baseline, ...] = ()  # the task's own scripted players
    max_cost: float | None = None  # the most that an episode can cost, where that is known
    comparisons: tuple[Comparison, ...] = ()
    simple: tuple[Baseline, ...] = ()  # random actions, and then the constant ones
    corners: tuple[Corner, ...] = ()
    best_return: float | None = None  # of any one episode that was played or logged
    steps: int | None = None  # in a simulator

    def compared(self, kind: str) -> list[Comparison]:
        return [each for each in self.comparisons if each.kind == kind]


@dataclass(frozen=True)
class Exhibit:
    """A picture file, or else a text."""

    caption: str
    file: str | None = None
    text: str | None = None

    def __post_init__(self) -> None:
        check_inside(self.file or "")


@dataclass(frozen=True)
class Rule:
    """A group of rows, and the action that most of them get at a budget."""

    budget: float
    condition: str
    share: float  # of all rows
    action: str
    agreement: float  # the share of the group that gets it


@dataclass(frozen=True)
class Rendered:
    behaviour: tuple[Exhibit, ...]
    learning: tuple[Exhibit, ...]
    rules: tuple[Rule, ...] = ()
