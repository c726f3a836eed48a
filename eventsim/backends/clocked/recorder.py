"""Collecting spikes and voltages from the chunks of one batch."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from eventsim._base.errors import SpikeBudgetError
from eventsim._base.timing import INSTANT, step_of
from eventsim.backends.clocked.inputs import Events
from eventsim.backends.protocol import Activity, Request
from eventsim.data.log import Voltages
from eventsim.data.spikes import Spikes, offsets_of
from eventsim.model.kernels import response
from eventsim.model.network import Network

_MOST_HELD = 2**29  # bytes of rasters kept on a device before the host waits for them


class Recorder:
    """Samples of a batch run to the end of the longest; what the others do past their own end is dropped here."""

    def __init__(
        self, network: Network, request: Request, spikes: Spikes, steps: NDArray[np.int64], dt: float, like: Tensor
    ) -> None:
        self._network, self._request, self._spikes, self._dt = network, request, spikes, dt
        self._steps, self._device_steps = steps, torch.from_numpy(steps).to(like.device)
        readout = network.readout
        logged = {*request.keep, *([readout.population] if readout.needs_spikes else [])}
        self._logs = {
            name: _SpikeLog(name, steps, request.max_spikes, network.populations[name].spikes_per_step > 1)
            for name in logged
        }
        population = network.populations[readout.population]
        if not readout.needs_spikes:
            start = population.v_start - population.cell.origin_of("v") if readout.rule == "peak" else 0.0
            self._measured = like.new_tensor(np.full((len(spikes), population.size), start))
            self.peak_steps = torch.zeros_like(self._measured, dtype=torch.int64)
        self._probe_steps = np.minimum(step_of(request.record_times, dt), steps.max(initial=0)).astype(np.int64)
        self._device_probe_steps = torch.from_numpy(self._probe_steps).to(like.device)
        self._traces = {
            (name, variable): like.new_zeros((len(self._probe_steps), len(spikes), len(neurons)))
            for name, neurons in request.record.items()
            for variable in request.variables[name]
        }

    def take(self, first: int, activity: dict[str, Any], layers: dict[str, Any]) -> None:
        """Keep what is wanted of the chunk from step `first` on. A layer has `traces` and `unreset_trace`."""
        for name, log in self._logs.items():
            log.add(first, activity[name])
        for (name, variable), trace in self._traces.items():
            start, stop = np.searchsorted(self._probe_steps, [first, first + len(own := layers[name].traces[variable])])
            trace[start:stop] = own[self._device_probe_steps[start:stop] - first]
        if not self._network.readout.needs_spikes:
            self._measure(first, layers[self._network.readout.population].unreset_trace)

    def _measure(self, first: int, trace: Tensor) -> None:
        readout, steps = (
            self._network.readout,
            torch.arange(first, first + len(trace), device=trace.device)[:, None, None],
        )
        ends = self._device_steps[:, None]
        if readout.rule == "peak":
            highest, at = trace.masked_fill(steps >= ends, -torch.inf).max(0)
            self.peak_steps = torch.where(highest > self._measured, at + first, self.peak_steps)
            torch.maximum(self._measured, highest, out=self._measured)
            return
        if readout.discount:
            trace = trace * torch.exp(steps.to(trace.dtype) * (-self._dt / readout.discount))
        self._measured += trace.masked_fill(steps >= ends if readout.rule == "mean" else steps != ends - 1, 0).sum(0)

    def activity(self) -> Activity:
        populations, readout, logs = self._network.populations, self._network.readout, {}
        for name, log in self._logs.items():
            steps, units, offsets = log.by_sample()
            size, shape = populations[name].size, populations[name].shape
            logs[name] = self._spikes.response(
                steps.astype(np.float64) * self._dt, units, offsets, size, shape, self._dt
            )
        if readout.needs_spikes:
            evidence = readout.measure(logs[readout.population])
        else:
            evidence = self._measured.double().cpu().numpy()
            if readout.rule == "mean":  # over the sum of the steps' weights
                rate = self._dt / (readout.discount or np.inf)
                evidence = evidence * response(0.0, rate, 1.0) / response(0.0, rate, self._steps[:, None])
            evidence = evidence + populations[readout.population].cell.origin_of("v")
        traces = {name: {x: self._trace(name, x) for x in each} for name, each in self._request.variables.items()}
        return Activity({name: logs[name] for name in self._request.keep}, evidence, traces)

    def _trace(self, name: str, variable: str) -> Voltages:
        population, neurons, times = (
            self._network.populations[name],
            self._request.record[name],
            self._request.record_times,
        )
        origin = np.broadcast_to(population.cell.origin_of(variable), population.size)[neurons]
        values = self._traces[name, variable].transpose(0, 1).double().cpu().numpy() + origin
        values[times * (1.0 + INSTANT) >= self._spikes.durations[:, None]] = np.nan
        return Voltages(times, neurons, values)


class _SpikeLog:
    """The spikes of one population."""

    def __init__(self, name: str, steps: NDArray[np.int64], max_spikes: int, several_a_step: bool) -> None:
        self._name, self._steps, self._max_spikes = name, steps, max_spikes
        self._held_as = torch.int32 if several_a_step else torch.bool
        self._counts = np.zeros(len(steps), np.int64)
        self._parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.uint32))]
        self._held: list[tuple[int, Tensor]] = []

    def add(self, first: int, activity: Events | Tensor) -> None:
        if isinstance(activity, Events):
            steps, samples, places = activity.coordinates()
            self._append(steps + first, samples, activity.units[places], activity.values[places])
            return
        self._held.append((first, activity.to(self._held_as)))
        if len(self._held) * self._held[0][1].nbytes > _MOST_HELD:
            self._fetch()

    def by_sample(self) -> tuple[NDArray[np.int64], NDArray[np.uint32], NDArray[np.int64]]:
        """Steps, units and offsets."""
        self._fetch()
        steps, samples, units = (np.concatenate(column) for column in zip(*self._parts, strict=True))
        order = np.argsort(samples.astype(np.min_scalar_type(len(self._steps))), kind="stable")  # a radix sort
        return steps[order], units[order], offsets_of(self._counts)

    def _fetch(self) -> None:
        if self._held:
            raster = torch.cat([raster for _, raster in self._held])
            places = raster.nonzero(as_tuple=True)
            steps, samples, units, counts = (column.cpu().numpy() for column in (*places, raster[places]))
            self._append(steps + self._held[0][0], samples, units.astype(np.uint32), counts)
            self._held.clear()

    def _append(
        self, steps: NDArray[np.int64], samples: NDArray[np.int64], units: NDArray[np.uint32], counts: NDArray[Any]
    ) -> None:
        counts = counts.astype(np.int64) * (steps < self._steps[samples])
        self._counts += np.bincount(samples, counts, len(self._counts)).astype(np.int64)
        if self._counts.max() > self._max_spikes:
            raise SpikeBudgetError.naming(self._name, self._max_spikes)
        kept = np.repeat(np.arange(len(counts)), counts) if counts.max(initial=0) > 1 else counts > 0
        self._parts.append((steps[kept], samples[kept], units[kept]))
