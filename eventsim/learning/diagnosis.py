"""Telling that a fit has failed, and why it may have."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim.data.spikes import Spikes
from eventsim.model.network import Network
from eventsim.simulation.running import Simulation

_NEARLY_SILENT = 0.02  # spikes per neuron and sample


def at_chance(decided: NDArray[Any], labels: NDArray[Any]) -> str | None:
    """What is wrong with these decisions, if they are no better than always giving the commonest label."""
    accuracy, chance = np.mean(decided == labels), np.unique(labels, return_counts=True)[1].max() / len(labels)
    if chance < 1 and (decided == decided[0]).all():
        return f"it gives {decided[0].item()!r} for every training sample that was tried"
    if accuracy < min(chance + np.sqrt(chance * (1 - chance) / len(labels)), 1):
        return f"it gets {accuracy:.0%} of its own training samples right, where one fixed answer gets {chance:.0%}"
    return None


def likely_cause(network: Network, samples: Any, if_silent: str, if_sparse: str) -> str:
    if isinstance(samples, Spikes):
        if not np.median(samples.counts):
            return "Most samples hold no events; check how they were cut"
        log = Simulation(network).run(network.accept(samples))
        for name in network.order:
            is_needed = name != network.readout.population or network.readout.needs_spikes
            if is_needed and (rate := log[name].n_events / len(samples) / log[name].n_units) < _NEARLY_SILENT:
                return (
                    f"The neurons of {name!r} are nearly silent, with {rate:.2g} spikes a sample each, from "
                    f"{samples.counts.mean():,.0f} input events in {samples.durations.mean():,.4g} ms; {if_silent}"
                )
        memory = np.mean(network.populations[network.order[0]].cell.tau_m)
        if (together := samples.n_events / samples.durations.sum() * memory) < 1:
            return f"Only {together:.2g} input events come in the {memory:.3g} ms that a neuron remembers; {if_sparse}"
    return "Check that the labels belong to the samples, then try more epochs or another `learning_rate`"
