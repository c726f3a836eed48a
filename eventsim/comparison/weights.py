"""How far the plastic weights of two runs have parted at the end of each sample."""

from typing import Any

import numpy as np

from eventsim._base.limits import MAX_DURATION
from eventsim.comparison.tally import Tally
from eventsim.data.log import Log
from eventsim.model.network import Network


def final_weights(network: Network) -> dict[str, Any]:
    """The setting that records them."""
    return {"record_weights": [MAX_DURATION]} if network.plastic else {}


def tally_weights(network: Network, reference: Log, log: Log) -> list[Tally]:
    """One for each plastic connection."""
    tallies = []
    for k in network.plastic:
        apart, learned = (
            np.abs(reference.weights[k] - other) for other in (log.weights[k], network.connections[k].values)
        )
        sums = {"count": apart.size, "apart": float(apart.sum()), "learned": float(learned.sum())}
        tallies.append(sums | {"largest_apart": float(apart.max(initial=0))})
    return tallies


def weight_figures(network: Network, tallies: list[Tally]) -> list[dict[str, Any]]:
    return [
        {
            "connection": k,
            "name": str(network.connections[k]),
            "mean_difference": tally["apart"] / max(tally["count"], 1),
            "largest_difference": tally["largest_apart"],
            "mean_change": tally["learned"] / max(tally["count"], 1),
        }
        for k, tally in zip(network.plastic, tallies, strict=True)
    ]
