"""Fitting the autoencoder, and the level of error that marks a transition as unfamiliar."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import MaxLen

from rl.data.context import Context
from rl.data.files import joined, under
from rl.data.transitions import Transitions
from rl.errors import InputError
from rl.models.autoencoder import Autoencoder, action_inputs, outcomes
from rl.models.features import Scaler, fit_scaler
from rl.models.network import Architecture, Network, forward, initial_weights
from rl.models.schedule import decay, minibatches
from rl.models.training import OptimizerSettings, trainer_for
from rl.ops.seeds import stream
from rl.progress import Progress
from rl.types import Array, Count, OpenProbability, Positive, Width

SAMPLE_FLOATS = 2**24  # bounds the rows used to measure scales and errors


@dataclass(frozen=True)
class AutoencoderTuning:
    """The numbers that are not users' keys. All were set by hand on the built-in tasks."""

    batch_size: int = 128
    weight_decay: float = 0.01
    default_updates: int = 3000
    # Updates times weights. It is a few seconds of one core, and lets every built-in task whose
    # observation is a short vector have the default updates.
    max_work: int = 150_000_000
    round_updates: int = 100  # between chances to take a checkpoint
    min_change_scale: float = 0.1  # so that a state's change is never blown up by more than ten
    min_usual_error: float = 1e-3  # so that a column rebuilt almost perfectly drowns no other


@dataclass(frozen=True)
class FitAutoencoder:
    """The keys under `autoencoder`. The defaults were set by hand on the built-in tasks."""

    tuning: ClassVar[AutoencoderTuning] = AutoencoderTuning()

    form: Literal["per_action", "plain"] = "per_action"
    latent: Width = 16  # the size of the state's code
    hidden: Annotated[tuple[Width, ...], MaxLen(16)] = (64, 64)
    learning_rate: Positive = 3e-3
    updates: Count | None = None  # by default fewer for a large network than for a small one
    false_alarm_rate: OpenProbability = 0.01

    def fit(self, batch: Transitions, context: Context) -> tuple[Autoencoder, dict[str, Array]]:
        """The model, and its training curve as the columns of a table."""
        tuning = self.tuning
        held_out = batch.held_out()
        seen = batch.take(~held_out)
        rng = stream(context.seed, "autoencoder")
        scaler = fit_scaler(seen)
        width = 2 * batch.task.layout.inputs + 1 + batch.task.cost_count
        sample_rows = SAMPLE_FLOATS // (width * len(batch.task.actions)) + 1

        def sample(rows: Transitions) -> Transitions:
            return rows.take(rng.permutation(len(rows))[:sample_rows])

        model = self._untrained(sample(seen), scaler, rng)
        weights = [*model.encoder.weights.values(), *model.decoder.weights.values()]
        affordable = max(tuning.round_updates, tuning.max_work // sum(w.size for w in weights))
        total = self.updates or min(tuning.default_updates, affordable)
        model, losses = self._train(model, seen, total, context)

        unseen = sample(batch.take(held_out) if held_out.any() else batch)
        model = _with_standard_code(model, sample(seen))
        usual = model.squared_errors(unseen).mean(axis=0) + tuning.min_usual_error
        model = replace(model, usual_error=usual, false_alarm_rate=self.false_alarm_rate)
        model = replace(
            model,
            threshold=self._threshold(model.errors(unseen)),
            state_threshold=self._threshold(model.state_errors(unseen.observation, unseen.action)),
        )
        updates = np.minimum(tuning.round_updates * np.arange(1, len(losses) + 1), total)
        return model, {"updates": updates, "loss": np.array(losses)}

    def _untrained(
        self, sample: Transitions, scaler: Scaler, rng: np.random.Generator
    ) -> Autoencoder:
        """New networks, with the scales of the outcomes in this sample."""
        layout = sample.task.layout
        actions = len(sample.task.actions)
        spread = outcomes(scaler, sample).std(axis=0)
        _, change, signals = np.split(spread, [layout.inputs, 2 * layout.inputs])
        state_scale = np.ones(layout.inputs)  # the state is scaled already
        change_scale = np.maximum(change, self.tuning.min_change_scale)
        signal_scale = np.where(signals > 0, signals, 1)
        scale = np.concatenate([state_scale, change_scale, signal_scale]).astype(np.float32)

        per_action = self.form == "per_action" and not sample.task.actions.continuous
        encoder_shape = Architecture(layout.inputs, self.hidden, self.latent, "silu", layout.images)
        if per_action:
            decoder_shape = Architecture(self.latent, self.hidden, actions * len(scale), "silu")
        else:
            decoder_shape = Architecture(self.latent + actions, self.hidden, len(scale), "silu")
        encoder = Network(encoder_shape, initial_weights(encoder_shape, rng))
        decoder = Network(decoder_shape, initial_weights(decoder_shape, rng))
        return Autoencoder(scaler, encoder, decoder, per_action, scale, np.ones(len(scale)))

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
        tuning = self.tuning
        descent = OptimizerSettings(weight_decay=tuning.weight_decay, device=context.device)
        trainer = trainer_for(weights, descent)
        checkpoints = context.checkpoints
        losses = []
        if saved := checkpoints.load("autoencoder"):
            trainer.restore(saved)
            losses = saved["losses"].tolist()
        rates = self.learning_rate * decay(updates)
        rounds = np.split(rates, range(tuning.round_updates, updates, tuning.round_updates))
        progress = Progress("updates", updates)
        progress.skip(len(losses) * tuning.round_updates)
        for i in range(len(losses), len(rounds)):
            rng = stream(context.seed, "autoencoder", i)
            wanted = min(
                len(rounds[i]) * tuning.batch_size, 4 * SAMPLE_FLOATS // len(model.outcome_scale)
            )
            rows = seen.take(rng.integers(len(seen), size=wanted))
            data = (
                model.scaler(rows.observation),
                rows.action if model.per_action else action_inputs(rows),
                outcomes(model.scaler, rows) / model.outcome_scale,
            )
            batches = minibatches(len(rows), len(rounds[i]), tuning.batch_size, rng)
            losses.append(trainer.descend(loss, data, batches, rounds[i]))
            if not np.isfinite(losses[-1]):
                raise InputError("The autoencoder diverged. Lower autoencoder.learning_rate.")
            if checkpoints.due():
                checkpoints.save("autoencoder", trainer.state() | {"losses": np.array(losses)})
            progress.advance(len(rounds[i]))
        weights = trainer.arrays()
        return _with_weights(model, under("encoder", weights), under("decoder", weights)), losses


def _with_weights(
    model: Autoencoder, encoder: Mapping[str, Array], decoder: Mapping[str, Array]
) -> Autoencoder:
    return replace(
        model,
        encoder=Network(model.encoder.shape, encoder),
        decoder=Network(model.decoder.shape, decoder),
    )


def _with_standard_code(model: Autoencoder, batch: Transitions) -> Autoencoder:
    """The same model with its code centred and of unit size, ready to be a learner's input."""
    code = model.encoder(model.scaler(batch.observation))
    centre = code.mean(axis=0)
    size = np.float32(max(code.var(axis=0).mean() ** 0.5, 1e-3))
    encoder = dict(model.encoder.weights)
    decoder = dict(model.decoder.weights)
    last = model.encoder.shape.output_layer
    encoder[f"{last}.weight"] = encoder[f"{last}.weight"] / size
    encoder[f"{last}.bias"] = (encoder[f"{last}.bias"] - centre) / size
    from_code, from_action = np.split(decoder["dense0.weight"], [len(centre)])
    decoder["dense0.bias"] = decoder["dense0.bias"] + centre @ from_code
    decoder["dense0.weight"] = np.vstack([from_code * size, from_action])
    return _with_weights(model, encoder, decoder)
