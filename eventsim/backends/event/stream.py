"""One long run on the event backend, fed in pieces."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eventsim._base.checks import checked_time
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_SPIKES
from eventsim.backends.event import tables
from eventsim.backends.event.driver import Engine
from eventsim.data.log import Log
from eventsim.data.outofcore.lazy import blocks
from eventsim.data.spikes import Spikes, offsets_of
from eventsim.model.network import Network


class Stream:
    """A run that carries its state, spikes in flight included, from one piece of input to the next.

    The pieces together give the same spikes as one :func:`eventsim.simulate`, to the last bit, and memory follows the
    size of a piece. ``max_spikes`` is the budget of one piece.

    Attributes:
        time: how far the run has come, in ms.
    """

    def __init__(self, network: Network, max_spikes: int = MAX_SPIKES) -> None:
        self.network, self.time = network, 0.0
        self._engine = engine = Engine(network)
        self._until, self._offsets = np.zeros(1), np.zeros(2, np.int64)
        self._ticks, self._busy = 0, False
        engine.bind("runs", 0, offsets=self._offsets, durations=self._until)
        engine.runs["continues"], engine.runs["max_spikes"] = True, max_spikes
        engine.set_events(tables.INPUT_SOURCE, np.zeros(0), np.zeros(0, np.uint32), np.zeros(0))

    def feed(self, times: ArrayLike, units: ArrayLike, until: float, amplitudes: ArrayLike | None = None) -> Log:
        """Take all input events from :attr:`time` up to, but not at, ``until``; return the spikes fired meanwhile.

        Times, both given and returned, count from the start of the run.
        """
        until = checked_time("until", until)
        graded = None if amplitudes is None else [amplitudes]
        piece = Spikes.from_samples([(times, units)], self.network.n_inputs, until, amplitudes=graded)
        if (earliest := piece.times.min(initial=until)) < self.time:
            raise EventsimError(f"the run has reached {self.time:g} ms and cannot go back to {earliest:g} ms")
        if self._busy:
            raise EventsimError("an earlier piece was cut short, so this stream cannot go on; start a new one")
        self._busy = True
        self._extend(tables.INPUT_SOURCE, piece.times, piece.units, piece.amplitudes)
        if period := self.network.bias_period:
            ticks = np.arange(self._ticks, int(until / period) + 1)
            self._ticks += len(ticks)
            self._extend(tables.BIAS_SOURCE, ticks * period, np.zeros(len(ticks), np.uint32), None)
        known = {name: self._trim_log(self._engine.source_of[name]) for name in self.network.populations}
        self._until[0] = until
        self._engine.proceed()
        self.time, self._busy = until, False

        logs = {}
        for name, population in self.network.populations.items():
            fired_at, fired = self._engine.events(self._engine.source_of[name])
            new = slice(known[name], None)
            offsets = offsets_of([len(fired[new])])
            logs[name] = piece.response(
                fired_at[new].copy(), fired[new].copy(), offsets, population.size, population.shape
            )
        return Log(logs, settings={"backend": "event"})

    def play(self, recording: Spikes) -> Iterator[Log]:
        """Feed a whole one-sample recording, which may be left on disk by :func:`eventsim.open`, piece by piece."""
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

    def _extend(self, source: int, times: np.ndarray, units: np.ndarray, amplitudes: np.ndarray | None) -> None:
        engine = self._engine
        old: tuple[Any, ...] = (*engine.events(source), engine.array("sources", source, "amplitudes"))
        new = (times, units, np.ones(len(times)) if amplitudes is None else amplitudes)
        gone = engine.forget_arrived(source)
        columns: list[Any] = [np.concatenate([before[gone:], added]) for before, added in zip(old, new, strict=True)]
        engine.set_events(source, *columns)
        engine.sources[source]["stop"] = len(columns[0])
        if source == tables.INPUT_SOURCE:
            self._offsets[1] = len(columns[0])

    def _trim_log(self, source: int) -> int:
        """Drop the spikes that have arrived everywhere. Returns how many stay."""
        gone = self._engine.forget_arrived(source)
        for column in self._engine.events(source):
            column[: len(column) - gone] = column[gone:]
        self._engine.sources[source]["stop"] -= gone
        return int(self._engine.sources[source]["stop"])
