"""Calling the engine: filling its records, feeding it, and collecting its logs."""

from collections.abc import Mapping, Sequence
from itertools import chain
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import SpikeBudgetError
from eventsim._base.memory import aligned
from eventsim._base.parallel import all_at_once
from eventsim._base.vectors import Records, assign, contents
from eventsim.backends.event import tables
from eventsim.backends.event.engine import run_samples
from eventsim.backends.event.layout import Layout
from eventsim.backends.event.team import APART, GaveUpError
from eventsim.backends.learned import Learned
from eventsim.data.spikes import Spikes, offsets_of

_FUEL = 100_000_000  # about a tenth of a second between chances for Ctrl-C
_NOTHING = np.zeros(0)


class Observer(NamedTuple):
    """A stage that is run a second time, to measure its voltages. The `purpose` is one of those in `tables`."""

    stage: int
    purpose: int
    discount_rate: float = 0.0


class Engine(Records):
    """The state of one network on one thread, which may be one `member` of a team."""

    def __init__(self, layout: Layout, observers: Sequence[Observer] = (), member: int = 0, team_size: int = 1) -> None:
        self.layout = layout
        circuits = [[Observer(s, tables.FIRE) for s in circuit] for circuit in layout.circuits]
        circuits += [[observer] for observer in observers]
        self._observers, self._circuits, stages = observers, circuits, [stage for each in circuits for stage in each]
        self.runs, self.circuits = np.zeros(1, tables.RUN), np.zeros(len(circuits), tables.CIRCUIT)
        self.stages = np.zeros(len(stages), tables.STAGE)
        self.links = np.zeros(sum(len(layout.links[stage.stage]) for stage in stages), tables.LINK)
        self.sources = np.zeros(layout.source_of(len(layout.stages)), tables.SOURCE)
        super().__init__(
            runs=self.runs, circuits=self.circuits, stages=self.stages, links=self.links, sources=self.sources
        )
        self.runs["member"], self.runs["team_size"], self.sources["frontier"] = member, team_size, np.inf
        self.observed = self.stages[len(stages) - len(observers) :]

        bounds = offsets_of(list(map(len, circuits)))
        self.circuits["first_stage"], self.circuits["last_stage"] = bounds[:-1], bounds[1:]
        bounds = offsets_of([len(layout.links[stage.stage]) for stage in stages])
        self.stages["first_link"], self.stages["last_link"] = bounds[:-1], bounds[1:]
        for s, stage in enumerate(stages):
            self._fill_stage(self.stages[s : s + 1], stage, *layout.shares(stage.stage, team_size)[member : member + 2])
        self._fill_links()
        self.learn(layout.plastic_weights, Learned.room(layout.plastic_weights))

    def relinked(self, layout: Layout) -> "Engine":
        """This engine if it can take a layout of the same stages with other weights, and else a new one."""
        if layout.kinds != self.layout.kinds:
            return Engine(layout, self._observers)
        self.layout = layout
        self._fill_links()
        return self

    def _fill_links(self) -> None:
        self.circuits["longest_window"] = [
            self.layout.longest_window(range(each[0].stage, each[-1].stage + 1), each[0].purpose != tables.FIRE)
            for each in self._circuits
        ]
        places = self.stages[["first_link", "low", "high", "size"]].tolist()
        for observer, (first, *neurons) in zip(chain(*self._circuits), places, strict=True):
            for k, link in enumerate(self.layout.links[observer.stage], first):
                low, high = neurons[:2]
                if (fans := self.layout.fans[observer.stage]) and "is_plastic" in link.numbers:
                    low, high = fans.first_synapse(low), fans.first_synapse(high)
                self.write(self.links[k : k + 1], **link.numbers, low=low, high=high)
                self.bind(self.links[k : k + 1], **link.arrays, **link.runs_within(*neurons))

    def _fill_stage(self, record: NDArray[Any], observer: Observer, low: int, high: int) -> None:
        stage = self.layout.stages[observer.stage]
        numbers = {name: getattr(stage, name) for name in ("size", "n_currents", "stride", "width", "lifetime")}
        numbers |= {
            "n_terms": len(stage.terms),
            "source": self.layout.source_of(observer.stage),
            "low": low,
            "high": high,
        }
        self.write(record, **(numbers | {"purpose": observer.purpose, "discount_rate": observer.discount_rate}))
        self.bind(record, **stage.arrays)
        if fans := self.layout.fans[observer.stage]:
            self.bind(record, **fans.arrays)
        assign(record["spike_counts"], np.zeros(len(stage.firsts), np.int64))
        if observer.purpose == tables.FIRE and self.layout.is_dense(observer.stage):
            record["is_dense"] = True
            self.bind(record, first_state=np.vstack([stage.u_start, stage.arrays["first_state"][1:]]))
        if observer.purpose != tables.FIRE:
            # A peak starts out as the first voltage. Other observers have no threshold to look ahead to.
            lowest = stage.u_start if observer.purpose == tables.PEAK else np.inf
            self.bind(record, first_thresholds=stage.only_real(lowest + 1e-13 * np.abs(lowest) + 1e-90))

    def start(
        self,
        spikes: Spikes,
        timed: Mapping[str, Any],
        first_sample: int,
        seed: int,
        max_spikes: int,
        traces: bool = False,
    ) -> None:
        """Get ready to run these samples, with the sources that are the same in each."""
        self._ends = np.zeros((len(spikes) + 1, len(self.sources)), np.int64)
        self.bind(self.runs, offsets=spikes.offsets, durations=spikes.durations, log_offsets=self._ends)
        self.write(self.runs, **({"sample": 0, "first_sample": first_sample, "seed": seed, "max_spikes": max_spikes}))
        self.runs["traces"], self.sources["stop"], self.stages["trace"]["length"] = traces, 0, 0
        self.stages["trace_offsets"]["length"] = 0
        for name in ("times", "units", "carries"):
            self.sources[name]["length"] = 0
        amplitudes = _NOTHING if spikes.amplitudes is None else spikes.amplitudes
        self.bind(self.sources[:1], times=spikes.times, units=spikes.units, amplitudes=amplitudes)
        for s, (times, units) in enumerate(timed.values(), 1):
            self.bind(self.sources[s : s + 1], times=times, units=units)
            self.sources[s]["stop"] = len(times)

    def learn(self, first: NDArray[np.float64], learned: Learned, times: Any = _NOTHING, carries: bool = False) -> None:
        """Start from these plastic weights, and write into `learned`."""
        self.bind(self.runs, first_weights=first, weight_times=times)
        self.bind(self.runs, last_weights=learned.last, recorded_weights=learned.recorded)
        self.runs["carries_weights"] = carries

    def proceed(self, stop: Event | None = None) -> None:
        """Call the kernel until it is done, or `stop` is set."""
        while True:
            self.runs["fuel"] = _FUEL
            try:
                if run_samples(self.runs, self.circuits, self.stages, self.links, self.sources):
                    return
            except tables.OverBudgetError:
                source, neuron, max_spikes = self.runs[["culprit", "culprit_neuron", "max_spikes"]].item()
                firsts = self.layout.stages[source - self.layout.source_of(0)].firsts
                name = [name for name, first in firsts.items() if first <= neuron][-1]
                raise SpikeBudgetError.naming(name, max_spikes) from None
            if stop is not None and stop.is_set():
                raise KeyboardInterrupt

    def fired(self, stage: int) -> tuple[NDArray[np.float64], NDArray[np.uint32]]:
        """A stage's log, in the engine's own memory."""
        source = self.sources[self.layout.source_of(stage)]
        return contents(source["times"]), contents(source["units"])

    def log_of(self, stage: int) -> dict[str, NDArray[Any]]:
        """A copy of a stage's log over the samples that were run."""
        columns: Any = (*self.fired(stage), self._ends[:, self.layout.source_of(stage)])
        return {name: column.copy() for name, column in zip(("times", "units", "offsets"), columns, strict=True)}

    def traces(self) -> dict[int, dict[str, NDArray[Any]]]:
        """Likewise the events that were traced, by stage."""
        return {
            observer.stage: {
                "trace": contents(stage["trace"]).copy(),
                "trace_offsets": np.append(0, contents(stage["trace_offsets"])),
            }
            for observer, stage in zip(chain(*self._circuits), self.stages, strict=True)
            if observer.purpose == tables.FIRE
        }

    def logs(self, names: Sequence[str]) -> dict[str, tuple[Any, Any, Any]]:
        """The times, units and offsets of these populations, over the samples that were run."""
        logs: dict[str, tuple[Any, Any, Any]] = {}
        for s in dict.fromkeys(self.layout.places[name].stage for name in names):
            logs |= by_population(self.layout, s, *self.fired(s), self._ends[:, self.layout.source_of(s)])
        return {name: logs[name] for name in names}


def by_population(layout: Layout, stage: int, times: Any, units: Any, offsets: Any) -> dict[str, tuple[Any, Any, Any]]:
    """Copies of a stage's spikes, parted among its populations."""
    firsts = layout.stages[stage].firsts
    if len(firsts) == 1:
        return {next(iter(firsts)): (times.copy(), units.copy(), offsets.copy())}
    owners = layout.stages[stage].arrays["population_of"].astype(np.min_scalar_type(len(firsts)))[units]
    places = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners, minlength=len(firsts)))[:-1])
    return {
        name: (times[own], units[own] - np.uint32(first), np.searchsorted(own, offsets))
        for (name, first), own in zip(firsts.items(), places, strict=True)
    }


def proceed_together(engines: Sequence[Engine], stop: Event | None) -> None:
    """Run the members of a team side by side."""
    if len(engines) == 1:
        return engines[0].proceed(stop)
    rounds, mail = aligned((len(engines) + 1) * APART, np.int64), aligned(2 * len(engines), tables.MAIL)
    rounds[:], mail[:] = 0, 0
    letters = Records(mail=mail)

    def work(engine: Engine) -> None:
        engine.bind(engine.runs, rounds=rounds, mail=letters.tables["mail"])
        try:
            engine.proceed(stop)
        except GaveUpError:
            pass
        except BaseException:
            rounds[0] = True
            raise

    all_at_once(work, engines)
