"""Calling the backward pass: filling its records from a tape."""

from collections.abc import Mapping, Sequence

import numpy as np

from eventsim._base.vectors import Records
from eventsim.backends.event import tables as forward
from eventsim.backends.event.driver import Observer
from eventsim.backends.event.layout import Layout
from eventsim.data.spikes import offsets_of
from eventsim.learning.gradients import tables
from eventsim.learning.gradients.backward import backward
from eventsim.learning.gradients.tape import Array, Part, Tape

_NOTHING = np.zeros(0)


class Backward(Records):
    """The records of the backward pass, on one thread."""

    def __init__(self, layout: Layout, observers: Sequence[Observer], least_slope: float) -> None:
        circuits = [[Observer(s, forward.FIRE) for s in circuit] for circuit in layout.circuits]
        circuits += [[observer] for observer in observers]
        self._stages = [stage for circuit in circuits for stage in circuit]
        self._bounds = offsets_of(list(map(len, circuits)))
        inputs = [layout.inputs_of(stage.stage) for stage in self._stages]
        self._numbers = [number for each in inputs for number, _ in each]
        self.adjoints, self.paths = np.zeros(len(inputs), tables.ADJOINT), np.zeros(len(self._numbers), tables.PATH)
        self.sources = np.zeros(layout.source_of(len(layout.stages)), tables.SOURCE)
        super().__init__(adjoints=self.adjoints, paths=self.paths, sources=self.sources)
        bounds = offsets_of(list(map(len, inputs)))
        self.adjoints["first_path"], self.adjoints["last_path"] = bounds[:-1], bounds[1:]
        self.adjoints["least_slope"] = max(least_slope, 1e-100)
        for a, (s, purpose, discount_rate) in enumerate(self._stages):
            stage, adjoint = layout.stages[s], self.adjoints[a : a + 1]
            self.bind(adjoint, **{name: stage.arrays[name] for name in tables.FROM_STAGE})
            self.write(adjoint, **{name: getattr(stage, name) for name in tables.NUMBERS_FROM_STAGE})
            self.write(
                adjoint,
                purpose=purpose,
                discount_rate=discount_rate,
                n_terms=len(stage.terms),
                source=layout.source_of(s),
            )
        for k, (number, places) in enumerate(pair for each in inputs for pair in each):
            connection, path = layout.connections[number], self.paths[k : k + 1]
            self.write(path, n_units=connection.shape[0], n_targets=connection.shape[1], **places)
            if connection.convolution is not None:
                self.bind(path, **connection.convolution.shared_rows()._asdict())
            elif connection.is_sparse:
                starts, targets, _, _ = connection.synapses()
                self.bind(path, starts=starts, targets=targets)

    def run(
        self, tape: Tape, part: Part, seeds: Array, in_logs: Mapping[int, Array], pulls: Mapping[int, Array],
        learns_delays: bool,
    ) -> list[Array]:  # fmt: skip
        """Returns the gradients in the weights and in the delays of each connection, in turn."""
        layout = tape.layout
        for s, arrays in enumerate(part.sources):
            gradients = in_logs.get(s - layout.source_of(0), _NOTHING)
            self.bind(self.sources[s : s + 1], **({"amplitudes": _NOTHING} | arrays), gradients=gradients)
        for a, (s, purpose, _) in enumerate(self._stages):
            if purpose == forward.FIRE:
                self.bind(self.adjoints[a : a + 1], **part.traces[s], pulls=pulls.get(s, _NOTHING))
            else:
                peaks = {name: part.measured[name] for name in ("peak_times", "peak_slopes")}
                self.bind(self.adjoints[a : a + 1], seeds=seeds, **peaks)
        results = [
            np.zeros(np.shape(each))
            for c in layout.connections
            for each in (c.values, c.delay if learns_delays else [])
        ]
        for k, number in enumerate(self._numbers):
            c, path = layout.connections[number], self.paths[k : k + 1]
            path["delay"] = c.min_delay if c.min_delay < np.inf else np.min(c.delay, initial=np.inf)
            self.bind(
                path, weights=c.convolution.weights if c.convolution else c.values,
                delays=c.delay if np.ndim(c.delay) else _NOTHING,
                weight_gradients=results[2 * number], delay_gradients=results[2 * number + 1],
            )  # fmt: skip
        backward(tape.spikes.durations[part.rows], self._bounds, self.adjoints, self.paths, self.sources)
        for c, gradients in zip(layout.connections, results[::2], strict=True):
            if c.convolution is not None:
                gradients /= c.convolution.pool**2
        return results
