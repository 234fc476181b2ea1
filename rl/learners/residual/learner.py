"""Residual policy learning (Silver et al., 2018), with the correction scaled to the incumbent.

take the incumbent's tuned setting for the middle budget, and see how large its actions are
stop there if costs are rare and large, and episodes few
tune a linear correction with a handful of parameters
if the steps allow, also train `mppo` to correct it, and pool the two
"""

from dataclasses import dataclass, fields, replace
from functools import partial
from typing import ClassVar

import numpy as np

from rl.data.transitions import Transitions
from rl.envs.wrappers import WrappedEnvironment
from rl.errors import InputError
from rl.families.base import Family
from rl.families.corrected import CorrectedFamily, Scales
from rl.families.incumbents import tuned_means
from rl.learners.base import Fit
from rl.learners.declarations import Takes
from rl.learners.goal import Goal
from rl.learners.mppo.learner import Mppo
from rl.learners.pooling import pooled
from rl.learners.residual.linear import LinearCorrections
from rl.learners.residual.simulator import CorrectedSimulator
from rl.learners.source import Source
from rl.learners.tuning.in_simulator import tune
from rl.learners.tuning.search import Candidates
from rl.learners.tuning.thompson import richest_within
from rl.ops.bellman import COSTS
from rl.ops.seeds import derive
from rl.rollouts.players import at_setting
from rl.rollouts.runner import Runner

NO_CORRECTION = (
    "Your rule was tuned and not corrected. One episode can cost many times the largest budget, so "
    "the bound needed the episodes more. A larger max_steps or max_minutes leaves room for both."
)


@dataclass(frozen=True)
class ResidualTuning:
    """These were set by hand on the tasks of benchmarks/few_episodes.py."""

    watched_share: float = 0.05  # of the episodes, which show the incumbent's actions
    watched_range: tuple[int, int] = (2, 20)
    least_episodes_for_network: int = 250
    least_steps_for_network: int = 20_000
    linear_share: float = 0.15  # of the episodes, beside a network
    most_linear_episodes: int = 600
    large_cost: float = 4.0  # times the largest budget
    least_episodes_for_rare_costs: int = 80


@dataclass(frozen=True)
class Residual(Mppo):
    """Its keys are those of the `mppo` inside it, but `steps` counts all that it plays."""

    name = "residual"
    takes = Takes.CONTINUOUS | Takes.SIMULATOR | Takes.SEVERAL_STEPS | Takes.SEVERAL_COSTS
    needs_incumbent = True
    shares: ClassVar[ResidualTuning] = ResidualTuning()

    def __post_init__(self) -> None:
        if self.start_from:
            raise ValueError("residual starts from your rule. For start_from, use learner=mppo")

    def fit(self, source: Source, goal: Goal) -> Fit:
        incumbent = goal.incumbent
        if incumbent is None:
            raise InputError("This learner corrects the goal's incumbent, and there is none.")
        task = source.task
        self.check_takes(task)
        goal = source.affordable(goal)
        sized = self.sized(task, goal)
        steps = sized.workload(task, goal, task.horizon or 0).steps
        setting = _starting_setting(incumbent, goal)
        watched = self._watched(source, goal, setting, steps)
        scales = Scales.of(task.actions, watched.action)
        corrected = partial(CorrectedFamily, task, incumbent, setting, scales)

        length = task.horizon or len(watched) / watched.episodes
        steps -= length * watched.episodes
        source.count(0, 0, goal.incumbent_worst)  # a correction may meet the same
        if self._would_fit_luck(goal, steps / length):
            source.warn(NO_CORRECTION)
            source.leave_the_rest()
            return Fit(incumbent)
        has_network = steps >= max(
            self.shares.least_steps_for_network, length * self.shares.least_episodes_for_network
        )
        share = self.shares.linear_share if has_network else 1
        episodes = min(share * steps / length, self.shares.most_linear_episodes)
        rows = scales.observed(task, watched.observation, watched.action)
        corrections = LinearCorrections.of(task, rows, episodes)

        def family_of(candidates: Candidates) -> CorrectedFamily:
            return corrected(corrections.family(candidates))

        with Runner(source.env, goal.workers, goal.max_steps) as runner:
            seed = derive(goal.seed, "linear")
            tuned = tune(
                corrections.space, family_of, runner, episodes, seed, goal.for_part("linear")
            )
        source.count(tuned.episodes, tuned.steps, tuned.worst_cost)
        linear = Fit(replace(family_of(tuned.candidates), means=tuned.means))
        if not has_network:
            return linear

        wrap = partial(CorrectedSimulator, incumbent, setting, scales)
        simulator = WrappedEnvironment(source.env, wrap)
        network = sized._network(steps - tuned.steps, length).fit(
            replace(source, simulator=simulator, is_wrapped=True), replace(goal, incumbent=None)
        )
        network = network._replace(family=corrected(network.family))
        fit = pooled({self.name: network, f"linear {self.name}": linear})
        return fit._replace(tables=network.tables)

    def _would_fit_luck(self, goal: Goal, episodes: float) -> bool:
        """Whether so few episodes would confuse a lucky correction of a tuned rule with a safe one.

        Where a single episode can cost many budgets, the bound needs them more.
        """
        assert goal.incumbent
        is_tuned = len(goal.incumbent.knobs) > 1
        if not (is_tuned and goal.budgets) or episodes >= self.shares.least_episodes_for_rare_costs:
            return False
        large = self.shares.large_cost * np.max(goal.budgets, axis=0)
        return bool((np.array(goal.incumbent_worst) > large).any())

    def _watched(self, source: Source, goal: Goal, setting: int, steps: float) -> Transitions:
        """A few episodes of the incumbent as it is."""
        assert goal.incumbent
        affordable = self.shares.watched_share * steps / (source.task.horizon or steps)
        episodes = int(np.clip(affordable, *self.shares.watched_range))
        strategy = partial(at_setting, goal.incumbent, setting)
        return source.play(strategy, episodes, derive(goal.seed, "watched"))

    def _network(self, steps: float, episode_steps: float) -> Mppo:
        """The `mppo` that takes so many steps, with those of its learning curve."""
        keys = {key.name: getattr(self, key.name) for key in fields(Mppo)}
        return replace(Mppo(**keys), steps=int(steps - self.curve_steps(episode_steps)))


def _starting_setting(incumbent: Family, goal: Goal) -> int:
    """Its best within the middle budget or, if none is named, within the middle of its costs."""
    means = tuned_means(incumbent)
    costs = np.array(goal.budgets) if goal.budgets else means[:, COSTS]
    return richest_within(means, np.median(costs, axis=0))
