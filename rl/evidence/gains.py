"""What a policy gains over an incumbent or over the logging policy, with intervals.

The means of all settings are taken as jointly normal, with the covariance that shared luck gives
them. Each figure is worked out again for many draws of those means, so its interval includes the
doubt about which mixtures cost the same. In a simulator it is also worked out as if the episodes
that the sample missed (see `unseen.py`) had been met.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import special

from rl.data.costs import Costs, as_costs
from rl.data.summaries import Gain, Interval, Logger, Rival
from rl.data.task import Task
from rl.deploy.dial import Certificate
from rl.evidence.base import TAIL
from rl.evidence.incumbents import Variants
from rl.ops.bellman import COST, COSTS, REWARD
from rl.ops.linear_program import ParametricProgram, best_mixtures
from rl.types import Array

DRAWS = 1000
MOST_BUDGETS = 25  # at which savings are worked out
TURNS = 8  # of the dial, to reach a given cost
ROUNDING = 1e-5  # of a total, for the sums that made it may have been of single precision
# The last draws, in which unseen episodes move either side's rewards or costs, either way.
STRESSED = 8
LOGGER_NAMES: dict[Rival, str] = {"logging": "logging policy", "random": "random actions"}


@dataclass(frozen=True)
class Joint:
    """Several policies' mean totals: as measured, and then as they might have been."""

    draws: Array  # [1 + DRAWS, policies, 1 + costs]

    @classmethod
    def of(cls, means: Array, covariance: Array) -> Self:
        """`covariance` is of the flattened means."""
        scale = np.sqrt(np.diag(covariance))
        unit = np.where(scale > 0, scale, 1)
        values, vectors = np.linalg.eigh(covariance / np.outer(unit, unit))
        root = vectors * np.sqrt(values * (values > 1e-12))
        noise = np.random.default_rng(0).standard_normal((DRAWS // 2, means.size)) @ root.T * scale
        return cls(means + np.vstack([0 * noise[:1], noise, -noise]).reshape(-1, *means.shape))

    @classmethod
    def of_episodes(
        cls, totals: Sequence[Array], tail: float = TAIL, spreads: Sequence[Array] = ()
    ) -> Self:
        """From each policy's [episodes, 1 + costs], where the same rows met the same luck.

        The draws' 95% intervals miss on each side with probability `tail`. Any `spreads` have more
        rows, which give the covariance and not the means.
        """
        spreads = spreads or totals
        longest = max(map(len, spreads))
        parts = []
        for each, spread in zip(totals, spreads, strict=True):
            count = len(each)
            # Each policy's spread is as doubtful as its own episodes are few, as in Student's t.
            doubt = special.stdtrit(count - 1, 1 - tail) / special.ndtri(1 - TAIL)
            deviations = doubt * (spread - spread.mean(axis=0)) / (count * (len(spread) - 1)) ** 0.5
            parts.append(np.pad(deviations, [(0, longest - len(spread)), (0, 0)]))
        influence = np.hstack(parts)
        means = np.array([each.mean(axis=0) for each in totals])
        return cls.of(means, influence.T @ influence)


class Shifts(NamedTuple):
    """How far unseen episodes may move each mean. Each is [policies, 1 + costs]."""

    fall: Array
    rise: Array


class _Outcome(NamedTuple):
    """In each draw, both sides' totals, and the cost that the policy saves at equal reward."""

    ours: Array
    theirs: Array
    saved: Array


@dataclass(frozen=True)
class _Contest:
    """The draws of the certificate's settings, and of the settings of a rival."""

    certificate: Certificate
    dial: Array
    rival: Array
    twins: Mapping[int, int]  # from a place in `rival` to the place of the same policy in `dial`
    shifts: Shifts | None = None  # the dial's, and then the rival's

    def against_first(self) -> "_Contest":
        """The contest with only the rival's first setting."""
        count = self.dial.shape[1] + 1
        shifts = self.shifts and Shifts(self.shifts.fall[:count], self.shifts.rise[:count])
        twins = {0: self.twins[0]} if 0 in self.twins else {}
        return replace(self, rival=self.rival[:, :1], twins=twins, shifts=shifts)

    def at_budget(self, weights: Array, with_saving: bool) -> _Outcome:
        """The dial's mixture, beside the best that the rival earns within the same cost."""
        dial, rival = self._stressed(weights > 0)
        ours = weights @ dial
        theirs = _best(rival, ours[:, COSTS])
        saved = self._saved(dial, theirs) if with_saving else np.full(len(ours), np.nan)
        return _Outcome(ours, theirs, saved)

    def at_equal_cost(self) -> _Outcome:
        """The dial as near as it turns to the cost of the rival's first setting."""
        dial, rival = self._stressed(np.zeros(self.dial.shape[1], bool))
        theirs = rival[:, 0]
        ours, _ = _on_the_dial(*self._calibrated(), dial, theirs[:, COSTS])
        return _Outcome(ours, theirs, self._saved(dial, theirs))

    def _stressed(self, is_played: Array) -> tuple[Array, Array]:
        """Both sides' draws, with the `STRESSED` rows.

        A policy that both sides have is one policy, so its luck cancels. It counts as the rival's,
        unless the dial plays it against others.
        """
        count = self.dial.shape[1]
        draws = np.concatenate([self.dial, self.rival], axis=1)
        is_ours = np.arange(draws.shape[1]) < count
        shared = list(self.twins.values())
        is_ours[shared] = is_played[shared] & (self.rival.shape[1] > 1)
        fall, rise = self.shifts or (np.zeros_like(draws[0]), np.zeros_like(draws[0]))
        is_reward = np.arange(draws.shape[2]) == REWARD
        stressed = [
            draws[0] + np.outer(side, signals) * move
            for side in (is_ours, ~is_ours)
            for signals in (is_reward, ~is_reward)
            for move in (-fall, rise)
        ]
        draws = np.concatenate([draws, stressed])
        for theirs, ours in self.twins.items():
            draws[:, count + theirs] = draws[:, ours]
        return draws[:, :count], draws[:, count:]

    def _calibrated(self) -> tuple[Array, Array]:
        """The settings' means by calibration, and which of them the dial mixes."""
        settings = self.certificate.settings
        means = np.array([(m.dial_reward, *m.cost) for m in settings])
        return means, np.array([m in self.certificate.corners for m in settings])

    def _saved(self, dial: Array, theirs: Array) -> Array:
        """It is NaN with several costs, and minus infinity where no setting earns as much."""
        if dial.shape[2] > 2:
            return np.full(len(dial), np.nan)
        # The least cost within a reward is the best reward within a cost, with the two swapped.
        means, among = self._calibrated()
        swapped = -means[:, ::-1], among, -dial[..., ::-1], -theirs[:, :COST]
        cheapest, earns_less = _on_the_dial(*swapped)
        return np.where(earns_less, -np.inf, theirs[:, COST] + cheapest[:, REWARD])


def gains_by_budget(
    certificate: Certificate, budgets: Sequence[Costs], dial: Array, rival: Array, name: Rival
) -> list[Gain]:
    """Each budget's reward, less the best that the rival earns within the same cost.

    `dial` has the draws of the certificate's settings, and `rival` those of the rival's.
    """
    return _by_budget(_Contest(certificate, dial, rival, {}), budgets, name)


def gain_at_equal_cost(certificate: Certificate, dial: Array, rival: Array, name: Rival) -> Gain:
    """The gain where the dial is turned to the cost of a rival's [draws, 1 + costs]."""
    contest = _Contest(certificate, dial, rival[:, None], {})
    return _gain("equal cost", name, None, contest.at_equal_cost())


def gains_over_incumbent(
    certificate: Certificate,
    budgets: Sequence[Costs],
    dial: Array,
    rival: Array,
    incumbent: Variants,
    twins: Mapping[int, int] | None = None,
    shifts: Shifts | None = None,
) -> list[Gain]:
    """The gains at each budget over the incumbent as tuned and as it is, and one at its own cost.

    `rival` has the draws of `incumbent.settings`. It may have only some of them if `twins` says
    which of its places the dial shares.
    """
    if twins is None:
        places = {m.setting: place for place, m in enumerate(certificate.settings)}
        shared = incumbent.on_dial(certificate).items()
        twins = {incumbent.settings.index(k): places[setting] for k, setting in shared}
    contest = _Contest(certificate, dial, rival, twins, shifts)
    found = []
    if incumbent.settings != [incumbent.as_given]:
        found += _by_budget(contest, budgets, "tuned incumbent", in_full=True)
    if incumbent.as_given is not None:
        as_it_is = contest.against_first()
        found += _by_budget(as_it_is, budgets, "incumbent")
        found.append(_gain("equal cost", "incumbent", None, as_it_is.at_equal_cost()))
    return found


def _by_budget(
    contest: _Contest, budgets: Sequence[Costs], name: Rival, in_full: bool = False
) -> list[Gain]:
    """`in_full` adds the savings at some budgets, evenly spaced, and the mean over those."""
    spaced = np.linspace(0, len(budgets) - 1, MOST_BUDGETS).astype(int) if in_full else ()
    mixtures = contest.certificate.solve(np.array(budgets)).weights
    found = []
    averaged = []
    for i, (budget, weights) in enumerate(zip(budgets, mixtures, strict=True)):
        outcome = contest.at_budget(weights, with_saving=i in spaced)
        found.append(_gain("budget", name, budget, outcome))
        if i in spaced:
            averaged.append(outcome)
    if averaged:
        mean = _Outcome(*(np.mean(part, axis=0) for part in zip(*averaged, strict=True)))
        found.append(_gain("budget", name, None, mean))
    return found


def _best(points: Array, cost: Array) -> Array:
    """In each draw, the totals of the best mixture within the cost, or else of the cheapest."""
    if points.shape[1] == 1:
        return points[:, 0]
    return np.einsum("dk,dks->ds", best_mixtures(points, cost).weights, points)


def _on_the_dial(calibrated: Array, among: Array, draws: Array, cost: Array) -> tuple[Array, Array]:
    """In each draw, the totals where the dial is turned to this cost, and whether it costs more.

    Calibration says which settings it mixes, so that no luck of this evaluation flatters it.
    """
    program = ParametricProgram.of(calibrated, among=among)
    turned = cost
    ends = calibrated[among, COSTS].min(axis=0), calibrated[among, COSTS].max(axis=0)
    for _ in range(TURNS):
        weights, slopes, excess = program.solve(turned.clip(*ends))
        totals = np.einsum("dk,dks->ds", weights, draws)
        spare = cost - totals[:, COSTS]
        turned = turned.clip(*ends) + spare
    is_inside = (ends[0] <= turned) & (turned <= ends[1]) & ~excess.any(axis=1, keepdims=True)
    rest = spare * is_inside  # what the last turn left, which is traded at the dial's slope there
    totals += np.column_stack([(slopes * rest).sum(axis=1), rest])
    return totals, (totals[:, COSTS] - cost - 1e-6 * np.abs(cost)).max(axis=1) > 0


def _gain(
    kind: Literal["budget", "equal cost"], name: Rival, budget: Costs | None, outcome: _Outcome
) -> Gain:
    ours, theirs, saved = outcome
    sizes = np.abs(np.vstack([ours[0], theirs[0]])).max(axis=0)
    return Gain(
        kind,
        name,
        budget,
        reward=float(theirs[0, REWARD]),
        cost=as_costs(theirs[0, COSTS]),
        policy_reward=float(ours[0, REWARD]),
        policy_cost=as_costs(ours[0, COSTS]),
        gain=_interval(ours[:, REWARD] - theirs[:, REWARD], sizes[REWARD]),
        saved=_interval(saved, sizes[COST]),
        cost_intervals=tuple(map(_interval, theirs[:, COSTS].T, sizes[COSTS])),
    )


def _interval(draws: Array, size: float) -> Interval | None:
    """An end that is not finite is None. What is tiny beside the `size` is only rounding."""
    draws = np.where(np.abs(draws) < ROUNDING * size, 0, draws)
    mean = float(draws[0])
    if not np.isfinite(mean):
        return None
    sampled, stressed = np.split(draws, [-STRESSED])
    if len(sampled) == 1:
        return Interval(mean, None, None)
    distances = np.abs(np.quantile(sampled, [TAIL, 1 - TAIL], method="nearest") - mean)
    is_finite = np.isfinite(distances)
    # Choosing the best in hindsight skews the draws, so both sides get the wider one's margin.
    sampling = float(distances.max(initial=0, where=is_finite))
    moves = stressed - mean
    unseen = np.linalg.norm([moves.clip(max=0), moves.clip(min=0)], axis=1)
    margins = np.where(is_finite, np.hypot(sampling, unseen), np.inf)
    low, high = (float(end) if np.isfinite(end) else None for end in mean + margins * [-1, 1])
    return Interval(mean, low, high, sampling)


def logger_of(task: Task) -> Logger:
    """What took the logged actions. Where all outcomes are known, a random one stands in."""
    return "random" if task.outcome_keys else "logging"
