"""Where a learner gets its experience: a simulator, a batch of transitions, or both."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import inf
from typing import NamedTuple

from rl.data.costs import Costs
from rl.data.risk import Risk
from rl.data.summaries import Collected
from rl.data.task import Task
from rl.data.transitions import Transitions, concatenate
from rl.envs.base import Environment, Simulator
from rl.envs.wrappers import WrappedEnvironment
from rl.errors import InputError
from rl.families.base import Family
from rl.families.totals import under_limit
from rl.learners.goal import Goal
from rl.learners.pacing import Pacer
from rl.learners.problem import Problem, resolved
from rl.learners.support import cautious, fit_support
from rl.logs.settings import Offline
from rl.models.autoencoder import Autoencoder
from rl.models.features import fit_features
from rl.models.support import Support
from rl.models.tabular.models import LogModels
from rl.ops.seeds import derive
from rl.rollouts import checks
from rl.rollouts.players import Strategy, at_any_setting
from rl.rollouts.runner import Runner, whole
from rl.types import Array

# Where a learner leaves no plain episodes, its policies play about so many steps for the report.
SHOWN_STEPS = 2000
FEWEST_SHOWN_EPISODES = 2

Wrap = Callable[[Simulator], Simulator]


class Experience(NamedTuple):
    """Episodes of a simulator, with the counts of all that were played for them."""

    batch: Transitions  # it may hold only the latest
    collected: Collected


@dataclass
class Usage:
    """What has been played in the user's simulator, through a source and all its wrappers."""

    plain: list[Experience] = field(default_factory=list)
    wrapped: list[Collected] = field(default_factory=list)  # a wrapper has changed their numbers
    worst_costs: list[Costs] = field(default_factory=list)  # of episodes that were only counted
    is_seed_checked: bool = False
    goal: Goal | None = None  # that of the whole fit, whose allowance all its parts share

    @property
    def records(self) -> list[Collected]:
        return [*(each.collected for each in self.plain), *self.wrapped]

    @property
    def steps(self) -> int:
        return sum(each.steps or 0 for each in self.records)


@dataclass(frozen=True, eq=False)
class Source:
    """It gives a learner episodes, and counts every step that they take in the simulator."""

    simulator: Environment | None = None
    transitions: Transitions | None = None  # logged, or collected beforehand
    explore: Callable[[Environment, Goal], Experience] | None = None  # if there are none
    estimate: Callable[[Family], Array] | None = None  # from logs: [settings, 1 + costs] means
    risk: Risk = field(default_factory=Risk)  # the cost that it gives is derived from this
    offline: Offline = field(default_factory=Offline)
    autoencoder: Autoencoder | None = None  # whose code stands for the observation
    models: LogModels | None = None  # of one-step logs, which their evidence has fitted
    is_wrapped: bool = False
    is_model: bool = False  # its steps are free
    usage: Usage = field(default_factory=Usage)
    _explored: list[Transitions] = field(default_factory=list, init=False)
    _problems: dict[Goal, Problem] = field(default_factory=dict, init=False)
    _supported: dict[Goal, tuple[Support, Problem]] = field(default_factory=dict, init=False)

    @property
    def env(self) -> Environment:
        """The simulator. A learner that steps it in a loop of its own must `record` that."""
        if self.simulator is None:
            raise InputError(
                "This learner plays a simulator, and it was given only a batch. If it cannot learn "
                "from logs, leave Takes.LOGS out of its `takes`."
            )
        return self.simulator

    @cached_property
    def task(self) -> Task:
        if self.transitions is not None:
            return self.transitions.task.under(self.risk)
        with closing(self.env.open()) as simulator:
            return simulator.task.under(self.risk)

    def batch(self, goal: Goal) -> Transitions:
        """The logs, or else transitions from exploring the simulator, which happens only once."""
        if self.transitions is not None:
            return self._with_derived_cost(self.transitions)
        if not self._explored:
            if self.explore is None:
                raise InputError("A batch was asked of a source that has no way to explore.")
            experience = self.explore(self.env, self.affordable(goal))
            self.record(experience)
            self._explored.append(experience.batch)
        return self._with_derived_cost(self._explored[0])

    def play(self, strategy: Strategy, episodes: int, seed: int) -> Transitions:
        """Fresh episodes, played in any workers. It refuses more than `max_steps` has room for."""
        left = self.steps_left()
        if left < inf and (needed := episodes * (self.task.horizon or 0)) > left:
            raise InputError(
                f"The learner asks for {episodes:,} episodes of up to {needed:,} steps in all, and "
                f"max_steps leaves it {left:,.0f}. Raise max_steps, or play fewer."
            )
        return self._play(strategy, episodes, seed)

    def _play(self, strategy: Strategy, episodes: int, seed: int) -> Transitions:
        run = self.usage.goal or Goal()
        with Runner(self.env, run.workers, run.max_steps) as runner:
            batch = concatenate(runner.play(strategy, episodes, seed, whole))
        self.record(Experience(batch, replace(Collected.of(batch, ()), steps=len(batch))))
        return self._with_derived_cost(batch)

    def wrapped(self, wrap: Wrap) -> "Source":
        """The source as seen through a wrapper of its simulator. Its steps still count."""
        simulator = WrappedEnvironment(self.env, wrap)
        simulator.check_keeps_the_spaces()
        return replace(self, simulator=simulator, transitions=None, is_wrapped=True)

    def modelled(self, model: Environment) -> "Source":
        """A source for a simulator of the learner's own making, whose steps do not count."""
        return Source(model, explore=self.explore, is_model=True)

    def steps_left(self) -> float:
        """What `max_steps` still leaves for the whole fit, or infinity."""
        whole = self.usage.goal
        if whole is None or whole.max_steps is None:
            return inf
        left = whole.allowed_steps(self.task) - self.usage.steps
        if self.is_wrapped and not self.usage.plain:  # the report will need some plain episodes
            left -= FEWEST_SHOWN_EPISODES * (self.task.horizon or 0)
        return left

    def affordable(self, goal: Goal) -> Goal:
        """The goal, with no more steps than earlier fits on this source have left."""
        if self.is_model:
            return replace(goal, max_steps=None, pacer=Pacer())
        if (left := self.steps_left()) == inf:
            return goal
        if left < (self.task.horizon or 0):
            raise InputError(
                "The learner's earlier fits have used all that max_steps leaves for training. Give "
                'each fit its share, as in goal.for_part("first", 0.5).'
            )
        return replace(goal, share=goal.share * min(1, left / goal.allowed_steps(self.task)))

    def problem(self, goal: Goal) -> Problem:
        """The batch with its features and discounts. Learners with the same goal share it."""
        if goal not in self._problems:
            self._problems[goal] = self._new_problem(goal)
        return self._problems[goal]

    def supported_problem(self, goal: Goal) -> tuple[Support, Problem]:
        """Which actions the logs have tried enough, and the problem that keeps to those."""
        if goal not in self._supported:
            problem = self.problem(goal)
            support = fit_support(problem, self.offline.support)
            self._supported[goal] = support, cautious(problem, support, self.offline.caution)
        return self._supported[goal]

    def seed_warnings(self, simulator: Simulator) -> tuple[str, ...]:
        """A warning if the simulator ignores its seed. Only the first call plays to find out."""
        if self.usage.is_seed_checked:
            return ()
        self.usage.is_seed_checked = True
        return checks.seed_warnings(simulator)

    def record(self, experience: Experience) -> None:
        """Count episodes that were played in `env`."""
        if self.is_wrapped:
            self.usage.wrapped.append(experience.collected)
        else:
            self.usage.plain.append(experience)

    def count(self, episodes: int, steps: int, worst_cost: Costs) -> None:
        """Count episodes that were played in `env`, and of which nothing was kept."""
        self.usage.wrapped.append(Collected(episodes, steps, (), steps=steps))
        self.usage.worst_costs.append(worst_cost)

    def warn(self, text: str) -> None:
        """Add a warning to the run's results."""
        self.usage.wrapped.append(Collected(0, 0, (text,)))

    def leave_the_rest(self) -> None:
        """Give calibration all the steps that `max_steps` has left."""
        left = self.steps_left()
        spare = int(left) if left < inf else 0
        self.usage.wrapped.append(Collected(0, 0, (), spare_steps=spare))

    def vouch_for_estimates(self) -> None:
        """Tell calibration that a tested model gave the family's `means`, so it needs no pilot."""
        self.usage.wrapped.append(Collected(0, 0, (), is_modelled=True))

    def experience(self, family: Family, goal: Goal) -> Experience:
        """All that was played for a family, in the simulator's own terms."""
        usage = self.usage
        if not usage.plain:
            self._play(partial(at_any_setting, family), self._shown_episodes(goal), goal.seed)
        if len(usage.plain) == 1 and not usage.wrapped:
            return usage.plain[0]
        batch = concatenate([each.batch for each in usage.plain])
        records = usage.records
        warnings = dict.fromkeys(text for each in records for text in each.warnings)
        collected = replace(
            Collected.of(batch, warnings),
            episodes=sum(each.episodes for each in records),
            transitions=sum(each.transitions for each in records),
            steps=usage.steps,
            spare_steps=sum(each.spare_steps for each in records),
            is_modelled=any(each.is_modelled for each in records),
        )
        return Experience(batch, collected.with_worst(*usage.worst_costs))

    def _shown_episodes(self, goal: Goal) -> int:
        if goal.max_steps or not self.task.horizon:
            return FEWEST_SHOWN_EPISODES
        return max(FEWEST_SHOWN_EPISODES, SHOWN_STEPS // self.task.horizon)

    def _new_problem(self, goal: Goal) -> Problem:
        batch = self.batch(goal)
        features = fit_features(batch)
        if autoencoder := self.autoencoder:
            features = replace(features, scaler=autoencoder.scaler, encoder=autoencoder.encoder)
        return Problem(
            batch,
            features,
            derive(goal.seed, "fit"),
            goal.gamma,
            goal.gamma_c,
            resolved(goal.device),
            goal.checkpoints,
            models=self.models,
        )

    def _with_derived_cost(self, batch: Transitions) -> Transitions:
        if self.risk.limit is None:
            return batch
        return under_limit(batch.task.under(self.risk), batch)
