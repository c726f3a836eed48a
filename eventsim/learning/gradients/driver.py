"""Calling the backward pass: filling its records from a tape."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from eventsim._base.simd import LANES
from eventsim._base.structs import Struct
from eventsim.backends.event.layout import N_OUTSIDE, Layout
from eventsim.backends.event.solvers.base import FIRE, Task
from eventsim.data.spikes import offsets_of
from eventsim.learning.gradients import tables
from eventsim.learning.gradients.backward import backward
from eventsim.learning.gradients.tape import Array, Part, Tape

_NOTHING = np.zeros(0)


class Backward:
    """The records of the backward pass, on one thread."""

    def __init__(self, layout: Layout, tasks: Sequence[Task], least_slope: float, probed: Collection[int]) -> None:
        wanted = {*probed, *(p for p, solver in enumerate(layout.solvers) if solver.fires)}
        circuits = [[(p, FIRE) for level in each for p in level if p in wanted] for each in layout.circuits]
        circuits += [[(layout.places[task.population].pool, task)] for task in tasks]
        self._adjoints, self._paths = {}, list[tuple[int, Struct]]()
        for p, task in (pool for circuit in circuits for pool in circuit):
            first = len(self._paths)
            numbers = (k for k, c in enumerate(layout.connections) if layout.places[c.target].pool == p)
            self._paths += [(k, _path(layout, k)) for k in numbers]
            self._adjoints[p, task] = adjoint = _adjoint(layout.solvers[p], task)
            adjoint.set(source=N_OUTSIDE + p, first_path=first, last_path=len(self._paths))
            adjoint.set(least_slope=max(least_slope, 1e-100))
        self._sources = [Struct(tables.SOURCE) for _ in range(N_OUTSIDE + len(layout.solvers))]
        self._job = Struct(tables.JOB, circuits=offsets_of(list(map(len, circuits))), sources=self._sources)
        self._job.set(adjoints=list(self._adjoints.values()), paths=[path for _, path in self._paths])

    def run(
        self, tape: Tape, part: Part, seeds: Array, in_logs: Mapping[int, Array], pulls: Mapping[int, Array],
        learns_delays: bool,
    ) -> list[Array]:  # fmt: skip
        """Returns the gradients in the weights and in the delays of each connection, in turn."""
        connections = tape.layout.connections
        for s, (source, arrays) in enumerate(zip(self._sources, part.sources, strict=True)):
            source.set(**({"amplitudes": _NOTHING} | arrays), gradients=in_logs.get(s, _NOTHING))
        for (p, task), adjoint in self._adjoints.items():
            if task == FIRE:
                adjoint.set(**part.traces[p], pulls=pulls.get(p, _NOTHING))
            else:
                adjoint.set(seeds=seeds, peaks=part.results[0])
        results = [
            np.zeros(np.shape(each)) for c in connections for each in (c.values, c.delay if learns_delays else [])
        ]
        for k, path in self._paths:
            c = connections[k]
            goes_back = tape.layout.places[c.source].pool >= tape.layout.places[c.target].pool
            shortest = np.min(c.delay, initial=np.inf, where=np.greater(c.delay, 0) | (not goes_back))
            path.set(delay=shortest, delays=c.delay if np.ndim(c.delay) else _NOTHING)
            path.set(weights=c.convolution.weights if c.convolution else c.values)
            path.set(weight_gradients=results[2 * k], delay_gradients=results[2 * k + 1])
        self._job.set(durations=tape.spikes.durations[part.rows])
        backward(self._job.record)
        for c, gradients in zip(connections, results[::2], strict=True):
            if c.convolution is not None:
                gradients /= c.convolution.pool**2
        return results


def _adjoint(solver: Any, task: Task) -> Struct:
    columns = {name: [term[name] for term in solver.terms] for name in tables.OF_TERMS}
    columns |= {"leak_rate": [solver.cell["leak_rate"]], "drop": [-solver.cell["reset"] * solver.cell["kept"]]}
    stride = any(np.ptp(column) for each in columns.values() for column in each)
    width = solver.size + LANES if stride else LANES
    return Struct(
        tables.ADJOINT, **{name: np.array([np.resize(c, width) for c in each]) for name, each in columns.items()},
        width=width, stride=stride, size=solver.size, n_terms=len(solver.terms), n_currents=solver.n_currents,
        lifetime=solver.longest_window, purpose=tables.PURPOSES.index(task.rule), discount_rate=task.discount_rate,
    )  # fmt: skip


def _path(layout: Layout, number: int) -> Struct:
    connection = layout.connections[number]
    source, target = layout.places[connection.source], layout.places[connection.target]
    path = Struct(tables.PATH, source=source.source, first_unit=source.first, n_units=source.size)
    path.set(first_target=target.first, n_targets=target.size, term=layout.variables[number] - 1)
    if connection.convolution is not None:
        path.set(**connection.convolution.shared_rows()._asdict())
    elif connection.is_sparse:
        starts, targets, _, _ = connection.synapses()
        path.set(starts=starts, targets=targets)
    return path
