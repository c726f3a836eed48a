"""One long run on the event backend, fed in pieces."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numba import config
from numpy.typing import ArrayLike

from eventsim._base.checks import checked_time, checked_whole
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_SPIKES
from eventsim.backends.event.engine import Engine
from eventsim.backends.event.layout import Layout
from eventsim.backends.event.state import State
from eventsim.backends.event.tasks import probe_tasks, traces_of
from eventsim.backends.learned import Learned
from eventsim.backends.protocol import Request, Settings
from eventsim.data.log import Log
from eventsim.data.outofcore.lazy import blocks
from eventsim.data.spikes import Spikes
from eventsim.model.declared import Numbers
from eventsim.model.network import Model, Network, as_network


class Stream:
    """A run that carries its state, spikes in flight included, from one piece of input to the next.

    The pieces together give the same spikes as one `simulate` on the event backend, but for rounding, and memory
    follows the size of a piece. A pickle or a deep copy goes on exactly where it was made.

    Args:
        network: a `Network` or a fitted classifier.
        max_spikes: the most spikes that one population may fire in one piece.
        seed: of backgrounds, noise and stochastic release.
        sample: the index of the sample whose random numbers it gets.
        record: what to record, as for `simulate`.
        record_times: `[time]` in ms from the start of the run, ascending. Each piece gives those that lie within it.
        tolerance: of neurons from equations, as for `simulate`.
        threads: by default one per core.

    Example:
        >>> stream = es.Stream(es.Network(1, {"out": es.Population(1)}, [es.Connection("input", "out", [[1.2]])]))
        >>> stream.feed([10.0], [0], until=12.0)["out"].n_events, stream.feed([], [], until=20.0)["out"].n_events
        (0, 1)
    """

    def __init__(
        self, network: Model, max_spikes: int = MAX_SPIKES, seed: int = 0, sample: int = 0, *,
        record: Mapping[str, Any] | Iterable[str] | None = None, record_times: ArrayLike | None = None,
        tolerance: float | None = None, threads: int | None = None,
    ) -> None:  # fmt: skip
        self._network, self._sample = as_network(network), checked_whole("sample", sample, 0)
        settings = Settings(
            max_spikes=max_spikes,
            seed=seed,
            record=record,
            record_times=record_times,
            tolerance=tolerance,
            threads=threads,
        )
        self._request, self._threads = Request.of(self._network, settings), threads
        self._state, self._learned, self._given = State(), self._network, self._network
        self._engine: Engine | None = None

    @property
    def network(self) -> Network:
        """The network that it runs. Only `change` gives it another."""
        return self._network

    @property
    def time(self) -> float:
        """How far the run has come, in ms."""
        return self._state.time

    def feed(self, times: ArrayLike, units: ArrayLike, until: float, amplitudes: ArrayLike | None = None) -> Log:
        """Take all input events from `time` up to, but not at, `until`.

        Args:
            times: `[event]` in ms from the start of the run.
            units: `[event]`.
            until: in ms from the start of the run.
            amplitudes: `[event]`, multiplying the weights.

        Returns:
            The spikes fired meanwhile, with times from the start of the run, and the piece's own start as their
                `starts`. Its `network` has the plastic weights as they are now.
        """
        until, graded = checked_time("until", until), None if amplitudes is None else [amplitudes]
        piece = Spikes.from_samples([(times, units)], max(self.network.n_inputs, 1), until, amplitudes=graded)
        if piece.n_events and not self.network.n_inputs:
            raise EventsimError("this network takes no input; feed it empty lists")
        if (earliest := piece.times.min(initial=until)) < self.time:
            raise EventsimError(f"the run has reached {self.time:g} ms and cannot go back to {earliest:g} ms")
        engine, self._engine = self._engine or self._new_engine(self.network), None  # one that has failed is not kept
        engine.learn(first := self._learned.plastic_weights, learned := Learned.room(first))
        wanted = self._request.record_times[slice(*np.searchsorted(self._request.record_times, [self.time, until]))]
        request, starts = replace(self._request, record_times=wanted), np.array([self.time])
        state, fired, results = self._state.after(engine, piece, self._sample, request)
        populations = {}
        for name, p in self.network.populations.items():
            when, who, offsets = fired[name]
            populations[name] = piece.response(when, who, offsets, p.size, p.shape)._with(starts=starts)
        self._state, self._learned, self._engine = state, self.network.with_plastic_weights(learned.last), engine
        traces = traces_of(engine.layout, request, wanted, results)
        return Log(populations, settings={"backend": "event"}, network=self._learned, traces=traces)

    def record(self, record: Mapping[str, Any] | Iterable[str] | None, record_times: ArrayLike | None = None) -> None:
        """Record other things from now on.

        Args:
            record: as for `simulate`; None for nothing.
            record_times: `[time]` in ms from the start of the run, ascending.
        """
        asked, tasks = (
            Request.of(self.network, Settings(record=record, record_times=record_times)),
            probe_tasks(self._request),
        )
        self._request = replace(
            self._request, record=asked.record, variables=asked.variables, record_times=asked.record_times
        )
        self._engine = self._engine if probe_tasks(asked) == tasks else None

    def assign(self, population: str, variable: str, values: ArrayLike, neurons: ArrayLike | None = None) -> None:
        """Set a variable now, between two pieces.

        Args:
            population: its name.
            variable: `"v"`, or any variable of a `Neuron`.
            values: one number, or one for each of the neurons.
            neurons: their indices; by default all.

        Example:
            >>> stream = es.Stream(es.Network(0, {"out": es.Population(2)}))
            >>> quiet = stream.feed([], [], until=50.0)
            >>> stream.assign("out", "v", 1.5, neurons=[1])
            >>> stream.feed([], [], until=70.0)["out"].units
            array([1], dtype=uint32)
        """
        if population not in self._state.neurons or variable not in self.network.populations[population].initial:
            raise EventsimError(
                f"no {variable} of {population!r} has run yet; a population's `v_init` says where it starts"
            )
        column = np.array((own := self._state.neurons[population])[variable])
        column[slice(None) if neurons is None else np.asarray(neurons)] = Numbers("mV")("`values`", values)
        self._state = replace(self._state, neurons=self._state.neurons | {population: own | {variable: column}})

    def change(self, network: Model) -> None:
        """Go on with other parameters, drives, rates, weights or plasticity. The state and the spikes in flight stay.

        A connection keeps what it has learned, unless it is given other weights than the stream was given last.

        Args:
            network: with the same populations, and the same synapses with the same delays.

        Example:
            >>> stream = es.Stream(es.Network(0, {"out": es.Population(1)}))
            >>> quiet = stream.feed([], [], until=50.0)
            >>> stream.change(es.Network(0, {"out": es.Population(1, es.LIF(drive=0.1))}))
            >>> stream.feed([], [], until=70.0)["out"].times.round(1)
            array([63.9])
        """
        given, links = as_network(network), dict(self._state.links)
        _check_same_synapses(self.network, given)
        for before, after in zip(self.network.connections, given.connections, strict=True):
            if self.time and before.rule and after.rule and not before.rule.hands_over_to(after.rule):
                raise EventsimError(
                    f"{after} would lose the state of its short-term plasticity; keep its list of rules and their "
                    "order, and freeze a long-term rule by giving it learning rates of 0"
                )
        connections = list(given.connections)
        for k, (new, learned) in enumerate(zip(given.connections, self._learned.connections, strict=True)):
            if np.array_equal(new.values, learned.values):
                continue
            if any(np.array_equal(new.values, old.connections[k].values) for old in (self._given, self.network)):
                connections[k] = new.with_values(learned.values)
            else:
                links["rule", k] = {name: values for name, values in links.get(("rule", k), {}).items() if name != "w"}
        network = given.replace(connections=connections)
        state = self._state.with_currents_of(self.network, network)
        state.check_fits(engine := self._new_engine(network))
        self._network, self._learned, self._given, self._engine = network, network, given, engine
        self._state = replace(state, links=links)

    def _new_engine(self, network: Network) -> Engine:
        layout = Layout.of(network)
        return Engine(
            layout, probe_tasks(self._request), layout.threads_for(self._threads or config.NUMBA_NUM_THREADS), True
        )

    def play(self, recording: Spikes) -> Iterator[Log]:
        """Feed a whole one-sample recording, which may be left on disk by `open`, and give the log of each piece."""
        return self.pieces_of(self.network.accept(recording))

    def pieces_of(self, recording: Spikes) -> Iterator[Log]:
        """As `play`, for a recording that the network has already accepted."""
        if len(recording) != 1:
            raise EventsimError(f"a stream plays one sample, such as spikes[0], not {len(recording)}")
        waiting: list[Any] = [np.zeros(0), np.zeros(0, np.uint32), np.zeros(0)]
        for block in blocks(recording):
            amplitudes = np.ones(len(block.times)) if block.amplitudes is None else block.amplitudes
            waiting = [
                np.concatenate(parts) for parts in zip(waiting, (block.times, block.units, amplitudes), strict=True)
            ]
            until = float(block.times[-1])  # the next block may hold more events of this time
            if ready := np.searchsorted(waiting[0], until):
                yield self.feed(waiting[0][:ready], waiting[1][:ready], until, waiting[2][:ready])
                waiting = [column[ready:] for column in waiting]
        yield self.feed(waiting[0], waiting[1], recording.durations[0], waiting[2])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_engine": None}


def _check_same_synapses(old: Network, new: Network) -> None:
    def outline(network: Network) -> Any:
        sizes = {name: population.size for name, population in network.populations.items()}
        return network.n_inputs, sizes, [(c.source, c.target) for c in network.connections]

    if outline(old) != outline(new):
        raise EventsimError("a stream can change only to a network with the same inputs, populations and connections")
    for before, after in zip(old.connections, new.connections, strict=True):
        for name in () if before is after else ("delay", "starts", "targets"):
            if not np.array_equal(getattr(before, name), getattr(after, name)):
                raise EventsimError(f"{after} must keep its synapses and their delays, since spikes are in flight")
