"""Rounding a network's delays and refractory times to steps, and saying so."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.timing import nearest_steps
from eventsim.model.connection import Connection
from eventsim.model.network import Network


def lags_of(connection: Connection, network: Network, dt: float, delays: Any = None) -> NDArray[np.int64]:
    """The `delays` in steps, by default those of the connection's synapses. To close a cycle takes at least one."""
    order = network.order
    closes_cycle = connection.source in order and order.index(connection.target) <= order.index(connection.source)
    return np.maximum(nearest_steps(_delays(connection) if delays is None else delays, dt), int(closes_cycle))


def roundings(network: Network, dt: float) -> list[str]:
    """One sentence for each time in the network that is not a whole number of steps."""
    spans: list[tuple[str, Any, Any]] = [
        (f"the delay of {c}", _delays(c), lags_of(c, network, dt)) for c in network.connections
    ]
    for name, population in network.populations.items():
        refractory = population.cell.refractory
        spans.append((f"the refractory time of {name}", refractory, nearest_steps(refractory, dt)))
    notes = []
    for what, span, steps in spans:
        error = np.max(np.abs(steps * dt - span), initial=0)
        if error > 1e-9 * dt:
            change = f"by up to {error:g} ms" if np.ndim(span) else f"from {span:g} to {steps * dt:g} ms"
            notes.append(f"{what} was rounded {change}")
    if (period := network.bias_period) and abs(nearest_steps(period, dt) * dt - period) > 1e-9 * dt:
        notes.append(f"the bias, which fires every {period:g} ms, was rounded down to steps of {dt:g} ms")
    return notes


def _delays(connection: Connection) -> ArrayLike:
    return connection.synapses()[3] if np.ndim(connection.delay) else connection.delay
