"""The base of the learners that train by interacting with a simulator."""

from abc import abstractmethod
from contextlib import closing
from dataclasses import dataclass, replace
from math import isclose, sqrt
from pathlib import Path
from typing import Annotated, ClassVar, Self

import numpy as np
from annotated_types import Ge, Le, Len

from rl.data.defaults import is_default
from rl.data.summaries import Collected
from rl.data.task import Task
from rl.errors import InputError
from rl.families.controllers import joined
from rl.learners.base import Fit, Learner, Workload
from rl.learners.declarations import USUAL, Takes, Uses
from rl.learners.goal import Goal
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.online.training import OnlineFit, train
from rl.learners.problem import resolved
from rl.learners.saved import ABOUT, PARAMETERS, Identity, SavedRun, find_run, load_run
from rl.learners.source import Experience, Source
from rl.ops.seeds import derive
from rl.rollouts.checks import check_horizon, check_same_task
from rl.types import Count, Discount, NonNegative

ROWS_SHOWN = 50_000  # transitions that a learner with no replay buffer keeps for the report
# The most that these take of an allowance that is too small for the default sizes.
CURVE_SHARE = 0.1
WARMUP_SHARE = 0.2


@dataclass(frozen=True)
class OnlineLearner(Learner):
    """A learner that trains by interacting with a simulator. Its `agent` does the training."""

    takes: ClassVar[Takes] = USUAL | Takes.DISCRETE
    uses = Uses.SIMULATOR
    is_steered = False
    has_learning_curve = True
    plays_in_workers = False  # unless its agent plays whole episodes, through the problem's runner
    architecture: ClassVar[tuple[str, ...]] = ()  # the settings that `start_from` must match
    keeps_best: ClassVar[bool] = True  # of the learning curve's points, or else the last

    steps: Annotated[Count, Ge(2)] = 50_000
    # Each has an agent of its own, which maximises reward - multiplier * cost.
    multipliers: Annotated[tuple[NonNegative, ...], Len(1, 100)] = (0.0,)
    discount: Discount = 0.99  # for learning; `gamma` sets what is reported
    evaluations: Annotated[int, Ge(1), Le(1000)] = 20
    evaluation_episodes: Annotated[int, Ge(1), Le(100_000)] = 10
    start_from: str | None = None  # a policy folder of the same learner

    @abstractmethod
    def agent(self, problem: OnlineProblem) -> Agent:
        """A new agent, which has taken no step."""

    def fit(self, source: Source, goal: Goal) -> Fit:
        if (separate := self.separate_fits()) != [self]:
            goals = (goal.for_part(each.variant, 1 / len(separate)) for each in separate)
            fits = [each.fit(source, part) for each, part in zip(separate, goals, strict=True)]
            return Fit(joined([fit.family for fit in fits]))

        goal = source.affordable(goal)
        start = self.starting_point()
        problem = OnlineProblem(
            source.env,
            derive(goal.seed, "fit"),
            goal.gamma,
            goal.gamma_c,
            resolved(goal.device),
            goal.checkpoints,
            start=start.parameters if start else None,
            watcher=goal.watcher,
            budgets=goal.budgets,
            incumbent=goal.incumbent,
            workers=goal.workers,
            max_steps=goal.max_steps,
            pacer=goal.pacer,
        )
        with closing(problem):
            task = problem.eval_simulator.task
            self.check_takes(task)
            self.check(task, goal)
            warnings = source.seed_warnings(problem.eval_simulator)
            trained = train(self.sized(task, goal), problem)
        source.record(_experience_of(trained, warnings))
        saved = SavedRun(self.identity(), task, trained.parameters)
        return trained.fit._replace(saved=saved)

    @property
    def multiplier(self) -> float:
        """The only multiplier. A run trains a separate agent for each of `multipliers`."""
        (multiplier,) = self.multipliers
        return multiplier

    def separate_fits(self) -> list[Self]:
        if len(self.multipliers) == 1:
            return [self]
        return [replace(self, multipliers=(each,)) for each in sorted(set(self.multipliers))]

    @property
    def variant(self) -> str:
        return f"λ={self.multiplier:g}" if self.multiplier else ""

    def briefly(self, share: float, least_steps: int = 2) -> Self:
        """A new learner with a share of these steps, and with the shortest learning curve."""
        steps = max(least_steps, int(share * self.steps))
        evaluations = min(1, self.evaluations)
        return replace(
            self, steps=steps, evaluations=evaluations, evaluation_episodes=1, start_from=None
        )

    def wanted_steps(self, task: Task) -> int:
        """The steps that it trains for where nothing limits them."""
        return self.steps

    def least_steps(self, horizon: int) -> int:
        """The fewest steps with which it can make any policy."""
        return max(2, horizon)

    def overrun(self, episode_steps: float) -> float:
        """The most that its agent plays beyond `steps`, such as the rest of the last episode."""
        return episode_steps

    def sized(self, task: Task, goal: Goal) -> Self:
        """The learner with those of its sizes that the user left alone lowered to the allowance."""
        horizon = task.horizon or 0
        steps = self.wanted_steps(task)
        room = goal.allowed_steps(task) / len(self.separate_fits()) - self.overrun(horizon)
        if steps + self.curve_steps(horizon) <= room:
            return replace(self, steps=steps)
        if not is_default(self, "steps"):
            return self._with_curve_of((room - steps) / horizon)

        learner = self._with_curve_of(max(room - steps, CURVE_SHARE * room) / horizon)
        affordable = int((room - learner.curve_steps(horizon)) // horizon) * horizon
        sizes = {"steps": min(steps, max(affordable, self.least_steps(horizon)))}
        if warmup := is_default(self, "warmup") and getattr(self, "warmup", None):
            sizes["warmup"] = min(warmup, max(1, int(WARMUP_SHARE * sizes["steps"])))
        return replace(learner, **sizes)  # type: ignore[arg-type]

    def _with_curve_of(self, episodes: float) -> Self:
        """With at most so many episodes in its learning curve, which keeps its last point."""
        episodes = max(1, episodes)
        each = self.evaluation_episodes
        evaluations = self.evaluations
        if is_default(self, "evaluation_episodes"):
            points = sqrt(2 * episodes) if is_default(self, "evaluations") else evaluations + 1
            each = int(np.clip(episodes / min(points, evaluations + 1), 1, each))
        if is_default(self, "evaluations"):
            evaluations = int(np.clip(episodes // each - 1, 0, evaluations))
        return replace(self, evaluations=evaluations, evaluation_episodes=each)

    def curve_steps(self, episode_steps: float) -> float:
        """The steps that its learning curve takes."""
        return (self.evaluations + 1) * self.evaluation_episodes * episode_steps

    def workload(self, task: Task, goal: Goal, episode_steps: float) -> Workload:
        sized = self.sized(task, goal)
        each = sized.steps + sized.curve_steps(episode_steps) + self.overrun(episode_steps)
        return Workload(len(self.separate_fits()) * each, sized.rows_kept(), sized.rows_kept())

    def check(self, task: Task, goal: Goal) -> None:
        needed = self.workload(task, goal, task.horizon or 0).steps
        allowed = goal.allowed_steps(task)
        if needed > allowed and not isclose(needed, allowed):
            raise InputError(
                f"Training may take {needed:,.0f} steps with its learning curve, and max_steps "
                f"leaves it {allowed:,.0f}. Raise max_steps (or max_minutes, which sets it), or "
                "lower learner.steps or learner.evaluations."
            )
        for learner in self.separate_fits():
            if start := learner.starting_point():
                _check_can_start_from(task, start.task, self.start_from)

    def identity(self) -> Identity:
        """What a saved run must share with it."""
        values = {name: getattr(self, name) for name in self.architecture}
        plain = {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}
        return Identity(type(self).__name__, self.multiplier, plain)

    def files(self) -> list[Path]:
        folder = find_run(self.start_from, self.identity()) if self.start_from else None
        return [folder / ABOUT, folder / PARAMETERS] if folder else []

    def starting_point(self) -> SavedRun | None:
        """The saved run that `start_from` names."""
        return load_run(find_run(self.start_from, self.identity())) if self.start_from else None

    def rows_kept(self) -> int:
        """How many transitions it holds in memory."""
        return min(self.steps, ROWS_SHOWN)


def _experience_of(trained: OnlineFit, warnings: tuple[str, ...]) -> Experience:
    batch = trained.batch
    if batch.episodes > 1:  # the end of training may have cut the last one
        check_horizon(batch.take(batch.episode < batch.episodes - 1))
    collected = replace(Collected.of(batch, warnings), steps=trained.steps)
    if trained.played:
        episodes, transitions = trained.played
        collected = replace(collected, episodes=episodes, transitions=transitions)
    return Experience(batch, collected)


def _check_can_start_from(task: Task, learned: Task, folder: str | None) -> None:
    if (task.risk is None) != (learned.risk is None):
        raise InputError("learner.start_from needs a run that also has, or lacks, risk.limit.")
    check_same_task(task, learned, folder)
