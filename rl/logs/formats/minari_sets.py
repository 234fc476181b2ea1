"""Minari data sets, read and written through the minari library. Costs are in `infos`."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rl.data.actions import Actions
from rl.data.costs import plain, shown_names
from rl.data.files import adapter, reading
from rl.data.observations import Layout, Part
from rl.data.task import Task
from rl.data.transitions import Transitions
from rl.data.words import listed
from rl.envs.base import LoggedData
from rl.envs.spaces import actions_of, layout_of
from rl.errors import InputError, require_extra
from rl.logs.episodes import Steps, logged_data, require_finite
from rl.logs.settings import ReadOptions
from rl.types import Array

OWN_KEY = "budgeted_rl"  # names, labels and the horizon, which Minari's spaces cannot hold


def read_minari(folder: Path, options: ReadOptions) -> LoggedData:
    require_extra("datasets", "minari", f"Reading {folder}")
    from minari import MinariDataset
    from minari.dataset.minari_storage import MinariStorage

    with reading(folder):
        about = MinariStorage.read_raw_metadata(folder)
        if not {"observation_space", "action_space"} <= about.keys():
            # Minari would then import and run whatever environment the file names.
            raise InputError(f"{folder} does not state its spaces. Save it with a newer Minari.")
        dataset = MinariDataset(folder)
        space, ignored = _without_text(dataset.observation_space)
        layout = layout_of(space)
        actions = actions_of(dataset.action_space)
        own = adapter(Task).validate_python(about[OWN_KEY]) if OWN_KEY in about else None
        if own:
            options = replace(options, horizon=options.horizon or own.horizon)
            options = replace(options, costs=options.costs or shown_names(own.costs))
            layout = replace(own.layout, names=()) if own.layout.names else layout
        elif len(dataset):
            first = dataset[0]
            layout = layout.centred_on(first.observations, len(first.rewards) + 1)
        episodes = [
            _steps(episode, layout, actions, options, f"{folder}, episode {episode.id}")
            for episode in dataset.iterate_episodes()
            if len(episode.rewards)
        ]
    if not episodes:
        raise InputError(f"{folder} holds no episodes.")
    columns = (each for each in zip(*episodes, strict=True) if each[0] is not None)
    steps = Steps(*map(np.concatenate, columns))
    if own:
        layout, actions = replace(layout, names=own.layout.names), own.actions
    warnings = (f"These observations are text, so are not used: {listed(ignored)}.",) * bool(
        ignored
    )
    return logged_data(layout, actions, steps, options)._replace(warnings=warnings)


def _without_text(space: Space[Any]) -> tuple[Space[Any], list[str]]:
    """And the keys that were left out."""
    if not isinstance(space, spaces.Dict):
        return space, []
    kept, ignored = dict[str, Space[Any]](), list[str]()
    for key, member in space.items():
        inner, names = _without_text(member)
        ignored += [key] if isinstance(inner, spaces.Text) else names
        kept |= {} if isinstance(inner, spaces.Text) else {key: inner}
    return spaces.Dict(kept), ignored


def _steps(
    episode: Any, layout: Layout, actions: Actions, options: ReadOptions, where: str
) -> Steps:
    reward = np.asarray(episode.rewards, float).ravel()
    n, costed = len(reward), options.cost != "none" and not options.prices
    cost = _costs(episode.infos or {}, n, options, where) if costed else np.zeros(n)
    require_finite(reward, f"{where}: the reward")
    require_finite(cost, f"{where}: the cost")
    rows, last = layout.flatten(episode.observations, n + 1), np.arange(n) == n - 1
    require_finite(taken := np.asarray(episode.actions), f"{where}: the action")
    action = actions.encode(taken)
    return Steps(last, last & episode.terminations[-1], rows[:-1], action, reward, cost, rows[1:])


def _costs(infos: Any, steps: int, options: ReadOptions, where: str) -> Array:
    """[steps, costs]. Where there is one more row, the first is reset's."""
    keys = list(options.cost_roles.values())
    if options.cost_key in infos and not infos.keys() >= set(keys):
        keys = [options.cost_key]
    if missing := [key for key in keys if key not in infos]:
        raise InputError(
            f"{where} has no '{missing[0]}' in its infos ({listed(infos) or 'it has none'}). "
            "Record it with record_infos=True, set env.cost_key, or say env.cost=none."
        )
    cost = np.column_stack([np.asarray(infos[key], float) for key in keys])
    if len(cost) not in (steps, steps + 1):
        raise InputError(f"{where} has {len(cost)} costs for {steps} steps.")
    if cost.shape[1] != len(options.cost_roles):
        raise InputError(f"{where} has {cost.shape[1]} costs at each step. Name each in env.costs.")
    return cost[-steps:]


def write_minari(folder: Path, batch: Transitions, destination: Path) -> None:
    """`folder` will be moved to `destination`, after which the data set is named."""
    require_extra("datasets", "minari", "Writing a Minari data set")
    import minari
    from minari.dataset.minari_storage import MinariStorage

    task = batch.task
    folder.mkdir(parents=True)
    storage = MinariStorage.new(
        folder / "data",
        _nested(task.layout.parts, _space_of, spaces.Dict, spaces.Tuple),
        _action_space(task.actions),
        jpeg_encoding=False,
    )
    storage.update_episodes(_buffers(batch))
    # Beneath Minari's own folder, the folders on the way are the data set's namespace.
    root = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser().resolve()
    place = destination.resolve()
    name = place.relative_to(root).as_posix() if place.is_relative_to(root) else place.name
    stem = re.sub(r"[^-\w/]+", "-", re.sub(r"-v\d+$", "", name), flags=re.ASCII)
    version = re.search(r"-v\d+$", name)
    storage.update_metadata(
        {
            "dataset_id": stem + (version[0] if version else "-v0"),
            "minari_version": minari.__version__,
            OWN_KEY: asdict(task),
        }
    )


def _buffers(batch: Transitions) -> Iterator[Any]:
    from minari.data_collector import EpisodeBuffer

    task = batch.task
    numbered = replace(task.actions, values=())
    for rows in np.split(np.arange(len(batch)), np.flatnonzero(batch.last)[:-1] + 1):
        own = batch.take(rows)
        seen = task.layout.split(np.concatenate([own.observation, own.next_observation[-1:]]))
        infos = {"cost": np.array(plain(np.insert(own.cost, 0, 0.0, axis=0)))}
        if task.mask_key:
            infos[task.mask_key] = np.concatenate([own.allowed, own.next_allowed[-1:]])
        yield EpisodeBuffer(
            observations=_nested(task.layout.parts, seen.__getitem__, dict, tuple),
            actions=numbered.decode(own.action),
            rewards=own.reward,
            terminations=own.ended,
            truncations=own.last & ~own.ended,
            infos=infos,
        )


def _nested(
    parts: tuple[Part, ...],
    leaf: Callable[[Part], Any],
    by_name: Callable[[Any], Any],
    by_position: Callable[[Any], Any],
    depth: int = 0,
) -> Any:
    """The parts put back into the dictionaries and tuples that they came from."""
    if len(parts[0].path) == depth:
        return leaf(parts[0])
    members = {
        key: _nested(
            tuple(p for p in parts if p.path[depth] == key), leaf, by_name, by_position, depth + 1
        )
        for key in sorted({part.path[depth] for part in parts})
    }
    if isinstance(parts[0].path[depth], int):
        return by_position(members.values())
    return by_name(members)


def _space_of(part: Part) -> Space[Any]:
    if part.kind == "categories":
        return _discrete(part.counts, part.starts, part.shape)
    if part.is_bytes:
        return spaces.Box(0, 255, part.picture, np.uint8)
    shape = part.picture if part.kind == "image" else part.shape
    return spaces.Box(-np.inf, np.inf, shape, np.float64 if part.offsets else np.float32)


def _action_space(actions: Actions) -> Any:
    if not actions.continuous:
        return _discrete(actions.counts, actions.starts, actions.shape)
    low, high = np.array([actions.low, actions.high], actions.dtype).reshape(2, *actions.shape)
    return spaces.Box(low, high, actions.shape, low.dtype.type)


def _discrete(counts: tuple[int, ...], starts: tuple[int, ...], shape: tuple[int, ...]) -> Any:
    if not shape:
        return spaces.Discrete(counts[0], start=starts[0])
    first: Array = np.reshape(starts, shape)
    return spaces.MultiDiscrete(np.reshape(counts, shape), start=first)
