"""What an environment rendered during one episode, as a video or a text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from rich.text import Text

from rl.data.costs import Costs, described
from rl.data.files import replacing
from rl.data.summaries import Exhibit
from rl.data.transitions import Transitions
from rl.types import Array

MAX_FRAMES, MAX_SIDE, LEAST_SIDE, MAX_CHARACTERS = 100, 480, 160, 4000


def exhibit(
    path: Path, frames: Sequence[Array | str], budget: Costs, episode: Transitions
) -> Exhibit:
    names, reward = episode.task.costs, episode.reward.sum()
    cost = described(episode.cost.sum(axis=0), names, 4)
    caption = f"Budget {described(budget, names)}: reward {reward:.4g}, cost {cost}."
    if isinstance(frames[0], str):
        text = Text.from_ansi("\n".join(map(str, frames))).plain
        return Exhibit(caption, text=text[:MAX_CHARACTERS] + "…" * (len(text) > MAX_CHARACTERS))
    pictures = [picture_of(np.asarray(frame)) for frame in frames[:: -(-len(frames) // MAX_FRAMES)]]
    save_gif(path, pictures, milliseconds=int(np.clip(4000 / len(pictures), 50, 400)))
    return Exhibit(caption, path.name)


def save_gif(path: Path, frames: Sequence[Image.Image], milliseconds: int) -> None:
    with replacing(path) as partial:
        frames[0].save(
            partial, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
        )


def picture_of(frame: Array, least: int = LEAST_SIDE, most: int = MAX_SIDE) -> Image.Image:
    picture = Image.fromarray(frame.astype(np.uint8)).convert("RGB")
    if (zoom := least // max(picture.size)) > 1:
        return picture.resize(
            (picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST
        )
    picture.thumbnail((most, most))
    return picture
