"""The loop of a replay learner: play an episode, choose a source, learn, and now and then judge.

All that happens follows from the seed and the episode's number, so a checkpoint between two
episodes resumes exactly.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.errors import InputError
from rl.kinds import Array
from rl.learners.base import Fit, Problem
from rl.learners.fitted import CURVES
from rl.learners.gate import Gate
from rl.learners.online import Learned, World
from rl.learners.replay import Replay
from rl.learners.selection import choice_points
from rl.nets.features import Features, Scaler, clock_steps, fit_scaler
from rl.ops.seeds import derive, stream
from rl.policy.families import Family
from rl.policy.players import Player, RandomPlayer, Strategy, at_setting, random_actions
from rl.policy.rollout import roll_out
from rl.policy.solo import player_for
from rl.progress import Progress

if TYPE_CHECKING:
    from rl.learners.dqn import DoubleQ, Dqn

MARKS, EPISODES_PER_MARK = 20, 10
PROGRESS = ("steps", "reward", "cost", "gate")


class EpsilonGreedy:
    def __init__(
        self, family: Family, epsilon: float, episodes: int, rng: np.random.Generator
    ) -> None:
        self._greedy, self._epsilon = player_for(family, rng, np.zeros(episodes, int)), epsilon

    def choose(self, rows: Array, allowed: Array) -> Array:
        """For one episode."""
        action, rng = self._greedy.choose(rows, allowed), self._greedy.rng
        return random_actions(allowed, rng) if rng.random() < self._epsilon else action

    def keep(self, running: Array) -> None:
        pass


class Interaction:
    def __init__(self, settings: "Dqn", world: World, make: "Callable[[Problem], DoubleQ]") -> None:
        self._settings, self._world, self._make = settings, world, make
        task = world.simulator.task
        if world.library and (task.layout.images or not task.horizon):
            raise InputError(
                "dqn transfers only between tasks with a known horizon and no images. Set "
                "env.horizon, or describe images with env.features."
            )
        self._warmup = min(settings.warmup, settings.steps // 2)
        self._marks = np.unique(np.linspace(0, settings.steps, MARKS + 1).round().astype(int))
        self._choices = choice_points(settings.steps) if world.library else []
        self._replay = Replay(task, settings.capacity)
        self._agent: DoubleQ | None = None
        self._gate, self._episodes, self._steps = Gate(), 0, 0
        self._rows: list[list[float]] = []  # a row per mark: PROGRESS, then the training curves
        self._errors: list[Array] = []  # a row per choice of source
        self._best: dict[str, Array] = {}

    def run(self) -> Learned:
        settings, world = self._settings, self._world
        if saved := world.checkpoints.load("interaction"):
            self._restore(saved)
        progress = Progress("steps", settings.steps)
        progress.skip(self._steps)
        while self._steps < settings.steps:
            seed = derive(world.seed, "episode", self._episodes)
            lent = bool(self._errors) and self._gate.sources_turn(self._steps)
            whole = roll_out(world.simulator, self._explorer(lent), 1, seed)
            episode = whole.take(np.s_[: settings.steps - self._steps])
            if len(episode) == len(whole):
                self._gate.record(lent, whole.totals(whole.reward, world.gamma)[0], len(whole))
            self._episodes, self._steps = self._episodes + 1, self._steps + len(episode)
            self._judge(before=self._steps)
            self._replay.add(episode)
            self._choose_source()
            self._learn(stream(seed, "learning"))
            if world.checkpoints.due():
                world.checkpoints.save("interaction", self._state())
            progress.advance(len(episode))
        self._judge(before=np.inf)
        return self._result()

    @property
    def _exploring(self) -> float:
        """Falls from 1 to 0."""
        settings = self._settings
        return max(0, 1 - self._steps / max(1, settings.exploration_share * settings.steps))

    def _explorer(self, by_source: bool) -> Strategy:
        settings, agent = self._settings, self._agent
        if agent is None:
            return RandomPlayer
        if by_source:
            return partial(EpsilonGreedy, agent.family(gate=1), settings.final_epsilon)
        epsilon = settings.final_epsilon + (1 - settings.final_epsilon) * self._exploring
        return partial(EpsilonGreedy, agent.family(gate=0), epsilon if agent.updates else 1)

    def _choose_source(self) -> None:
        library, errors = self._world.library, self._errors
        for count in self._choices[len(errors) :]:
            if library and count <= self._steps:
                first = self._replay.batch.take(np.s_[:count])
                errors.append(library.errors(first, self._settings.discount))
                if len({library.choice(each) for each in errors[-2:]}) > 1:
                    self._gate.forget_source()
                self._agent = self._agent or self._new_agent()
                self._lean_as_after(len(errors))
        if self._agent:
            self._agent.gate = self._gate.openness

    def _learn(self, rng: np.random.Generator) -> None:
        settings = self._settings
        if self._steps < self._warmup:
            return
        agent = self._agent or self._new_agent()
        due = int((self._steps - self._warmup) * settings.updates_per_step) - agent.updates
        rate = settings.learning_rate * min(1, 2 * (1 - self._steps / settings.steps))
        # Targets that leaned on a middling source for ever would never get past it.
        agent.learn(self._replay, due, rate, agent.gate * self._exploring, rng)
        self._agent = agent

    def _new_agent(self, features: Features | None = None) -> "DoubleQ":
        batch = self._replay.batch
        features = features or Features(fit_scaler(batch), clock_steps(batch))
        world, discount = self._world, self._settings.discount
        seed = derive(world.seed, "weights")
        return self._make(Problem(batch, features, seed, discount, discount, world.device))

    def _judge(self, before: float) -> None:
        """A mark shows the policy as it was before the episode that passed it."""
        world, agent = self._world, self._agent
        for mark in self._marks[len(self._rows) :].tolist():
            if mark >= before:
                return
            family = agent.family(agent.gate) if agent else None
            greedy: Callable[..., Player] = (
                partial(at_setting, family, 0) if family else RandomPlayer
            )
            played = self._played(greedy, derive(world.seed, "judge", mark))
            reward = played.totals(played.reward, world.gamma).mean()
            cost = played.totals(played.cost, world.gamma_c).mean()
            training = [np.nan] * len(CURVES)
            if agent and family:
                first = played.take(played.step == 0)
                q = family.values(first.observation, first.step)
                start = family.choice(q, first.allowed, 0 * first.step).expected(q).mean(axis=0)
                training = [len(self._rows), agent.updates, agent.loss, *start]
                if not self._best or reward >= self._best["reward"]:
                    numbers = {"reward": np.array(reward), "choices": np.array(len(self._errors))}
                    self._best = numbers | {k: v.copy() for k, v in agent.state().items()}
            gate = agent.gate if agent and world.library else np.nan
            self._rows.append([mark, reward, cost, gate, *training])

    def _played(self, strategy: Strategy, seed: int) -> Transitions:
        judge = self._world.judge
        sizes = np.diff([*range(0, EPISODES_PER_MARK, judge.capacity), EPISODES_PER_MARK]).tolist()
        return concatenate(
            [roll_out(judge, strategy, n, derive(seed, i)) for i, n in enumerate(sizes)]
        )

    def _result(self) -> Learned:
        assert self._agent
        self._lean_as_after(int(self._best["choices"]))
        self._agent.restore(self._best)
        columns = np.array(self._rows).T
        training = columns[len(PROGRESS) :, ~np.isnan(columns[len(PROGRESS)])]
        curves = {"network": np.full(training.shape[1], "dqn")} | dict(
            zip(CURVES, training, strict=True)
        )
        fit = Fit(
            self._agent.family(self._agent.gate),
            curves,
            {"updates_kept": float(self._agent.updates)},
        )
        progress = dict(zip(PROGRESS, columns, strict=False))
        selections = list(zip(self._choices, self._errors, strict=True))
        return Learned(fit, self._replay.batch, progress, selections)

    def _lean_as_after(self, choices: int) -> None:
        if self._agent and choices and (library := self._world.library):
            self._agent.lean_on(library.families[library.choice(self._errors[choices - 1])])

    def _state(self) -> dict[str, Array]:
        state = nested("replay", self._replay.batch.columns()) | nested("best", self._best)
        state |= nested("gate", self._gate.state())
        if agent := self._agent:
            state |= nested("agent", agent.state())
            state |= nested("scaler", agent.features.scaler.arrays())
        counts = [self._episodes, self._steps, agent.features.steps if agent else 0]
        tables = {"counts": counts, "rows": self._rows, "errors": self._errors}
        return state | {name: np.array(values) for name, values in tables.items()}

    def _restore(self, state: Mapping[str, Array]) -> None:
        task = self._world.simulator.task
        self._replay.add(Transitions(task, **under("replay", state)))
        self._episodes, self._steps, clock = state["counts"].tolist()
        self._rows, self._errors = state["rows"].tolist(), list(state["errors"])
        self._best = under("best", state)
        self._gate.restore(under("gate", state))
        if clock:
            scaler = Scaler(task.layout, **under("scaler", state))
            self._agent = self._new_agent(Features(scaler, clock))
            self._lean_as_after(len(self._errors))
            self._agent.restore(under("agent", state))
