"""What an evaluation plays: the dial's settings and their rivals, all on the same seeds.

Where episodes are long or capped, those of calibration's last round stand for the dial's. The
rivals then play that round's seeds, and a setting that has too few episodes plays on.
"""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import inf
from typing import NamedTuple

import numpy as np

from rl.data.costs import Costs, as_costs
from rl.deploy.policy import Policy
from rl.evidence.incumbents import Variants
from rl.evidence.simulator.comparisons import Key
from rl.evidence.simulator.episodes import EpisodeEvaluator, Order, Predictor, predictions
from rl.evidence.simulator.sample_sizes import FEW_EPISODES
from rl.evidence.simulator.samples import LEAST_EPISODES
from rl.evidence.tuned import settings_to_measure
from rl.families.constant import ConstantFamily
from rl.families.q_values import with_q_values
from rl.learners.constant import MAX_CONSTANTS
from rl.ops.bellman import COSTS
from rl.ops.linear_program import ParametricProgram
from rl.rollouts.players import Strategy, at_random, at_setting, on_raw_dial
from rl.types import Columns

# Shares of `evaluate.episodes`, for policies that are only there for comparison.
RAW_SHARE = 0.1
RANDOM_SHARE = 0.3
CONSTANTS_SHARE = 0.4
UNUSED_SHARE = 0.2
MOST_FOR_BASELINES = 4000  # episodes
MOST_IN_FULL = 14  # of the dial's settings
TUNED_SETTINGS = 7  # of an incumbent, for each cost
# Under a cap they all play if each gets the first number of episodes. Otherwise those that the
# budgets need play, if each gets the second.
LEAST_PAIRS = 30
FEWEST_PAIRS = 10
NEAR_ITS_COST = (0.95, 1.1)  # times an incumbent's cost by tuning, which is noisy
RANDOM = "random actions"


class Trial(NamedTuple):
    strategy: Strategy
    episodes: float  # with any that calibration has played
    predictor: Predictor | None = None


Trials = dict[Key, Trial]


@dataclass(frozen=True)
class Lineup:
    """The policies of one evaluation, and the episodes of each."""

    policy: Policy
    budgets: list[Costs]
    incumbent: Variants | None
    scripted: Mapping[str, Strategy]  # the task's own players
    episodes: int  # for each budget
    steps: float  # the most for all that are played
    reused: Mapping[int, Columns] = field(default_factory=dict)  # calibration's, by setting

    @cached_property
    def on_dial(self) -> list[int]:
        """The settings that some budget plays."""
        certificate = self.policy.certificate
        return sorted({*certificate.fallbacks, *(m.setting for m in certificate.corners)})

    @cached_property
    def used(self) -> set[int]:
        """The settings that the budgets play, and those that meet the incumbent at its cost."""
        lottery = self.policy.certificate.lottery
        budgets = list(self.budgets)
        incumbent = self.incumbent
        if incumbent and incumbent.as_given is not None:
            if incumbent.means is None:
                return set(self.on_dial)
            costs = np.outer(NEAR_ITS_COST, incumbent.means[incumbent.as_given, COSTS])
            budgets += map(as_costs, costs)
        return {m.setting for budget in budgets for m, _ in lottery(budget)}

    @cached_property
    def trials(self) -> Trials:
        """The dial's settings, and then the policies that they are compared with."""
        if not self.reused or self.steps == inf:
            return self._with_rivals(self._tuned)
        reused = min(self._reused_count(("setting", k)) for k in self.used)
        choices = [(self._tuned, LEAST_PAIRS), (self._tuned_for_budgets, FEWEST_PAIRS), ([], 0)]
        for tuned, least in choices:
            trials = self._with_rivals(tuned)
            episodes = self._affordable(trials)
            if episodes >= min(least, max(reused, FEWEST_PAIRS), self.episodes):
                break
        return _scaled(trials, max(episodes, LEAST_EPISODES) / self.episodes)

    def meets_tuned(self, pairs: int | None) -> bool:
        """Whether enough of the incumbent's settings, and `pairs` of episodes, show it as tuned."""
        if pairs is None:
            return True
        has_all = all(
            k in self._twins or ("incumbent", k) in self.trials for k in self._mixed_by_tuning
        )
        return has_all and pairs >= min(FEWEST_PAIRS, self.episodes)

    def play(self, evaluator: EpisodeEvaluator, seed: int) -> dict[Key, Columns]:
        """Each policy's totals. Under a cap on steps, the last are left out if none remain."""
        orders = {}
        for key, trial in self.trials.items():
            kind, name = key
            autoencoder = self.policy.autoencoder if kind in ("setting", "raw") else None
            if count := self._fresh_count(key, trial):
                order = Order(f"{kind} {name}", trial.strategy, count, autoencoder, trial.predictor)
                orders[key] = order._replace(first=self._reused_count(key))
        played: dict[Key, Columns] = {("setting", k): each for k, each in self.reused.items()}
        fresh = evaluator.measure_within(list(orders.values()), seed, self.steps, LEAST_EPISODES)
        for key, totals in zip(orders, fresh, strict=False):
            played[key] = _joined(played[key], totals) if key in played else totals
        return played

    @property
    def fresh_episodes(self) -> int:
        """How many episodes `play` takes, unless the steps run out."""
        return sum(self._fresh_count(key, trial) for key, trial in self.trials.items())

    @cached_property
    def _twins(self) -> dict[int, int]:
        """The dial's number for each setting of the incumbent that needs no episodes of its own."""
        if not self.incumbent:
            return {}
        twins = self.incumbent.on_dial(self.policy.certificate)
        if self.reused:
            return twins
        given = self.incumbent.as_given
        return {k: twin for k, twin in twins.items() if twin in self.on_dial and k != given}

    @cached_property
    def _tuned(self) -> list[int]:
        """The incumbent's best settings by tuning, less those that are played anyway."""
        incumbent = self.incumbent
        if not incumbent or incumbent.means is None:
            return []
        if self.policy.family.kind == incumbent.family.kind:
            return []
        most = TUNED_SETTINGS * self.policy.family.task.cost_count
        wanted = settings_to_measure(incumbent.means, self.budgets, most)
        if self.reused:
            wanted = list(dict.fromkeys(wanted + self._mixed_by_tuning))
        return [k for k in wanted if k not in self._twins and k != incumbent.as_given]

    @cached_property
    def _mixed_by_tuning(self) -> list[int]:
        """The incumbent's settings in the best mixture for any budget, going by its tuning."""
        if not self.incumbent or self.incumbent.means is None:
            return []
        mixtures = ParametricProgram.of(self.incumbent.means).solve(np.array(self.budgets))
        return np.flatnonzero(mixtures.weights.any(axis=0)).tolist()

    @property
    def _tuned_for_budgets(self) -> list[int]:
        return [k for k in self._tuned if k in self._mixed_by_tuning]

    @cached_property
    def _steps_of_an_episode(self) -> float:
        return max(float(each["steps"].mean()) for each in self.reused.values())

    def _with_rivals(self, tuned: list[int]) -> Trials:
        family = self.policy.family
        in_full = set(self.used)
        rivals: Trials = {}
        if incumbent := self.incumbent:
            given = incumbent.as_given
            if given in self._twins:
                in_full.add(self._twins[given])
            for k in tuned if given is None or given in self._twins else [given, *tuned]:
                rivals["incumbent", k] = Trial(
                    partial(at_setting, incumbent.family, k), self.episodes
                )
        # Many settings together play no more than so many would.
        each = self.episodes * min(1, MOST_IN_FULL / len(self.on_dial))
        dial: Trials = {
            ("setting", k): Trial(
                partial(at_setting, family, k),
                each * (1 if k in in_full else UNUSED_SHARE),
                partial(predictions, family, k),
            )
            for k in sorted({*self.on_dial, *in_full})
        }
        return dial | rivals | self._baselines()

    def _baselines(self) -> Trials:
        """With few episodes they all go to the strongest thing that the user has."""
        family = self.policy.family
        task = family.task
        room = self.steps / self._steps_of_an_episode if self.reused else inf
        if self.incumbent and room < FEW_EPISODES:
            return {}
        episodes = min(self.episodes, MOST_FOR_BASELINES)
        trials: Trials = {
            ("simple", RANDOM): Trial(at_random(task.actions), RANDOM_SHARE * episodes)
        }
        if not task.actions.continuous:
            # Of many actions it takes some at even spaces.
            actions = np.unique(np.linspace(0, len(task.actions) - 1, MAX_CONSTANTS).round())
            constants = ConstantFamily(task, actions.astype(int))
            each = CONSTANTS_SHARE * (episodes / len(actions))
            for k in (
                constants.knobs.tolist() if room >= LEAST_EPISODES * (1 + len(actions)) else ()
            ):
                trials["simple", constants.label(k)] = Trial(
                    partial(at_setting, constants, k), each
                )
        for name, strategy in self.scripted.items():
            trials["scripted", name] = Trial(strategy, self.episodes)
        raw = RAW_SHARE * self.episodes / task.cost_count
        for budget in self.budgets if with_q_values(family) and room >= FEW_EPISODES else ():
            trials["raw", budget] = Trial(partial(on_raw_dial, family, budget), raw)
        return trials

    def _affordable(self, trials: Trials) -> int:
        """The most episodes for each budget at which the trials keep within the steps."""

        def steps_at(episodes: int) -> float:
            scaled = _scaled(trials, episodes / self.episodes)
            return self._steps_of_an_episode * sum(map(self._fresh_count, scaled, scaled.values()))

        return bisect_right(range(1, self.episodes + 1), self.steps, key=steps_at)

    def _reused_count(self, key: Key) -> int:
        kind, name = key
        return len(self.reused[name]["steps"]) if kind == "setting" and self.reused else 0

    def _fresh_count(self, key: Key, trial: Trial) -> int:
        wanted = max(LEAST_EPISODES, int(trial.episodes + 1e-9))
        return max(0, wanted - self._reused_count(key))


def with_reuse(lineup: Lineup, last_round: Mapping[int, Columns], is_by_default: bool) -> Lineup:
    """The lineup with calibration's last round, unless episodes of its own are cheap or asked for.

    `is_by_default` if episodes are long, and the user has not said how many to evaluate.
    """
    if not last_round:
        return lineup
    steps = [each["steps"] for each in last_round.values()]
    affordable = lineup.steps / np.concatenate(steps).mean() / len(lineup.on_dial)
    is_capped = affordable < min(lineup.episodes, np.mean([len(each) for each in steps]))
    if not (is_by_default or is_capped):
        return lineup
    # A gain over an incumbent is usually small, and so needs more episodes than the frontier does.
    episodes = lineup.episodes // 2 if is_by_default and not lineup.incumbent else lineup.episodes
    return replace(lineup, reused=last_round, episodes=episodes)


def _scaled(trials: Trials, factor: float) -> Trials:
    return {key: each._replace(episodes=factor * each.episodes) for key, each in trials.items()}


def _joined(first: Columns, second: Columns) -> Columns:
    """One policy's totals from two plays. Only a play with failures has their column."""
    return {
        key: np.concatenate([part[key] for part in (first, second) if key in part])
        for key in {**first, **second}
    }
