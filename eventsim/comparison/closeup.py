"""One sample around the first divergence, for the report's rasters and voltages."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eventsim._base.progress import show_progress
from eventsim.comparison.sweep import Run, Sweep, without_latency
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
    """Simulate `sample` again, recording the neuron that `where` names."""
    name, neuron, time = where["population"], where["neuron"], where["time_ms"]
    shown = range_around(time, sample.durations[0])
    reach = max(row["window_ms"], 3 * (row["dt"] or 0), 3 * (sweep.reference.dt or 0))
    start, stop = max(time - 4 * reach, 0), min(time + 2 * reach, shown[1])

    def log_of(run: Run, late: float) -> Log:
        if dt := run.dt:
            times = np.arange(np.floor(start / dt), np.ceil(stop / dt), np.ceil((stop - start) / dt / 2000)) * dt
        else:
            times = np.union1d(np.linspace(start, stop, 1500), [time * (1 - 1e-9), time])
        recording: dict[str, Any] = {
            "duration": shown[1] + late,
            "keep": [name],
            "record": {name: [neuron]},
            "record_times": times + late,
        }
        log = without_latency(sweep.simulation(run, **recording).run(sample, where["sample"]))
        return log.replace(voltages={name: replace(log.voltages[name], times=np.asarray(times, np.float64))})

    with show_progress(False):
        run = Run(row["dt"], row["weight_bits"], row["chip"])
        logs = log_of(sweep.reference, 0.0), log_of(run, row["latency_ms"].get(name, 0.0))
    population = sweep.network.populations[name]
    return Closeup(logs, shown, np.broadcast_to(population.cell.threshold, population.size)[neuron])
