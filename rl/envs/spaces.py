"""Gymnasium spaces as the plain descriptions that data sets and policies store."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from rl.data.observations import Layout, Part
from rl.data.task import Actions
from rl.errors import InputError

MAX_INPUTS = 50_000
MAX_ACTIONS = 1_000
SMALLEST_IMAGE_SIDE = 8
IMAGE_SIZE = 32


def layout_of(space: Space[Any], image_size: int = IMAGE_SIZE) -> Layout:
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
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts, starts = _categories(space)
    elif isinstance(space, spaces.MultiBinary):
        counts, starts = (2,) * spaces.flatdim(space), (0,) * spaces.flatdim(space)
    elif isinstance(space, spaces.Box):
        return _continuous(space)
    else:
        raise InputError(
            f"The action space {space} is not supported. "
            "Wrap the environment so that its action space is Discrete or a Box."
        )
    if np.prod(counts, dtype=float) > MAX_ACTIONS:
        raise InputError(
            f"The action space {space} has over {MAX_ACTIONS:,} actions, which is the limit. "
            "Wrap the environment to offer fewer."
        )
    kind = str(space.dtype) if isinstance(space, spaces.MultiDiscrete) else "int64"
    return Actions(counts, starts, tuple(space.shape or ()), integer_type=kind)


def _continuous(space: spaces.Box) -> Actions:
    if not space.is_bounded() or space.dtype not in (np.float32, np.float64):
        raise InputError(
            f"The continuous action space {space} needs finite bounds and a float type. "
            "For whole numbers, use Discrete or MultiDiscrete."
        )
    if space.low.size > MAX_ACTIONS:
        raise InputError(f"An action may have up to {MAX_ACTIONS:,} numbers, not {space.low.size}.")
    low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
    dtype: Literal["float32", "float64"] = "float32" if space.dtype == np.float32 else "float64"
    return Actions((), (), tuple(space.shape), low=low, high=high, dtype=dtype)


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
