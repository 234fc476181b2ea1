"""How `drqn` trains."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from rl.data.files import nested, under
from rl.data.transitions import Transitions
from rl.kinds import Array
from rl.learners.drqn import Drqn
from rl.learners.online import Point, World
from rl.learners.priorities import Priorities
from rl.learners.replay import returns
from rl.learners.replaying import Replaying
from rl.learners.units import Units
from rl.nets.controllers import NetworkController, greedy
from rl.nets.network import Architecture, Network, initial_weights
from rl.nets.schedule import falling
from rl.nets.sequences import sequences, unrolled
from rl.nets.training import Trainer, check_loss
from rl.ops.seeds import stream
from rl.policy.players import RandomPlayer, Strategy
from rl.policy.team import Team


class RecurrentQ(Replaying):
    _settings: Drqn

    def __init__(self, settings: Drqn, world: World) -> None:
        super().__init__(settings, world)
        actions, self._priorities = len(self._task.actions), Priorities(settings.priority)
        # Outputs are each action's advantage, and then the state's value.
        self._duel = np.vstack([np.eye(actions) - 1 / actions, np.ones(actions)]).astype(np.float32)
        self._units: Units | None = None
        self._updates, self._loss = 0, np.nan
        if world.start:
            self.recall({**world.start, "numbers": np.array([0, np.nan])})

    def _explorer(self) -> tuple[Strategy, int]:
        family = self.family()
        return self._noisy(family, self._exploring) if family else RandomPlayer, self._round_size

    def _met(self, played: Transitions, whole: bool) -> None:
        self._priorities.extend(played.episodes, self._replay.count)

    def _learn(self, updates: int, rate: float, rng: np.random.Generator) -> None:
        settings, replay = self._settings, self._replay.batch
        units = self._units or self._begin(Units.of(replay, settings))
        importance = falling(settings.importance, 1, self._steps, settings.steps)
        losses = []
        while self._updates < updates:
            if self._updates % settings.target_every == 0:
                self._target = {k: w.detach().clone() for k, w in self._trainer.weights.items()}
            count = self._episodes_in(settings.batch_size)
            drawn, weights = self._priorities.draw(count, importance, rng)
            batch = self._replay.episodes(drawn)
            errors = self._errors(batch, units)
            weight = self._trainer.tensor(weights[batch.episode].astype(np.float32))
            loss = (weight * errors**2).sum() / settings.batch_size
            self._trainer.step(loss, rate, settings.max_grad_norm)
            sizes = errors.detach().abs().cpu().numpy()
            self._priorities.update(drawn, np.flatnonzero(batch.step == 0), sizes)
            losses.append(check_loss(loss.item()))
            self._updates += 1
        self._loss = float(np.mean(losses)) if losses else self._loss

    def _errors(self, batch: Transitions, units: Units) -> torch.Tensor:
        settings, tensor, each = self._settings, self._trainer.tensor, np.arange(len(batch))
        rows, duel = sequences(units.features, batch, tensor), tensor(self._duel)
        q = unrolled(self._shape, self._trainer.weights, rows) @ duel
        with torch.no_grad():
            lagged = (unrolled(self._shape, self._target, rows) @ duel).cpu().numpy()
        signals, discount, last = returns(batch, each, settings.return_steps, settings.discount)
        after = rows.following[last]
        # The learning network picks the action, and the target network values it.
        best = greedy(q.detach().cpu().numpy()[after], batch.next_allowed[last])
        targets = signals @ (1, -settings.multiplier) / units.scale + discount * lagged[after, best]
        taken = q[: len(batch)].gather(1, tensor(batch.action[:, None]))[:, 0]
        return taken - tensor(targets.astype(np.float32))

    def _begin(self, units: Units) -> Units:
        settings, features, self._units = self._settings, units.features, units
        shape = Architecture(
            features.width, settings.hidden, len(self._duel), settings.activation, features.images
        )
        self._shape = replace(shape, memory=settings.memory)
        weights = initial_weights(self._shape, stream(self._world.seed, "weights"), 0.1)
        self._trainer = Trainer(weights, "adam", 0.0, self._world.device)
        self._target = {name: self._trainer.tensor(array) for name, array in weights.items()}
        return units

    def family(self) -> Team | None:
        if not (units := self._units):
            return None
        q = Network(self._shape, self._trainer.arrays()).combined(self._duel * units.scale)
        controller = NetworkController(units.features, q)
        return Team(self._task, np.array(self._settings.multipliers), (controller,))

    def readings(self) -> Point:
        return {"updates": self._updates, "loss": self._loss}

    def knowledge(self) -> dict[str, Array]:
        if not self._units:
            return {}
        target = {name: weight.cpu().numpy() for name, weight in self._target.items()}
        known = nested("model", self._trainer.state()) | nested("target", target)
        numbers = np.array([self._updates, self._loss])
        return known | nested("units", self._units.arrays()) | {"numbers": numbers}

    def recall(self, knowledge: Mapping[str, Array]) -> None:
        self._begin(Units.stored(self._task, under("units", knowledge)))
        self._trainer.restore(under("model", knowledge))
        self._target = {
            k: self._trainer.tensor(w.copy()) for k, w in under("target", knowledge).items()
        }
        self._updates, self._loss = int(knowledge["numbers"][0]), float(knowledge["numbers"][1])

    def experience(self) -> dict[str, Array]:
        return super().experience() | {"errors": self._priorities.errors}

    def relive(self, experience: Mapping[str, Array]) -> None:
        super().relive(experience)
        self._priorities.errors = experience["errors"].copy()
