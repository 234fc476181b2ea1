"""`mppo`'s actor and critic while they train."""

from collections.abc import Callable, Mapping

import numpy as np

from rl.data.files import nested, under
from rl.learners.mppo.objective import ActorGradient, Minibatch, Objective
from rl.models.network import Architecture, Network
from rl.models.trainer import flat_indices
from rl.models.training import mlp_from
from rl.types import Array

ActorLoss = Callable[[Array, Array, Minibatch], ActorGradient]
NO_INPUT = np.zeros((1, 1), np.float32)
MOMENTS = "exp_avg", "exp_avg_sq"


class ActorCritic:
    """Two networks, and the amounts' log standard deviations, which are the bias of a third."""

    def __init__(self, actor: Network, critic: Network, log_std: Array, device: str) -> None:
        self.actor = mlp_from(actor, device)
        self.critic = mlp_from(critic, device)
        weights = {"dense0.weight": np.zeros((1, len(log_std))), "dense0.bias": log_std}
        self._noise = mlp_from(Network(Architecture(1, (), len(log_std), "relu"), weights), device)
        self._mlps = {"actor": self.actor, "critic": self.critic}
        if len(log_std):
            self._mlps["noise"] = self._noise

    @property
    def log_std(self) -> Array:
        """[amounts]."""
        return self._noise(NO_INPUT)[0]

    def update(
        self,
        objective: Objective,
        actor_loss: ActorLoss,
        inputs: Array,
        batch: Minibatch,
        learning_rate: float,
    ) -> float:
        """One step of Adam for all of them, whose gradient is clipped as one. Returns the loss."""
        acting, noise = self.actor.forward(inputs), self._noise.forward(NO_INPUT)
        gradient = actor_loss(acting.outputs.T.copy(), noise.outputs[0], batch)
        self.actor.backward(acting, gradient.outputs.T)
        trained = [self.actor, self.critic]
        if len(gradient.log_std):
            self._noise.backward(noise, gradient.log_std[None])
            trained.append(self._noise)
        valuing = self.critic.forward(inputs)
        by_values, critic_loss = objective.critic_gradient(valuing.outputs.T.copy(), batch)
        self.critic.backward(valuing, by_values.T)

        norm = np.linalg.norm([mlp.gradient_norm() for mlp in trained])
        limit = objective.settings.tuning.max_grad_norm
        for mlp in trained:
            mlp.step(learning_rate, limit / max(limit, float(norm)))
        return gradient.loss + critic_loss

    def state(self) -> dict[str, Array]:
        """The weights by name, and Adam's moments by number, as a `TorchTrainer` stores them."""
        states = {owner: mlp.state() for owner, mlp in self._mlps.items()}
        stored = {"weights.log_deviation": self.log_std}
        for number, (name, owner, indices) in enumerate(self._places()):
            stored[f"weights.{name}"], *moments = states[owner]["adam"][:, indices]
            steps = {"step": states[owner]["steps"]}
            stored |= nested(f"moments{number}", dict(zip(MOMENTS, moments, strict=True)) | steps)
        return stored

    def restore(self, stored: Mapping[str, Array]) -> None:
        """The inverse of `state`. A run that made no update may have stored no moments."""
        states = {owner: mlp.state() for owner, mlp in self._mlps.items()}
        for number, (name, owner, indices) in enumerate(self._places()):
            state = states[owner]
            state["adam"][0, indices] = stored[f"weights.{name}"]
            if moments := under(f"moments{number}", stored):
                state["adam"][1:, indices] = [moments[each] for each in MOMENTS]
                state["steps"] = moments["step"]
        for owner, mlp in self._mlps.items():
            mlp.restore(states[owner])

    def _places(self) -> list[tuple[str, str, Array]]:
        """Each stored array's name, its network and its indices there, in the order of storage."""
        places = [
            (f"{owner}.{name}", owner, indices)
            for owner in ("actor", "critic")
            for name, indices in flat_indices(self._mlps[owner].shape).items()
        ]
        if "noise" in self._mlps:
            biases = flat_indices(self._noise.shape)["dense0.bias"]
            places.append(("log_deviation", "noise", biases))
        return sorted(places, key=lambda place: (not place[0].endswith("weight"), place[0]))
