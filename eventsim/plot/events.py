"""Pictures of events: rasters, rates and camera frames. They read a block at a time, so any size can be drawn."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm, to_rgba
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from eventsim._base.checks import checked_time
from eventsim._base.errors import EventsimError
from eventsim._base.timing import INSTANT
from eventsim._base.units import taking
from eventsim.data.log import Log
from eventsim.data.outofcore.lazy import blocks
from eventsim.data.spikes import Spikes
from eventsim.plot.style import BLUE, checked_index, color_of, draw_tiles, legend, literal, prepared, spikes_of

_MOST_MARKS = 20_000  # past this, marks hide each other and are slow, so events are counted in pixels
_PIXELS = (400, 900)
_RATE_BINS, _MOST_BINS = 200, 100_000

Window = tuple[float, float]


@taking(window="ms")
def raster(
    data: Spikes | Log,
    ax: Axes | None = None,
    *,
    population: str | None = None,
    window: Window | None = None,
    color: str = BLUE,
) -> Axes:
    """Draw a mark for each event, or past 20,000 events their density. Samples lie end to end.

    Args:
        data: a recording or a log.
        ax: where to draw; by default in a new figure.
        population: of a log; by default the last.
        window: `(start, stop)` in ms, counted from the start of the first sample.
        color: any of matplotlib's.

    Returns:
        The axes.

    Example:
        >>> es.plot.raster(es.generate.moving_shapes(1, seed=0), window=(0, 50)).get_xlabel()
        'time (ms)'
    """
    spikes = spikes_of(data, population)
    start, stop = _checked_window(window, spikes)
    rows, columns = min(spikes.n_units, _PIXELS[0]), _PIXELS[1]
    counts, total = np.zeros(rows * columns, np.int64), 0
    marks = [(np.zeros(0), np.zeros(0, np.uint32))]
    for times, units in _laid_out(spikes, (start, stop)):
        counts += np.bincount(
            units.astype(np.int64) * rows // spikes.n_units * columns + _bins(times, (start, stop), columns),
            minlength=len(counts),
        )
        total += len(times)
        marks += [(times, units)] if total <= _MOST_MARKS else []

    ax = prepared(ax)
    if total <= _MOST_MARKS:
        size = float(np.clip(180 / spikes.n_units, 1.5, 12))
        ax.plot(*map(np.concatenate, zip(*marks, strict=True)), "|", color=color, ms=size, markeredgewidth=1)
    else:
        # Rows hold unequal numbers of units, which must not show as stripes.
        units_in_row = np.diff(-(-np.arange(rows + 1) * spikes.n_units // rows))
        rates = 1000 * counts.reshape(rows, columns) / units_in_row[:, None] / ((stop - start) / columns)
        image = ax.imshow(
            rates, cmap=LinearSegmentedColormap.from_list("density", [to_rgba(color, 0), to_rgba(color)]),
            norm=PowerNorm(0.7, 0, np.quantile(rates[rates > 0], 0.99)), origin="lower", aspect="auto",
            extent=(start, stop, -0.5, spikes.n_units - 0.5),
        )  # fmt: skip
        ax.figure.colorbar(image, ax=ax, label="rate (Hz)", pad=0.02)
    ends = np.cumsum(spikes.durations)[:-1]
    if 0 < len(joints := ends[(start < ends) & (ends < stop)]) < 50:
        ax.vlines(joints, -0.5, spikes.n_units - 0.5, color="0.8", linewidth=0.6, zorder=0)
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(
        xlim=(start, stop),
        ylim=(-0.5, spikes.n_units - 0.5),
        xlabel=_time_label(len(spikes)),
        ylabel=literal(f"neuron of {population or list(data)[-1]}") if isinstance(data, Log) else "unit",
    )
    return ax


@taking(window="ms")
def activity(log: Log, ax: Axes | None = None, *, window: Window | None = None, neurons: int = 400) -> Axes:
    """The rasters of all populations of a log, stacked, with their mean rates beneath. Samples lie end to end.

    Args:
        log: of a simulation.
        ax: where to draw; by default in a new figure.
        window: the ms to show, counted from the start of the first sample.
        neurons: about how many to show, evenly spread. The rates count all.

    Returns:
        The axes, whose two `child_axes` hold the rasters and the rates.

    Example:
        >>> noisy = es.Population(50, background=es.Poisson(1000.0, 0.05))
        >>> ax = es.plot.activity(es.simulate(es.Network(0, {"a": noisy, "b": noisy}), duration=200.0))
    """
    span = _checked_window(window, spikes_of(log, None))
    ax = prepared(ax, (9, 5))
    ax.set_axis_off()
    above, below = (prepared(ax.inset_axes(bounds)) for bounds in ((0, 0.3, 1, 0.7), (0, 0, 1, 0.26)))
    roots = np.sqrt([spikes.n_units for spikes in log.values()])  # so that small populations still get a band
    edges = np.append(0, np.cumsum(roots)) / roots.sum()
    for k, (spikes, top, height) in enumerate(zip(log.values(), edges, np.diff(edges), strict=False)):
        every = math.ceil(spikes.n_units / max(neurons * height, 1))
        rows = -(-spikes.n_units // every)
        marked = np.zeros((rows, 4 * _PIXELS[1]), bool)
        for times, units in _laid_out(spikes, span):
            chosen = units % every == 0
            marked[units[chosen] // every, _bins(times[chosen], span, marked.shape[1])] = True
        row, column = np.nonzero(marked)
        above.plot(
            span[0] + (column + 0.5) * (span[1] - span[0]) / marked.shape[1], top + height * (1 - (row + 0.5) / rows),
            "|", color=color_of(k), ms=float(np.clip(150 * height / rows, 1.2, 10)), rasterized=len(row) > _MOST_MARKS,
        )  # fmt: skip
        bins, starts = _edges(span, None), np.cumsum(spikes.durations) - spikes.durations
        below.stairs(_rates(spikes, starts, bins), bins, color=color_of(k), baseline=None)
    above.set_yticks((edges[1:] + edges[:-1]) / 2, list(map(literal, log)))
    above.set(xlim=span, ylim=(1, 0), xticklabels=[])
    below.set(xlim=span, ylim=(0, None), xlabel=_time_label(log.n_samples), ylabel="rate (Hz)")
    return ax


@taking(window="ms")
def rate(
    data: Spikes | Log,
    ax: Axes | None = None,
    *,
    population: str | None = None,
    window: Window | None = None,
    width: float | None = None,
) -> Axes:
    """Draw the mean rate of each population's neurons against time. Samples lie end to end.

    Args:
        data: a recording or a log.
        ax: where to draw; by default in a new figure.
        population: of a log; by default all.
        window: `(start, stop)` in ms, counted from the start of the first sample.
        width: of a bin in ms; by default a 200th of the window.

    Returns:
        The axes.

    Example:
        >>> es.plot.rate(es.generate.poisson(1, 100, 20.0, 500.0, seed=0), width=10.0).get_ylabel()
        'rate (Hz)'
    """
    names = list(data) if isinstance(data, Log) and population is None else [population]
    chosen = {name: spikes_of(data, name) for name in names}
    durations = chosen[names[0]].durations
    edges, starts = _edges(_checked_window(window, chosen[names[0]]), width), np.cumsum(durations) - durations
    ax = prepared(ax)
    lines = {
        str(name): ax.stairs(_rates(spikes, starts, edges), edges, color=color_of(k), baseline=None, linewidth=1.2)
        for k, (name, spikes) in enumerate(chosen.items())
    }
    ax.set(xlim=edges[[0, -1]], ylim=(0, None), xlabel=_time_label(len(durations)), ylabel="rate (Hz)")
    if len(lines) > 1:
        legend(ax, lines, above=True)
    return ax


@taking(window="ms")
def psth(
    data: Spikes | Log,
    ax: Axes | None = None,
    *,
    population: str | None = None,
    neurons: Sequence[int] | None = None,
    window: Window | None = None,
    width: float | None = None,
) -> Axes:
    """Draw the peri-stimulus time histogram: the rate of a neuron, averaged over the samples that last so long.

    Args:
        data: a recording or a log.
        ax: where to draw; by default in a new figure.
        population: of a log; by default the last.
        neurons: the indices of those to average over; by default all.
        window: `(start, stop)` in ms, counted from the start of each sample.
        width: of a bin in ms; by default a 200th of the window.

    Returns:
        The axes.

    Example:
        >>> es.plot.psth(es.generate.poisson(20, 5, 20.0, 100.0, seed=0), neurons=[0], width=10.0).get_xlabel()
        'time (ms), mean of 20 samples'
    """
    spikes = spikes_of(data, population)
    neurons = None if neurons is None else [checked_index("neuron", j, spikes.n_units) for j in np.unique(neurons)]
    edges = _edges(_checked_window(window, spikes[spikes.durations.argmax()]), width)
    ax = prepared(ax)
    ax.stairs(_rates(spikes, np.zeros(len(spikes)), edges, neurons), edges, fill=True, color=BLUE)
    label = "time (ms)" + f", mean of {len(spikes):,} samples" * (len(spikes) > 1)
    ax.set(xlim=edges[[0, -1]], ylim=(0, None), xlabel=label, ylabel="rate (Hz)")
    return ax


def _edges(window: Window, width: float | None) -> NDArray[np.float64]:
    """The last bin may be narrower."""
    width = (window[1] - window[0]) / _RATE_BINS if width is None else checked_time("`width`", width)
    if (count := math.ceil((window[1] - window[0]) / width * (1 - 1e-9))) > _MOST_BINS:
        raise EventsimError(f"a `width` of {width:g} ms makes {count:,} bins, past the limit of {_MOST_BINS:,}")
    return np.append(window[0] + width * np.arange(count), window[1])


def _rates(spikes: Spikes, starts: NDArray[np.float64], edges: Any, neurons: Sequence[int] | None = None) -> Any:
    """In Hz, over the time in each bin that the samples cover, each from its entry of `starts`."""
    counts = np.zeros(len(edges) - 1)
    for times, units in _laid_out(spikes, (edges[0], edges[-1]), starts):
        own = times if neurons is None else times[np.isin(units, neurons)]
        counts += np.histogram(own * (1 + INSTANT), edges)[0]  # a clock's spikes lie on the edges, but for rounding

    def covered(ends: NDArray[np.float64]) -> NDArray[np.float64]:
        ends = np.sort(ends)
        over = np.searchsorted(ends, edges)
        return np.diff(np.append(0, np.cumsum(ends))[over] + (len(ends) - over) * edges)

    time = covered(starts + spikes.durations) - covered(starts + spikes.durations - spikes.spans)
    time *= spikes.n_units if neurons is None else len(neurons)
    return np.divide(1000 * counts, time, out=np.zeros_like(counts), where=time > 0)


@taking(window="ms")
def frames(
    data: Spikes | Log,
    ax: Axes | None = None,
    *,
    population: str | None = None,
    sample: int = 0,
    count: int = 10,
    window: Window | None = None,
) -> Axes:
    """Draw one sample of a camera as frames of on minus off events. A feature map's channels are added up.

    Args:
        data: a recording or a log, whose units have a layout.
        ax: where to draw; by default in a new figure.
        population: of a log; by default the last.
        sample: its index.
        count: how many frames, from 1 to 100.
        window: `(start, stop)` in ms; by default the whole sample.

    Returns:
        The axes.

    Example:
        >>> len(es.plot.frames(es.generate.moving_shapes(1, seed=0), count=4).images)
        4
    """
    spikes = spikes_of(data, population)
    if len(shape := spikes.unit_shape or ()) not in (2, 3):
        raise EventsimError(
            "frames need data from a camera or a feature map, but these units have no layout; draw a raster"
        )
    if not 1 <= count <= 100:
        raise EventsimError(f"the number of frames must be from 1 to 100, not {count}")
    spikes = spikes[checked_index("sample", sample, len(spikes))]
    span, pixels, signed = _checked_window(window, spikes), math.prod(shape[-2:]), shape[:-2] == (2,)
    tiles = np.zeros(count * pixels)
    for times, units in _laid_out(spikes, span):
        signs = np.where(units < pixels, -1.0, 1.0) if signed else None
        tiles += np.bincount(_bins(times, span, count) * pixels + units % pixels, signs, len(tiles))
    digits = max(0, 1 - math.floor(math.log10((span[1] - span[0]) / count)))
    captions = [f"{a:.{digits}f}–{b:.{digits}f} ms" for a, b in pairwise(np.linspace(*span, count + 1))]
    label = "on minus off events" if signed else "events"
    return draw_tiles(prepared(ax), tiles.reshape(count, *shape[-2:]), captions, label, signed)


def _time_label(n_samples: int) -> str:
    return "time (ms)" if n_samples == 1 else f"time (ms), {n_samples:,} samples end to end"


def _checked_window(window: Window | None, spikes: Spikes) -> Window:
    duration = spikes.durations.sum()
    start, stop = (0.0 if spikes.starts is None else spikes.starts[0], duration) if window is None else window
    if not (-math.inf < start < stop < math.inf and start < duration and stop > 0):
        raise EventsimError(f"the window from {start:g} to {stop:g} ms holds none of the data's 0 to {duration:g} ms")
    return start, stop


def _laid_out(spikes: Spikes, window: Window, starts: Any = None) -> Iterator[tuple[Any, NDArray[np.uint32]]]:
    """Blocks of the times and units within `window`. Each sample begins at its start, by default end to end."""
    starts = np.cumsum(spikes.durations) - spikes.durations if starts is None else starts
    shown = np.flatnonzero((starts < window[1]) & (starts + spikes.durations > window[0]))
    starts = starts[shown]
    for block in blocks(spikes[shown]):
        times = block.times + starts[block.samples]
        inside = (times >= window[0]) & (times < window[1])
        yield times[inside], block.units[inside]


def _bins(times: NDArray[np.float64], window: Window, count: int) -> NDArray[np.int64]:
    return np.minimum(((times - window[0]) * (count / (window[1] - window[0]))).astype(np.int64), count - 1)
