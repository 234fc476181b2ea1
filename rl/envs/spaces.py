"""Gymnasium spaces as the plain descriptions that data sets and policies store."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rl.data.actions import ActionPart, Actions, Path
from rl.data.observations import Layout, Part
from rl.envs.old_gym import as_gymnasium
from rl.errors import InputError
from rl.types import Array

MAX_INPUTS = 50_000
MAX_ACTIONS, MAX_OPTIONS, LARGEST_BOUND = 1_000, 10_000, 1e15
FEW_AMOUNTS = 32  # an integer Box with more values is learned as an amount, which has an order
SMALLEST_IMAGE_SIDE = 8
IMAGE_SIZE = 32


def layout_of(space: Space[Any], image_size: int = IMAGE_SIZE) -> Layout:
    space = as_gymnasium(space)
    order = ("image", "numbers", "categories")
    parts = sorted(_parts(space, (), image_size), key=lambda part: order.index(part.kind))
    layout = Layout(tuple(parts))
    if not 0 < layout.inputs <= MAX_INPUTS:
        raise InputError(
            f"An observation makes {layout.inputs:,} network inputs; it must make from 1 to "
            f"{MAX_INPUTS:,}. Describe it more briefly with env.features=file.py:function."
        )
    return layout


def actions_of(space: Space[Any]) -> Actions:
    """Numbered actions where there are few, and otherwise rows of numbers."""
    space = as_gymnasium(space)
    leaves = list(_action_leaves(space, ()))
    low, high = (np.concatenate([leaf[i] for leaf in leaves]).astype(float) for i in (1, 2))
    if not 0 < len(low) <= MAX_ACTIONS:
        raise InputError(f"An action may have from 1 to {MAX_ACTIONS:,} numbers, not {len(low)}.")
    first, bounds = leaves[0][0], dict[str, Any](low=tuple(low.tolist()), high=tuple(high.tolist()))
    if not first.path and first.dtype in ("float32", "float64"):
        return Actions((), (), first.shape, **bounds, dtype=first.dtype)  # type: ignore[arg-type]
    counts, most = high - low + 1, MAX_ACTIONS if first.is_choice else FEW_AMOUNTS
    if not first.path and np.dtype(first.dtype).kind != "f" and np.prod(counts) <= most:
        kind = "int64" if isinstance(space, spaces.Discrete | spaces.MultiBinary) else first.dtype
        sizes, starts = (tuple(each.astype(int).tolist()) for each in (counts, low))
        return Actions(sizes, starts, first.shape, integer_type=kind)
    parts = tuple(part for part, *_ in leaves)
    actions = Actions((), (), low.shape, **bounds, dtype="float64", parts=parts)
    if actions.options.max() > MAX_ACTIONS or actions.options.sum() > MAX_OPTIONS:
        raise InputError(
            f"The action space {space} has too many options. The limit is {MAX_ACTIONS:,} for one "
            f"choice, and {MAX_OPTIONS:,} in all. Declare amounts as a Box, or offer fewer."
        )
    return actions


def _action_leaves(space: Space[Any], path: Path) -> Iterator[tuple[ActionPart, Array, Array]]:
    """Each part of an action, with the least and the greatest value of each of its numbers."""
    if isinstance(space, spaces.Tuple):
        for i, member in enumerate(space):
            yield from _action_leaves(member, (*path, i))
        return
    if isinstance(space, spaces.Dict) and all(isinstance(key, str) for key in space):
        for key, member in space.items():
            yield from _action_leaves(member, (*path, key))
        return
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts, starts = map(np.array, _categories(space))
        low, high = starts, starts + counts - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(spaces.flatdim(space)), np.ones(spaces.flatdim(space))
    elif isinstance(space, spaces.Box):
        low, high = space.low.ravel(), space.high.ravel()
        if not space.is_bounded() or np.abs([low, high], dtype=float).max() > LARGEST_BOUND:
            raise InputError(
                f"The action space {space} needs finite bounds, of at most {LARGEST_BOUND:g}. Give "
                "it those of the amounts that make sense, as in Box(0, 100, shape)."
            )
    else:
        raise InputError(
            f"The action space {space} is not supported. Wrap the environment so that it has "
            "Discrete, MultiDiscrete, MultiBinary or Box spaces, alone or in a Dict or a Tuple."
        )
    is_choice = not isinstance(space, spaces.Box)
    yield ActionPart(path, tuple(space.shape or ()), str(space.dtype), is_choice), low, high


def _categories(space: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return tuple(np.ravel(counts).tolist()), tuple(np.ravel(space.start).tolist())


def _parts(space: Space[Any], path: tuple[str | int, ...], image_size: int) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        members = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, member in members:
            yield from _parts(member, (*path, key), image_size)
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts, starts = _categories(space)
        yield Part("categories", tuple(space.shape or ()), path, starts, counts)
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        shape, is_bytes = tuple(space.shape), space.dtype == np.uint8
        channels_first = len(shape) == 3 and shape[0] < shape[2]
        sides = shape[1:] if channels_first else shape[:2]
        pictorial = len(shape) == 3 or (len(shape) == 2 and is_bytes)
        if pictorial and min(sides) >= SMALLEST_IMAGE_SIDE:
            yield Part("image", shape, path, (), (), channels_first, image_size, is_bytes)
        else:
            yield Part("numbers", shape, path)
    else:
        raise InputError(
            f"Observations in {space} are not supported. "
            "Turn them into numbers with env.features=file.py:function."
        )
