"""The loop around every online learner: train, evaluate on other episodes, and keep the best."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from rl.data import summaries
from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.families.base import Family, Situation
from rl.families.predictions import expected_totals
from rl.learners.base import Fit
from rl.learners.goal import Curve, Point
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.pacing import Limit
from rl.ops.seeds import derive
from rl.progress import Progress
from rl.rollouts.players import at_random, at_setting
from rl.rollouts.runner import whole
from rl.types import Array, Columns

STEPS_BETWEEN_STOPS = 2048  # a checkpoint can be taken only at a stop
STOPS_UNDER_A_CAP = 50
PROGRESS = ("steps", "reward", "cost", "gate", "updates")
TRAINING = ("updates", "loss", "start_reward", "start_cost")
COLUMNS = tuple(dict.fromkeys((*PROGRESS, *TRAINING, "played")))


class Trainable(Protocol):
    """What the loop needs of a learner. `OnlineLearner` describes each member."""

    keeps_best: ClassVar[bool]

    @property
    def steps(self) -> int: ...

    @property
    def evaluations(self) -> int: ...

    @property
    def evaluation_episodes(self) -> int: ...

    @property
    def multiplier(self) -> float: ...

    def agent(self, problem: OnlineProblem) -> Agent: ...


class OnlineFit(NamedTuple):
    """A fit, with what its agent played and learned."""

    fit: Fit
    batch: Transitions  # the latest transitions
    parameters: dict[str, Array]
    steps: int  # in the simulator, with those of the learning curve
    played: tuple[int, int] | None  # see `Agent.played`

    @property
    def progress(self) -> Columns:
        """The learning curve, by column."""
        return self.fit.tables[summaries.PROGRESS]


def train(learner: Trainable, problem: OnlineProblem) -> OnlineFit:
    """Train a new agent, or go on from the problem's checkpoint."""
    first_mark = 0 if learner.evaluations else learner.steps
    marks = np.linspace(first_mark, learner.steps, learner.evaluations + 1).round().astype(int)
    stops = np.union1d(marks, np.arange(0, learner.steps, _steps_between_stops(learner, problem)))
    limit = problem.pacer.loop(learner.steps)
    end = learner.steps
    curve = LearningCurve(learner, problem)
    progress = Progress("steps", learner.steps)
    with closing(learner.agent(problem)) as agent:
        done = -1
        if saved := problem.checkpoints.load("training"):
            done = _restore(agent, curve, saved)
            progress.skip(done)
        for stop in stops[stops > done].tolist():
            reached = min(stop, end)
            agent.train_until(reached)
            if reached < end:
                end = _revised_end(agent, limit, reached, end)
                progress.revise(end)
            if reached in marks or reached == end:
                curve.evaluate(reached, agent)
            if problem.checkpoints.due():
                problem.checkpoints.save("training", _state(agent, curve, reached))
            progress.advance(reached - max(done, 0))
            done = reached
            if done == end:
                break

        agent.load_parameters(curve.best)
        family = agent.family()
        assert family
        chosen = {"steps_kept": float(curve.kept["steps"])} | agent.chosen()
        tables = {summaries.PROGRESS: curve.progress()} | agent.tables()
        fit = Fit(family, curve.training(), chosen, tables=tables)
        played = agent.played()
        steps = (played[1] if played else end) + curve.steps_played
        return OnlineFit(fit, agent.batch(), curve.best, steps, played)


def _steps_between_stops(learner: Trainable, problem: OnlineProblem) -> int:
    """A cap is the sign of a slow simulator, whose progress and pace need a frequent look."""
    if not problem.max_steps:
        return STEPS_BETWEEN_STOPS
    horizon = problem.eval_simulator.task.horizon or 1
    return min(STEPS_BETWEEN_STOPS, max(horizon, learner.steps // STOPS_UNDER_A_CAP))


def _revised_end(agent: Agent, limit: Limit, reached: int, end: int) -> int:
    """Where training now ends. An agent that has no policy yet goes on."""
    played = agent.played()
    revised = max(reached, int(limit(played[1] if played else reached)))
    if revised == end or not agent.family():
        return end
    agent.end_at(revised)
    return revised


def _state(agent: Agent, curve: "LearningCurve", done: int) -> dict[str, Array]:
    state = nested("curve", curve.state())
    state |= nested("parameters", agent.parameters())
    state |= nested("agent", agent.training_state())
    return state | {"done": np.array(done)}


def _restore(agent: Agent, curve: "LearningCurve", state: Mapping[str, Array]) -> int:
    """Take up a `_state`, and return the steps that were done."""
    agent.load_training_state(under("agent", state))
    if parameters := under("parameters", state):
        agent.load_parameters(parameters)
    curve.restore(under("curve", state))
    return int(state["done"])


class LearningCurve:
    """Every point plays the same episodes, so that luck does little to rank them."""

    def __init__(self, learner: Trainable, problem: OnlineProblem) -> None:
        self._learner = learner
        self._problem = problem
        self._points: list[Point] = []
        self._kept = -1
        self.best: dict[str, Array] = {}

    @property
    def kept(self) -> Point:
        return self._points[self._kept]

    @property
    def steps_played(self) -> int:
        return int(self._column("played").sum())

    def evaluate(self, steps: int, agent: Agent) -> None:
        problem = self._problem
        family = agent.family()
        played = self._played(family)
        point = dict.fromkeys(COLUMNS, np.nan) | {
            "steps": steps,
            "played": len(played),
            "reward": played.totals(played.reward, problem.gamma).mean(),
            "cost": played.totals(played.cost, problem.gamma_c).mean(),
        }
        if family:
            point |= agent.training_metrics() | _expected(family, played.take(played.step == 0))
            is_free = not (self.best and self._learner.keeps_best)
            if is_free or self._penalised(point) >= self._penalised(self.kept):
                self._kept = len(self._points)
                self.best = {name: array.copy() for name, array in agent.parameters().items()}
        self._points.append(point)
        if problem.watcher:
            problem.watcher(Curve(self._points, self._learner.steps, self._learner.multiplier))

    def progress(self) -> dict[str, Array]:
        multiplier = np.full(len(self._points), self._learner.multiplier)
        return {name: self._column(name) for name in PROGRESS} | {"multiplier": multiplier}

    def training(self) -> dict[str, Array]:
        (begun,) = np.nonzero(~np.isnan(self._column("updates")))
        names = {"network": np.full(len(begun), f"λ = {self._learner.multiplier:g}")}
        return names | {"iteration": begun + 0.0} | {n: self._column(n)[begun] for n in TRAINING}

    def state(self) -> dict[str, Array]:
        points = np.column_stack([self._column(name) for name in COLUMNS])
        return nested("best", self.best) | {"points": points, "kept": np.array(self._kept)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self._points = [dict(zip(COLUMNS, row, strict=True)) for row in state["points"].tolist()]
        self.best, self._kept = under("best", state), int(state["kept"])

    def _column(self, name: str) -> Array:
        return np.array([point[name] for point in self._points], float)

    def _penalised(self, point: Point) -> float:
        return point["reward"] - self._learner.multiplier * point["cost"]

    def _played(self, family: Family | None) -> Transitions:
        runner = self._problem.runner
        strategy = partial(at_setting, family, 0) if family else at_random(runner.task.actions)
        seed = derive(self._problem.seed, "judge")
        return concatenate(runner.play(strategy, self._learner.evaluation_episodes, seed, whole))


def _expected(family: Family, first: Transitions) -> Point:
    """The agent's own prediction for these first states."""
    now, knob = Situation(first.observation, 0, first.allowed), np.full(len(first), family.knobs[0])
    reward, cost, *_ = expected_totals(family, now, knob).mean(axis=0)
    return {"start_reward": reward, "start_cost": cost}
