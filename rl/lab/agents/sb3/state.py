"""A model's state as plain arrays, since the library's own files hold pickles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rl.data.files import nested, under
from rl.types import Array

COUNTERS = ("num_timesteps", "_n_updates", "_episode_num")
LATEST = ("_last_obs", "_last_original_obs", "_last_episode_starts")
BY_ROW = (
    *("observations", "next_observations", "actions", "rewards", "dones", "timeouts"),
    *("ep_start", "ep_length"),
)


def weights_of(model: Any) -> dict[str, Array]:
    """Networks and optimisers."""
    tensors: dict[str, Any] = {}
    for name, state in model.get_parameters().items():
        if "param_groups" in state:
            for index, moments in state["state"].items():
                tensors |= nested(f"{name}/moments.{index}", moments)
        else:
            tensors |= nested(f"{name}/weights", state)
    if getattr(model, "log_ent_coef", None) is not None:
        tensors["log_ent_coef"] = model.log_ent_coef
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def set_weights(model: Any, arrays: Mapping[str, Array]) -> None:
    tensors: Any = {name: torch.tensor(array) for name, array in arrays.items()}
    parameters = model.get_parameters()
    for name, state in parameters.items():
        if "param_groups" in state:
            indices = (index for group in state["param_groups"] for index in group["params"])
            moments = {index: under(f"{name}/moments.{index}", tensors) for index in indices}
            state["state"] = {index: each for index, each in moments.items() if each}
        else:
            parameters[name] = under(f"{name}/weights", tensors)
    model.set_parameters(parameters)
    if "log_ent_coef" in tensors and getattr(model, "log_ent_coef", None) is not None:
        model.log_ent_coef.data.copy_(tensors["log_ent_coef"])


def training_state_of(model: Any) -> dict[str, Array]:
    arrays = _attributes(model, (*COUNTERS, *LATEST))
    if (replay := getattr(model, "replay_buffer", None)) is not None:
        used = np.s_[: replay.size()]
        arrays |= nested("rows", {k: v[used] for k, v in _attributes(replay, BY_ROW).items()})
        arrays |= nested("replay", _attributes(replay, ("pos", "full", "_current_ep_start")))
        if getattr(replay, "copy_info_dict", False):
            arrays["costs"] = np.array([info["cost"] for info in replay.infos[used].flat])
    return arrays


def set_training_state(model: Any, arrays: Mapping[str, Array]) -> None:
    for name in *COUNTERS, *LATEST:
        value = arrays.get(name, under(name, arrays) or None)
        setattr(model, name, int(arrays[name]) if name in COUNTERS else value)
    if (replay := getattr(model, "replay_buffer", None)) is None:
        return
    columns = _attributes(replay, BY_ROW)
    for name, rows in under("rows", arrays).items():
        columns[name][: len(rows)] = rows
    for name, value in under("replay", arrays).items():
        setattr(replay, name, value if value.ndim else value.item())
    for index, cost in enumerate(arrays.get("costs", ())):
        replay.infos.flat[index] = {"cost": cost}


def _attributes(holder: Any, names: tuple[str, ...]) -> dict[str, Array]:
    """Those that it has, and not copies. A dict of arrays gives an entry for each."""
    arrays: dict[str, Array] = {}
    for name in names:
        if (value := getattr(holder, name, None)) is not None:
            arrays |= nested(name, value) if isinstance(value, dict) else {name: np.asarray(value)}
    return arrays
