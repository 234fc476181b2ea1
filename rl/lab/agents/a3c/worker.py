"""One worker: copy the shared weights, play a stretch, and apply its gradient to them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from rl.data.files import nested, under
from rl.data.transitions import Transitions, concatenate
from rl.envs.base import Environment
from rl.errors import check_loss
from rl.lab.agents.a3c import losses
from rl.lab.agents.a3c.model import SPREAD, SharedModel
from rl.lab.agents.a3c.settings import A3cSettings
from rl.learners.online.stepping import Stepper
from rl.models.controllers import masked_argmax
from rl.models.schedule import linear_schedule
from rl.models.torch_defaults import torch_defaults
from rl.ops.process_state import keep_torch_to_one_thread
from rl.ops.seeds import derive, stream
from rl.types import Array


class Worker:
    """It has a simulator and a local copy of the weights."""

    def __init__(
        self, settings: A3cSettings, env: Environment, model: SharedModel, seed: int, index: int
    ) -> None:
        keep_torch_to_one_thread()
        self._settings = settings
        self._model = model
        self._index = index
        self._seed = derive(seed, "worker", index)
        self._stepper = Stepper(
            env.open(), self._seed, -(-settings.rows_kept() // settings.workers)
        )
        self._stepper.reset()
        self._local_weights = model.arrays["weights"].copy()
        self._views = model.named(self._local_weights)
        with torch_defaults():
            self._weights = {
                k: torch.from_numpy(v).requires_grad_() for k, v in self._views.items()
            }
            self._shared = torch.from_numpy(model.arrays["weights"])
            self._optimizers = [self._adam(i) for i in range(settings.optimizers)]
        self._memories = np.zeros((len(model.shapes), 1, 2 * settings.memory), np.float32)
        self._good: list[Transitions] = []
        self._variance = np.nan

    def _adam(self, i: int) -> torch.optim.Optimizer:
        """An optimiser whose moments are in shared memory too."""
        arrays = self._model.arrays
        adam = torch.optim.Adam([self._shared], eps=self._settings.tuning.adam_epsilon, fused=True)
        mean, square = torch.from_numpy(arrays["moments"][i])
        step = torch.from_numpy(arrays["adam_steps"])[i]
        adam.state[self._shared] = {"step": step, "exp_avg": mean, "exp_avg_sq": square}
        return adam

    def advance(self, until: int) -> float:
        """Work until all workers together have so many steps. Returns the critic's mean loss."""
        counts = self._model.counts
        errors = []
        while (left := until - counts[0].sum()) > 0:
            self._local_weights[:] = self._model.arrays["weights"]
            rng = stream(self._seed, "play", counts[0, self._index])
            memories = self._memories.copy()
            batch = self._play(min(left, self._settings.n_steps), rng)
            errors.append(self._learn(batch, memories, rng))
            counts[:, self._index] += len(batch), 1
        return float(np.mean(errors)) if errors else np.nan

    def _play(self, steps: int, rng: np.random.Generator) -> Transitions:
        model = self._model
        stepper = self._stepper
        actions = model.task.actions
        networks = model.networks(self._views)[: None if self._settings.memory else 1]
        # The best of the odds plus Gumbel noise is a draw from their softmax.
        noises = (rng.normal if actions.continuous else rng.gumbel)(size=(steps, 1, len(actions)))
        noises *= np.exp(self._views[SPREAD]) if actions.continuous else 1
        pieces = []
        drawn = []
        first = stepper.time
        for noise in noises.astype(np.float32):
            inputs = model.scales.features(stepper.rows, np.array((stepper.time,)))
            outputs = [
                net(inputs, memory) for net, memory in zip(networks, self._memories, strict=False)
            ]
            noisy = outputs[0][:, : len(actions)] + noise
            (action,) = noisy if actions.continuous else masked_argmax(noisy, stepper.allowed)
            drawn.append(action)
            if stepper.step(action.clip(-1, 1) if actions.continuous else action).over:
                pieces.append(stepper.current(first))
                if self._settings.self_imitation:
                    self._keep_if_good(stepper.current())
                stepper.reset()
                first = 0
                self._memories[:] = 0
        if stepper.time > first:
            pieces.append(stepper.current(first))
        return replace(concatenate(pieces), action=np.array(drawn))

    def _keep_if_good(self, episode: Transitions) -> None:
        """Keep the best episodes so far for self-imitation, and the latest among equals."""
        settings = self._settings

        def penalised(each: Transitions) -> float:
            return each.totals(each.penalised(settings.multiplier), settings.discount)[0]

        has_room = len(self._good) < settings.good_episodes
        if has_room or penalised(episode) >= penalised(self._good[0]):
            self._good = sorted([*self._good, episode], key=penalised)[-settings.good_episodes :]

    @torch_defaults()
    def _learn(self, batch: Transitions, memories: Array, rng: np.random.Generator) -> float:
        settings = self._settings
        model = self._model
        weights = self._weights
        terms = losses.action_terms(
            model, settings, weights, batch, settings.gae_lambda, list(memories)
        )
        unit = self._advantage_scale(terms.advantage)
        actor_loss, critic_loss = losses.actor_critic_losses(settings, terms, unit)
        error = check_loss(critic_loss.item())
        if self._good:
            episode = self._good[rng.integers(len(self._good))]
            good_terms = losses.action_terms(model, settings, weights, episode, 1)
            actor_extra, critic_extra = losses.self_imitation_losses(settings, good_terms, unit)
            actor_loss = actor_loss + settings.self_imitation * actor_extra
            critic_loss = critic_loss + settings.self_imitation * critic_extra
        critic_loss = settings.vf_coef * critic_loss / unit

        final_share = 1.0 if settings.learning_rate_schedule == "constant" else 0.0
        share = linear_schedule(1, final_share, model.counts[0].sum(), settings.steps)
        actor_rate = settings.learning_rate * share
        if settings.optimizers == 1:
            self._step(self._optimizers[0], actor_loss + critic_loss, actor_rate)
        else:
            critic_rate = (settings.critic_learning_rate or settings.learning_rate) * share
            self._step(self._optimizers[0], actor_loss, actor_rate)
            self._step(self._optimizers[1], critic_loss, critic_rate)
        return error

    def _step(self, optimizer: torch.optim.Optimizer, loss: torch.Tensor, rate: float) -> None:
        """Apply the clipped gradient by the local weights to the shared ones."""
        weights = list(self._weights.values())
        grads = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
        grad = torch.cat([each.reshape(-1) for each in grads])
        norm = check_loss(grad.norm().item())
        self._shared.grad = grad / max(1, norm / self._settings.max_grad_norm)
        optimizer.param_groups[0]["lr"] = float(rate)
        optimizer.step()

    def _advantage_scale(self, advantage: torch.Tensor) -> float:
        square = float((advantage**2).mean())
        earlier = square if np.isnan(self._variance) else self._variance
        self._variance = earlier + self._settings.tuning.variance_rate * (square - earlier)
        return max(self._variance**0.5, self._settings.tuning.min_advantage_scale)

    def batch(self) -> Transitions | None:
        """Its latest transitions, if it has played."""
        return self._stepper.batch() if self._stepper.has_played else None

    def state(self) -> dict[str, Array]:
        """What a checkpoint needs, beside the shared model."""
        state = {"memories": self._memories, "variance": np.array(self._variance)}
        state |= nested("good", concatenate(self._good).columns() if self._good else {})
        return state | nested("stepper", self._stepper.state())

    def restore(self, state: Mapping[str, Array]) -> None:
        """The inverse of `state`."""
        self._stepper.restore(under("stepper", state))
        self._memories = state["memories"].copy()
        self._variance = float(state["variance"])
        if columns := under("good", state):
            good = Transitions(self._model.task, **columns)
            self._good = [good.whole_episodes(good.episode == i) for i in range(good.episodes)]

    def close(self) -> None:
        """Close its simulator."""
        self._stepper.simulator.close()
