"""``simulate``: choose a backend, stream batches through it, and apply the readout."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.errors import EventsimError, RoundingWarning
from eventsim._base.limits import MAX_SPIKES
from eventsim._base.parallel import on_threads
from eventsim._base.progress import progress_bar
from eventsim._base.timing import positive_time
from eventsim.backends.protocol import Activity, Request
from eventsim.data.log import Log, as_spikes
from eventsim.data.spikes import Spikes
from eventsim.model.network import Network, as_network
from eventsim.simulation.shards import Store, map_shards

_EVENT_BATCH = 2**17
"""Input events in one batch of the event backend: enough to hide Python's share, and still within the cache."""

_WORTH_A_THREAD = 200_000
"""Synaptic events, roughly, below which starting threads takes longer than the work."""


def simulate(
    network: Network | Any,
    spikes: Spikes | Log,
    backend: Literal["event", "clocked"] | None = None,
    *,
    dt: float | None = None,
    device: str | None = None,
    dtype: str = "float32",
    duration: float | None = None,
    keep: Iterable[str] | None = None,
    record: Mapping[str, ArrayLike] | Iterable[str] | None = None,
    record_times: ArrayLike | None = None,
    max_spikes: int = MAX_SPIKES,
    threads: int | None = None,
    client: Any = None,
) -> Log:
    """Run ``network``, or a fitted classifier's network, on every sample of ``spikes``.

    Args:
        backend: ``"event"``, the default, is exact; ``"clocked"`` works in steps of ``dt``.
        dt: the clocked backend's step in ms. By default the step that the network was trained on, if any.
        device: ``"cpu"`` or ``"cuda"``, for the clocked backend. By default CUDA where there is one.
        dtype: ``"float32"`` or ``"float64"``, for the clocked backend.
        duration: replaces the duration of every sample.
        keep: the populations whose spikes the log holds. By default all.
        record: the neurons whose voltage to record, as ``{population: indices}`` or as names of whole populations.
        record_times: when to record, ascending. The clocked backend gives the end of the step that holds each time.
        max_spikes: the most spikes that one population may fire in one sample.
        threads: for the event backend; by default one per core. The log does not depend on it.
        client: a ``dask.distributed.Client``, to spread shards of samples over its workers.
    """
    simulation = Simulation(
        network, backend, dt=dt, device=device, dtype=dtype, duration=duration, keep=keep,
        record=record, record_times=record_times, max_spikes=max_spikes, threads=threads,
    )  # fmt: skip
    simulation.warn_of_rounding()
    spikes = as_spikes(spikes)
    return simulation.run(spikes) if client is None else Log.concatenate(simulation.shards(spikes, client))


class Simulation:
    """A network with checked settings, ready for any data. The arguments are those of :func:`simulate`.

    Attributes:
        settings: all that decides the log, apart from the network and the data.
    """

    def __init__(
        self,
        network: Network | Any,
        backend: str | None = None,
        *,
        dt: float | None = None,
        device: str | None = None,
        dtype: str = "float32",
        duration: float | None = None,
        keep: Iterable[str] | None = None,
        record: Mapping[str, ArrayLike] | Iterable[str] | None = None,
        record_times: ArrayLike | None = None,
        max_spikes: int = MAX_SPIKES,
        threads: int | None = None,
    ) -> None:
        if backend is None and dt is not None:
            raise EventsimError("dt is for the clocked backend; add backend='clocked' (--backend clocked)")
        backend = backend or "event"
        self.network = as_network(network)
        self.request = Request.checked(self.network, keep, record, record_times, max_spikes)
        self.duration = None if duration is None else positive_time("duration", duration)
        if threads is not None and (not isinstance(threads, Integral) or threads < 1):
            raise EventsimError(f"threads must be a positive whole number, not {threads!r}")
        self.threads = threads
        self._arguments = {
            "backend": backend, "dt": dt, "device": device, "dtype": dtype, "duration": duration,
            "keep": self.request.keep, "record": self.request.record, "record_times": record_times,
            "max_spikes": max_spikes, "threads": threads or 1,
        }  # fmt: skip
        self.settings: dict[str, Any] = {"backend": backend, "duration": self.duration}
        self._backend: Any
        if backend == "event":
            if device not in (None, "cpu"):
                from eventsim.backends.clocked.device import checked_device

                checked_device(device)  # a missing GPU is the first thing to say
                raise EventsimError("the event backend runs on the CPU; a device is for the clocked backend")
            if dt is not None:
                warnings.warn("the event backend has no time step, so dt is not used", stacklevel=3)
            from eventsim.backends.event.backend import EventBackend

            self._backend = EventBackend(self.network, self.request)
        elif backend == "clocked":
            if dt is None and self.network.grid is None:
                raise EventsimError("the clocked backend needs a time step: give dt (--dt) in ms")
            from eventsim.backends.clocked.backend import ClockedBackend

            dt = positive_time("dt", self.network.grid if dt is None else dt)
            self._backend = ClockedBackend(self.network, self.request, dt, device, dtype)
            self.settings |= self._backend.settings
        else:
            raise EventsimError(f"backend must be 'event' or 'clocked', not {backend!r}")

    def warn_of_rounding(self) -> None:
        if roundings := self.settings.get("roundings"):
            warnings.warn("; ".join(roundings), RoundingWarning, stacklevel=3)

    def run(self, spikes: Spikes) -> Log:
        return Log.concatenate(self.batches(spikes))

    def scores(self, spikes: Spikes) -> NDArray[np.float64]:
        """Only the readout's ``[sample, class]`` scores."""
        return np.concatenate([np.asarray(log.scores) for log in self.batches(spikes)])

    def batches(self, spikes: Spikes) -> Iterator[Log]:
        """The log in consecutive batches of samples, so that neither the data nor the log need fit in memory."""
        self._check(spikes)
        with progress_bar("Simulating", len(spikes)) as advance:
            for activity in self._activities(spikes):
                log = self._decided(activity)
                advance(log.n_samples)
                yield log

    def shards(self, spikes: Spikes, client: Any = None, folder: Path | None = None) -> Iterator[Log]:
        """As :meth:`batches`, on a Dask ``client`` if given, resuming from the shards in ``folder``."""
        from eventsim.io.native.spikes import open_native, write_batches

        self._check(spikes)
        store = None
        if folder is not None:
            identity = (self.network, self.request, self.settings)
            store = Store(
                folder, identity, lambda path, log: write_batches(path, [log]), lambda path: open_native(path).load()
            )
        work = self.run if client is None else partial(_run_afresh, self.network, self._arguments)
        return map_shards(
            work, spikes, "Simulating", client, store, least=1 if self.settings["backend"] == "event" else 32
        )

    def _check(self, spikes: Spikes) -> None:
        self.network.check_input(spikes)
        self.request.check_room(len(spikes))

    def _activities(self, spikes: Spikes) -> Iterator[Activity]:
        if self.settings["backend"] == "clocked":
            longest = self.duration or spikes.durations.max(initial=0)
            return map(self._backend.run, self._windowed(spikes.batches(max_samples=self._backend.batch_size(longest))))
        if len(spikes) <= 1:
            return map(self._backend.run, self._windowed([spikes]))
        from numba import config

        neurons = sum(population.size for population in self.network.populations.values())
        work = (spikes.n_events + len(spikes)) * (neurons + 64)
        threads = (self.threads or config.NUMBA_NUM_THREADS) if work > _WORTH_A_THREAD else 1
        share = -(-len(spikes) // (8 * threads)) if threads > 1 else len(spikes)
        batches = self._windowed(
            spikes[rows] for rows in spikes.batch_bounds(_EVENT_BATCH, min(share, max(1, 2**20 // neurons)))
        )
        return on_threads(self._backend.run, batches, threads) if threads > 1 else map(self._backend.run, batches)

    def _windowed(self, batches: Iterable[Spikes]) -> Iterator[Spikes]:
        return (batch if self.duration is None else batch.with_duration(self.duration) for batch in batches)

    def _decided(self, activity: Activity) -> Log:
        readout = self.network.readout
        scores = readout.scores(activity.readout, self.network.populations[readout.population].cell.threshold)
        return Log(activity.spikes, scores, readout.decide(scores), activity.voltages, self.settings)


def _run_afresh(network: Network, arguments: dict[str, Any], spikes: Spikes) -> Log:
    """What a worker does with a shard. Its cluster decides the threads, and its own machine the default device."""
    return Simulation(network, **arguments).run(spikes)
