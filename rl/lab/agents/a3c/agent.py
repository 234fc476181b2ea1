"""The main process of `a3c`. It runs the workers, and pauses them to evaluate and checkpoint."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.families.controllers import ControllerFamily
from rl.lab.agents.a3c.model import SharedModel
from rl.lab.agents.a3c.pool import WorkerPool
from rl.lab.agents.a3c.settings import A3cSettings
from rl.lab.agents.a3c.worker import Worker
from rl.lab.agents.scales import Scales
from rl.learners.goal import Point
from rl.learners.online.agent import Agent, OnlineProblem
from rl.ops.seeds import derive, stream
from rl.rollouts.players import at_random
from rl.rollouts.runner import Runner
from rl.types import Array


class A3cAgent(Agent):
    def __init__(self, settings: A3cSettings, problem: OnlineProblem) -> None:
        self._settings = settings
        self._problem = problem
        self._task = problem.eval_simulator.task
        self._model: SharedModel | None = None
        self._pool: WorkerPool | None = None
        self._loss = np.nan
        self._saved: dict[str, Array] = {}
        if problem.start:
            self.load_parameters(problem.start)

    def train_until(self, until: int) -> None:
        if not until:
            return
        if not self._model:
            settings = self._settings
            sample = self._at_random(min(until, settings.tuning.scaling_steps, settings.steps // 2))
            model = self._begin(Scales.of(sample, settings))
            model.counts[0, 0] = len(sample)
        losses = [loss for loss in self._call_workers("advance", until) if not np.isnan(loss)]
        self._loss = float(np.mean(losses)) if losses else self._loss

    def _at_random(self, steps: int) -> Transitions:
        problem = self._problem
        episodes: list[Transitions] = []
        player = at_random(self._task.actions)
        while sum(map(len, episodes)) < steps:
            seed = derive(problem.seed, "scaling", len(episodes))
            episodes.append(Runner.on(problem.eval_simulator).play_batch(player, 1, seed))
        return concatenate(episodes).take(np.s_[:steps])

    def _begin(self, scales: Scales) -> SharedModel:
        self._model = SharedModel(
            self._settings, self._task, scales, stream(self._problem.seed, "weights")
        )
        return self._model

    def _call_workers(self, method: str, *arguments: Any) -> list[Any]:
        settings = self._settings
        problem = self._problem
        assert self._model
        if not self._pool:
            make = partial(Worker, settings, problem.env, self._model, problem.seed)
            self._pool = WorkerPool(make, settings.workers)
            if "counts" in self._saved:
                self._model.counts[:] = self._saved["counts"]
                states = [(under(f"worker{i}", self._saved),) for i in range(settings.workers)]
                self._pool.call("restore", states)
        return self._pool.call(method, [arguments] * settings.workers)

    def family(self) -> ControllerFamily | None:
        if not self._model:
            return None
        multipliers = np.array([self._settings.multipliers])
        return ControllerFamily(self._task, multipliers, (self._model.controller(),))

    def training_metrics(self) -> Point:
        assert self._model
        return {"updates": float(self._model.counts[1].sum()), "loss": self._loss}

    def batch(self) -> Transitions:
        return concatenate([each for each in self._call_workers("batch") if each])

    def parameters(self) -> dict[str, Array]:
        model = self._model
        return model.arrays | nested("units", model.scales.arrays()) if model else {}

    def load_parameters(self, parameters: Mapping[str, Array]) -> None:
        model = self._model or self._begin(Scales.stored(self._task, under("units", parameters)))
        for name, array in model.arrays.items():
            array[:] = parameters[name]

    def training_state(self) -> dict[str, Array]:
        state = {"loss": np.array(self._loss)}
        if self._model:
            for i, each in enumerate(self._call_workers("state")):
                state |= nested(f"worker{i}", each)
            state["counts"] = self._model.counts
        return state

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        self._loss = float(saved["loss"])
        self._saved = dict(saved)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
