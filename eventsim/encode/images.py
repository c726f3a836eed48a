"""Turning images, or any static arrays `[sample, ...]`, into spikes. The defaults match ELL's ten steps of 10 ms."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.checks import checked_time
from eventsim._base.errors import EventsimError
from eventsim._base.units import taking
from eventsim.data.spikes import Spikes, offsets_of
from eventsim.generate import Seed


@taking(duration="ms")
def latency(images: ArrayLike, labels: ArrayLike | None = None, duration: float = 100.0) -> Spikes:
    """Encode each pixel as the time of one spike, the brightest first.

    Args:
        images: `[sample, ...]`, from 0 to 1, or bytes from 0 to 255.
        labels: `[sample]`.
        duration: of a sample, in ms.

    Returns:
        One spike for each pixel above 0, at `(1 - value) * duration`.

    Example:
        >>> es.encode.latency([[1.0, 0.0, 0.25]]).times
        array([ 0., 75.])
    """
    values, shape = _intensities(images)
    samples, units = np.nonzero(values)
    times = np.minimum((1.0 - values[samples, units].astype(np.float64)) * duration, np.nextafter(duration, 0))
    return _spikes(times, units, np.count_nonzero(values, axis=1), shape, durations=duration, labels=labels)


@taking(duration="ms", max_rate="Hz")
def rate(
    images: ArrayLike,
    labels: ArrayLike | None = None,
    duration: float = 100.0,
    max_rate: float = 100.0,
    seed: Seed = None,
) -> Spikes:
    """Encode each pixel as the rate of a Poisson train.

    Args:
        images: `[sample, ...]`, from 0 to 1, or bytes from 0 to 255.
        labels: `[sample]`.
        duration: of a sample, in ms.
        max_rate: in Hz, of a pixel whose value is 1.
        seed: a number or a NumPy generator.

    Returns:
        A train for each pixel, at `value * max_rate` Hz.

    Example:
        >>> (es.encode.rate([[1.0, 0.0]], duration=1000.0, seed=0).unit_counts() > 0).tolist()
        [[True, False]]
    """
    values, shape = _intensities(images)
    rng = np.random.default_rng(seed)
    counts = rng.poisson(values * (max_rate * checked_time("duration", duration) / 1000))
    samples, units = np.nonzero(counts)
    units = np.repeat(units, counts[samples, units])
    return _spikes(
        rng.uniform(0, duration, len(units)), units, counts.sum(axis=1), shape, durations=duration, labels=labels
    )


@taking(dt="ms")
def direct(images: ArrayLike, labels: ArrayLike | None = None, steps: int = 10, dt: float = 10.0) -> Spikes:
    """Encode each pixel as the amplitude of an event at every step. This is what ELL sees when it is given the array.

    Args:
        images: `[sample, ...]`, any finite numbers. Bytes are divided by 255.
        labels: `[sample]`.
        steps: how many.
        dt: the step in ms.

    Returns:
        `steps` events for each nonzero pixel, in samples of `steps * dt` ms.

    Example:
        >>> spikes = es.encode.direct([[0.5, 0.0]], steps=2)
        >>> spikes.times, spikes.amplitudes
        (array([ 0., 10.]), array([0.5, 0.5]))
    """
    array = static_array(images)
    values = array.reshape(len(array), -1)
    samples, step, units = np.nonzero(np.broadcast_to(values[:, None] != 0, (len(values), steps, values.shape[1])))
    return _spikes(
        step * checked_time("dt", dt), units, steps * np.count_nonzero(values, axis=1), array.shape[1:],
        amplitudes=values[samples, units], durations=steps * dt, labels=labels, resolution=dt,
    )  # fmt: skip


def static_array(images: ArrayLike) -> NDArray[Any]:
    """`images` as a checked array. Bytes are taken as pixels, and scaled from 0..255 to 0..1."""
    array = np.asarray(images)
    if array.ndim < 2 or array.dtype.kind not in "biuf" or not array.size:
        raise EventsimError(f"expected Spikes or an array of numbers [sample, ...], not {array.dtype} {array.shape}")
    if array.dtype == np.uint8:
        return array / np.float32(255)
    if not np.isfinite([array.min(), array.max()]).all():
        raise EventsimError("the array holds NaN or infinity")
    return array


def _intensities(images: ArrayLike) -> tuple[NDArray[Any], tuple[int, ...]]:
    array = static_array(images)
    if array.min() < 0 or array.max() > 1:
        raise EventsimError(f"values must lie from 0 to 1, not from {array.min():g} to {array.max():g}; scale them")
    return array.reshape(len(array), -1), array.shape[1:]


def _spikes(times: ArrayLike, units: ArrayLike, counts: ArrayLike, shape: tuple[int, ...], **details: Any) -> Spikes:
    return Spikes(times, units, offsets_of(counts), n_units=int(np.prod(shape)), unit_shape=shape, **details)
