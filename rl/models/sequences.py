"""A network run along whole stretches of episodes, for training its memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from rl.data.transitions import Transitions
from rl.models.features import Features
from rl.models.network import Architecture, last_hidden, read_out
from rl.models.torch_trainer import TORCH, Tensors
from rl.types import Array


class Sequences(NamedTuple):
    """A row for each step of a batch, and then one for where each of its episodes stops."""

    inputs: torch.Tensor
    cell: torch.Tensor  # each row's place in a [length, episodes] grid, flattened
    length: int
    episodes: int
    following: Array  # for each step, the row of its next observation


def sequences(
    features: Features, batch: Transitions, tensor: Callable[[Array], torch.Tensor]
) -> Sequences:
    """The batch laid out for an LSTM. Its episodes may start at any step."""
    steps = len(batch)
    last = np.flatnonzero(batch.last)
    rows = np.vstack([batch.observation, batch.next_observation[last]])
    step = np.append(batch.step, batch.step[last] + 1)
    episode = np.append(batch.episode, batch.episode[last])
    time = step - batch.step[np.append(0, last[:-1] + 1)][episode]
    following = np.arange(1, steps + 1)
    following[last] = steps + np.arange(len(last))
    cell = tensor(time * len(last) + episode)
    return Sequences(tensor(features(rows, step)), cell, int(time.max()) + 1, len(last), following)


def unrolled(
    shape: Architecture, weights: Tensors, rows: Sequences, memory: Array | None = None
) -> torch.Tensor:
    """[rows, outputs]. `memory` is the first episode's as it starts, and the others' is blank."""
    seen = last_hidden(shape, weights, rows.inputs, TORCH)
    if not shape.memory:
        return read_out(shape, weights, seen, None, TORCH)
    width = seen.shape[1]
    grid = seen.new_zeros(rows.length * rows.episodes, width).index_copy(0, rows.cell, seen)
    first = seen.new_zeros(2, 1, rows.episodes, shape.memory)
    if memory is not None:
        first[:, 0, 0] = torch.tensor(memory.reshape(2, -1))
    gates = weights["gates.weight"].T
    bias = weights["gates.bias"]
    # torch's own loop is several times quicker than `lstm_step`, step by step, would be.
    recalled, _, _ = torch.lstm(
        grid.view(rows.length, rows.episodes, width),
        (first[0], first[1]),
        [gates[:, :width].contiguous(), gates[:, width:].contiguous(), bias, 0 * bias.detach()],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=False,
        batch_first=False,
    )
    recalled = recalled.reshape(-1, shape.memory).index_select(0, rows.cell)
    return read_out(shape, weights, seen, recalled, TORCH)
