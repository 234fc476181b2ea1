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
from rl.models.controllers import greedy
from rl.models.schedule import falling
from rl.models.torch_defaults import torch_defaults
from rl.ops.process_state import keep_torch_to_one_thread
from rl.ops.seeds import derive, stream
from rl.types import Array

# Both were set by hand on CartPole and MiniGrid.
FORGETTING = 0.01  # at each update, in the running mean of the squared advantage
LEAST_UNIT = 0.05  # or the critic's own noise would drive an actor that has found nothing yet


class Worker:
    def __init__(
        self, settings: A3cSettings, env: Environment, model: SharedModel, seed: int, index: int
    ) -> None:
        keep_torch_to_one_thread()
        self._settings, self._model, self._index = settings, model, index
        self._seed = derive(seed, "worker", index)
        self._stepper = Stepper(
            env.open(), self._seed, -(-settings.rows_kept() // settings.workers)
        )
        self._stepper.reset()
        self._own = model.arrays["weights"].copy()
        self._views = model.named(self._own)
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
        arrays, adam = self._model.arrays, torch.optim.Adam([self._shared], eps=1e-5, fused=True)
        mean, square = torch.from_numpy(arrays["moments"][i])
        step = torch.from_numpy(arrays["adam_steps"])[i]
        adam.state[self._shared] = {"step": step, "exp_avg": mean, "exp_avg_sq": square}
        return adam

    def advance(self, until: int) -> float:
        """Work until all workers together have so many steps. Returns the critic's mean loss."""
        counts, errors = self._model.counts, []
        while (left := until - counts[0].sum()) > 0:
            self._own[:] = self._model.arrays["weights"]
            rng = stream(self._seed, "play", counts[0, self._index])
            memories = self._memories.copy()
            batch = self._play(min(left, self._settings.n_steps), rng)
            errors.append(self._learn(batch, memories, rng))
            counts[:, self._index] += len(batch), 1
        return float(np.mean(errors)) if errors else np.nan

    def _play(self, steps: int, rng: np.random.Generator) -> Transitions:
        model, stepper, actions = self._model, self._stepper, self._model.task.actions
        networks = model.networks(self._views)[: None if self._settings.memory else 1]
        # The best of the odds plus Gumbel noise is a draw from their softmax.
        noises = (rng.normal if actions.continuous else rng.gumbel)(size=(steps, 1, len(actions)))
        noises *= np.exp(self._views[SPREAD]) if actions.continuous else 1
        pieces, drawn, first = [], [], stepper.time
        for noise in noises.astype(np.float32):
            inputs = model.scales.features(stepper.rows, np.array((stepper.time,)))
            outputs = [
                net(inputs, memory) for net, memory in zip(networks, self._memories, strict=False)
            ]
            noisy = outputs[0][:, : len(actions)] + noise
            (action,) = noisy if actions.continuous else greedy(noisy, stepper.allowed)
            drawn.append(action)
            if stepper.step(action.clip(-1, 1) if actions.continuous else action).over:
                pieces.append(stepper.current(first))
                if self._settings.self_imitation:
                    self._keep_if_good(stepper.current())
                stepper.reset()
                first, self._memories[:] = 0, 0
        pieces += [stepper.current(first)] if stepper.time > first else []
        return replace(concatenate(pieces), action=np.array(drawn))

    def _keep_if_good(self, episode: Transitions) -> None:
        """Keep the best episodes so far for self-imitation, and the latest among equals."""
        settings = self._settings

        def penalised(each: Transitions) -> float:
            return each.totals(each.penalised(settings.multiplier), settings.discount)[0]

        if len(self._good) < settings.good_episodes or penalised(episode) >= penalised(
            self._good[0]
        ):
            self._good = sorted([*self._good, episode], key=penalised)[-settings.good_episodes :]

    @torch_defaults()
    def _learn(self, batch: Transitions, memories: Array, rng: np.random.Generator) -> float:
        settings, model, weights = self._settings, self._model, self._weights
        terms = losses.action_terms(
            model, settings, weights, batch, settings.gae_lambda, list(memories)
        )
        actor, critic = losses.actor_critic_losses(
            settings, terms, unit := self._unit(terms.advantage)
        )
        error = check_loss(critic.item())
        if self._good:
            episode = self._good[rng.integers(len(self._good))]
            more = losses.self_imitation_losses(
                losses.action_terms(model, settings, weights, episode, 1), unit
            )
            actor, critic = (
                a + settings.self_imitation * b for a, b in zip((actor, critic), more, strict=True)
            )
        critic = settings.vf_coef * critic / unit
        goals = [actor + critic] if settings.optimizers == 1 else [actor, critic]
        rates = settings.learning_rate, settings.critic_learning_rate or settings.learning_rate
        final = float(settings.learning_rate_schedule == "constant")
        share = falling(1, final, model.counts[0].sum(), settings.steps)
        for goal, rate, optimizer in zip(goals, rates, self._optimizers, strict=False):
            slopes = torch.autograd.grad(
                goal, list(weights.values()), retain_graph=True, materialize_grads=True
            )
            slope = torch.cat([each.reshape(-1) for each in slopes])
            self._shared.grad = slope / max(
                1, check_loss(slope.norm().item()) / settings.max_grad_norm
            )
            optimizer.param_groups[0]["lr"] = float(rate * share)
            optimizer.step()
        return error

    def _unit(self, advantage: torch.Tensor) -> float:
        square = float((advantage**2).mean())
        earlier = square if np.isnan(self._variance) else self._variance
        self._variance = earlier + FORGETTING * (square - earlier)
        return max(self._variance**0.5, LEAST_UNIT)

    def batch(self) -> Transitions | None:
        return self._stepper.batch() if self._stepper.has_played else None

    def state(self) -> dict[str, Array]:
        state = {"memories": self._memories, "variance": np.array(self._variance)}
        state |= nested("good", concatenate(self._good).columns() if self._good else {})
        return state | nested("stepper", self._stepper.state())

    def restore(self, state: Mapping[str, Array]) -> None:
        self._stepper.restore(under("stepper", state))
        self._memories, self._variance = state["memories"].copy(), float(state["variance"])
        if columns := under("good", state):
            good = Transitions(self._model.task, **columns)
            self._good = [good.whole_episodes(good.episode == i) for i in range(good.episodes)]

    def close(self) -> None:
        self._stepper.simulator.close()
