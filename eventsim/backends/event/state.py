"""A run between two pieces, as plain arrays by the names of the model. Any engine for those neurons can go on."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from eventsim._base.errors import EventsimError
from eventsim.backends.event.engine import Engine
from eventsim.backends.event.layout import N_OUTSIDE
from eventsim.backends.event.schedule.link import joined
from eventsim.backends.event.solvers.base import FIRE, KEPT, TIME
from eventsim.backends.protocol import Request
from eventsim.data.spikes import Spikes
from eventsim.model.linear import JUMP, Linear
from eventsim.model.network import Network
from eventsim.model.neuron import Cell


@dataclass(frozen=True)
class State:
    """It never changes.

    Attributes:
        neurons: by population and variable.
        recent: by population, the times, units and carries of its spikes that may still be in flight.
        inputs: likewise the times, units and amplitudes of the input.
        links: what each `Link.pause` gave.
    """

    time: float = 0.0
    neurons: dict[str, dict[str, Any]] = field(default_factory=dict)
    recent: dict[str, tuple[Any, Any, Any]] = field(default_factory=dict)
    inputs: tuple[Any, ...] = (np.zeros(0), np.zeros(0, np.uint32), np.zeros(0))
    links: dict[Hashable, Any] = field(default_factory=dict)

    def after(self, engine: Engine, piece: Spikes, index: int, request: Request) -> tuple["State", dict[str, Any], Any]:
        """Run a piece. Returns the state at its end, each population's new spikes, and the results of the tasks."""
        new: Any = piece.times, piece.units, piece.strengths
        inputs = [np.append(old, more) for old, more in zip(self.inputs, new, strict=True)]
        self._resume(engine)
        given = piece._with(
            times=inputs[0], units=inputs[1], amplitudes=inputs[2], offsets=np.array([0, len(inputs[0])])
        )
        results = engine.run(given, index, request, start=self.time)

        layout, until, fired = engine.layout, float(piece.durations[0]), {}
        since = until - layout.longest_flight
        later = State(until, inputs=tuple(column[np.searchsorted(inputs[0], since) :].copy() for column in inputs))
        for p, solver in enumerate(layout.solvers):
            pools, log = [thread.pools[p, FIRE] for thread in engine.threads], engine.threads[0].sources[N_OUTSIDE + p]
            values = [solver.last_values(pool) for pool in pools]
            columns = {variable: joined(pools, [each[variable] for each in values]) for variable in values[0]}
            logs = solver.members.parted(*engine.log_of(N_OUTSIDE + p), log["carries"].copy())
            for name, (times, units, _, carries) in logs.items():
                later.neurons[name] = {key: column[solver.members.neurons_of(name)] for key, column in columns.items()}
                later.recent[name] = tuple(
                    column[np.searchsorted(times, since) :] for column in (times, units, carries)
                )
                old = len(self.recent[name][0]) if self.time else 0
                fired[name] = times[old:], units[old:], np.array([0, len(times) - old])
        for link, structs in engine.links():
            later.links.update(link.pause(structs))
        return later, fired, results

    def _resume(self, engine: Engine) -> None:
        for link, structs in engine.links():
            link.resume(structs, self.links)
        for p, solver in enumerate(engine.layout.solvers if self.time else ()):
            own = [self.neurons[name] for name in solver.populations]
            first = {key: solver.members.column([each.get(key, 0.0) for each in own]) for key in set().union(*own)}
            recent = [(*self.recent[name], unit) for name, unit in solver.members.firsts.items()]
            columns = zip(
                *((times, units + np.uint32(unit), carries) for times, units, carries, unit in recent), strict=True
            )
            times, units, carries = map(np.concatenate, columns)
            order = np.lexsort((units, times))
            for thread in engine.threads:
                log = {"times": times[order], "units": units[order], "carries": carries[order]}
                thread.sources[N_OUTSIDE + p].set(**log, stop=len(order))
                for (_, task), pool in (each for each in thread.pools.items() if each[0][0] == p):
                    solver.start_from(task, pool, first | {TIME: self.time})

    def with_currents_of(self, old: Network, new: Network) -> "State":
        """With the same synaptic currents under other time constants, by which a `LIF`'s terms are named and scaled."""
        neurons = dict(self.neurons)
        for name, values in self.neurons.items():
            if not all(isinstance(each.populations[name].cell, Cell) for each in (old, new)):
                continue
            before, after = Linear.of(old, name), Linear.of(new, name)
            fed = zip(before.inputs + before.backgrounds, after.inputs + after.backgrounds, strict=False)
            pairs = {
                (a, b) for (_, a), (_, b) in fed if JUMP not in (a, b) and before.terms[a].role == after.terms[b].role
            }
            pairs |= {
                (str(before.terms[a].feeds), str(after.terms[b].feeds)) for a, b in pairs if before.terms[a].feeds
            }
            neurons[name] = moved = {key: column for key, column in values.items() if key not in dict(pairs)}
            for a, b in pairs:
                if b != dict(pairs)[a] and np.abs(values[a]).max() > 1e-12:
                    raise EventsimError(
                        f"inputs of {name!r} share a current, whose state cannot be parted between them"
                    )
                gains = before.terms[a].gain, after.terms[b].gain
                moved[b] = moved.get(b, 0.0) + values[a] * (gains[0] / np.where(gains[1], gains[1], np.inf))
        return replace(self, neurons=neurons)

    def check_fits(self, engine: Engine) -> None:
        """Refuse an engine whose neurons lack a variable that is in use."""
        for name, values in self.neurons.items():
            for variable in values.keys() - {*KEPT, *engine.layout.solver_of(name).variables}:
                if np.abs(values[variable]).max() > 1e-12:
                    raise EventsimError(f"in the new network {name!r} has no {variable}, whose state would be lost")
