"""Starts the workers, and stops them at each point of the curve and each checkpoint."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.kinds import Array
from rl.learners.a3c.crew import Crew
from rl.learners.a3c.model import Model
from rl.learners.a3c.settings import A3c
from rl.learners.a3c.worker import Worker
from rl.learners.online import Point, Trainee, World
from rl.learners.units import Units
from rl.ops.seeds import derive, stream
from rl.policy.players import at_random
from rl.policy.rollout import roll_out
from rl.policy.team import Team

SCALING_STEPS = 1000  # played at random, to find the task's units


class Leader(Trainee):
    def __init__(self, settings: A3c, world: World) -> None:
        self._settings, self._world, self._task = settings, world, world.judge.task
        self._model: Model | None = None
        self._crew: Crew | None = None
        self._loss, self._relived = np.nan, dict[str, Array]()
        if world.start:
            self.recall(world.start)

    def advance(self, until: int) -> None:
        if not until:
            return
        if not self._model:
            sample = self._at_random(min(until, SCALING_STEPS, self._settings.steps // 2))
            self._begin(Units.of(sample, self._settings)).counts[0, 0] = len(sample)
        losses = [loss for loss in self._ask("advance", until) if not np.isnan(loss)]
        self._loss = float(np.mean(losses)) if losses else self._loss

    def _at_random(self, steps: int) -> Transitions:
        episodes, world, player = list[Transitions](), self._world, at_random(self._task.actions)
        while sum(map(len, episodes)) < steps:
            seed = derive(world.seed, "scaling", len(episodes))
            episodes.append(roll_out(world.judge, player, 1, seed))
        return concatenate(episodes).take(np.s_[:steps])

    def _begin(self, units: Units) -> Model:
        self._model = Model(self._settings, self._task, units, stream(self._world.seed, "weights"))
        return self._model

    def _ask(self, method: str, *arguments: Any) -> list[Any]:
        settings, world = self._settings, self._world
        assert self._model
        if not self._crew:
            make = partial(Worker, settings, world.env, self._model, world.seed)
            self._crew = Crew(make, settings.workers)
            if "counts" in self._relived:
                self._model.counts[:] = self._relived["counts"]
                states = [(under(f"worker{i}", self._relived),) for i in range(settings.workers)]
                self._crew.ask("restore", states)
        return self._crew.ask(method, [arguments] * settings.workers)

    def family(self) -> Team | None:
        multipliers = np.array(self._settings.multipliers)
        return Team(self._task, multipliers, (self._model.controller(),)) if self._model else None

    def readings(self) -> Point:
        assert self._model
        return {"updates": float(self._model.counts[1].sum()), "loss": self._loss}

    def batch(self) -> Transitions:
        return concatenate([each for each in self._ask("batch") if each])

    def knowledge(self) -> dict[str, Array]:
        model = self._model
        return model.arrays | nested("units", model.units.arrays()) if model else {}

    def recall(self, knowledge: Mapping[str, Array]) -> None:
        model = self._model or self._begin(Units.stored(self._task, under("units", knowledge)))
        for name, array in model.arrays.items():
            array[:] = knowledge[name]

    def experience(self) -> dict[str, Array]:
        state = {"loss": np.array(self._loss)}
        if self._model:
            for i, each in enumerate(self._ask("state")):
                state |= nested(f"worker{i}", each)
            state["counts"] = self._model.counts
        return state

    def relive(self, experience: Mapping[str, Array]) -> None:
        self._loss, self._relived = float(experience["loss"]), dict(experience)

    def close(self) -> None:
        if self._crew:
            self._crew.close()
