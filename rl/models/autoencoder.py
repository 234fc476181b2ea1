"""A fitted autoencoder of transitions, which says how unlike its data a transition is.

The encoder squeezes the state into a code. From that code and the action, the decoder rebuilds
the whole transition: the state, its change, the reward and the cost. It cannot copy the outcome
through, so a world that has changed shows up as error.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rl.data import files
from rl.data.observations import Layout
from rl.data.transitions import Transitions
from rl.models.features import Scaler, blocks
from rl.models.network import Architecture, Network
from rl.types import Array

DESCRIPTION, WEIGHTS = "autoencoder.json", "autoencoder.safetensors"
ARRAYS = "outcome_scale", "usual_error"
NUMBERS = "per_action", "threshold", "false_alarm_rate", "state_threshold"


@dataclass(frozen=True)
class Autoencoder:
    """The two networks, their scales, and the thresholds of error."""

    scaler: Scaler
    encoder: Network
    decoder: Network
    per_action: bool  # one decoder head per action; otherwise the action is an input
    outcome_scale: Array  # brings each column of `outcomes` to about unit size
    usual_error: Array  # each column's mean squared error on held-out episodes
    threshold: float = np.inf  # a transition with more error than this is unfamiliar
    false_alarm_rate: float = 0.0  # the share of held-out transitions above the threshold
    state_threshold: float = np.inf  # the same, for the state alone

    def squared_errors(self, batch: Transitions) -> Array:
        """[n, columns of `outcomes`], in units of `outcome_scale`."""
        rebuilt = self._rebuilt(self.scaler(batch.observation), batch.action)
        return (rebuilt - outcomes(self.scaler, batch) / self.outcome_scale) ** 2

    def state_errors(self, rows: Array, action: Array) -> Array:
        """[n]: the part of the error that is known before the step is taken."""
        state = self.scaler(rows)
        width = state.shape[1]
        misses = (self._rebuilt(state, action)[:, :width] - state) ** 2
        return (misses / self.usual_error[:width]).mean(axis=1)

    def unfamiliar_states(self, rows: Array, action: Array) -> Array:
        """[n]: whether each `state_errors` passes its threshold."""
        return self.state_errors(rows, action) > self.state_threshold

    def errors(self, batch: Transitions) -> Array:
        """[n]: each transition's error, in units that average 1 on familiar data."""
        rows = np.arange(len(batch))
        errors = np.empty(len(batch))
        for at in blocks(len(batch), self.decoder.shape.outputs):
            errors[at] = (self.squared_errors(batch.take(rows[at])) / self.usual_error).mean(axis=1)
        return errors

    def outcome_errors(self, batch: Transitions) -> Array:
        """The squared errors of `raw_outcomes`, in the task's own units."""
        states = len(self.scaler.spread)
        spread = np.append(self.scaler.spread, np.ones(1 + batch.task.cost_count))
        units = (self.outcome_scale[states:] * spread) ** 2
        pieces = blocks(len(batch), self.decoder.shape.outputs)
        return units * np.vstack([self.squared_errors(batch.take(at))[:, states:] for at in pieces])

    def unfamiliar(self, batch: Transitions) -> Array:
        """[n]: whether each `errors` passes its threshold."""
        return self.errors(batch) > self.threshold

    @cached_property
    def _heads(self) -> list[Network]:
        """The decoder for each action alone, so that no other action's outputs are computed."""
        columns = np.arange(self.decoder.shape.outputs).reshape(-1, len(self.outcome_scale))
        return [self.decoder.outputs_only(head) for head in columns]

    def _rebuilt(self, state: Array, action: Array) -> Array:
        code = self.encoder(state)
        if self.per_action:
            rebuilt = np.empty((len(code), len(self.outcome_scale)), np.float32)
            for taken in np.unique(action).tolist():
                rebuilt[action == taken] = self._heads[taken](code[action == taken])
            return rebuilt
        one_hots = np.eye(self.decoder.shape.inputs - code.shape[1], dtype=np.float32)
        return self.decoder(np.hstack([code, one_hots[action] if action.ndim == 1 else action]))


def outcomes(scaler: Scaler, batch: Transitions) -> Array:
    """[n, 2 * inputs + 1 + costs]: the scaled state, its change, the reward and the costs."""
    state = scaler(batch.observation)
    columns = [state, scaler(batch.next_observation) - state, batch.reward, batch.cost]
    return np.column_stack(columns).astype(np.float32)


def raw_outcomes(batch: Transitions) -> Array:
    """[n, inputs + 1 + costs]: the state's change, the reward and the cost."""
    expand = batch.task.layout.expand
    change = expand(batch.next_observation) - expand(batch.observation)
    return np.column_stack([change, batch.reward, batch.cost])


def action_inputs(batch: Transitions) -> Array:
    """[n, actions]: continuous actions as they are, and discrete ones one-hot."""
    if batch.task.actions.continuous:
        return batch.action
    return np.eye(len(batch.task.actions), dtype=np.float32)[batch.action]


@dataclass(frozen=True)
class _Description:
    layout: Layout
    encoder: Architecture
    decoder: Architecture
    per_action: bool
    threshold: float
    false_alarm_rate: float
    state_threshold: float


def save_autoencoder(folder: Path, model: Autoencoder) -> None:
    """Write its two files into a folder."""
    parts = {"encoder": model.encoder.weights, "decoder": model.decoder.weights}
    arrays = files.joined(parts | {"scaler": model.scaler.arrays()})
    files.write_arrays(folder / WEIGHTS, arrays | {name: getattr(model, name) for name in ARRAYS})
    shapes = model.scaler.layout, model.encoder.shape, model.decoder.shape
    about = _Description(*shapes, **{name: getattr(model, name) for name in NUMBERS})
    files.write_record(folder / DESCRIPTION, about)


def load_autoencoder(folder: Path) -> Autoencoder:
    """The inverse of `save_autoencoder`."""
    about = files.read_record(folder / DESCRIPTION, _Description)
    arrays = files.read_arrays(folder / WEIGHTS)
    with files.reading(folder / WEIGHTS):
        return Autoencoder(
            Scaler(about.layout, **files.under("scaler", arrays)),
            Network(about.encoder, files.under("encoder", arrays)),
            Network(about.decoder, files.under("decoder", arrays)),
            **{name: {**vars(about), **arrays}[name] for name in ARRAYS + NUMBERS},
        )
