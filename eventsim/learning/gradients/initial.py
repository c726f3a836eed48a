"""The network that `EventProp` starts from, fitted to the data's time scale and firing rates."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import checked_time, checked_whole
from eventsim._base.errors import EventsimError
from eventsim._base.progress import show_progress
from eventsim.data.spikes import Spikes
from eventsim.model.connection import INPUT, Connection
from eventsim.model.network import Network, run_on
from eventsim.model.neuron import LI, LIF
from eventsim.model.population import Population
from eventsim.model.readout import Readout
from eventsim.simulation.running import simulate

OUTPUT = "out"

_TAU_M, _LONGEST_DELAY = 0.15, 0.2  # as shares of the data's span
_FIRST_SPIKES = 2.0  # of a hidden neuron in a sample
_BUSY = 1000  # events in a sample, past which a delay for each of the input's synapses costs much and gains nothing
_QUICK = 20.0  # times the hidden neurons' pace
_WINDOWS, _MOST_EVENTS = 8, 2**19
_MEASURED = 64  # samples


def initial_network(
    settings: Any, spikes: Spikes, classes: NDArray[Any], targets: NDArray[np.int64], rng: np.random.Generator
) -> Network:
    """`settings` has the arguments of `EventProp`."""
    activity = spikes[np.sort(rng.permutation(len(spikes))[:_MEASURED])].load()._with(labels=None)
    if not activity.n_events:
        raise EventsimError("the samples hold almost no events, so there is nothing to learn from")
    if settings.readout not in ("mean", "peak"):
        raise EventsimError(f"`readout` must be 'mean' or 'peak', not {settings.readout!r}")
    span = float(np.quantile(activity.times, 0.99)) or float(np.median(activity.durations)) / 4
    tau_m = checked_time("tau_m", _TAU_M * span if settings.tau_m is None else settings.tau_m)
    tau_s = checked_time("tau_s", tau_m / 4 if settings.tau_s is None else settings.tau_s)
    longest = checked_time("max_delay", _LONGEST_DELAY * span if settings.max_delay is None else settings.max_delay)
    is_busy = settings.max_delay is None and activity.counts.mean() > _BUSY

    def link(source: str, target: str, weights: NDArray[np.float64], shortest: float = 0.0) -> Connection:
        # Under a discounted mean, a delay into the output would only scale its weight.
        is_idle = (target == OUTPUT and settings.readout == "mean") or (source == INPUT and is_busy)
        delays = rng.uniform(0, longest, weights.shape) if settings.delays and not is_idle else 0.0
        return Connection(source, target, weights, shortest + delays)

    populations, connections, source = {}, [], INPUT
    for k, size in enumerate(np.atleast_1d(np.array(settings.hidden, object)), 1):
        name, size = f"hidden{k}", checked_whole("hidden", size)
        populations[name] = Population(size, LIF(tau_m, tau_s, reset=settings.reset))
        mean = 0.3 / np.sqrt(activity.counts.mean() / 4 + 1)  # small beside the spread, once summed over the inputs
        drawn = link(source, name, rng.normal(mean, 1, (activity.n_units, size)))
        scale, activity = _calibrated(replace(drawn, source=INPUT, target=OUTPUT), populations[name], activity)
        connections.append(drawn.with_values(scale * drawn.values))
        if settings.recurrent:
            weak = rng.normal(0, 0.2 / np.sqrt(size * _FIRST_SPIKES), (size, size))
            connections.append(link(name, name, weak, shortest=tau_s / 4))
        source = name
    # A slow output learns better, but only a quick one still answers what comes just before a sample ends.
    pace = _QUICK if settings.readout == "mean" and _is_told_late(spikes, targets, 1.5 * tau_m) else 1.0
    populations[OUTPUT] = Population(len(classes), LI(tau_m / pace, tau_s / pace))
    deviation = 0.3 / np.sqrt(activity.counts.mean() + 1)
    connections.append(link(source, OUTPUT, rng.normal(0, deviation, (activity.n_units, len(classes)))))
    readout = Readout(OUTPUT, classes, settings.readout, span if settings.readout == "mean" else None)
    return Network(spikes.n_units, populations, connections, readout, None, spikes.unit_shape, spikes.unit_ids)


def _is_told_late(spikes: Spikes, targets: NDArray[np.int64], window: float) -> bool:
    """Whether the classes differ more in the last `window` ms of the samples than in all the time before.

    The measure is the chi-square of each unit's counts by class in such windows, less what chance gives.
    """
    every = slice(None, None, max(1, spikes.n_events // _MOST_EVENTS))
    some, targets = run_on(spikes[every], window).load(), targets[every]
    windows = np.minimum((np.repeat(some.durations, some.counts) - some.times) // window, _WINDOWS - 1).astype(int)
    shares = np.bincount(targets) / len(targets)
    keys = (some.units * np.int64(_WINDOWS) + windows) * len(shares) + np.repeat(targets, some.counts)
    keys, counts = np.unique(keys, return_counts=True)
    cells, cell_of = np.unique(keys // len(shares), return_inverse=True)
    totals = np.bincount(cell_of, counts)
    excess = np.bincount(cell_of, counts**2 / shares[keys % len(shares)]) / totals - totals - (len(shares) - 1)
    return bool(excess[cells % _WINDOWS == 0].sum() > max(excess.sum() / 2, 0))


def _calibrated(drawn: Connection, population: Population, activity: Spikes) -> tuple[float, Spikes]:
    """The factor for these weights at which the neurons fire as often as they should, and their spikes then."""

    def run(cell: Any, scale: float, **options: Any) -> Any:
        network = Network(
            activity.n_units,
            {OUTPUT: replace(population, cell=cell)},
            [drawn.with_values(scale * drawn.values)],
            **options,
        )
        with show_progress(False):
            return simulate(network, activity)

    peaks = run(LI(population.cell.tau_m, population.cell.tau_s), 1.0, readout=Readout(OUTPUT, rule="peak")).scores
    scale = 1 / (np.quantile(peaks[peaks > 0], 0.5) if peaks.any() else 1.0)
    for _ in range(4):
        fired = run(population.cell, scale)[OUTPUT]
        scale *= np.clip(_FIRST_SPIKES * len(fired) * fired.n_units / (fired.n_events + 1), 0.25, 4) ** 0.7
    return scale, fired
