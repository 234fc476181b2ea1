"""A family's episodes so far in a simulator, and the bounds that a last round of them gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

import numpy as np

from rl.data.costs import as_costs
from rl.data.findings import Fault, Finding, Findings
from rl.data.task import Task
from rl.deploy.dial import Certified
from rl.errors import InputError
from rl.evidence import assumptions
from rl.evidence.base import Measured
from rl.evidence.bounds import (
    betting_bound,
    binomial_bound,
    gaffke_bound,
    scenario_bound,
    student_bound,
)
from rl.evidence.simulator.units import Units
from rl.evidence.simulator.worst_costs import plausible_worst
from rl.ops.bellman import COST, COSTS, REWARD
from rl.rollouts.checks import check_max_cost
from rl.types import Array

# From (round, setting, episodes, most steps) to a row for each episode that was played: its reward,
# each cost, its steps, and each predicted cost, which may be NaN. The settings of one round should
# meet the same luck, which sharpens comparisons.
Play = Callable[[str, int, int, float], Array]
# The same for a whole round, from (round, settings, their episodes, the number of the first), so
# that workers can share it.
PlayRound = Callable[[str, list[int], list[int], int], list[Array]]

LAST_ROUND = "bound"  # the name of the round that gives the bounds
LEAST_EPISODES = 2
# A setting's costs are well known from so many costly episodes, or from half of all its episodes.
# Settings with up to so many times its mean cost count as alike.
WELL_KNOWN, ALIKE = 100, 2
LEAST_FOR_SHARED_LUCK = 4  # episodes


@dataclass
class Samples:
    play: Play
    settings: int
    task: Task
    max_steps: float = inf
    worst_seen: Array | float = 0.0  # of each cost, in an episode from before these
    gamma_c: float = 1.0
    findings: Findings = field(default_factory=Findings)  # of the simulator's trial
    cut_after: list[float] = field(default_factory=list)  # the steps of episodes that were cut
    dearest_steps: list[Array] = field(default_factory=list)  # of each cost, from each play
    play_round: PlayRound | None = None
    is_scarce: bool = False  # a setting has so few episodes that their skew matters to its bound
    units: Units = field(default_factory=Units)  # of the last round

    def __post_init__(self) -> None:
        self.signals = 1 + self.task.cost_count
        self.steps = 0.0
        self.replayed = 0
        self.totals = [np.empty((0, 2 * self.signals)) for _ in range(self.settings)]

    def draw(self, name: str, settings: Array, sizes: Array, later: int = 0) -> list[Array]:
        """Each setting's fresh rewards and costs. It leaves steps for so many `later` settings."""
        counts = [int(size) for size in sizes]
        horizon = self.task.horizon or 0
        most_steps = (sum(counts) + later * LEAST_EPISODES) * horizon
        together = None
        if self.play_round and self.steps + most_steps <= self.max_steps:
            together = self.play_round(name, settings.tolist(), counts, 0)
        fresh = []
        for i, k in enumerate(settings.tolist()):
            kept = (len(settings) - 1 - i + later) * LEAST_EPISODES * horizon
            steps = self.max_steps - self.steps - kept
            rows = together[i] if together else self.play(name, k, counts[i], steps)
            fresh.append(rows[:, : self.signals])
            self.totals[k] = np.concatenate([self.totals[k], rows])
            self.steps += rows[:, self.signals].sum()
        return fresh

    def replay(self, name: str, settings: Array, numbers: Array) -> Array:
        """[settings, numbers, 1 + costs]: these episodes of an earlier round, by other settings.

        They are no fair sample, so they stay out of `totals`.
        """
        assert self.play_round
        once = [1] * len(settings)
        rounds = [self.play_round(name, settings.tolist(), once, n) for n in numbers.tolist()]
        rows = np.hstack(rounds)
        self.replayed += len(settings) * len(numbers)
        self.steps += rows[..., self.signals].sum()
        return rows[..., : self.signals]

    @property
    def episodes(self) -> int:
        return self.replayed + sum(len(totals) for totals in self.totals)

    def costs(self, settings: Array | None = None) -> Array:
        """[episodes, costs], of these settings or of all."""
        chosen = range(self.settings) if settings is None else settings
        return np.concatenate([self.totals[k][:, COST : self.signals] for k in chosen])

    @property
    def largest(self) -> Array:
        """The most that an episode can have of each cost or, if that is unknown, has had."""
        if not np.isnan(maxima := self.task.maxima).any():
            return maxima
        return np.where((costs := self.costs()).any(axis=0), costs.max(axis=0), self.worst_seen)

    def largest_for(self, settings: Array) -> Array:
        """[settings, costs]: the greatest cost that each one's bound allows for.

        In long episodes a bold setting's small costs add up to what a safe one never comes near.
        The safe one must still allow for the dearest single step of any.
        """
        largest = np.tile(self.largest, (len(settings), 1))
        if self.task.max_cost is not None or self.task.continuing or not self.dearest_steps:
            return largest
        played = [self.costs(k) for k in np.flatnonzero(list(map(len, self.totals)))[:, None]]
        means, worst = (np.array([f(own, axis=0) for own in played]) for f in (np.mean, np.max))
        is_known = [
            np.count_nonzero(own, axis=0) >= min(WELL_KNOWN, max(len(own), 20) / 2)
            for own in played
        ]
        # A setting whose costs are too rare to tell is judged as the safest well-known one is.
        least_known = np.where(is_known, means, np.inf).min(axis=0)
        for i, own in enumerate(map(self.costs, settings[:, None])):
            mean = np.maximum(own.mean(axis=0), least_known)
            alike = np.where(means <= mean + (ALIKE - 1) * np.abs(mean), worst, -np.inf).max(axis=0)
            largest[i] = np.maximum(alike, mean + np.max(self.dearest_steps, axis=0))
        return np.minimum(largest, self.largest)

    def allowed_for(self, settings: Array) -> Array:
        """[settings, costs]: `largest_for`, or `plausible_worst` where episodes are scarce."""
        largest = self.largest_for(settings)
        if self.task.max_cost is not None or not self.is_scarce:
            return largest
        played = {k: self.costs(np.array([k])) for k in range(self.settings) if len(self.totals[k])}
        steps = np.max(self.dearest_steps or [np.zeros(self.task.cost_count)], axis=0)
        trained = np.broadcast_to(self.worst_seen, len(steps))
        for c in range(len(steps)):
            costs = {k: each[:, c] for k, each in played.items()}
            largest[:, c] = plausible_worst(costs, settings, largest[:, c], steps[c], trained[c])
        return largest

    def methods(self, settings: Array) -> tuple[Certified, list[str]]:
        """Each cost's kind of bound. The binomial one is tight only for all-or-nothing costs."""
        if self.task.max_cost is None:
            return "approximate", [
                "Gaffke" if self.is_scarce else "Student's t"
            ] * self.task.cost_count
        costs, maxima = self.costs(settings), self.task.maxima
        at_the_ends = (maxima > 0) & ((costs == 0) | (costs == maxima)).all(axis=0)
        at_the_ends &= costs.any(axis=0) | self.task.all_or_nothing
        at_the_ends &= not self.units.is_sample  # a scenario's mean lies between the ends
        return "exact", ["binomial" if each else "betting" for each in at_the_ends]

    def measure(self, settings: Array, sizes: Array, alphas: Array) -> Measured:
        """Bounds from fresh episodes alone, so that no earlier choice can bias them.

        `alphas` is [settings]: the probability that any of a setting's bounds fails.
        """
        task, (kind, methods) = self.task, self.methods(settings)
        fresh = self.draw(LAST_ROUND, settings, sizes)
        check_max_cost(task, self.costs())
        largest = self.largest
        measured = min([task.horizon or inf, *self.cut_after])
        tail = assumptions.tail_bound(task, self.gamma_c, largest, measured)
        self._check_some_episode_ends(fresh)
        findings = () if task.is_free else self.findings.each
        caveats = [text for finding in findings for text in assumptions.caveats_for(finding)]
        caveats += assumptions.no_incident(task, np.vstack([self.costs(), largest]))
        noises = (self.units.noise(cost) for outcome in fresh for cost in outcome.T[COSTS])
        if any(map(assumptions.drifts, noises)):
            findings += (Finding(Fault.DRIFTS),)
            caveats.append(assumptions.DRIFTS)
        allowed = self.allowed_for(settings)
        bounds = [
            [
                _bound(*own, size, alpha / len(methods), self.units)
                for own in zip(methods, rows.T[COSTS], most, largest, strict=True)
            ]
            for rows, size, most, alpha in zip(fresh, sizes, allowed, alphas, strict=True)
        ]
        mean = np.array([self.units.means(rows).mean(axis=0) for rows in fresh])
        longest = max(fresh, key=len)[:, REWARD]
        mean[:, REWARD] = [
            _at_equal_luck(rows[:, REWARD], longest, self.totals[k][:, REWARD].mean())
            for k, rows in zip(settings, fresh, strict=True)
        ]
        warnings = assumptions.tail_warnings(task, self.gamma_c, tail, measured)
        warnings += assumptions.terms_of(self.findings.each)
        has_floor = kind == "exact" and not task.is_free and self.costs().min() >= 0
        if self.units.is_sample and has_floor:
            count = len(self.units.means(longest))
            warnings += assumptions.floor_of_exact_bounds(task, count, float(alphas.max()))
        if self._is_one_episode(fresh):
            warnings.append(assumptions.ONE_EPISODE)
        return Measured(
            mean,
            np.nan * mean,
            tail + np.array(bounds),
            np.ones(len(settings), bool),
            np.array(list(map(len, fresh))),
            " and ".join(dict.fromkeys(methods))
            + (" over scenarios" if self.units.is_sample else ""),
            "no" if caveats else kind,
            (*caveats, *warnings),
            as_costs(tail),
            assumptions.uncertifiable(findings),
        )

    def _is_one_episode(self, fresh: list[Array]) -> bool:
        """The trial is too brief to meet rare luck, so the boldest setting must bear it out."""
        if self.task.is_free or not self.findings.has(Fault.ONE_EPISODE):
            return False
        boldest = max(fresh, key=lambda rows: rows[:, COSTS].mean(axis=0).sum())
        return not np.ptp(boldest, axis=0).any()

    def _check_some_episode_ends(self, fresh: list[Array]) -> None:
        """Random actions may always fail where a policy does not, so the trial is no proof."""
        failing = self.findings.get(Fault.ALWAYS_FAILS)
        if not failing or self.task.is_free or self.gamma_c < 1:
            return
        if np.allclose(np.vstack(fresh)[:, COSTS], self.task.maxima):
            raise InputError(
                "No episode has reached its end, under random actions or under any policy, so "
                f"there is nothing to certify. {failing.error}"
            )


def _at_equal_luck(rewards: Array, longest: Array, otherwise: float) -> float:
    """Their mean, had they met all the luck of the `longest` run, where they share much of it."""
    beside = longest[: len(rewards)]
    if len(rewards) < LEAST_FOR_SHARED_LUCK or np.ptp(beside) <= 1e-9 * np.abs(beside).max():
        return otherwise
    (variance, shared), (_, own) = np.cov(beside, rewards)
    if shared**2 <= variance * own / 2:
        return otherwise
    return float(rewards.mean() + shared / variance * (longest.mean() - beside.mean()))


def _bound(
    method: str, costs: Array, most: float, unplayed: float, size: int, alpha: float, units: Units
) -> float:
    """The bound by a method. An episode that a cap on steps left out counts at `unplayed`."""
    bounds = {"binomial": binomial_bound, "betting": betting_bound, "Gaffke": gaffke_bound}
    bound = bounds.get(method, student_bound)
    costs = np.pad(costs, (0, size - len(costs)), constant_values=unplayed)
    if method == "betting" or not units.is_sample:
        return bound(units.means(costs), most, alpha)
    # The first allows for a kind of scenario that was missed, and the second for a kind of episode.
    by_scenario = scenario_bound(units.means(costs), units.spread(costs).max(), alpha)
    return max(by_scenario, bound(units.held_out(costs), most, alpha))
