"""One sample around the first divergence, for the report's rasters and voltages."""

from typing import Any, NamedTuple

import numpy as np

from eventsim._base.progress import show_progress
from eventsim.comparison.sweep import Sweep
from eventsim.data.log import Log
from eventsim.data.spikes import Spikes

_RASTER_MS = 400.0  # ms


class Closeup(NamedTuple):
    """Both logs of the sample, and the threshold of the neuron if they hold its voltage."""

    logs: tuple[Log, Log]
    shown: tuple[float, float]
    threshold: float | None = None


def range_around(time: float, duration: float) -> tuple[float, float]:
    start = max(min(time - _RASTER_MS / 2, duration - _RASTER_MS), 0.0)
    return start, min(start + _RASTER_MS, duration)


def replay(sweep: Sweep, sample: Spikes, row: dict[str, Any], where: dict[str, Any]) -> Closeup:
    """Simulate ``sample`` again, recording the neuron that ``where`` names."""
    name, neuron, time, dt = where["population"], where["neuron"], where["time_ms"], row["dt"]
    shown = range_around(time, sample.durations[0])
    start, stop = max(time - 4 * row["window_ms"], 0), min(time + 2 * row["window_ms"], shown[1])
    steps = np.arange(np.floor(start / dt), np.ceil(stop / dt), np.ceil((stop - start) / dt / 2000))
    times = np.union1d(np.linspace(start, stop, 1500), [time * (1 - 1e-9), time])
    with show_progress(False):
        exact, clocked = (
            sweep.simulation(step, duration=shown[1], keep=[name], record={name: [neuron]}, record_times=at).run(
                sample, where["sample"]
            )
            for step, at in ((None, times), (dt, steps * dt))
        )
    population = sweep.network.populations[name]
    return Closeup((exact, clocked), shown, np.broadcast_to(population.cell.threshold, population.size)[neuron])
