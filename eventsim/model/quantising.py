"""Weights with as few bits as a chip stores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import checked_whole
from eventsim._base.errors import EventsimError
from eventsim.model.connection import BIAS, Connection
from eventsim.model.network import Model, Network, as_network

_SHARES = 2.0 ** (np.arange(96) / -12)  # of the largest step, as the ranges to try
_BINS = 1024


def quantise(network: Model, bits: int = 8) -> Network:
    """Round the weights to signed whole numbers of `bits` bits, times one scale for each connection.

    What is rounded is what a chip stores: the step that a spike gives the synaptic current, or for `tau_s = 0` the
    voltage. Where neurons differ in their time constants, that is not in proportion to the weight, which is a peak.
    The scale is the one with the least squared error, so a few outliers may be clipped; 0 stays 0. A bias, whether a
    `drive` or from the source `"bias"`, is not rounded: chips keep it apart, with more bits.

    Args:
        network: a `Network` or a fitted classifier.
        bits: from 2 to 32, the sign included.

    Returns:
        A network that differs only in its weights.

    Example:
        >>> link = es.Connection("input", "out", [[0.9, 0.35, -0.1]])
        >>> es.quantise(es.Network(1, {"out": es.Population(3)}, [link]), bits=3).connections[0].values.round(2) + 0
        array([[0.9, 0.3, 0. ]])
    """
    network, largest = as_network(network), largest_integer(checked_whole("`bits`", bits, 2, 32))
    network.check_linear("`quantise`")
    return network.replace(connections=[_quantised(network, c, largest) for c in network.connections])


def largest_integer(bits: int) -> int:
    """Of a signed weight. The one further value below zero is left unused, so that both signs round alike."""
    return int(2 ** (bits - 1) - 1)


def clipped(steps: NDArray[np.float64], largest: int) -> NDArray[np.float64]:
    """Within the range that gives the least squared error, once `largest` levels span each side of it."""
    sizes = np.abs(steps).ravel() / (top := np.abs(steps).max(initial=0) or 1.0)
    if np.abs(sizes * largest - np.round(sizes * largest)).max(initial=0) < 1e-6:
        return steps
    bins = (sizes * _BINS).astype(np.int64)  # each is judged by its mean
    counts, sums = np.bincount(bins), np.bincount(bins, sizes)
    means, units = sums[counts > 0] / counts[counts > 0], _SHARES[:, None] / largest
    errors = (np.minimum(np.round(means / units), largest) * units - means) ** 2 @ counts[counts > 0]
    return steps.clip(-(limit := top * _SHARES[errors.argmin()]), limit)


def _quantised(network: Network, connection: Connection, largest: int) -> Connection:
    if connection.plasticity is not None:
        raise EventsimError(f"{connection} is plastic, so its weights would not stay rounded; make it static first")
    if connection.source == BIAS:
        return connection
    synapse = network.populations[connection.target].cell.with_synapse(connection.tau_s)
    gains: NDArray[Any] = np.broadcast_to(synapse.current_gain + synapse.jump_gain, connection.shape[1])
    if connection.convolution is not None:
        gains = gains.reshape(len(connection.values), -1)
        if np.ptp(gains, axis=1).any():  # the neurons of a channel need different steps, so they share no kernel
            unrolled = Connection(
                connection.source, connection.target, connection.csr(), connection.delay, connection.tau_s
            )
            return _quantised(network, unrolled, largest)
        gains = gains[:, 0, None, None, None]
    elif connection.is_sparse:
        gains = gains[connection.targets]
    steps = clipped(connection.values * gains, largest)
    unit = np.abs(steps).max(initial=0) / largest
    return connection.with_values(np.round(steps / unit) * unit / gains) if unit else connection
