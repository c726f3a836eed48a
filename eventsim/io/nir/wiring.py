"""The nodes between neurons. All are linear, so every path through them is one matrix and one delay."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array

from eventsim._base.errors import EventsimError
from eventsim.io.nir.graph import WIRE, Node, per_element
from eventsim.io.nir.neurons import SINGLE_PRECISION, Clock
from eventsim.model.connection import BIAS, Connection
from eventsim.model.convolution import Convolution, Shape

LINEAR = ("Linear", "Affine", "Scale", "Conv2d", "SumPool2d", "AvgPool2d", "Flatten", "Delay", "Output", WIRE)

_MOST_UNROLLED = 2**28  # synapses of one convolution or pooling

Paths: TypeAlias = dict[tuple[str, float], Any]
"""What reaches a node: for each source of spikes and delay in ms, ``[source, element]`` weights."""


class Stage(NamedTuple):
    """What a node does to its input, and the shape of its output."""

    shape: Shape
    weights: Any = None
    bias: NDArray[np.float64] | None = None
    delays: NDArray[np.float64] | None = None

    def apply(self, paths: Paths) -> Paths:
        if self.weights is not None:
            # Each of many delays has only a few of the weights, and must not become a full matrix.
            weights = csr_array(self.weights) if len(paths) > 4 else self.weights
            paths = {key: matrix @ weights for key, matrix in paths.items()}
        if self.bias is not None and self.bias.any():
            paths = summed([paths, {(BIAS, 0.0): self.bias[None]}])
        if self.delays is None:
            return paths
        if len(delays := np.unique(self.delays)) > 1:
            paths = {key: csr_array(matrix) for key, matrix in paths.items()}
        return summed(
            [
                {
                    (source, earlier + delay): scaled(matrix, self.delays == delay)
                    for (source, earlier), matrix in paths.items()
                }
                for delay in delays.tolist()
            ]
        )


def stage_of(node: Node, shape: Shape, clock: Clock) -> Stage:
    """The stage of a linear node whose input has this shape."""
    kind, size = node["type"], math.prod(shape)
    if kind in ("Linear", "Affine"):
        weights = np.asarray(node["weight"], np.float64)
        if weights.ndim != 2 or weights.shape[1] != size:
            raise EventsimError(f"its weights of shape {weights.shape} do not take an input of shape {shape}")
        return Stage(weights.shape[:1], weights.T, np.full(len(weights), node.get("bias", 0.0), np.float64))
    if kind == "Scale":
        return Stage(shape, diags_array(per_element(node["scale"], shape)).tocsr())
    if kind == "Delay":
        return Stage(shape, delays=_in_milliseconds(per_element(node["delay"], shape), clock))
    if kind == "Flatten":
        return Stage((size,))  # whichever dimensions it joins, the elements keep their order
    if kind == "Conv2d":
        return _convolution(node, shape)
    return _pooling(node, shape) if kind.endswith("Pool2d") else Stage(shape)


def summed(parts: list[Paths]) -> Paths:
    total: Paths = {}
    for paths in parts:
        for key, matrix in paths.items():
            total[key] = total[key] + matrix if key in total else matrix
    return total


def scaled(matrix: Any, factors: NDArray[Any]) -> Any:
    """Each column of a dense or sparse matrix times its factor."""
    return matrix @ diags_array(factors.astype(np.float64))


def connections_of(paths: Paths, target: str) -> list[Connection]:
    """One connection for each source, with a delay per synapse if need be, unless two of its paths share a synapse."""
    connections = []
    for source in dict.fromkeys(source for source, _ in paths):
        parts = [Connection(source, target, matrix, delay) for (name, delay), matrix in paths.items() if name == source]
        connections += parts if len(parts) == 1 else _merged(parts)
    return connections


def _merged(parts: list[Connection]) -> list[Connection]:
    listed = [csr_array(part.weights).tocoo() for part in parts]
    rows, columns, values = (
        np.concatenate([getattr(each, name) for each in listed]) for name in ("row", "col", "data")
    )
    delays = np.repeat([part.delay for part in parts], [each.nnz for each in listed])
    weights, delay = (csr_array((data, (rows, columns)), listed[0].shape) for data in (values, delays))
    return [Connection(parts[0].source, parts[0].target, weights, delay)] if weights.nnz == len(values) else parts


def _in_milliseconds(delays: NDArray[np.float64], clock: Clock) -> NDArray[np.float64]:
    if not (np.isfinite(delays) & (delays >= 0)).all():
        raise EventsimError("its delays must be finite and not negative")
    steps = delays / clock.source_dt
    return np.where(np.isclose(steps, steps.round(), SINGLE_PRECISION / 4, 0), steps.round(), steps) * clock.ms


def _feature_map(shape: Shape, padding: Any, synapses_per_pixel: int) -> Shape:
    if len(shape) < 3 or math.prod(shape[:-3]) > 1:
        raise EventsimError(f"it takes (channel, y, x), but its input has the shape {shape}")
    margin = 0 if isinstance(padding, str) else 2 * int(_pair(padding).max())
    if max(synapses_per_pixel, 1) * (shape[-2] + margin) * (shape[-1] + margin) > _MOST_UNROLLED:
        raise EventsimError(f"it would unroll to more than the limit of {_MOST_UNROLLED:,} synapses")
    return shape[-3:]


def _convolution(node: Node, shape: Shape) -> Stage:
    kernels, stride, dilation = np.asarray(node["weight"]), _pair(node["stride"]), _pair(node["dilation"])
    padding, groups, size = node["padding"], int(node["groups"]), None
    if kernels.ndim != 4 or min(*stride, *dilation, groups) < 1 or len(kernels) % groups:
        raise EventsimError(f"its stride, dilation or groups do not suit weights of shape {kernels.shape}")
    shape = _feature_map(shape, padding, kernels.size // int(stride.prod()))
    if isinstance(padding, str):
        if padding != "valid" and (padding != "same" or stride.max() > 1):
            raise EventsimError(f"its padding {padding!r} is neither numbers, 'valid', nor 'same' with a stride of 1")
        size = shape[1:] if padding == "same" else None
        padding = dilation * (np.array(kernels.shape[2:]) - 1) // 2 * (padding == "same")
    weights = Convolution(kernels, shape, stride, padding, dilation, groups, size=size)
    weights, shape = weights.tocsr(), weights.output_shape
    return Stage(shape, weights, np.repeat(per_element(node.get("bias", 0.0), shape[:1]), shape[1] * shape[2]))


def _pooling(node: Node, shape: Shape) -> Stage:
    window, stride = _pair(node["kernel_size"]), _pair(node["stride"])
    if min(*window, *stride) < 1:
        raise EventsimError("its kernel size and stride must be positive")
    shape = _feature_map(shape, node["padding"], math.prod(shape[:-2]) * int(window.prod() // stride.prod()))
    sums = Convolution(np.ones((shape[0], 1, *window)), shape, stride, _pair(node["padding"]), groups=shape[0])
    weights, shape = sums.tocsr(), sums.output_shape
    return Stage(shape, weights / window.prod() if node["type"] == "AvgPool2d" else weights)


def _pair(value: Any) -> NDArray[np.int64]:
    return np.broadcast_to(value, 2).astype(np.int64)
