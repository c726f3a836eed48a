"""What a run costs: spikes, synaptic operations, neuron updates, and the energy of those."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsim._base.timing import steps_in
from eventsim.comparison.tally import Tally
from eventsim.data.log import Log
from eventsim.data.spikes import Spikes, offsets_of
from eventsim.model.connection import Connection
from eventsim.model.equations import outside_sources
from eventsim.model.network import Network


class Prices(NamedTuple):
    """In pJ; None where the user gave none."""

    operation: float | None
    update: float | None


def tally_costs(network: Network, batch: Spikes, log: Log, seconds: float) -> Tally:
    """A synaptic operation is one spike crossing one synapse, and belongs to the population that it reaches."""
    activity, dt = {**outside_sources(network, batch), **log}, log.settings.get("dt")
    operations = log.settings.get("synaptic_operations") or {
        name: sum(int(_fan_out(c)[activity[c.source].units].sum()) for c in network.incoming(name)) for name in log
    }
    layers = {name: {"spikes": log[name].n_events, "synaptic_operations": operations[name]} for name in network.order}
    if dt is None:
        updates = sum(sum(layer.values()) for layer in layers.values())
    else:
        updates = int(steps_in(log.output.durations, dt).sum()) * sum(spikes.n_units for spikes in log.values())
    saturations = log.settings.get("saturations", {})
    return {"layers": layers, "neuron_updates": updates, "seconds": seconds, "saturations": saturations}


def cost_figures(tally: Tally, n_samples: int, prices: Prices) -> dict[str, Any]:
    """The totals, and the means of one inference, which is one sample."""
    layers = tally["layers"]
    totals = {name: sum(layer[name] for layer in layers.values()) for name in ("spikes", "synaptic_operations")}
    totals["neuron_updates"] = tally["neuron_updates"]
    each: dict[str, Any] = {name: total / n_samples for name, total in totals.items()}
    energy = each["synaptic_operations"] * (prices.operation or 0) + each["neuron_updates"] * (prices.update or 0)
    each["energy_pj"] = None if prices == (None, None) else energy
    each["populations"] = {
        name: {what: count / n_samples for what, count in layer.items()} for name, layer in layers.items()
    }
    return totals | {"seconds": tally["seconds"], "per_inference": each, "saturations": tally["saturations"]}


def _fan_out(connection: Connection) -> NDArray[np.int64]:
    """The synapses of each source unit. A weight that was rounded to 0 is none, however the weights are stored."""
    if connection.plasticity is not None or connection.values.ndim == 2 or connection.values.all():
        return connection.fan_out
    starts, _, weights, _ = connection.synapses()
    return np.diff(offsets_of(weights != 0)[starts])
