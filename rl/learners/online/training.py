"""The loop around every online learner: train, evaluate on other episodes, and keep the best."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.families.base import Family, Situation
from rl.families.predictions import expected_totals
from rl.learners.base import Fit
from rl.learners.online.agent import Agent, OnlineFit, OnlineProblem, Point
from rl.learners.online.base import OnlineLearner
from rl.ops.seeds import derive
from rl.progress import Progress
from rl.rollouts.players import at_random, at_setting
from rl.rollouts.runner import Runner
from rl.types import Array

STEPS_BETWEEN_STOPS = 2048  # a checkpoint can be taken only at a stop
PROGRESS = ("steps", "reward", "cost", "gate", "updates")
TRAINING = ("updates", "loss", "start_reward", "start_cost")
COLUMNS = tuple(dict.fromkeys((*PROGRESS, *TRAINING, "played")))


def train(learner: OnlineLearner, problem: OnlineProblem) -> OnlineFit:
    marks = np.unique(np.linspace(0, learner.steps, learner.evaluations + 1).round().astype(int))
    stops = np.union1d(marks, np.arange(0, learner.steps, STEPS_BETWEEN_STOPS)).tolist()
    curve, progress, done = LearningCurve(learner, problem), Progress("steps", learner.steps), -1
    with closing(learner.agent(problem)) as agent:
        if saved := problem.checkpoints.load("training"):
            agent.load_training_state(under("agent", saved))
            if parameters := under("parameters", saved):
                agent.load_parameters(parameters)
            curve.restore(under("curve", saved))
            progress.skip(done := int(saved["done"]))
        for stop in (stop for stop in stops if stop > done):
            agent.train_until(stop)
            if stop in marks:
                curve.evaluate(stop, agent)
            if problem.checkpoints.due():
                state = nested("curve", curve.state()) | nested("parameters", agent.parameters())
                state |= nested("agent", agent.training_state())
                problem.checkpoints.save("training", state | {"done": np.array(stop)})
            progress.advance(stop - max(done, 0))
            done = stop
        agent.load_parameters(curve.best)
        family = agent.family()
        assert family
        fit = Fit(family, curve.training(), {"steps_kept": float(curve.kept["steps"])})
        played = agent.played()
        steps = (played[1] if played else learner.steps) + curve.steps_played
        found = fit, agent.batch(), curve.progress(), agent.selections(), curve.best
        return OnlineFit(*found, steps, played)


class LearningCurve:
    """Every point plays the same episodes, so that luck does little to rank them."""

    def __init__(self, learner: OnlineLearner, problem: OnlineProblem) -> None:
        self._learner, self._problem = learner, problem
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
        problem, family = self._problem, agent.family()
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
            problem.watcher(self._points)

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
        simulator, episodes = self._problem.eval_simulator, self._learner.evaluation_episodes
        strategy = partial(at_setting, family, 0) if family else at_random(simulator.task.actions)
        sizes = np.diff([*range(0, episodes, simulator.capacity), episodes]).tolist()
        seeds = (derive(self._problem.seed, "judge", i) for i in range(len(sizes)))
        play = partial(Runner.on(simulator).play_batch, strategy)
        return concatenate(list(map(play, sizes, seeds)))


def _expected(family: Family, first: Transitions) -> Point:
    """The agent's own prediction for these first states."""
    now, knob = Situation(first.observation, 0, first.allowed), np.full(len(first), family.knobs[0])
    reward, cost, *_ = expected_totals(family, now, knob).mean(axis=0)
    return {"start_reward": reward, "start_cost": cost}
