"""The gradients in recorded voltages, as events among those that the backward pass goes through."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eventsim._base.errors import EventsimError
from eventsim._base.timing import INSTANT
from eventsim.backends.event.schedule.records import EVENT
from eventsim.data.spikes import Spikes, offsets_of
from eventsim.learning.gradients.tables import PROBED
from eventsim.learning.gradients.tape import Array, Part, Tape


def with_probes(tape: Tape, part: Part, of_traces: Mapping[tuple[str, str], Array]) -> Part:
    traces, n_samples = dict(part.traces), part.rows.stop - part.rows.start
    for (name, variable), gradient in of_traces.items():
        cell, recorded, gradient = tape.network.populations[name].cell, tape.traces[name][variable], gradient[part.rows]
        if variable != "v" or cell.reset_kind == "shunt":
            raise EventsimError(
                f"only the voltage of a neuron that does not shunt has an exact gradient, and not {variable} of "
                f"{name!r}; give `Trainable` a step as `dt`"
            )
        if cell.reset_kind == "hold" and np.any(cell.refractory):
            gradient = (
                gradient
                * ~_is_held(tape.fired(name)[part.rows], cell.refractory, recorded.times)[..., recorded.neurons]
            )
        (samples, times, neurons), pool = np.nonzero(gradient), tape.layout.places[name].pool
        probes = np.zeros(len(samples), EVENT)
        probes["time"], probes["amount"] = recorded.times[times], gradient[samples, times, neurons]
        probes["neuron"], probes["variable"] = tape.layout.places[name].first + recorded.neurons[neurons], PROBED
        own = traces.get(pool, {"trace": probes[:0], "trace_offsets": np.zeros(n_samples + 1, np.int64)})
        samples = np.append(np.arange(n_samples).repeat(np.diff(own["trace_offsets"])), samples)
        events = np.concatenate([own["trace"][: own["trace_offsets"][-1]], probes], dtype=EVENT)
        order = np.lexsort((events["time"], samples))
        traces[pool] = {"trace": events[order], "trace_offsets": offsets_of(np.bincount(samples, minlength=n_samples))}
    return part._replace(traces=traces)


def _is_held(fired: Spikes, refractory: Any, times: Array) -> Any:
    """`[sample, time, neuron]`: whether the voltage stands at its reset."""
    changes = np.zeros((len(fired), len(times) + 1, fired.n_units), np.int64)
    releases = fired.times + np.broadcast_to(refractory, fired.n_units)[fired.units]
    for edges, change in ((fired.times, 1), (releases, -1)):
        np.add.at(changes, (fired.sample_indices, times.searchsorted(edges * (1 - INSTANT)), fired.units), change)
    return changes.cumsum(axis=1)[:, :-1] > 0
