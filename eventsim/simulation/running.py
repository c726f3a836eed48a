"""`simulate`: choose a backend, stream batches through it, and apply the readout."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.checks import checked_whole
from eventsim._base.errors import EventsimError, RoundingWarning
from eventsim._base.limits import MAX_SPIKES
from eventsim._base.progress import progress_bar
from eventsim.backends.protocol import Activity, Backend, Request, Settings
from eventsim.data.log import Log, as_spikes
from eventsim.data.spikes import Spikes
from eventsim.model.network import Model, Network, as_network, run_on
from eventsim.model.quantising import quantise
from eventsim.model.readout import Readout
from eventsim.simulation.shards import Store, map_shards

_SECONDS_A_POPULATION = 0.002  # to write its data sets, however short they are


def simulate(
    network: Model,
    spikes: Spikes | Log | None = None,
    backend: Literal["event", "clocked"] | None = None,
    *,
    dt: float | None = None,
    device: str | None = None,
    dtype: str | None = None,
    duration: float | None = None,
    keep: Iterable[str] | None = None,
    record: Mapping[str, ArrayLike] | Iterable[str] | None = None,
    record_times: ArrayLike | None = None,
    record_weights: ArrayLike | None = None,
    carry_weights: bool = False,
    max_spikes: int = MAX_SPIKES,
    threads: int | None = None,
    seed: int = 0,
    chip: str | None = None,
    weight_bits: int | None = None,
    tolerance: float | None = None,
    trials: int | None = None,
    client: Any = None,
) -> Log:
    """Run a network on every sample.

    Args:
        network: a `Network` or a fitted classifier.
        spikes: the input. Of a `Log`, its last population. Without any, one sample of `duration` ms is run.
        backend: `"event"` is exact; `"clocked"` works in steps of `dt`. By default a network that was trained on a
            clock runs on that clock, and any other exactly.
        dt: the clocked backend's step in ms. By default the step that the network was trained on.
        device: `"cpu"` or `"cuda"`, for the clocked backend. By default CUDA where it works.
        dtype: `"float32"` or `"float64"`, for the clocked backend. By default the precision that the network was
            trained in, or else float64.
        duration: in ms; replaces the duration of every sample.
        keep: the populations whose spikes the log holds. By default all.
        record: names of populations whose voltages to record, or for each a list of variables, of neurons' indices
            or of both: `{"pool": ["v", "w", 0, 7]}`. A `LIF` has `"v"`, `"i"` and `"threshold"`. See `log.traces`.
        record_times: `[time]` in ms, ascending. The clocked backend gives the end of the step that holds each.
        record_weights: `[time]` in ms, ascending: when in each sample to record the plastic weights, for `log.weights`.
        carry_weights: let each sample start from the plastic weights that the one before ended with. They then run in
            order, in this process.
        max_spikes: the most spikes that one population may fire in one sample.
        threads: for the event backend; by default one per core. The log does not depend on it.
        seed: of backgrounds, noise and stochastic release.
        chip: `"loihi"` or `"xylo"`: run on a clock in that chip's integer arithmetic. The log's `settings` then name
            what had to change (`roundings`) and what the chip has no room for (`misfits`), and count `saturations`.
        weight_bits: round the weights to this many bits first, as `quantise` does. A chip has 8 unless given fewer.
        tolerance: on the event backend, the error allowed in one step of a `Neuron`, relative to each variable's size
            or to 1. The default gives an isolated neuron's spikes to a microsecond over a second.
        trials: without `spikes`, run so many samples of `duration` ms, each with its own noise.
        client: a `dask.distributed.Client`, to spread shards of samples over its workers.

    Returns:
        The spikes of each population, the readout's scores and decisions, any traces, and the `network` with
            its weights at the end.

    Example:
        >>> network = es.Network(1, {"out": es.Population(1)}, [es.Connection("input", "out", [[1.2]])])
        >>> spikes = es.Spikes.from_samples([([10.0], [0])], duration=50.0)
        >>> es.simulate(network, spikes)["out"].times.round(3)
        array([14.543])
        >>> es.simulate(network, spikes, "clocked", dt=1.0)["out"].times
        array([15.])
    """
    given = locals()
    simulation = Simulation(network, **{name: given[name] for name in Settings.__match_args__})
    spikes = simulation.accept(spikes)
    log = simulation.run(spikes) if client is None else joined(simulation.shards(spikes, client))
    return log if log.network else log._set(network=simulation.network)


class Simulation:
    """A network with checked settings. Its methods run data as it is, so pass a user's through `accept` first.

    Attributes:
        facts: all that decides the log, apart from the network, the request and the data.
        backend: that of its settings, or of the class `kind`.
    """

    def __init__(self, network: Model, backend: str | None = None, kind: Any = None, **settings: Any) -> None:
        self.network = as_network(network)
        chip, bits = settings.get("chip"), settings.get("weight_bits")
        usual = "clocked" if self.network.clock or chip is not None else "event"
        if backend is None and usual == "event" and settings.get("dt") is not None:
            raise EventsimError("`dt` is for the clocked backend; add `backend='clocked'`")
        if backend == "event" and chip is not None:
            raise EventsimError("a `chip` runs on a clock; leave out `backend`")
        if bits is not None and chip is None:
            self.network = quantise(self.network, checked_whole("`weight_bits`", bits, 2, 32))
        self.settings = Settings(backend or usual, **settings)
        if self.settings.device not in (None, "cpu"):
            from eventsim.backends.clocked.device import checked_device

            checked_device(self.settings.device)  # a missing GPU is the first thing to say, on either backend
        self.request = Request.of(self.network, self.settings)
        self.backend: Any = (kind or _backend_named(self.settings.backend, chip))(
            self.network, self.request, self.settings
        )
        self.facts: dict[str, Any] = {
            "backend": self.settings.backend,
            "duration": self.settings.duration,
        } | self.backend.facts
        if bits is not None:
            self.facts["weight_bits"] = int(bits)
        if self.network.plastic:
            self.facts["carry_weights"] = self.request.carries_weights
            self.facts["record_weights"] = self.request.weight_times.tolist()
        if self.network.is_random:
            self.facts["seed"] = self.request.seed

    def accept(self, data: Spikes | Log | None) -> Spikes:
        """The data as the network takes it, once all that could mislead has been refused or pointed out."""
        if data is None:
            if self.settings.duration is None:
                raise EventsimError("give the input spikes, or for a run without any its `duration` in ms")
            data = Spikes(
                [],
                [],
                np.zeros(1 + (self.settings.trials or 1), np.int64),
                n_units=max(self.network.n_inputs, 1),
                durations=self.settings.duration,
                unit_ids=self.network.input_ids,
            )
        elif self.settings.trials is not None:
            raise EventsimError("`trials` is for a run without input; to repeat a sample, give `spikes[[0] * trials]`")
        spikes = self.network.accept(as_spikes(data), self.settings.duration)
        self.request.check_room(len(spikes))
        self.network.check_labels(spikes, spikes.labels)
        if roundings := self.facts.get("misfits", []) + self.facts.get("roundings", []):
            warnings.warn("; ".join(roundings), RoundingWarning, stacklevel=3)
        return spikes

    def run(self, spikes: Spikes, first: int = 0) -> Log:
        """`first` is the index of the first sample in the whole data, on which its background depends."""
        return joined(self.batches(spikes, first))

    def scores(self, spikes: Spikes) -> NDArray[np.float64]:
        """Only the readout's `[sample, class]` scores."""
        return np.concatenate([np.asarray(log.scores) for log in self.batches(spikes)])

    def batches(self, spikes: Spikes, first: int = 0) -> Iterator[Log]:
        """The log in consecutive batches of samples, so that neither the data nor the log need fit in memory."""
        duration, readout = self.settings.duration, self.network.readout_for(spikes)
        if latencies := self.facts.get("latency_ms"):
            spikes = run_on(spikes, max(latencies.values()))
        parts = [spikes] if duration is None else (batch.with_duration(duration) for batch in spikes.batches())
        weights = None
        with progress_bar("Simulating", len(spikes)) as advance:
            for part in parts:
                for activity in self.backend.run(part, first, weights):
                    weights = activity.learned.last if activity.learned and self.request.carries_weights else None
                    log = self._decided(activity, readout)
                    advance(log.n_samples)
                    yield log
                first += len(part)

    def shards(self, spikes: Spikes, client: Any = None, folder: Path | None = None) -> Iterator[Log]:
        """As `batches`, on a Dask `client` if given, resuming from the shards in `folder`."""
        from eventsim.io.native.spikes import open_native, write_batches

        if self.request.carries_weights:
            return self.batches(spikes)
        store = None
        if folder is not None:
            identity = (self.network, self.request, self.facts)
            store = Store(
                folder, identity, lambda path, log: write_batches(path, [log]), lambda path: open_native(path).load(),
                _SECONDS_A_POPULATION * max(len(self.request.keep) - 4, 0),
            )  # fmt: skip
        work: Any = self.run
        if client is not None:
            record = {name: [*self.request.variables[name], neurons] for name, neurons in self.request.record.items()}
            plain = {"keep": self.request.keep, "record": record, "threads": self.settings.threads or 1}
            work = partial(_run_afresh, self.network, vars(self.settings) | plain)
        return map_shards(work, spikes, "Simulating", client, store, self.backend.smallest_shard)

    def _decided(self, activity: Activity, readout: Readout) -> Log:
        population = self.network.populations[readout.population]
        scores = readout.scores(
            activity.readout, population.cell.threshold, next(iter(activity.spikes.values())).durations
        )
        stored = readout.population if readout.counts_each_neuron(population.size) else scores
        settings = self.facts | {"readout": _described(readout)} | (activity.counts or {})
        log = Log(activity.spikes, stored, readout.decide(scores), settings=settings, traces=activity.traces)
        if activity.learned is None:
            return log
        (last, recorded), network = activity.learned, self.network
        weights = {
            k: recorded[..., own].reshape(*recorded.shape[:2], *network.connections[k].values.shape)
            for k, own in network.plastic.items()
            if len(self.request.weight_times)
        }
        return log.replace(network=network.with_plastic_weights(last), weights=weights)


def _described(readout: Readout) -> dict[str, Any]:
    """As plain values, for the settings of a log."""
    return vars(readout) | {"classes": None if readout.classes is None else readout.classes.tolist()}


def joined(batches: Iterable[Log]) -> Log:
    """The samples of all in order, with what a chip has counted over all."""
    counts: dict[str, Any] = {}
    log = Log.concatenate(counting(batches, counts))
    return log.replace(settings=log.settings | counts) if counts else log


def counting(batches: Iterable[Log], counts: dict[str, Any]) -> Iterator[Log]:
    """The batches, with what a chip has counted in each taken out of its settings and added to `counts`."""

    def add(total: dict[str, Any], more: dict[str, Any]) -> None:
        for name, value in more.items():
            if isinstance(value, dict):
                add(total.setdefault(name, {}), value)
            else:
                total[name] = total.get(name, 0) + value

    for log in batches:
        settings = dict(log.settings)
        add(counts, {name: settings.pop(name) for name in ("saturations", "synaptic_operations") if name in settings})
        yield log.replace(settings=settings) if counts else log


def _backend_named(name: str | None, chip: str | None) -> type[Backend]:
    """Imported only now, since the clocked one needs torch."""
    if name == "event":
        from eventsim.backends.event.backend import EventBackend

        return EventBackend
    if name == "clocked" and chip is not None:
        from eventsim.backends.clocked.chips.backend import ChipBackend

        return ChipBackend
    if name == "clocked":
        from eventsim.backends.clocked.backend import ClockedBackend

        return ClockedBackend
    raise EventsimError(f"backend must be 'event' or 'clocked', not {name!r}")


def _run_afresh(network: Network, settings: dict[str, Any], spikes: Spikes, first: int) -> Log:
    """What a worker does with a shard. Its cluster decides the threads, and its own machine the default device."""
    return Simulation(network, **settings).run(spikes, first)
