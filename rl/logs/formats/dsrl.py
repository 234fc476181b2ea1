"""DSRL's HDF5 layout: an array for each of the keys below, with a row per step."""

from pathlib import Path

import numpy as np
from gymnasium import spaces

from rl.data.files import reading
from rl.data.words import listed
from rl.envs.base import LoggedData
from rl.envs.spaces import layout_of
from rl.errors import InputError, require_extra
from rl.logs.episodes import Steps, logged_data, numbered_actions, require_finite
from rl.logs.settings import ReadOptions

SCALARS = ("rewards", "costs", "terminals", "timeouts")


def read_dsrl(path: Path, options: ReadOptions) -> LoggedData:
    require_extra("datasets", "h5py", f"Reading {path}")
    import h5py

    keys = ["observations", "next_observations", "actions", *SCALARS]
    if options.cost == "none":
        keys.remove("costs")
    with reading(path), h5py.File(path, "r") as file:
        if missing := [key for key in keys if key not in file]:
            raise InputError(
                f"{path} is not in DSRL's layout: it lacks {listed(missing)}, and has "
                f"{listed(file)}. For a Minari data set, give its folder."
            )
        arrays = {key: np.atleast_1d(file[key][()]) for key in keys}
    n = len(arrays["rewards"])
    for key, array in arrays.items():
        each = max(1, len(options.costs)) if key == "costs" else 1
        if not n or len(array) != n or (key in SCALARS and array.size != n * each):
            named = " Name each of several costs in env.costs." * (key == "costs")
            raise InputError(f"{path}: {key} has shape {array.shape}, for {n} rewards.{named}")
        with reading(path):
            require_finite(array, f"{path}: {key}")
    reward, cost, terminal, timeout = (
        arrays.get(key, np.zeros(n)).ravel().astype(np.float64) for key in SCALARS
    )
    seen = arrays["observations"]
    space = (
        spaces.Box(0, 255, seen.shape[1:], np.uint8)
        if seen.dtype == np.uint8
        else spaces.Box(-np.inf, np.inf, seen.shape[1:])
    )
    layout = layout_of(space).centred_on(seen, n)
    action, actions = numbered_actions(arrays["actions"].astype(np.float64), str(path))
    last = (terminal != 0) | (timeout != 0) | (np.arange(n) == n - 1)
    now, following = (layout.flatten(arrays[key], n) for key in keys[:2])
    steps = Steps(last, terminal != 0, now, action, reward, cost.reshape(n, -1), following)
    return logged_data(layout, actions, steps, options)
