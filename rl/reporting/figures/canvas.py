"""One look for every figure."""

from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from math import ceil
from pathlib import Path
from typing import Any, Literal

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rl.data.files import replacing

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
INK, FAINT = "#222222", "#999999"
STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "axes.grid": True,
    "axes.axisbelow": True,
    "date.converter": "concise",
    "grid.color": "#ececec",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "text.parse_math": False,  # a user's dollar sign stays a dollar sign
}


@contextmanager
def panels(
    out: Path | BytesIO,
    count: int = 1,
    size: tuple[float, float] = (5.2, 3.6),
    columns: int = 3,
    dpi: int = 120,
) -> Iterator[list[Axes]]:
    """Yield `count` axes of `size` inches each, and then save them as one PNG."""
    columns = min(count, columns)
    rows = ceil(count / columns)
    with mpl.rc_context(STYLE):
        figure = Figure((size[0] * columns, size[1] * rows), dpi, layout="constrained")
        yield [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
        if isinstance(out, BytesIO):
            figure.savefig(out, format="png")
        else:
            with replacing(out) as partial:
                figure.savefig(partial, format="png")


def log_scale(axes: Axes, along: Literal["x", "y"]) -> None:
    """Matplotlib's own labels for a log axis are formulas, which the style shows as typed."""
    axes.set(**{f"{along}scale": "log"})
    axis = axes.xaxis if along == "x" else axes.yaxis
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def shortened(name: str, limit: int = 48) -> str:
    return name if len(name) <= limit else name[: limit - 1] + "…"


def data_url(picture: bytes) -> str:
    kind = "gif" if picture.startswith(b"GIF") else "png"
    return f"data:image/{kind};base64,{b64encode(picture).decode()}"
