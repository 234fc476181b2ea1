"""The learner that tunes a user's rule for the frontier. Its keys are those under `rule.`."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from annotated_types import Ge, Len

from rl.data.summaries import Collected
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.envs import user_code
from rl.errors import InputError
from rl.families.rules.family import RuleFamily
from rl.families.rules.parameters import stored
from rl.learners.base import Fit, Workload
from rl.learners.goal import Goal
from rl.learners.incumbent import IncumbentTuner
from rl.learners.mppo.settings import usual_steps
from rl.learners.rule import variants
from rl.learners.source import SHOWN_STEPS, Experience, Source
from rl.learners.tuning.in_simulator import Tuned, tune
from rl.learners.tuning.search import Candidates, leading, search
from rl.learners.tuning.space import Space
from rl.ops.seeds import derive, stream
from rl.rollouts.checks import check_horizon
from rl.rollouts.runner import Runner
from rl.types import Array, Count

MAX_PARAMETERS = 30
MAX_VALUES = 1000


@dataclass(frozen=True)
class RuleTuning:
    """These were set by hand on the tasks of benchmarks/rules.py."""

    # The candidates in each round. An estimate from logs costs more than a few episodes do.
    from_logs: tuple[int, ...] = (48, 24, 20)
    most_episodes: int = 10_000  # by default, over all rounds
    episodes_to_spare: int = 100  # with fewer, none are played only for the report
    kept_beside_a_learner: int = 12  # for each cost; each takes some of calibration's episodes


@dataclass(frozen=True)
class RuleTuner(IncumbentTuner):
    """Its family has a setting for each good set of parameters. The user's own come first."""

    name = "rule"
    tuning: ClassVar[RuleTuning] = RuleTuning()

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

    def fit(self, source: Source, goal: Goal) -> Fit:
        if source.estimate:
            return Fit(self._tuned_on_logs(source, goal))
        warnings: tuple[str, ...] = ()
        if goal.share == 1:  # beside a learner, that one looks
            with closing(source.env.open()) as simulator:
                warnings = source.seed_warnings(simulator)
        with Runner(source.env, goal.workers, goal.max_steps) as runner:
            family, experience = self._tuned_in(runner, runner.task.under(source.risk), goal)
        source.record(
            Experience(experience.batch, replace(experience.collected, warnings=warnings))
        )
        return Fit(family)

    def _tuned_on_logs(self, source: Source, goal: Goal) -> RuleFamily:
        """Only the training episodes choose."""
        logs = source.batch(goal)
        rng = stream(goal.seed, "tune")

        def family_of(candidates: Candidates) -> RuleFamily:
            return variants.checked_on_logs(self.family(source.task, candidates), logs)

        def measure(candidates: Candidates, _: int) -> Array:
            assert source.estimate
            return source.estimate(family_of(candidates))

        candidates, means = search(self.space(), measure, self.tuning.from_logs, goal.budgets, rng)
        family = replace(family_of(candidates), means=means)
        return variants.with_logged_examples(family, logs, rng)

    def _tuned_in(self, runner: Runner, task: Task, goal: Goal) -> tuple[RuleFamily, Experience]:
        space = self.space()
        seed = derive(goal.seed, "tune")
        # With no horizon known, a first episode shows about how long they are.
        batch, seen = variants.first_episode(self.family(task, [space.usual]), runner, seed)
        episode_steps = task.horizon or len(batch)
        episodes = self._steps(task, goal) / episode_steps
        shown = self._shown_episodes(episodes, episode_steps)
        tuned = tune(space, partial(self.family, task), runner, episodes - shown - 1, seed, goal)
        family = self._kept(task, tuned, goal)
        steps = len(batch) + tuned.steps
        if shown:
            batch, seen = variants.watched_episodes(family, runner, shown, derive(seed, "shown"))
            steps += len(batch)
            check_horizon(batch)
        collected = replace(
            Collected.of(batch, ()),
            episodes=1 + tuned.episodes + shown,
            transitions=steps,
            steps=steps,
        ).with_worst(tuned.worst_cost)
        return variants.with_played_examples(family, seen), Experience(batch, collected)

    def _shown_episodes(self, episodes: float, episode_steps: float) -> int:
        """Those that the tuned rule plays for the report. With few, the first episode must do."""
        if episodes < self.tuning.episodes_to_spare:
            return 0
        most = max(2, min(variants.EXAMPLES, episodes / 10))
        return int(np.clip(SHOWN_STEPS / episode_steps, 2, most))

    def _kept(self, task: Task, tuned: Tuned, goal: Goal) -> RuleFamily:
        kept = np.arange(len(tuned.candidates))
        if goal.share < 1:
            count = self.tuning.kept_beside_a_learner * task.cost_count
            kept = np.union1d(leading(tuned.means, count, goal.budgets), [0])
        family = self.family(task, [tuned.candidates[k] for k in kept])
        return replace(family, means=tuned.means[kept])

    def as_given(self, task: Task, logs: Transitions | None = None) -> RuleFamily:
        """The family whose only setting is the rule as the user has it."""
        given = self.space().given
        if given is None:
            raise InputError(
                "Measuring a rule tunes nothing, so each parameter needs one value. Give it a "
                "default, or a single value in rule.grid. To tune the rule, fit with learner=rule."
            )
        family = self.family(task, [given])
        return variants.checked_on_logs(family, logs) if logs else family

    def family(self, task: Task, candidates: Candidates) -> RuleFamily:
        """The family with a setting for each of these sets of parameters."""
        rule = self.load()
        name = str(self.function).rpartition(":")[2]
        starts_as_given = candidates[0] == self.space().given
        return RuleFamily.of(task, rule, name, candidates, starts_as_given)

    @property
    def has_parameters(self) -> bool:
        return bool(self.ranges or self.grid)

    def space(self) -> Space:
        """The parameters to tune."""
        return variants.space_of(self.load(), self.ranges, self.grid)

    def load(self) -> Any:
        self.files()  # only the first import shows what it reads
        return user_code.load(self.function) if self.function else None

    def holding(self, code: str) -> Self:
        return replace(self, function=code)

    def files(self) -> list[Path]:
        """Its code, and what that reads nearby as it is imported, such as an agent's weights."""
        name = self.function or ""
        return user_code.code_and_inputs(name, lambda: [user_code.file_of(name)])

    def check_code(self) -> None:
        self.space()

    def workload(self, task: Task, goal: Goal, episode_steps: float) -> Workload:
        steps = self._steps(task, goal) if self.has_parameters else 0
        return Workload(steps, max(steps, SHOWN_STEPS), SHOWN_STEPS)

    def _steps(self, task: Task, goal: Goal) -> float:
        """Beside a learner it takes only a share of the usual steps."""
        usual = usual_steps(task)
        usual = min(usual, self.tuning.most_episodes * (task.horizon or usual))
        return min(self.steps or goal.share * usual, goal.allowed_steps(task))
