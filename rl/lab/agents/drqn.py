"""Recurrent Q-learning (Hausknecht and Stone, 2015), from a prioritised replay of whole episodes.

Every episode is run from its start, so the memory needs no burn-in. As in R2D2, the targets are
double Q over several steps, the head is duelling, and a priority leans to the largest error.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Le

from rl.data.files import nested, under
from rl.data.transitions import Transitions
from rl.errors import check_loss
from rl.families.controllers import ControllerFamily
from rl.lab.agents.dqn import Dqn, ReplayAgent, UpdateRate
from rl.lab.agents.priorities import Priorities
from rl.lab.agents.scales import Scales
from rl.learners.declarations import Takes
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.online.replay import n_step_returns
from rl.models.controllers import NetworkController, greedy
from rl.models.network import Network, initial_weights
from rl.models.schedule import falling
from rl.models.training import OptimizerSettings, trainer_for
from rl.ops.seeds import stream
from rl.rollouts.players import RandomPlayer, Strategy
from rl.types import Array, Positive, Probability, Width


@dataclass(frozen=True)
class Drqn(Dqn):
    """The defaults were set by hand on the cue task and Pig Chase."""

    takes = Dqn.takes & ~Takes.TRANSFER
    architecture = (*Dqn.architecture, "memory")

    memory: Width = 32  # LSTM cells
    batch_size: Annotated[int, Ge(1), Le(65_536)] = 256  # steps, as about that many whole episodes
    updates_per_step: UpdateRate = 0.05
    max_grad_norm: Positive = 1.0
    priority: Probability = 0.6  # the power of an episode's error; 0 draws them alike
    importance: Probability = 0.4  # the power of the weights that undo that, which rises to 1

    def agent(self, problem: OnlineProblem) -> Agent:
        return DrqnAgent(self, problem)

    def seconds_needed(self, actions: int) -> float:
        return super().seconds_needed(actions) + 0.01 * self.steps * self.updates_per_step


class DrqnAgent(ReplayAgent):
    _settings: Drqn

    def __init__(self, settings: Drqn, problem: OnlineProblem) -> None:
        super().__init__(settings, problem)
        actions, self._priorities = len(self._task.actions), Priorities(settings.priority)
        # Outputs are each action's advantage, and then the state's value.
        self._duel = np.vstack([np.eye(actions) - 1 / actions, np.ones(actions)]).astype(np.float32)
        self._scales: Scales | None = None
        if problem.start:
            self.load_parameters({**problem.start, "numbers": np.array([0, np.nan])})

    def _explorer(self) -> tuple[Strategy, int]:
        family = self.family()
        return self._epsilon_greedy(
            family, self._exploration
        ) if family else RandomPlayer, self._round_size

    def _after_round(self, played: Transitions, whole: bool) -> None:
        self._priorities.extend(played.episodes, self._replay.count)

    def _learn(self, updates: int, rate: float, rng: np.random.Generator) -> None:
        from rl.models.torch_defaults import torch_defaults

        with torch_defaults():
            self._update_until(updates, rate, rng)

    def _update_until(self, updates: int, rate: float, rng: np.random.Generator) -> None:
        settings, replay = self._settings, self._replay.batch
        scales = self._scales or self._build(Scales.of(replay, settings))
        importance = falling(settings.importance, 1, self._steps, settings.steps)
        losses = []
        while self._updates < updates:
            if self._updates % settings.target_every == 0:
                self._target = {k: w.detach().clone() for k, w in self._trainer.weights.items()}
            count = self._replay.episodes_in(settings.batch_size)
            drawn, weights = self._priorities.draw(count, importance, rng)
            batch = self._replay.episodes(drawn)
            errors = self._errors(batch, scales)
            weight = self._trainer.tensor(weights[batch.episode].astype(np.float32))
            loss = (weight * errors**2).sum() / settings.batch_size
            self._trainer.step(loss, rate, settings.max_grad_norm)
            sizes = errors.detach().abs().cpu().numpy()
            self._priorities.update(drawn, np.flatnonzero(batch.step == 0), sizes)
            losses.append(check_loss(loss.item()))
            self._updates += 1
        self._loss = float(np.mean(losses)) if losses else self._loss

    def _errors(self, batch: Transitions, scales: Scales) -> Any:
        """A tensor with each step's TD error."""
        import torch

        from rl.models.sequences import sequences, unrolled

        settings, tensor, each = self._settings, self._trainer.tensor, np.arange(len(batch))
        rows, duel = sequences(scales.features, batch, tensor), tensor(self._duel)
        q = unrolled(self._shape, self._trainer.weights, rows) @ duel
        with torch.no_grad():
            lagged = (unrolled(self._shape, self._target, rows) @ duel).cpu().numpy()
        signals, discount, last = n_step_returns(
            batch, each, settings.return_steps, settings.discount
        )
        after = rows.following[last]
        # The learning network picks the action, and the target network values it.
        best = greedy(q.detach().cpu().numpy()[after], batch.next_allowed[last])
        targets = (
            signals @ (1, -settings.multiplier) / scales.scale + discount * lagged[after, best]
        )
        taken = q[: len(batch)].gather(1, tensor(batch.action[:, None]))[:, 0]
        return taken - tensor(targets.astype(np.float32))

    def _build(self, scales: Scales) -> Scales:
        settings, features, self._scales = self._settings, scales.features, scales
        layers = settings.hidden, len(self._duel), settings.activation, settings.memory
        self._shape = features.shape_for(*layers)
        weights = initial_weights(self._shape, stream(self._problem.seed, "weights"), 0.1)
        self._trainer = trainer_for(weights, OptimizerSettings("adam", device=self._problem.device))
        self._target = {name: self._trainer.tensor(array) for name, array in weights.items()}
        return scales

    def family(self) -> ControllerFamily | None:
        if not (scales := self._scales):
            return None
        q = Network(self._shape, self._trainer.arrays()).combined(self._duel * scales.scale)
        controller = NetworkController(scales.features, q)
        return ControllerFamily(self._task, np.array([self._settings.multipliers]), (controller,))

    def parameters(self) -> dict[str, Array]:
        if not self._scales:
            return {}
        target = {name: weight.cpu().numpy() for name, weight in self._target.items()}
        known = nested("model", self._trainer.state()) | nested("target", target)
        numbers = np.array([self._updates, self._loss])
        return known | nested("units", self._scales.arrays()) | {"numbers": numbers}

    def load_parameters(self, parameters: Mapping[str, Array]) -> None:
        self._build(Scales.stored(self._task, under("units", parameters)))
        self._trainer.restore(under("model", parameters))
        self._target = {
            k: self._trainer.tensor(w.copy()) for k, w in under("target", parameters).items()
        }
        self._updates, self._loss = int(parameters["numbers"][0]), float(parameters["numbers"][1])

    def training_state(self) -> dict[str, Array]:
        return super().training_state() | {"errors": self._priorities.errors}

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        super().load_training_state(saved)
        self._priorities.errors = saved["errors"].copy()
