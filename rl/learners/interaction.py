"""How `dqn` trains: play, choose a source, and learn from the replay."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.kinds import Array
from rl.learners.base import Problem
from rl.learners.gate import Gate
from rl.learners.online import Point, World
from rl.learners.replaying import Replaying
from rl.learners.selection import choice_points
from rl.nets.features import Features, Scaler, clock_steps, fit_scaler
from rl.ops.seeds import derive
from rl.policy.families import ValueFamily
from rl.policy.players import RandomPlayer, Strategy
from rl.policy.rollout import roll_out

if TYPE_CHECKING:
    from rl.learners.dqn import DoubleQ, Dqn


class Interaction(Replaying):
    def __init__(self, settings: "Dqn", world: World, make: "Callable[[Problem], DoubleQ]") -> None:
        super().__init__(settings, world)
        self._make, task = make, self._task
        if world.library and (task.layout.images or not task.horizon):
            raise InputError(
                "dqn transfers only between tasks with a known horizon and no images. Set "
                "env.horizon, or describe images with env.features."
            )
        self._choices = choice_points(settings.steps) if world.library else []
        self._agent: DoubleQ | None = None
        self._gate = Gate()
        self._errors: list[Array] = []  # a row per choice of source
        if world.start:
            self.recall({**world.start, "choices": np.array(0), "agent.numbers": np.zeros(3)})

    def _is_lent(self, steps: int) -> bool:
        """Whether the source plays the episode that follows so many steps."""
        return bool(self._errors) and self._gate.sources_turn(steps)

    def _explorer(self) -> tuple[Strategy, int]:
        agent, lent = self._agent, self._is_lent(self._steps)
        episodes = 1 if self._world.library else self._round_size  # the gate weighs each one
        if agent is None:
            return RandomPlayer, episodes
        exploring = 0 if lent else self._exploring if agent.updates else 1
        return self._noisy(agent.family(gate=lent), exploring), episodes

    def _met(self, played: Transitions, whole: bool) -> None:
        if whole and self._world.library:
            signal = played.reward - self._settings.multiplier * played.cost
            worth = float(played.totals(signal, self._world.gamma)[0])
            self._gate.record(self._is_lent(self._steps - len(played)), worth, len(played))
        self._choose_source()

    def _choose_source(self) -> None:
        library, errors = self._world.library, self._errors
        for count in self._choices[len(errors) :]:
            if library and count <= self._steps:
                first = self._replay.batch.take(np.s_[:count])
                errors.append(library.errors(first, self._settings.discount))
                if len({library.choice(each) for each in errors[-2:]}) > 1:
                    self._gate.forget_source()
                self._agent = self._agent or self._new_agent(self._replay.batch)
                self._lean_as_after(len(errors))
        if self._agent and errors:
            self._agent.gate = self._gate.openness

    def _learn(self, updates: int, rate: float, rng: np.random.Generator) -> None:
        agent = self._agent = self._agent or self._new_agent(self._replay.batch)
        # Targets that leaned on a middling source for ever would never get past it.
        agent.learn(self._replay, updates - agent.updates, rate, agent.gate * self._exploring, rng)

    def _new_agent(self, batch: Transitions, features: Features | None = None) -> "DoubleQ":
        features = features or Features(fit_scaler(batch), clock_steps(batch))
        world, discount = self._world, self._settings.discount
        seed = derive(world.seed, "weights")
        return self._make(Problem(batch, features, seed, discount, discount, world.device))

    def _lean_as_after(self, choices: int) -> None:
        if self._agent and choices and (library := self._world.library):
            self._agent.lean_on(library.families[library.choice(self._errors[choices - 1])])

    def family(self) -> ValueFamily | None:
        return self._agent.family(self._agent.gate) if self._agent else None

    def readings(self) -> Point:
        assert self._agent
        gate = self._agent.gate if self._world.library else np.nan
        loss = self._agent.loss if self._agent.updates else np.nan
        return {"updates": self._agent.updates, "loss": loss, "gate": gate}

    def selections(self) -> list[tuple[int, Array]]:
        return list(zip(self._choices, self._errors, strict=True))

    def knowledge(self) -> dict[str, Array]:
        if not (agent := self._agent):
            return {}
        known = nested("agent", agent.state()) | nested("scaler", agent.features.scaler.arrays())
        counts = {"clock": agent.features.steps, "choices": len(self._errors)}
        return known | {name: np.array(count) for name, count in counts.items()}

    def recall(self, knowledge: Mapping[str, Array]) -> None:
        scaler = Scaler(self._task.layout, **under("scaler", knowledge))
        # Any episode will do, since the scales that it suggests are replaced.
        sample = roll_out(self._world.judge, RandomPlayer, 1, 0)
        self._agent = self._new_agent(sample, Features(scaler, int(knowledge["clock"])))
        self._lean_as_after(int(knowledge["choices"]))
        self._agent.restore(under("agent", knowledge))

    def experience(self) -> dict[str, Array]:
        state = super().experience() | nested("gate", self._gate.state())
        return state | {"errors": np.array(self._errors)}

    def relive(self, experience: Mapping[str, Array]) -> None:
        super().relive(experience)
        self._gate.restore(under("gate", experience))
        self._errors = list(experience["errors"])
