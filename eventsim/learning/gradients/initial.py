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
from eventsim.model.network import Network
from eventsim.model.neuron import LI, LIF
from eventsim.model.population import Population
from eventsim.model.readout import Readout
from eventsim.simulation.running import simulate

OUTPUT = "out"

H = dict(
    tau=0.15,
    delay=0.2,
    discount=1.0,
    mean=0.3,
    rate=2.0,
    out=0.3,
    lo=1.0,
    hi=5.0,
    pull=0.005,
    slope=0.1,
    dlr=0.1,
    nudge=0.3,
    olr=6.0,
    busy=1000,
    drop=0.0,comp=1,
    otau=1.0,
    smooth=0.1,
    wd=0.0,
    odelay=1.0,
)


def initial_network(settings: Any, spikes: Spikes, classes: NDArray[Any], rng: np.random.Generator) -> Network:
    """``settings`` has the arguments of ``EventProp``."""
    some = spikes[np.sort(rng.permutation(len(spikes))[:64])].load()
    if not some.n_events:
        raise EventsimError("the samples hold almost no events, so there is nothing to learn from")
    if settings.readout not in ("mean", "peak"):
        raise EventsimError(f"`readout` must be 'mean' or 'peak', not {settings.readout!r}")
    span = float(np.quantile(some.times, 0.99)) or float(np.median(some.durations)) / 4
    tau_m = checked_time("tau_m", H["tau"] * span if settings.tau_m is None else settings.tau_m)
    tau_s = checked_time("tau_s", tau_m / 4 if settings.tau_s is None else settings.tau_s)
    longest = checked_time("max_delay", H["delay"] * span if settings.max_delay is None else settings.max_delay)
    cell, is_busy = LIF(tau_m, tau_s, reset=settings.reset), some.n_events > H["busy"] * len(some)
    populations, connections, source, activity = {}, [], INPUT, some

    def link(source: str, target: str, weights: NDArray[np.float64], shortest: float = 0.0) -> Connection:
        learns = settings.delays and not (source == INPUT and is_busy and settings.max_delay is None)
        learns = learns and not (target == OUTPUT and settings.readout == "mean")
        f = 1
        return Connection(
            source, target, weights, shortest + (rng.uniform(0, f * longest, weights.shape) if learns else 0.0)
        )

    for k, size in enumerate(np.atleast_1d(np.array(settings.hidden, object)), 1):
        name = f"hidden{k}"
        populations[name] = Population(checked_whole("hidden", size), cell)
        drawn = link(
            source, name, rng.normal(H["mean"] / np.sqrt(activity.counts.mean() / 4 + 1), 1, (activity.n_units, size))
        )
        scale, activity = _calibrated(replace(drawn, source=INPUT, target=OUTPUT), populations[name], activity)
        connections.append(drawn.with_values(scale * drawn.values))
        if settings.recurrent:
            connections.append(
                link(name, name, rng.normal(0, 0.2 / np.sqrt(size * H["rate"]), (size, size)), tau_s / 4)
            )
        source = name
    populations[OUTPUT] = Population(len(classes), LI(tau_m * H["otau"], tau_s * H["otau"]))
    deviation = H["out"] / np.sqrt(activity.counts.mean() + 1)
    connections.append(link(source, OUTPUT, rng.normal(0, deviation, (activity.n_units, len(classes)))))
    readout = Readout(OUTPUT, classes, settings.readout, H["discount"] * span if settings.readout == "mean" else None)
    return Network(spikes.n_units, populations, connections, readout, None, spikes.unit_shape, spikes.unit_ids)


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
        scale *= np.clip(H["rate"] * len(fired) * fired.n_units / (fired.n_events + 1), 0.25, 4) ** 0.7
    return scale, fired
