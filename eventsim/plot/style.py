"""What the pictures share: axes, colours, text that stays text, tiles, and saving."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL.ExifTags import Base
from PIL.Image import Exif

from eventsim._base.atomic import PathLike, atomic
from eventsim._base.errors import EventsimError
from eventsim.data.log import Log, as_spikes
from eventsim.data.spikes import Spikes
from eventsim.io.replacing import PICTURE_MARK, check_output

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#777777"
_COLORS = (BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#999933", "#882255", "#000000")

_FORMATS = ("png", "pdf", "svg", "jpg", "jpeg", "webp")


def color_of(number: int) -> str:
    return _COLORS[number % len(_COLORS)]


def prepared(ax: Axes | None, size: tuple[float, float] = (8, 4)) -> Axes:
    """`ax`, or the axes of a new pyplot figure."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def new_figure(n_panels: int = 1, size: tuple[float, float] = (10.5, 3.3)) -> tuple[Figure, list[Axes]]:
    """Panels side by side, in a figure that pyplot does not hold and that needs no display."""
    figure = Figure(figsize=size, layout="constrained")
    return figure, [prepared(ax) for ax in figure.subplots(1, n_panels, squeeze=False)[0]]


def literal(text: object) -> str:
    """A user's text in a form that matplotlib does not take for mathematics, and short enough to leave room."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return (shown if len(shown) <= 48 else shown[:47] + "…").replace("$", r"\$")


def legend(ax: Axes, entries: Mapping[str, Any], above: bool = False) -> None:
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 6} if above else {}
    ax.legend(list(entries.values()), list(map(literal, entries)), frameon=False, fontsize=8, **place)


def spikes_of(data: Spikes | Log, population: str | None) -> Spikes:
    """A recording, or a population of a log: by default the last."""
    if population is not None and not (isinstance(data, Log) and population in data):
        known = f"it has {list(data)}" if isinstance(data, Log) else "it is a recording"
        raise EventsimError(f"the data has no population {population!r}; {known}")
    spikes = data[population] if isinstance(data, Log) and population else as_spikes(data)
    if not len(spikes):
        raise EventsimError("there are no samples to draw")
    return spikes


def checked_index(name: str, index: int, count: int) -> int:
    if not 0 <= index < count:
        raise EventsimError(f"there is no {name} {index}; choose one from 0 to {count - 1}")
    return index


def draw_tiles(ax: Axes, tiles: NDArray[np.float64], captions: Sequence[str], label: str, signed: bool) -> Axes:
    """`[tile, y, x]` as a sheet of small images on one colour scale."""
    count, height, width = tiles.shape
    rows = max(1, round(math.sqrt(count * width / height / 2.2)))
    columns = -(-count // rows)
    pitch = (height + math.ceil(0.22 * max(height, width)), width + math.ceil(0.06 * width))
    sizes = np.abs(tiles[tiles != 0])
    limit = float(np.quantile(sizes, 0.99)) if len(sizes) else 1.0  # a few hot pixels must not dim the rest
    for k, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
        top, left = k // columns * pitch[0], k % columns * pitch[1]
        image = ax.imshow(
            tile, cmap="RdBu_r" if signed else "Blues", vmin=-limit if signed else 0, vmax=limit,
            extent=(left, left + width, top + height, top), interpolation="nearest",
        )  # fmt: skip
        ax.text(left + width / 2, top - 0.02 * height, literal(caption), ha="center", va="bottom", fontsize=8)
    ax.set(xlim=(0, columns * pitch[1]), ylim=(-(-count // columns) * pitch[0] - pitch[0] + height, height - pitch[0]))
    ax.set_axis_off()
    ax.figure.colorbar(image, ax=ax, label=label, shrink=0.7, pad=0.02)
    return ax


def picture_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower()[1:]) not in _FORMATS:
        raise EventsimError(f"cannot write a picture to {path}: end its name in .{', .'.join(_FORMATS)}")
    return suffix


def save(path: PathLike, drawing: Axes | Figure, dpi: float = 150, *, overwrite: bool = False) -> None:
    """Write a picture, whole or not at all.

    Args:
        path: its suffix picks the format: PNG, PDF, SVG, JPEG or WebP.
        drawing: a figure, or any axes of it.
        dpi: pixels per inch.
        overwrite: replace any file. By default only a picture that eventsim drew is replaced.

    Example:
        >>> es.plot.save("raster.png", es.plot.raster(es.generate.moving_shapes(1, seed=0)))
        >>> Path("raster.png").exists()
        True
    """
    figure: Any = drawing.figure
    suffix = picture_format(path)
    check_output(path, "picture", overwrite)
    mark: dict[str, Any] = {"metadata": {"Creator": PICTURE_MARK}}
    if suffix in ("jpg", "jpeg", "webp"):
        exif = Exif()
        exif[Base.Software] = PICTURE_MARK
        mark = {"pil_kwargs": {"exif": exif}}
    with atomic(path) as partial:
        figure.savefig(partial, format=suffix, dpi=dpi, bbox_inches="tight", **mark)
