"""A stack of trained blocks as a plain network."""

import math
from collections.abc import Iterable

from numpy.typing import ArrayLike

from eventsim._base.checks import checked_time
from eventsim._base.errors import EventsimError
from eventsim.backends.clocked.device import dtype_name
from eventsim.learning.local.block import Block
from eventsim.model.connection import BIAS, INPUT, Connection
from eventsim.model.network import Network
from eventsim.model.population import Population
from eventsim.model.readout import Readout
from eventsim.model.training import Training

OUTPUT = "out"


def from_blocks(blocks: Block | Iterable[Block], dt: float, classes: ArrayLike | None = None) -> Network:
    """Turn blocks that were trained in your own loop into a network, which can be saved, run and compared.

    It has every block's encoder in a chain, and the last block's classifier as its output.

    Args:
        blocks: in the order in which spikes pass through them.
        dt: the ms that one of their steps stood for. The network runs on this clock by default.
        classes: `[class]`: the label of each output. By default its index.

    Returns:
        A network with the populations `"hidden1"`, `"hidden2"`, and so on, and `"out"`.

    Example:
        >>> es.from_blocks([es.Block(20, 16, 3), es.Block(16, 8, 3)], dt=10.0).order
        ['hidden1', 'hidden2', 'out']
    """
    blocks, dt = [blocks] if isinstance(blocks, Block) else list(blocks), checked_time("dt", dt)
    if not blocks or not all(isinstance(block, Block) for block in blocks):
        raise EventsimError("`blocks` must be one or more of eventsim's Block")
    stages = [(f"hidden{k}", block, block.encoder) for k, block in enumerate(blocks, 1)]
    source, populations, connections = INPUT, {}, []
    for name, block, layer in [*stages, (OUTPUT, blocks[-1], blocks[-1].classifier)]:
        shape = layer.shape if layer.shape[1:] else None
        populations[name] = Population(math.prod(layer.shape), block.neuron(dt), shape=shape)
        connections.append(Connection(source, name, layer.network_weights()))
        if layer.bias is not None:
            connections.append(Connection(BIAS, name, layer.network_bias()))
        source = name
    first = blocks[0].encoder
    shape, training = first.pooling.input_shape, Training(dtype=dtype_name(first.weight.dtype))
    readout = Readout(OUTPUT, classes)
    return Network(
        math.prod(shape), populations, connections, readout, dt, shape if shape[1:] else None, None, training
    )
