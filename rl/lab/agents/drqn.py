"""Recurrent Q-learning (Hausknecht and Stone, 2015), from a prioritised replay of whole episodes.

Every episode is run from its start, so the memory needs no burn-in. As in R2D2, the targets are
double Q over several steps, the head is duelling, and a priority leans to the largest error.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from annotated_types import Ge, Le

from rl.data.files import nested, under
from rl.data.transitions import Transitions
from rl.errors import check_loss
from rl.families.controllers import ControllerFamily
from rl.lab.agents.dqn import Dqn, DqnTuning, ReplayAgent, UpdateRate
from rl.lab.agents.priorities import Priorities
from rl.lab.agents.scales import Scales
from rl.learners.declarations import Takes
from rl.learners.online.agent import Agent, OnlineProblem
from rl.learners.online.replay import n_step_returns
from rl.models.controllers import NetworkController, masked_argmax
from rl.models.network import Network, initial_weights
from rl.models.schedule import linear_schedule
from rl.models.training import OptimizerSettings, trainer_for
from rl.ops.seeds import stream
from rl.rollouts.players import RandomPlayer, Strategy
from rl.types import Array, Positive, Probability, Width


@dataclass(frozen=True)
class DrqnTuning(DqnTuning):
    """The further numbers of `drqn`. It does not reuse targets."""

    last_layer_gain: float = 0.1  # so that a new network's values are near 0; set by hand
    max_error_weight: float = 0.9  # of an episode's largest error against its mean, as in R2D2
    min_priority: float = 1e-3  # so that every episode can be drawn; set by hand


@dataclass(frozen=True)
class Drqn(Dqn):
    """The defaults were set by hand on the cue task and Pig Chase."""

    tuning: ClassVar[DrqnTuning] = DrqnTuning()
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
        tuning = settings.tuning
        self._priorities = Priorities(
            settings.priority, tuning.max_error_weight, tuning.min_priority
        )
        actions = len(self._task.actions)
        # Outputs are each action's advantage, and then the state's value.
        self._duel = np.vstack([np.eye(actions) - 1 / actions, np.ones(actions)]).astype(np.float32)
        self._scales: Scales | None = None
        if problem.start:
            self.load_parameters({**problem.start, "numbers": np.array([0, np.nan])})

    def _explorer(self) -> tuple[Strategy, int]:
        family = self.family()
        strategy = self._epsilon_greedy(family, self._exploration) if family else RandomPlayer
        return strategy, self._round_size

    def _after_round(self, played: Transitions, whole: bool) -> None:
        self._priorities.extend(played.episodes, self._replay.count)

    def _learn(self, updates: int, rate: float, rng: np.random.Generator) -> None:
        from rl.models.torch_defaults import torch_defaults

        with torch_defaults():
            self._update_until(updates, rate, rng)

    def _update_until(self, updates: int, rate: float, rng: np.random.Generator) -> None:
        settings = self._settings
        scales = self._scales or self._build(Scales.of(self._replay.batch, settings))
        importance = linear_schedule(settings.importance, 1, self._steps, settings.steps)
        losses = []
        while self._updates < updates:
            if self._updates % settings.target_every == 0:
                self._target = {k: w.detach().clone() for k, w in self._trainer.weights.items()}
            count = self._replay.episodes_in(settings.batch_size)
            drawn, weights = self._priorities.draw(count, importance, rng)
            batch = self._replay.episodes(drawn)
            errors = self._td_errors(batch, scales)
            weight = self._trainer.tensor(weights[batch.episode].astype(np.float32))
            loss = (weight * errors**2).sum() / settings.batch_size
            self._trainer.step(loss, rate, settings.max_grad_norm)
            sizes = errors.detach().abs().cpu().numpy()
            self._priorities.update(drawn, np.flatnonzero(batch.step == 0), sizes)
            losses.append(check_loss(loss.item()))
            self._updates += 1
        self._loss = float(np.mean(losses)) if losses else self._loss

    def _td_errors(self, batch: Transitions, scales: Scales) -> Any:
        """[n]: a tensor with each step's TD error."""
        import torch

        from rl.models.sequences import sequences, unrolled

        settings = self._settings
        tensor = self._trainer.tensor
        rows = sequences(scales.features, batch, tensor)
        duel = tensor(self._duel)
        q = unrolled(self._shape, self._trainer.weights, rows) @ duel
        with torch.no_grad():
            target_q = (unrolled(self._shape, self._target, rows) @ duel).cpu().numpy()
        signals, discount, last = n_step_returns(
            batch, np.arange(len(batch)), settings.return_steps, settings.discount
        )
        after = rows.following[last]
        # The learning network picks the action, and the target network values it.
        best = masked_argmax(q.detach().cpu().numpy()[after], batch.next_allowed[last])
        targets = (
            signals @ (1, -settings.multiplier) / scales.scale + discount * target_q[after, best]
        )
        taken = q[: len(batch)].gather(1, tensor(batch.action[:, None]))[:, 0]
        return taken - tensor(targets.astype(np.float32))

    def _build(self, scales: Scales) -> Scales:
        settings = self._settings
        self._scales = scales
        layers = settings.hidden, len(self._duel), settings.activation, settings.memory
        self._shape = scales.features.shape_for(*layers)
        rng = stream(self._problem.seed, "weights")
        weights = initial_weights(self._shape, rng, settings.tuning.last_layer_gain)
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
        networks = nested("model", self._trainer.state()) | nested("target", target)
        numbers = np.array([self._updates, self._loss])
        return networks | nested("units", self._scales.arrays()) | {"numbers": numbers}

    def load_parameters(self, parameters: Mapping[str, Array]) -> None:
        self._build(Scales.stored(self._task, under("units", parameters)))
        self._trainer.restore(under("model", parameters))
        self._target = {
            k: self._trainer.tensor(w.copy()) for k, w in under("target", parameters).items()
        }
        updates, self._loss = parameters["numbers"].tolist()
        self._updates = int(updates)

    def training_state(self) -> dict[str, Array]:
        return super().training_state() | {"errors": self._priorities.errors}

    def load_training_state(self, saved: Mapping[str, Array]) -> None:
        super().load_training_state(saved)
        self._priorities.errors = saved["errors"].copy()
