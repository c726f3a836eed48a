"""The one model that a script builds, and the `Stream` that runs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pyNN import common, errors

import eventsim as es

name = "eventsim"

_LONGEST_PIECE = 1000.0  # ms, which bounds the memory for spikes that nobody records


class ID(int, common.IDMixin):
    """A cell."""


@contextmanager
def as_errors_of_pynn() -> Iterator[None]:
    try:
        yield
    except es.EventsimError as error:
        raise errors.InvalidParameterValueError(str(error)) from None


class State(common.control.BaseState):
    """What PyNN's base classes ask of a simulator.

    Attributes:
        is_stale: whether the model has changed since the stream was given it.
    """

    mpi_rank, num_processes = 0, 1

    def __init__(self) -> None:
        self.clear()

    def clear(
        self, dt: float = 0.1, min_delay: Any = "auto", max_delay: Any = "auto", rng_seed: int = 42,
        threads: int | None = None, tolerance: float | None = None, **_: Any,
    ) -> None:  # fmt: skip
        super().__init__()
        self.dt, self._bounds = dt, (min_delay, max_delay)
        self._settings: dict[str, Any] = {"threads": threads, "tolerance": tolerance}
        self.default_delay = dt if min_delay == "auto" else min_delay
        self.populations: list[Any] = []
        self.projections: list[Any] = []
        self.electrodes: list[Any] = []
        self.seed, self._rng, self.n_cells, self.segment_counter = rng_seed, np.random.default_rng(rng_seed), 0, -1
        self.reset()

    def reset(self) -> None:
        self.running, self.t, self.segment_counter, self.is_stale = False, 0.0, self.segment_counter + 1, False
        self.stream: Any = None
        self._learned: Any = None
        for each in (*self.populations, *self.projections, *self.electrodes):
            each.restart()

    @property
    def min_delay(self) -> float:
        delays = (each.column("delay").min() for each in self.projections if len(each))
        return float(min(delays, default=self.dt)) if self._bounds[0] == "auto" else self._bounds[0]

    @property
    def max_delay(self) -> float:
        delays = (each.column("delay").max() for each in self.projections if len(each))
        return float(max(delays, default=self.dt)) if self._bounds[1] == "auto" else self._bounds[1]

    @property
    def sources(self) -> list[Any]:
        return [each for each in self.populations if each.is_source]

    def check_unstarted(self, what: str) -> None:
        if self.t:
            raise NotImplementedError(f"eventsim cannot {what} after run(); do so before it, or after reset()")

    @as_errors_of_pynn()
    def network(self, learned: bool = True) -> es.Network:
        cells = {each: each.lowered() for each in self.populations if not each.is_source}
        n_inputs = sum(each.size for each in self.sources)
        connections = [c for each in self.projections for c in each.lowered(cells, n_inputs, learned)]
        return es.Network(n_inputs, {each.name: cell.population for each, cell in cells.items()}, connections)

    def drawn(self, duration: float, seed: int) -> es.Spikes:
        rng = np.random.default_rng(seed)
        trains = [
            each.celltype.trains(each.parameters, 0.0, duration, rng, np.full(each.size, np.nan))
            for each in self.sources
        ]
        return es.Spikes.from_samples([self._joined(trains)], sum(each.size for each in self.sources) or 1, duration)

    @as_errors_of_pynn()
    def run_until(self, end: float) -> None:
        self.running = True
        while self.t < end - 1e-9:
            until = end if end - self.t < 1.5 * _LONGEST_PIECE else self.t + _LONGEST_PIECE
            self._run_piece(float(until))
            self.t = float(until)

    def _run_piece(self, until: float) -> None:
        trains = [
            each.celltype.trains(each.parameters, self.t, until, self._rng, each.next_spikes) for each in self.sources
        ]
        for each, train in zip(self.sources, trains, strict=True):
            each.recorder.take_spikes(*train)
        if cells := [each for each in self.populations if not each.is_source]:
            if self.stream is None:
                self.stream = es.Stream(self.network(), seed=self.seed, sample=self.segment_counter, **self._settings)
            elif self.is_stale:
                if any(each.learns for each in self.projections):  # or weights that were set back would count as old
                    self.stream.change(self._learned)
                self.stream.change(self.network())
            self.is_stale = False
            wanted = {each.name: what for each in cells if (what := each.recorder.wanted())}
            times = [each.recorder.sample_times(until) for each in cells if each.name in wanted]
            self.stream.record(wanted, np.unique(np.concatenate(times)) if wanted else None)
            log = self.stream.feed(*self._joined(trains), until)
            for each in cells:
                each.recorder.take_spikes(log[each.name].times, log[each.name].units)
                each.recorder.take_traces(log.traces.get(each.name, {}), until)
            self._learned, connections = log.network, iter(log.network.connections)
            for each in self.projections:
                each.take_weights(connections)
        for each in self.electrodes:
            each.take_current(until)

    def _joined(self, trains: list[Any]) -> tuple[Any, Any]:
        units = [own + each.first_input for each, (_, own) in zip(self.sources, trains, strict=True)]
        return np.concatenate([np.zeros(0), *(times for times, _ in trains)]), np.concatenate(
            [np.zeros(0, int), *units]
        )

    def samples_in(self, origin: float, interval: float, until: float) -> tuple[Any, Any]:
        """The numbers and the times of a trace's samples from now on. One at the very end is taken just before it."""
        first, last = np.ceil((self.t - origin) / interval - 1e-6), np.floor((until - origin) / interval + 1e-6)
        numbers = np.arange(int(first), int(last) + 1)
        return numbers, (origin + numbers * interval).clip(self.t, until * (1 - 2.0**-44))


state = State()
