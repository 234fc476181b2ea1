"""How `dqn` trains: play an episode, choose a source, and learn from the replay.

All that happens follows from the seed and the episode's number, so a checkpoint between two
episodes resumes exactly.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.kinds import Array
from rl.learners.base import Problem
from rl.learners.gate import Gate
from rl.learners.online import Point, Trainee, World
from rl.learners.replay import Replay
from rl.learners.selection import choice_points
from rl.nets.features import Features, Scaler, clock_steps, fit_scaler
from rl.nets.schedule import falling
from rl.ops.seeds import derive, stream
from rl.policy.families import ValueFamily
from rl.policy.players import Player, RandomPlayer, Strategy, with_noise
from rl.policy.rollout import roll_out
from rl.policy.solo import player_for

if TYPE_CHECKING:
    from rl.learners.dqn import DoubleQ, Dqn


class _Episode(NamedTuple):
    steps: Transitions
    lent: bool  # the source played it


class Interaction(Trainee):
    def __init__(self, settings: "Dqn", world: World, make: "Callable[[Problem], DoubleQ]") -> None:
        self._settings, self._world, self._make = settings, world, make
        self._task = task = world.simulator.task
        if world.library and (task.layout.images or not task.horizon):
            raise InputError(
                "dqn transfers only between tasks with a known horizon and no images. Set "
                "env.horizon, or describe images with env.features."
            )
        self._warmup = min(settings.warmup, settings.steps // 2)
        self._choices = choice_points(settings.steps) if world.library else []
        self._replay = Replay(task, settings.capacity)
        self._agent: DoubleQ | None = None
        self._gate, self._episodes, self._steps = Gate(), 0, 0
        self._errors: list[Array] = []  # a row per choice of source
        self._ahead: _Episode | None = None
        if world.start:
            self.recall({**world.start, "choices": np.array(0), "agent.numbers": np.zeros(3)})

    def advance(self, until: int) -> None:
        """An episode that would pass `until` waits, so that no point of the curve has seen more."""
        while self._steps < until:
            whole, lent = self._ahead = self._ahead or self._play()
            episode = whole.take(np.s_[: self._settings.steps - self._steps])
            if self._steps + len(episode) > until:
                return
            if len(episode) == len(whole):
                self._gate.record(lent, self._worth(whole), len(whole))
            self._replay.add(episode)
            self._steps, self._ahead = self._steps + len(episode), None
            self._choose_source()
            self._learn(stream(self._world.seed, "learning", self._episodes))
            self._episodes += 1

    def _play(self) -> _Episode:
        seed = derive(self._world.seed, "episode", self._episodes)
        lent = bool(self._errors) and self._gate.sources_turn(self._steps)
        return _Episode(roll_out(self._world.simulator, self._explorer(lent), 1, seed), lent)

    def _worth(self, episode: Transitions) -> float:
        signal = episode.reward - self._settings.multiplier * episode.cost
        return float(episode.totals(signal, self._world.gamma)[0])

    @property
    def _exploring(self) -> float:
        """Falls from 1 to 0."""
        settings = self._settings
        return falling(1, 0, self._steps, settings.exploration_share * settings.steps)

    def _explorer(self, by_source: bool) -> Strategy:
        epsilon, agent = self._settings.final_epsilon, self._agent
        if agent is None:
            return RandomPlayer
        if not (by_source or self._world.start):
            epsilon += (1 - epsilon) * (self._exploring if agent.updates else 1)
        greedy = partial(_greedy, agent.family(gate=by_source))
        return with_noise(greedy, self._task.actions, epsilon)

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

    def _learn(self, rng: np.random.Generator) -> None:
        settings = self._settings
        if self._steps < self._warmup:
            return
        agent = self._agent = self._agent or self._new_agent(self._replay.batch)
        due = int((self._steps - self._warmup) * settings.updates_per_step) - agent.updates
        rate = settings.learning_rate * min(1, 2 * (1 - self._steps / settings.steps))
        # Targets that leaned on a middling source for ever would never get past it.
        agent.learn(self._replay, due, rate, agent.gate * self._exploring, rng)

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

    def batch(self) -> Transitions:
        return self._replay.batch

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
        state = nested("replay", self._replay.state()) | nested("gate", self._gate.state())
        counts = np.array([self._episodes, self._steps])
        return state | {"counts": counts, "errors": np.array(self._errors)}

    def relive(self, experience: Mapping[str, Array]) -> None:
        self._replay.restore(under("replay", experience))
        self._gate.restore(under("gate", experience))
        self._episodes, self._steps = experience["counts"].tolist()
        self._errors = list(experience["errors"])


def _greedy(family: ValueFamily, episodes: int, rng: np.random.Generator) -> Player:
    return player_for(family, rng, np.zeros(episodes, int))
