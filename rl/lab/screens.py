"""Where `brl watch` sends a simulator's frames."""

import os
import shutil
import subprocess
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from time import monotonic, sleep
from typing import Any

import numpy as np
from PIL import Image

from rl.data.files import replacing
from rl.errors import InputError, require_extra
from rl.reporting.behaviour.recordings import picture_of, save_gif
from rl.types import Array

WINDOW_SIDES = 480, 1000
MAX_FILM_BYTES = 2e9


class Closed(Exception):
    """The user closed the window."""


class Window:
    """Pictures go to a window, and texts to the terminal."""

    def __init__(self, title: str, fps: float) -> None:
        self.frames = 0
        self._title = title
        self._fps = fps
        self._due = 0.0  # when the next frame may be shown
        self._pygame: Any = None
        self._surface: Any = None
        if find_spec("pygame"):
            os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
            import pygame

            with suppress(pygame.error):
                pygame.display.init()
                unseen = pygame.display.get_driver() in ("offscreen", "dummy")
                self._pygame = None if unseen and "SDL_VIDEODRIVER" not in os.environ else pygame

    def show(self, frame: Array | str) -> None:
        if isinstance(frame, str):
            print(frame, flush=True)
        else:
            self._draw(picture_of(frame, *WINDOW_SIDES))
        self.frames += 1
        self._due = max(self._due + 1 / self._fps, monotonic())
        if self.frames == 1:
            self._due += 1 / self._fps
        while True:
            if self._surface and self._pygame.event.get(self._pygame.QUIT):
                raise Closed
            if (left := self._due - monotonic()) <= 0:
                return
            sleep(min(left, 0.05))

    def _draw(self, picture: Image.Image) -> None:
        require_extra("watch", "pygame", "A window")
        if not (pygame := self._pygame):
            raise InputError("There is no display for a window here. Add --video FILE.gif.")
        if self._surface is None:
            self._surface = pygame.display.set_mode(picture.size)
            pygame.display.set_caption(self._title)
        self._surface.blit(pygame.image.frombytes(picture.tobytes(), picture.size, "RGB"), (0, 0))
        pygame.event.pump()
        pygame.display.flip()

    def close(self) -> None:
        if self._pygame:
            self._pygame.display.quit()


class VideoFile:
    """Pictures are kept, and then saved as one file."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path = path
        self._fps = fps
        self._is_gif = path.suffix.lower() == ".gif"
        self._pictures: list[Image.Image] = []
        if not self._is_gif and path.suffix.lower() not in (".mp4", ".webm"):
            raise InputError(f"Cannot write {path.name}. Name a .gif, .mp4 or .webm file.")
        if not self._is_gif and not shutil.which("ffmpeg"):
            raise InputError(f"A {path.suffix} file needs ffmpeg on the PATH. A .gif does not.")

    @property
    def frames(self) -> int:
        return len(self._pictures)

    def show(self, frame: Array | str) -> None:
        if isinstance(frame, str):
            raise InputError("This task is shown as text, so leave out --video.")
        picture = picture_of(frame, *WINDOW_SIDES)
        self._pictures.append(picture.resize(self._pictures[0].size) if self.frames else picture)
        if 4 * np.prod(picture.size) * self.frames > MAX_FILM_BYTES:
            raise InputError(
                f"A video of this task can have {self.frames:,} frames. Lower --episodes."
            )

    def save(self) -> None:
        if self._is_gif:
            # Browsers slow down a GIF whose frames last under 20 ms.
            return save_gif(self._path, self._pictures, max(20, round(1000 / self._fps)))
        width, height = self._pictures[0].size
        command = ["ffmpeg", "-y", "-loglevel", "error", "-f", "rawvideo", "-pix_fmt", "rgb24"]
        command += ["-s", f"{width}x{height}", "-r", str(self._fps), "-i", "-"]
        command += ["-pix_fmt", "yuv420p", "-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"]
        with replacing(self._path) as partial:
            pixels = b"".join(picture.tobytes() for picture in self._pictures)
            done = subprocess.run([*command, partial.resolve()], input=pixels, capture_output=True)
            if done.returncode:
                raise InputError(f"ffmpeg failed: {done.stderr.decode(errors='replace').strip()}")

    def close(self) -> None:
        self._pictures.clear()
