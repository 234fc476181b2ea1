"""The loop around every online learner: train, judge on other episodes, and keep the best."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.kinds import Array
from rl.learners.base import Fit
from rl.learners.online import Learned, OnlineLearner, Point, Trainee, World
from rl.ops.seeds import derive
from rl.policy.players import at_random, at_setting
from rl.policy.rollout import roll_out
from rl.policy.team import Family, Team
from rl.progress import Progress

STEPS_BETWEEN_STOPS = 2048  # a checkpoint can be taken only at a stop
PROGRESS = ("steps", "reward", "cost", "gate", "updates")
TRAINING = ("updates", "loss", "start_reward", "start_cost")
COLUMNS = tuple(dict.fromkeys(PROGRESS + TRAINING))


def train(learner: OnlineLearner, world: World) -> Learned:
    marks = np.unique(np.linspace(0, learner.steps, learner.evaluations + 1).round().astype(int))
    stops = np.union1d(marks, np.arange(0, learner.steps, STEPS_BETWEEN_STOPS)).tolist()
    curve, progress, done = Curve(learner, world), Progress("steps", learner.steps), -1
    with closing(learner.trainee(world)) as trainee:
        if saved := world.checkpoints.load("training"):
            trainee.relive(under("experience", saved))
            if knowledge := under("knowledge", saved):
                trainee.recall(knowledge)
            curve.restore(under("curve", saved))
            progress.skip(done := int(saved["done"]))
        for stop in (stop for stop in stops if stop > done):
            trainee.advance(stop)
            if stop in marks:
                curve.judge(stop, trainee)
            if world.checkpoints.due():
                state = nested("curve", curve.state()) | nested("knowledge", trainee.knowledge())
                state |= nested("experience", trainee.experience())
                world.checkpoints.save("training", state | {"done": np.array(stop)})
            progress.advance(stop - max(done, 0))
            done = stop
        trainee.recall(curve.best)
        family = trainee.family()
        assert family
        fit = Fit(family, curve.training(), {"steps_kept": float(curve.kept["steps"])})
        return Learned(fit, trainee.batch(), curve.progress(), trainee.selections(), curve.best)


class Curve:
    """Every point plays the same episodes, so that luck does little to rank them."""

    def __init__(self, learner: OnlineLearner, world: World) -> None:
        self._learner, self._world = learner, world
        self._points: list[Point] = []
        self._kept = -1
        self.best: dict[str, Array] = {}

    @property
    def kept(self) -> Point:
        return self._points[self._kept]

    def judge(self, steps: int, trainee: Trainee) -> None:
        world, family = self._world, trainee.family()
        played = self._played(family)
        point = dict.fromkeys(COLUMNS, np.nan) | {
            "steps": steps,
            "reward": played.totals(played.reward, world.gamma).mean(),
            "cost": played.totals(played.cost, world.gamma_c).mean(),
        }
        if family:
            point |= trainee.readings() | _expected(family, played.take(played.step == 0))
            if not self.best or self._worth(point) >= self._worth(self.kept):
                self._kept = len(self._points)
                self.best = {name: array.copy() for name, array in trainee.knowledge().items()}
        self._points.append(point)
        if world.watcher:
            world.watcher(self._points)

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

    def _worth(self, point: Point) -> float:
        return point["reward"] - self._learner.multiplier * point["cost"]

    def _played(self, family: Family | None) -> Transitions:
        judge, episodes = self._world.judge, self._learner.evaluation_episodes
        strategy = partial(at_setting, family, 0) if family else at_random(judge.task.actions)
        sizes = np.diff([*range(0, episodes, judge.capacity), episodes]).tolist()
        seeds = (derive(self._world.seed, "judge", i) for i in range(len(sizes)))
        return concatenate(list(map(partial(roll_out, judge, strategy), sizes, seeds)))


def _expected(family: Family, first: Transitions) -> Point:
    if isinstance(family, Team):
        value = family.controllers[0].value(first.observation, first.step, first.allowed)
        return {"start_reward": value.mean()}
    q = family.values(first.observation, first.step)
    reward, cost = family.choice(q, first.allowed, 0 * first.step).expected(q).mean(axis=0)
    return {"start_reward": reward, "start_cost": cost}
