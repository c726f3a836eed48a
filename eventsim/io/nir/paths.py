"""What reaches a node from each source of spikes, and the connections that this makes in the end."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, eye_array

from eventsim._base.errors import EventsimError
from eventsim.model.connection import Connection
from eventsim.model.convolution import Convolution

_FEW = 4  # delays or paths that may each have a full matrix


class Route(NamedTuple):
    """How spikes come.

    Attributes:
        delay: in ms; one number, or one for each unit of the source.
        tau_s: in ms, of a current on the way, or 0.
    """

    source: str
    delay: float | tuple[float, ...] = 0.0
    tau_s: float = 0.0


@dataclass(frozen=True)
class Identity:
    """The weights of a path that has met none yet."""

    size: int

    def tocsr(self) -> Any:
        return eye_array(self.size, format="csr")


Paths: TypeAlias = dict[Route, Any]
"""For each route its `[source, element]` weights: a matrix, a convolution or the identity."""


def summed(parts: list[Paths]) -> Paths:
    total: Paths = {}
    for paths in parts:
        for route, weights in paths.items():
            total[route] = _matrix(total[route]) + _matrix(weights) if route in total else weights
    return total


def weighted(paths: Paths, weights: Any) -> Paths:
    if len(paths) > _FEW or any(isinstance(route.delay, tuple) for route in paths):
        weights = csr_array(_matrix(weights))  # each of many delays has only a few of the weights
    return {route: _product(earlier, weights) for route, earlier in paths.items()}


def filtered(paths: Paths, tau_s: float) -> Paths:
    if any(route.tau_s for route in paths):
        raise EventsimError("a path can have only one synaptic current")
    return {route._replace(tau_s=tau_s): weights for route, weights in paths.items()}


def delayed(paths: Paths, delays: NDArray[np.float64]) -> Paths:
    """With each element held back by its own delay."""
    distinct, parts = np.unique(delays), []
    for route, weights in paths.items():
        if len(distinct) == 1:
            parts.append({_later(route, distinct[0]): weights})
        elif isinstance(weights, Identity) and len(distinct) > _FEW:  # the elements are still the source's units
            # Those without delay stay apart, since they may close a cycle.
            parts.append({route: scaled(weights, delays == 0), _later(route, delays): scaled(weights, delays > 0)})
        else:
            matrix = csr_array(_matrix(weights))
            parts += [{_later(route, delay): scaled(matrix, delays == delay)} for delay in distinct]
    return summed(parts)


def scaled(weights: Any, factors: NDArray[Any]) -> Any:
    """The weights into each element times its factor."""
    if (
        isinstance(weights, Convolution)
        and not np.ptp(by_channel := 1.0 * factors.reshape(len(weights.kernels), -1), 1).any()
    ):
        return replace(weights, kernels=weights.kernels * by_channel[:, 0, None, None, None])
    return _matrix(weights) @ diags_array(factors.astype(np.float64))


def is_empty(weights: Any) -> bool:
    return not abs(weights.kernels if isinstance(weights, Convolution) else _matrix(weights)).sum()


def connections_of(paths: Paths, target: str) -> list[Connection]:
    """One connection for each source and current, with a delay per synapse if need be."""
    connections = []
    for source, tau_s in dict.fromkeys((route.source, route.tau_s) for route in paths):
        parts = [(weights, route.delay) for route, weights in paths.items() if route[::2] == (source, tau_s)]
        if len(parts) > 1 or isinstance(parts[0][1], tuple):
            listed = [_synapses(*part) for part in parts]
            shape = parts[0][0].shape
            parts = _merged(listed, shape) or [part for each in listed for part in _merged([each], shape)]
        connections += [Connection(source, target, weights, delay, tau_s or None) for weights, delay in parts]
    return connections


def _synapses(weights: Any, delay: Any) -> tuple[NDArray[Any], ...]:
    """The source, target, weight and delay of each."""
    listed = csr_array(_matrix(weights)).tocoo()
    return listed.row, listed.col, listed.data, np.broadcast_to(delay, listed.shape[0])[listed.row]


def _merged(listed: list[tuple[NDArray[Any], ...]], shape: tuple[int, int]) -> list[tuple[Any, Any]]:
    """The weights and delays of all as one part, or none if two of them share a synapse."""
    rows, columns, values, delays = map(np.concatenate, zip(*listed, strict=True))
    weights, delay = (csr_array((data, (rows, columns)), shape) for data in (values, delays))
    return [(weights, delay)] if weights.nnz == len(values) else []


def _later(route: Route, by: Any) -> Route:
    delay = np.add(route.delay, by).tolist()
    return route._replace(delay=tuple(delay) if isinstance(delay, list) else delay)


def _product(first: Any, second: Any) -> Any:
    """A convolution stays one if nothing came before it but pooling over squares."""
    if isinstance(first, Identity):
        return second
    if isinstance(first, Convolution) and isinstance(second, Convolution) and _pools_squares(first):
        side, kernels = first.stride[0], second.kernels * first.kernels[0].sum()
        if second.input_shape == first.output_shape:
            return replace(second, kernels=kernels, input_shape=first.input_shape, pool=side)
    return _matrix(first) @ _matrix(second)


def _pools_squares(layout: Convolution) -> bool:
    side, channels = layout.stride[0], layout.input_shape[0]
    tiles = (layout.stride, layout.padding, layout.dilation, layout.pool) == ((side, side), (0, 0), (1, 1), 1)
    is_whole = layout.kernels.shape == (channels, 1, side, side) and layout.groups == channels
    return tiles and is_whole and not np.ptp(layout.kernels)


def _matrix(weights: Any) -> Any:
    return weights.tocsr() if isinstance(weights, Identity | Convolution) else weights
