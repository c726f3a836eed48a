"""Sound and other sampled signals as events: one for each step by which a value has risen or fallen."""

import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.checks import checked_number, checked_time, checked_whole
from eventsim._base.errors import EventsimError
from eventsim._base.jit import kernel
from eventsim._base.limits import MAX_SPIKES
from eventsim._base.units import taking
from eventsim.data.spikes import Spikes

_WINDOW = 2.5  # frames
_FRAMES_AT_ONCE = 4096
_SETTINGS = {"audio": ("bands", "highest", "frame", "floor", "step"), "delta": ("step",)}


@taking(rate="Hz")
def delta(signals: Iterable[ArrayLike], rate: float, step: float, labels: ArrayLike | None = None) -> Spikes:
    """Encode each channel by an event whenever it has moved a whole `step` from where it gave its last one.

    A channel starts from its first value, and moves in a straight line from each value to the next.

    Args:
        signals: `[sample, time, channel]` or `[sample, time]`. In a list the samples may differ in length.
        rate: values a second, in Hz.
        step: in the unit of the signals.
        labels: `[sample]`.

    Returns:
        Two units for each channel: `2 * channel` for a step up, and the next for a step down.

    Example:
        >>> spikes = es.encode.delta([[0.0, 0.25, 0.0]], rate=100.0, step=0.1)
        >>> spikes.times.round(1), spikes.units
        (array([ 4.,  8., 16., 20.]), array([0, 0, 1, 1], dtype=uint32))
    """
    tick, step = 1000 / checked_number("`rate`", rate, above=0), checked_number("`step`", step, above=0)
    arrays = _checked(signals, "[sample, time, channel]")
    if len({each.shape[1] for each in arrays}) > 1:
        raise EventsimError("all samples must have the same number of channels, as [sample, time, channel]")
    return Spikes.from_samples(
        (_crossings((each - each[0]) / step, tick) for each in arrays), 2 * arrays[0].shape[1],
        [len(each) * tick for each in arrays], labels, encoding=f"delta step={step!r}",
    )  # fmt: skip


@taking(rate="Hz", highest="Hz", frame="ms")
def audio(
    waves: Iterable[ArrayLike], rate: float, labels: ArrayLike | None = None, *, bands: int = 32,
    highest: float = 4000.0, frame: float = 10.0, floor: float = 50.0, step: float = 8.0,
) -> Spikes:  # fmt: skip
    """Encode sound by an event whenever the loudness of a mel band has risen or fallen by a `step`.

    Loudness counts from each recording's own peak, so the events depend on neither its volume nor its `rate`.

    Args:
        waves: the recordings, each `[time]` or `[time, channel]`. The power of the channels is added up.
        rate: values a second, in Hz.
        labels: `[sample]`.
        bands: how many.
        highest: in Hz, where the last band ends. The default suits speech.
        frame: the ms from each spectrum to the next.
        floor: the dB below the peak at which sound counts as silence. A recording starts and ends there.
        step: in dB.

    Returns:
        Open-ended samples with two units for each band from the lowest on: `2 * band` for louder, the next for softer.

    Example:
        >>> tone = np.sin(2 * np.pi * 440 * np.arange(4000) / 8000)
        >>> spikes = es.encode.audio([tone], rate=8000.0)
        >>> spikes.n_units, int(spikes.unit_counts().max())
        (64, 6)
    """
    from scipy.signal import get_window, resample_poly

    settings = {"bands": checked_whole("`bands`", bands, most=1024), "frame": checked_time("`frame`", frame)}
    for name, value in {"highest": highest, "floor": floor, "step": step}.items():
        settings[name] = checked_number(f"`{name}`", value, above=0)
    hop, rate = round(2 * highest * frame / 1000), checked_number("`rate`", rate, above=0)
    if not (2 <= hop <= 2**14 and 1 / 64 <= rate / (2 * highest) <= 1024):
        raise EventsimError(
            f"a `frame` of {frame:g} ms and a `rate` of {rate:g} Hz do not suit bands up to {highest:g} Hz"
        )
    window, ratio = get_window("hann", round(_WINDOW * hop)), Fraction(2 * highest / rate).limit_denominator(1024)
    size = 2 ** int(np.ceil(np.log2(max(len(window), 8 * bands))))
    filters, samples = _mel_filters(bands, size // 2 + 1, highest), []
    for wave in _checked(waves, "a list of recordings, each [time] or [time, channel]"):
        wave = (wave - wave.mean(axis=0)) / (np.abs(wave).max() or 1.0)
        wave = resample_poly(wave, ratio.numerator, ratio.denominator)
        # The first and the last frame lie in the silence around it, so that no event comes before its cause.
        padded = np.pad(wave, ((len(window), len(window) + hop), (0, 0)))
        frames = np.lib.stride_tricks.sliding_window_view(padded, len(window), axis=0)[::hop]
        parts = np.split(frames, range(_FRAMES_AT_ONCE, len(frames), _FRAMES_AT_ONCE))
        power = np.concatenate(
            [(np.abs(np.fft.rfft(part * window, size)) ** 2).sum(axis=1) @ filters for part in parts]
        )
        loudness = 10 * np.log10(np.maximum(power / max(power.max(), 1e-20), 1e-300))
        samples.append(_crossings(np.maximum(loudness + floor, 0.0) / step, 500 * hop / highest))
    encoding = " ".join(["audio", *(f"{name}={settings[name]!r}" for name in _SETTINGS["audio"])])
    return Spikes.from_samples(samples, 2 * bands, labels=labels, encoding=encoding)


def by_encoding(encoding: str, waves: Iterable[ArrayLike], rate: float) -> Spikes:
    """Encode as a text such as `"audio bands=40"` or `"delta step=0.1"` says."""
    kind, *words = encoding.lower().replace(",", " ").split() or [""]
    pairs = [re.fullmatch(r"(\w+)=(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)", word) for word in words]
    settings: dict[str, Any] = {pair[1]: float(pair[2]) for pair in pairs if pair}
    if (
        kind not in _SETTINGS
        or not all(pairs)
        or settings.keys() - {*_SETTINGS[kind]}
        or not (settings or kind == "audio")
    ):
        raise EventsimError(
            f"the `encoding` of sound is 'audio', with any of {', '.join(_SETTINGS['audio'])} as in 'audio bands=40', "
            f"or such as 'delta step=0.1'; not {encoding!r:.80}"
        )
    if settings.get("bands", 0.5) % 1 == 0:
        settings["bands"] = int(settings["bands"])
    return (audio if kind == "audio" else delta)(waves, rate, **settings)


def _checked(signals: Any, form: str) -> list[NDArray[np.float64]]:
    """Each as `[time, channel]`."""
    arrays = [np.asarray(each) for each in signals] if isinstance(signals, Iterable) else []
    if not arrays or any(each.ndim not in (1, 2) or each.dtype.kind not in "biuf" or not each.size for each in arrays):
        raise EventsimError(f"give the signals as numbers: {form}. Put a single one in a list")
    for k, each in enumerate(arrays):
        if not np.isfinite(each).all():
            raise EventsimError(f"sample {k} holds NaN or infinity")
        if len(each) < 2 or (each.ndim == 2 and len(each) <= 8 and each.shape[1] > 64 * len(each)):
            raise EventsimError(f"sample {k} has the shape {each.shape}; give {form}")
    return [each.reshape(len(each), -1).astype(np.float64) for each in arrays]


def _mel_filters(bands: int, n_frequencies: int, highest: float) -> NDArray[np.float64]:
    """`[frequency, band]`: triangles that lie evenly on the mel scale."""
    mels = np.log1p(np.linspace(0, highest, n_frequencies) / 700)
    return np.maximum(1 - np.abs(mels[:, None] / mels[-1] * (bands + 1) - np.arange(1, bands + 1)), 0.0)


def _crossings(values: NDArray[np.float64], tick: float) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The times and units for `[time, channel]` values that count in steps from 0."""
    levels = np.zeros(values.shape)
    _follow(np.ascontiguousarray(values), levels)
    ticks, channels = np.nonzero(changes := np.diff(levels, axis=0))
    if not (total := np.abs(changes).sum()) <= MAX_SPIKES:
        raise EventsimError(
            f"a sample would have {total:,.0f} events, past the limit of {MAX_SPIKES:,}; use a larger `step`"
        )
    counts = np.abs(changes[ticks, channels]).astype(np.int64)
    ticks, channels = ticks.repeat(counts), channels.repeat(counts)
    signs, start = np.sign(changes[ticks, channels]), values[ticks, channels]
    crossed = levels[ticks, channels] + signs * (
        np.arange(1, len(ticks) + 1) - (counts.cumsum() - counts).repeat(counts)
    )
    shares = np.minimum((crossed - start) / (values[ticks + 1, channels] - start), 1.0)
    return (ticks + shares) * tick, 2 * channels + (signs < 0)


@kernel
def _follow(values: Any, levels: Any) -> None:
    """Write the whole number that each channel has reached last. One that it misses only by rounding counts."""
    for k in range(1, len(values)):
        for channel in range(values.shape[1]):
            value = values[k, channel]
            levels[k, channel] = min(max(levels[k - 1, channel], np.floor(value + 1e-9)), np.ceil(value - 1e-9))
