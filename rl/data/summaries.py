"""The small records that stages leave for later ones, and the names of their files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from rl.data.costs import Costs, as_costs
from rl.data.costs_seen import LEAST_TRIES, CostsSeen
from rl.data.extremes import Extremes
from rl.data.files import check_inside
from rl.data.findings import Fault
from rl.data.scenarios import ScenarioSummary
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.ops.clusters import Sampling
from rl.ops.linear_program import best_within
from rl.types import Array

TRANSITIONS = "transitions.parquet"
# Logs are split by episode. The first set is learned from, and the second is held out.
LOGGED_SETS = (TRANSITIONS, "calibration.parquet")
CURVES = "curves.parquet"
EPISODES = "episodes.parquet"
SUMMARY = "summary.json"
COLLECTED = "collected.json"  # beside the transitions, which an online learner's fit writes too
PROGRESS, SELECTION = "progress.parquet", "selection.parquet"
MODEL_CHECKS = "model_checks.parquet"
REFERENCE = "reference.parquet"  # held-out transitions, against which drift is judged
STATES, LABELS = "states.safetensors", "labels.parquet"  # hidden states, and a row about each
BOUNDED = "last_round.safetensors"  # the episodes behind a certificate's bounds
PROBE, PROJECTIONS = "probe.parquet", "projections.parquet"
# These are folders, and a family lies in its stage's own.
FAMILY, MODELS, AUTOENCODER, POLICY = "", "outcome_models", "autoencoder", "policy"
CERTIFIED = "certificate.json"  # the policy's, for stages that need no weights
TRAINING = "training"  # a folder, from which an online learner can train on

# What took the logged actions. Where all outcomes are known, random actions stand in for it.
Logger = Literal["logging", "random"]
Rival = Literal["incumbent", "tuned incumbent", Logger]


def mean_and_error(totals: Array, weight: Array | None = None) -> tuple[Array, Array]:
    if weight is not None:
        sampling = Sampling(weight=weight)
        return sampling.mean(totals), sampling.covariance(totals).diagonal() ** 0.5
    return totals.mean(axis=0), totals.std(axis=0, ddof=1) / len(totals) ** 0.5


@dataclass(frozen=True)
class Baseline:
    """A policy's mean totals, with their standard errors."""

    name: str
    reward: float
    reward_error: float
    cost: Costs
    cost_error: Costs
    episodes: int = 0  # behind them, where they were played and counted
    unseen: Extremes | None = None  # how far out the episodes may lie that those missed
    # Of the reward and each cost, without what a scenario does to all policies alike.
    paired_errors: tuple[float, ...] = ()

    @classmethod
    def of(cls, name: str, reward: Array, cost: Array) -> Self:
        """The summary of the totals of two episodes or more."""
        found = cls.with_errors(name, *mean_and_error(np.column_stack([reward, cost])))
        return replace(found, episodes=len(reward))

    @classmethod
    def with_errors(cls, name: str, means: Array, errors: Array) -> Self:
        """A baseline from the means of the reward and each cost, and their standard errors."""
        reward = float(means[0])
        reward_error = float(errors[0])
        return cls(name, reward, reward_error, as_costs(means[1:]), as_costs(errors[1:]))

    @property
    def means(self) -> Array:
        """The reward, and then each cost."""
        return np.append(self.reward, self.cost)

    @property
    def errors(self) -> Array:
        return np.append(self.reward_error, self.cost_error)


@dataclass(frozen=True)
class Corner:
    """A setting that the dial plays, and the reward that its learner predicted for it."""

    measured: Baseline
    predicted: float | None
    setting: int | None = None

    @classmethod
    def of(
        cls, measured: Baseline, predictions: Array, task: Task, setting: int | None = None
    ) -> Self:
        """An endless task's measurements stop at the horizon, so predictions cannot match them."""
        reward = float(predictions[:, 0].mean())
        is_comparable = np.isfinite(reward) and not task.continuing
        return cls(measured, reward if is_comparable else None, setting)


def _free_actions(batch: Transitions) -> tuple[int, ...]:
    if batch.task.actions.continuous:
        return ()
    counts, costly, rewards = (
        np.bincount(batch.action, each)
        for each in (None, (batch.cost > 0).any(axis=1), batch.reward)
    )
    free = np.flatnonzero((counts >= LEAST_TRIES) & (costly == 0))
    return tuple(free[np.argsort(-rewards[free] / counts[free], kind="stable")].tolist())


@dataclass(frozen=True)
class Collected:
    episodes: int
    transitions: int
    warnings: tuple[str, ...]
    returns: tuple[float, ...] = ()  # the least and the greatest total reward
    worst_cost: Costs = (0.0,)  # of an episode
    steps: int | None = None  # all that training took in a simulator
    explorer: Baseline | None = None  # the last episodes of exploration, undiscounted
    free_actions: tuple[int, ...] = ()  # as in a certificate
    costs_seen: CostsSeen | None = None
    rewards: Extremes | None = None  # of the total rewards alone
    spare_steps: int = 0  # of training's allowance, which it has left to calibration
    is_modelled: bool = False  # a model that passed its test has measured the settings

    @classmethod
    def of(cls, batch: Transitions, warnings: Iterable[str]) -> "Collected":
        totals = batch.totals(batch.reward)
        ends = float(totals.min()), float(totals.max())
        worst = as_costs(batch.totals(batch.cost).max(axis=0))
        return cls(
            batch.episodes,
            len(batch),
            tuple(warnings),
            ends,
            worst,
            free_actions=_free_actions(batch),
            costs_seen=CostsSeen.of(batch),
            rewards=Extremes.of(totals[:, None]),
        )

    def with_worst(self, *others: Costs) -> "Collected":
        """The record, with the worst costs of other episodes taken into account."""
        worst = np.max(np.broadcast_arrays(self.worst_cost, *others), axis=0)
        return replace(self, worst_cost=as_costs(worst))

    @staticmethod
    def joined(parts: Sequence["Collected"]) -> "Collected":
        """The record of an online learner's first multiplier, with the steps of them all."""
        steps = [part.steps for part in parts if part.steps is not None]
        return replace(parts[0], steps=sum(steps) if steps else None)


@dataclass(frozen=True)
class Fitted:
    chosen: dict[str, Any]  # the settings that were taken from the data
    unread: tuple[str, ...] = ()  # the keys that it was handed, and that no learner in it took


@dataclass(frozen=True)
class Calibrated:
    """Every setting's means, including those of settings that the dial does not use."""

    cost: tuple[Costs, ...]
    reward: tuple[float, ...]
    episodes: int
    steps: int


@dataclass(frozen=True)
class Reference:
    """The best reward at each cost, as the corners of a line or, with several costs, a surface."""

    label: str
    cost: tuple[Costs, ...]
    reward: tuple[float, ...]

    def at(self, budget: Costs) -> float:
        """The best reward within the budget, or NaN where no policy keeps to it."""
        best = best_within(np.column_stack([self.reward, np.array(self.cost)]), np.array(budget))
        return np.nan if best.excess.any() else float(best.weights @ self.reward)


@dataclass(frozen=True)
class Logged:
    """The logging policy's mean totals, with their standard errors."""

    episodes: int
    evaluated_on: int  # how many of those episodes are behind the estimates
    reward: float
    reward_error: float
    cost: Costs
    cost_error: Costs
    cost_quantiles: tuple[Costs, ...] = ()  # of an episode's undiscounted total, at even spaces
    played_by: Logger = "logging"

    def named(self, name: str) -> Baseline:
        return Baseline(name, self.reward, self.reward_error, self.cost, self.cost_error)


@dataclass(frozen=True)
class RandomPolicy:
    """The mean and the worst total reward of a uniformly random policy, and its mean cost."""

    mean: float
    worst: float
    cost: Costs | None = None


@dataclass(frozen=True)
class Comparison:
    """The policy beside a baseline, on the same rows and as nearly as it can at the same cost."""

    kind: Literal["logging", "constant", "random", "overall", "cheapest", "scores"]
    baseline: str
    reward: float  # the baseline's
    cost: Costs
    budget: Costs | None  # None for a mean over budgets
    policy_reward: float
    policy_cost: Costs
    gain: float  # in reward, with a paired 95% interval
    gain_low: float
    gain_high: float


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval. An end that is not known is None."""

    mean: float
    low: float | None
    high: float | None
    sampling_margin: float | None = None  # its half-width without the allowance for unseen episodes


@dataclass(frozen=True)
class Gain:
    """The policy beside a rival, as a budget plays it or at the rival's own cost."""

    kind: Literal["budget", "equal cost"]
    rival: Rival
    budget: Costs | None  # None at the rival's own cost, and for a mean over budgets
    reward: float  # the rival's
    cost: Costs
    policy_reward: float
    policy_cost: Costs
    gain: Interval | None
    saved: Interval | None  # in cost, at equal reward; None where the policy earns less at any cost
    parameters: dict[str, Any] | None = None  # of the rival's best setting within the budget
    cost_intervals: tuple[Interval | None, ...] = ()  # of each of the rival's costs


@dataclass(frozen=True)
class Segment:
    """Some rows, and what an action gains on each of them over the cheapest one."""

    condition: str
    share: float  # of all rows
    action: str
    instead_of: str
    gain: Interval
    cost: Costs  # likewise over the cheapest


@dataclass(frozen=True)
class Effect:
    """What an action adds on average over the cheapest, where the logs try both."""

    action: str
    instead_of: str
    share: float  # of all rows
    gain: Interval


@dataclass(frozen=True)
class PlanPoint:
    """The plan that takes every upgrade whose gain per unit of cost is above `multiplier`."""

    multiplier: float
    budget: float  # its mean cost
    gain: float  # this and the next are over the cheapest actions
    cost: float
    # The half-width of the interval on gain - k * cost is the root of a - 2 * k * b + k² * c.
    a: float
    b: float
    c: float
    shares: dict[str, float]  # of the rows that get each action


@dataclass(frozen=True)
class RowsNeeded:
    """How many rows would show a gain of a useful size, four times in five."""

    gain: float
    rows: int
    to_ask_for: int = 0  # more than those, since a larger log works out its own need anew


@dataclass(frozen=True)
class Gap:
    """What logs lack to vouch for some policies: episodes with these actions in such states."""

    episodes: int
    actions: tuple[str, ...] = ()
    column: str | None = None  # in which those states differ most from the logged ones
    low: float = 0.0
    high: float = 0.0
    is_played: bool = False  # whether some budget has no figure for want of them


@dataclass(frozen=True)
class Evaluated:
    reference: Reference | None
    logged: Logged | None = None  # where the results are estimates from logs
    warnings: tuple[str, ...] = ()
    random_policy: RandomPolicy | None = None
    baselines: tuple[Baseline, ...] = ()  # the task's own scripted players
    max_cost: Costs | None = None  # the most that an episode can cost, where that is known
    comparisons: tuple[Comparison, ...] = ()
    simple: tuple[Baseline, ...] = ()  # random actions, and then the constant ones
    corners: tuple[Corner, ...] = ()
    best_return: float | None = None  # of any one episode that was played or logged
    steps: int | None = None  # in a simulator
    costs: tuple[str, ...] = ()  # their names, where there are several
    # By setting, how often an episode takes each action, or would in the states that logs visit.
    action_counts: dict[int, dict[str, float]] = field(default_factory=dict)

    unread: tuple[str, ...] = ()  # the keys that its kind of source has no use for
    largest_budget: Costs | None = None  # of each cost, among those that were evaluated
    gains: tuple[Gain, ...] = ()
    segments: tuple[Segment, ...] = ()
    plans: tuple[PlanPoint, ...] = ()  # by rising budget
    rows_needed: RowsNeeded | None = None
    widest_deviation: float = 0.0  # see `Played.widest_deviation`
    suspects: tuple[str, ...] = ()  # inputs that may be known only after the decision
    failed_share: float = 0.0  # of the episodes of the dial's setting that failed least
    incumbent: str | None = None  # the kind of its family, if the policy was compared with one
    faults: tuple[Fault, ...] = ()  # those of the simulator that leave nothing to certify
    # Where calibration's episodes were reused, the intervals hold for so many settings at once.
    chosen_among: int = 1
    paired_episodes: int | None = None  # behind the gains, if that is not each budget's number
    scenarios: ScenarioSummary | None = None
    effects: tuple[Effect, ...] = ()
    without_overlap: float = 0.0  # the share of rows on which the logs compare no actions
    keeps_cheapest: bool = False  # whether those get the cheapest
    gap: Gap | None = None  # where the logs cannot vouch for some of the settings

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
class ActionGroup:
    """A group of rows, and the action that most of them get at a budget."""

    budget: Costs
    condition: str
    share: float  # of all rows
    action: str
    agreement: float  # the share of the group that gets it


@dataclass(frozen=True)
class Trace:
    """A typical episode of one setting. Its series are by title, and the first is of the steps."""

    setting: int
    series: dict[str, tuple[float, ...]]
    of_incumbent: dict[str, tuple[float, ...]]  # on the same seed, if there is one
    actions: dict[int, str]  # their names
    running_sums: tuple[str, ...] = ()  # the titles of those series that are


@dataclass(frozen=True)
class Rendered:
    behaviour: tuple[Exhibit, ...]
    learning: tuple[Exhibit, ...]
    groups: tuple[ActionGroup, ...] = ()
    traces: tuple[Trace, ...] = ()
    example: str | None = None  # an observation, as Python
    needs: tuple[str, ...] = ()  # which of "info" and "env" its `act` must be given
    runs_code: bool = False  # of the user's, as a correction to their rule does
