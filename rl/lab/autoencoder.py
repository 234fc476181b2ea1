"""Fitting the autoencoder, and the level of error that marks a transition as unfamiliar."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import MaxLen

from rl.data.context import Context
from rl.data.files import joined, under
from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.models.autoencoder import Autoencoder, action_inputs, outcomes
from rl.models.features import fit_scaler
from rl.models.network import Architecture, Network, forward, initial_weights
from rl.models.schedule import decay, minibatches
from rl.models.training import OptimizerSettings, trainer_for
from rl.ops.seeds import stream
from rl.progress import Progress
from rl.types import Array, Count, OpenProbability, Positive, Width

# The defaults were set by hand on the built-in tasks.
BATCH_SIZE, USUAL_UPDATES = 128, 3000
# Updates times weights. It is a few seconds of one core, and lets every built-in task whose
# observation is a short vector have the usual updates.
MAX_WORK = 150_000_000
UPDATES_PER_ROUND = 100
SAMPLE_FLOATS = 2**24  # bounds the rows used to measure scales and errors
LEAST_USUAL_ERROR = 1e-3  # so that a column rebuilt almost perfectly cannot drown the others


@dataclass(frozen=True)
class FitAutoencoder:
    form: Literal["per_action", "plain"] = "per_action"
    latent: Width = 16  # the size of the state's code
    hidden: Annotated[tuple[Width, ...], MaxLen(16)] = (64, 64)
    learning_rate: Positive = 3e-3
    updates: Count | None = None  # by default USUAL_UPDATES, or fewer for a large network
    false_alarm_rate: OpenProbability = 0.01

    def fit(self, batch: Transitions, context: Context) -> tuple[Autoencoder, dict[str, Array]]:
        """The model, and its training curve as the columns of a table."""
        held_out = batch.held_out()
        seen = batch.take(~held_out)
        rng, scaler = stream(context.seed, "autoencoder"), fit_scaler(seen)
        inputs, actions = batch.task.layout.inputs, len(batch.task.actions)
        width = 2 * inputs + 1 + batch.task.cost_count
        per_action = self.form == "per_action" and not batch.task.actions.continuous

        def sample(rows: Transitions) -> Transitions:
            return rows.take(rng.permutation(len(rows))[: SAMPLE_FLOATS // (width * actions) + 1])

        spread = outcomes(scaler, sample(seen)).std(axis=0)
        # The state is scaled already, and its change is never blown up by more than ten.
        _, change, signals = np.split(spread, [inputs, 2 * inputs])
        scale = np.concatenate(
            [np.ones(inputs), np.maximum(change, 0.1), np.where(signals > 0, signals, 1)]
        ).astype(np.float32)
        layout = batch.task.layout
        encoder = Architecture(layout.inputs, self.hidden, self.latent, "silu", layout.images)
        decoder = (
            Architecture(self.latent, self.hidden, actions * width, "silu")
            if per_action
            else Architecture(self.latent + actions, self.hidden, width, "silu")
        )
        first, second = (
            Network(shape, initial_weights(shape, rng)) for shape in (encoder, decoder)
        )
        model = Autoencoder(scaler, first, second, per_action, scale, np.ones(width))
        size = sum(array.size for network in (first, second) for array in network.weights.values())
        total = self.updates or min(USUAL_UPDATES, max(UPDATES_PER_ROUND, MAX_WORK // size))
        model, losses = self._train(model, seen, total, context)

        unseen = sample(batch.take(held_out) if held_out.any() else batch)
        model = _with_standard_code(model, sample(seen))
        usual = model.squared_errors(unseen).mean(axis=0) + LEAST_USUAL_ERROR
        model = replace(model, usual_error=usual, false_alarm_rate=self.false_alarm_rate)
        model = replace(
            model,
            threshold=self._threshold(model.errors(unseen)),
            state_threshold=self._threshold(model.state_errors(unseen.observation, unseen.action)),
        )
        updates = np.minimum(UPDATES_PER_ROUND * np.arange(1, len(losses) + 1), total)
        return model, {"updates": updates, "loss": np.array(losses)}

    def _threshold(self, errors: Array) -> float:
        # Identical transitions must stay familiar, however their errors are rounded.
        return 1.001 * float(np.quantile(errors, 1 - self.false_alarm_rate, method="higher"))

    def _train(
        self, model: Autoencoder, seen: Transitions, updates: int, context: Context
    ) -> tuple[Autoencoder, list[float]]:
        from rl.models.torch_trainer import LOSSES, TORCH, head_of

        def loss(weights: Mapping[str, Any], state: Any, action: Any, wanted: Any) -> Any:
            code = forward(model.encoder.shape, under("encoder", weights), state, TORCH)
            inputs = code if model.per_action else TORCH.join([code, action])
            rebuilt = forward(model.decoder.shape, under("decoder", weights), inputs, TORCH)
            if model.per_action:
                rebuilt = head_of(rebuilt, action, len(seen.task.actions))
            return LOSSES["mse"](rebuilt, wanted)

        weights = joined({"encoder": model.encoder.weights, "decoder": model.decoder.weights})
        trainer = trainer_for(weights, OptimizerSettings(weight_decay=0.01, device=context.device))
        losses, checkpoints = [], context.checkpoints
        if saved := checkpoints.load("autoencoder"):
            trainer.restore(saved)
            losses = saved["losses"].tolist()
        rates = self.learning_rate * decay(updates)
        rounds = np.split(rates, range(UPDATES_PER_ROUND, updates, UPDATES_PER_ROUND))
        progress = Progress("updates", updates)
        progress.skip(len(losses) * UPDATES_PER_ROUND)
        for i in range(len(losses), len(rounds)):
            rng = stream(context.seed, "autoencoder", i)
            wanted = min(len(rounds[i]) * BATCH_SIZE, 4 * SAMPLE_FLOATS // len(model.outcome_scale))
            rows = seen.take(rng.integers(len(seen), size=wanted))
            data = (
                model.scaler(rows.observation),
                rows.action if model.per_action else action_inputs(rows),
                outcomes(model.scaler, rows) / model.outcome_scale,
            )
            batches = minibatches(len(rows), len(rounds[i]), BATCH_SIZE, rng)
            losses.append(trainer.descend(loss, data, batches, rounds[i]))
            if not np.isfinite(losses[-1]):
                raise InputError("The autoencoder diverged. Lower autoencoder.learning_rate.")
            if checkpoints.due():
                checkpoints.save("autoencoder", trainer.state() | {"losses": np.array(losses)})
            progress.advance(len(rounds[i]))
        weights = trainer.arrays()
        return _with_weights(model, under("encoder", weights), under("decoder", weights)), losses


def _with_weights(model: Autoencoder, *weights: Mapping[str, Array]) -> Autoencoder:
    encoder, decoder = map(Network, (model.encoder.shape, model.decoder.shape), weights)
    return replace(model, encoder=encoder, decoder=decoder)


def _with_standard_code(model: Autoencoder, batch: Transitions) -> Autoencoder:
    """The same model with its code centred and of unit size, ready to be a learner's input."""
    code = model.encoder(model.scaler(batch.observation))
    centre, size = code.mean(axis=0), np.float32(max(code.var(axis=0).mean() ** 0.5, 1e-3))
    encoder, decoder = dict(model.encoder.weights), dict(model.decoder.weights)
    last = f"dense{len(model.encoder.shape.hidden)}"
    encoder[f"{last}.weight"] = encoder[f"{last}.weight"] / size
    encoder[f"{last}.bias"] = (encoder[f"{last}.bias"] - centre) / size
    from_code, from_action = np.split(decoder["dense0.weight"], [len(centre)])
    decoder["dense0.bias"] = decoder["dense0.bias"] + centre @ from_code
    decoder["dense0.weight"] = np.vstack([from_code * size, from_action])
    return _with_weights(model, encoder, decoder)
