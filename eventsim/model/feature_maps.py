"""Convolution and pooling of ``(channel, y, x)`` feature maps, unrolled into sparse ``[source, target]`` weights."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from eventsim._base.errors import EventsimError

Shape: TypeAlias = tuple[int, ...]


def convolution(
    kernels: ArrayLike,
    shape: Shape,
    stride: ArrayLike = 1,
    padding: ArrayLike = 0,
    dilation: ArrayLike = 1,
    groups: int = 1,
    size: ArrayLike | None = None,
) -> tuple[csr_array, Shape]:
    """The weights of torch's ``conv2d`` with ``kernels[out, in, y, x]``, and the shape of its output.

    ``size`` overrides the output's height and width; windows that then pass the edge see zeros.
    """
    kernels = np.asarray(kernels, np.float64)
    n_out, n_in, *window = kernels.shape
    stride, padding, dilation = (np.broadcast_to(value, 2).astype(int) for value in (stride, padding, dilation))
    fitting = (np.array(shape[1:]) + 2 * padding - dilation * (np.array(window) - 1) - 1) // stride + 1
    height, width = (fitting if size is None else np.asarray(size)).tolist()
    if n_in * groups != shape[0] or min(height, width) < 1:
        raise EventsimError(f"kernels of shape {kernels.shape} do not fit a feature map of shape {shape}")

    out, channel, row, column, dy, dx = np.ix_(*map(np.arange, (n_out, n_in, height, width, *window)))
    y, x = row * stride[0] + dy * dilation[0] - padding[0], column * stride[1] + dx * dilation[1] - padding[1]
    sources = ((out // (n_out // groups) * n_in + channel) * shape[1] + y) * shape[2] + x
    targets = (out * height + row) * width + column
    inside = np.broadcast_to((y >= 0) & (y < shape[1]) & (x >= 0) & (x < shape[2]), sources.shape)
    values, sources, targets = (
        np.broadcast_to(a, inside.shape)[inside] for a in (kernels[out, channel, dy, dx], sources, targets)
    )
    pairs = (sources.astype(np.int32), targets.astype(np.int32))
    return csr_array((values, pairs), (np.prod(shape), n_out * height * width)), (n_out, height, width)


def sum_pooling(
    shape: Shape,
    window: ArrayLike,
    stride: ArrayLike | None = None,
    padding: ArrayLike = 0,
    size: ArrayLike | None = None,
) -> tuple[csr_array, Shape]:
    """As :func:`convolution`, for the sum over each window of each channel."""
    ones = np.ones((shape[0], 1, *np.broadcast_to(window, 2).astype(int)))
    return convolution(ones, shape, window if stride is None else stride, padding, groups=shape[0], size=size)
