"""What a population records, until PyNN makes Neo objects of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pyNN import recording

from eventsim.pynn import simulator

_SPIKES = recording.Variable("spikes", None, None)


class Recorder(recording.Recorder):
    _simulator = simulator
    sampling_interval: float

    def __init__(self, population: Any, file: Any = None) -> None:
        super().__init__(population, file)
        self._indices: dict[Any, Any] = {}
        self._clear_simulator()

    def wanted(self) -> list[Any]:
        """The variables and the neurons, as a `Stream` takes them; empty for none."""
        traced = {x.name: neurons for x, neurons in self._indices.items() if x != _SPIKES and len(neurons)}
        names = [self.population.variables[name] for name in traced]
        return names and [*names, np.unique(np.concatenate(list(traced.values())))]

    def sample_times(self, until: float) -> Any:
        return self._samples(until)[1]

    def take_spikes(self, times: Any, neurons: Any) -> None:
        if _SPIKES in self._indices:
            kept = np.isin(neurons, self._indices[_SPIKES], kind="table")
            self._spikes.append((neurons[kept].astype(int), times[kept]))

    def take_traces(self, traces: Mapping[str, Any], until: float) -> None:
        numbers, times = self._samples(until)
        for variable, neurons in self._indices.items():
            if variable != _SPIKES and len(neurons) and len(numbers):
                trace = traces[self.population.variables[variable.name]]
                values = trace.values[0][np.ix_(trace.times.searchsorted(times), trace.neurons.searchsorted(neurons))]
                self._pieces.setdefault(variable, []).append((numbers[0], neurons, values))

    def _samples(self, until: float) -> tuple[Any, Any]:
        return simulator.state.samples_in(float(self._recording_start_time), self.sampling_interval, until)

    def _neurons(self, ids: Any) -> Any:
        return np.sort(np.fromiter(ids, int)) - int(self.population.first_id)

    def _record(self, variable: Any, new_ids: Any, sampling_interval: float | None = None) -> None:
        if variable != _SPIKES:
            self.sampling_interval = sampling_interval or self.sampling_interval
            if simulator.state.t and variable.name not in self.population.variables:
                simulator.state.check_unstarted(f"begin to record {variable.name}")
        self._indices[variable] = self._neurons(self.recorded[variable])

    def _get_spiketimes(self, ids: Any, clear: bool = False) -> Any:
        neurons, times = map(np.concatenate, zip(*self._spikes, strict=True))
        kept = np.isin(neurons, self._neurons(ids))
        return (neurons[kept] + int(self.population.first_id), times[kept]) if len(ids) else {}

    def _get_all_signals(self, variable: Any, ids: Any, clear: bool = False) -> tuple[Any, None]:
        """`[sample, cell]`, with NaN from before a cell was recorded."""
        pieces, wanted = self._pieces.get(variable, []), self._neurons(ids)
        signals = np.full((max((first + len(values) for first, _, values in pieces), default=0), len(wanted)), np.nan)
        for first, neurons, values in pieces:
            signals[first : first + len(values), np.isin(wanted, neurons)] = values[:, np.isin(neurons, wanted)]
        return signals, None

    def _local_count(self, variable: Any, filter_ids: Any = None) -> dict[int, int]:
        counts = np.bincount(np.concatenate([neurons for neurons, _ in self._spikes]), minlength=self.population.size)
        first = int(self.population.first_id)
        return {int(cell): int(counts[cell - first]) for cell in self.filter_recorded(variable, filter_ids)}

    def store_to_cache(self, annotations: Any = None) -> None:
        """PyNN would drop what has come since the last `get_data(clear=True)`."""
        self.clear_flag = simulator.state.t == float(self._recording_start_time)
        super().store_to_cache(annotations)

    def _clear_simulator(self) -> None:
        self._spikes = [(np.zeros(0, int), np.zeros(0))]
        self._pieces: dict[Any, list[Any]] = {}

    def _reset(self) -> None:
        self._indices = {}
        self._clear_simulator()
