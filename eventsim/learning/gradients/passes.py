"""The forward and the backward pass of a network whose weights and delays keep changing, on NumPy arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numba import config

from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_SPIKES
from eventsim._base.parallel import on_threads
from eventsim.backends.event.engine import Engine
from eventsim.backends.event.layout import N_OUTSIDE, Layout
from eventsim.backends.event.solvers.base import FIRE
from eventsim.backends.event.solvers.linear.solver import LinearSolver
from eventsim.backends.event.tasks import readout_task
from eventsim.backends.protocol import Request, Settings
from eventsim.data.spikes import Spikes
from eventsim.learning.gradients.driver import Backward
from eventsim.learning.gradients.probes import with_probes
from eventsim.learning.gradients.tape import Array, Part, Tape
from eventsim.model.connection import Connection
from eventsim.model.kernels import response
from eventsim.model.linear import Linear
from eventsim.model.network import Network
from eventsim.simulation.running import Simulation

_SHORTEST_IN_CYCLE = 0.1  # ms; a cycle's windows are no longer than its shortest delay
_WORTH_A_PART = 200_000  # synaptic events
_MOST_PARTS = 32


class Passes:
    """Runs a network, with weights and delays that replace its own, forward and back.

    Attributes:
        floors: the shortest that each connection's delay may become.
    """

    def __init__(
        self, network: Network, learns_delays: bool, threads: int | None = None, least_slope: float = 0.0,
        max_spikes: int = MAX_SPIKES,
    ) -> None:  # fmt: skip
        _check_has_gradient(network)
        self.network, self._layout, self._request = (
            network,
            Layout.of(network),
            Request.of(network, Settings(max_spikes=max_spikes)),
        )
        self._learns_delays, self._least_slope = learns_delays, least_slope
        self._threads = threads or config.NUMBA_NUM_THREADS
        cycles = {name: group for group in network.groups for name in group}
        self.floors = [
            min(c.min_delay, _SHORTEST_IN_CYCLE) if c.source in cycles[c.target] else 0.0 for c in network.connections
        ]
        self._tasks = [] if network.readout.needs_spikes else [readout_task(network.readout)]
        self._engines: list[Engine] = []
        self._backwards: dict[frozenset[int], list[Backward]] = {}
        self._fan_out = sum(c.fan_out.mean() for c in network.connections if c.source not in cycles)

    def connections(self, weights: Sequence[Array], delays: Sequence[Any]) -> list[Connection]:
        return [c.with_values(*values) for c, *values in zip(self.network.connections, weights, delays, strict=True)]

    def forward(self, spikes: Spikes, weights: Sequence[Array], delays: Sequence[Any], seed: int = 0) -> Tape:
        """`spikes` are in memory, and have been accepted by the network."""
        return self._forward(spikes, self.connections(weights, delays), seed)

    def recording(self, network: Network, spikes: Spikes, **settings: Any) -> Tape:
        """Likewise for its network with other weights and delays, and with what the `settings` of `simulate` record."""
        tape = self._forward(spikes, network.connections, Settings(**settings).seed)
        if settings["record"] or settings["record_times"] is not None:
            tape.traces = Simulation(network, "event", threads=self._threads, **settings).run(spikes).traces
        return tape

    def _forward(self, spikes: Spikes, connections: Sequence[Connection], seed: int) -> Tape:
        layout = self._layout.with_connections(connections)
        request = replace(self._request, seed=seed)

        def run(rows: slice) -> Part:
            try:
                engine = self._engines.pop().relinked(layout)
            except IndexError:
                engine = Engine(layout, self._tasks)
            own = spikes if rows.stop - rows.start == len(spikes) else spikes[rows]
            results, thread = engine.run(own, rows.start, request, traces=True), engine.threads[0]
            sources: list[dict[str, Any]] = [{"times": own.times, "units": own.units, "offsets": own.offsets}]
            sources[0] |= {} if own.amplitudes is None else {"amplitudes": own.amplitudes}
            sources += [{name: thread.sources[1][name].copy() for name in ("times", "units")}]
            for source in range(N_OUTSIDE, len(thread.sources)):
                sources.append(dict(zip(("times", "units", "offsets"), engine.log_of(source), strict=True)))
            traces = {
                p: {"trace": pool["trace"].copy(), "trace_offsets": np.append(0, pool["trace_offsets"])}
                for (p, task), pool in thread.pools.items()
                if task == FIRE
            }
            part = Part(rows, sources, traces, results)
            self._engines.append(engine)
            return part

        return Tape(self.network, layout, spikes, self._each(run, self._parts_of(spikes)))

    def backward(
        self, tape: Tape, of_scores: Array | None, of_times: Mapping[str, Array], pulls: Mapping[str, Array],
        of_traces: Mapping[tuple[str, str], Array] = {},
    ) -> tuple[list[Array], list[Array]]:  # fmt: skip
        """The gradients in each connection's weights and delays, from those in the scores, spike times and traces.

        `pulls` are added to the gradient in a neuron's voltage at each of its spikes, `[neuron]` by population.
        """
        seeds, of_times = self._seeds(tape, of_scores, dict(of_times))
        by_pool = {p: np.zeros(solver.size) for p, solver in enumerate(tape.layout.solvers) if pulls}
        for name, values in pulls.items():
            by_pool[tape.layout.places[name].pool][tape.layout.solver_of(name).members.neurons_of(name)] = values
        in_logs, probed = _as_logged(tape, of_times), frozenset(tape.layout.places[name].pool for name, _ in of_traces)
        idle = self._backwards.setdefault(probed, [])

        def run(k: int) -> list[Array]:
            try:
                worker = idle.pop()
            except IndexError:
                worker = Backward(tape.layout, self._tasks, self._least_slope, probed)
            part = with_probes(tape, tape.parts[k], of_traces)
            gradients = worker.run(tape, part, seeds[part.rows], in_logs[k], by_pool, self._learns_delays)
            idle.append(worker)
            return gradients

        totals, *others = self._each(run, range(len(tape.parts)))
        for gradients in others:
            for total, more in zip(totals, gradients, strict=True):
                total += more
        return totals[::2], totals[1::2]

    def _parts_of(self, spikes: Spikes) -> list[slice]:
        """Each part has gradients of its own, which are added in order. So they must not depend on the threads."""
        work = (spikes.n_events + len(spikes)) * self._fan_out
        worth = work / max(_WORTH_A_PART, 8 * sum(c.values.size for c in self.network.connections))
        count = min(2 ** int(np.log2(max(worth, 1))), _MOST_PARTS, max(len(spikes), 1))
        return [slice(*pair) for pair in pairwise((np.arange(count + 1) * len(spikes) // count).tolist())]

    def _each(self, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        if min(self._threads, len(items)) == 1:
            return list(map(work, items))
        return list(on_threads(lambda item, _: work(item), items, self._threads))

    def _seeds(self, tape: Tape, of_scores: Array | None, of_times: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
        """The gradient in what a readout measured, `[sample, neuron]`, or else in its spike times."""
        readout, spikes = self.network.readout, tape.spikes
        _, first, size = tape.layout.places[readout.population]
        seeds = np.zeros((len(spikes), tape.layout.solver_of(readout.population).size))
        if of_scores is None:
            return seeds, of_times
        if readout.rule in ("count", "number"):
            raise EventsimError(
                f"the scores are spike counts of {readout.population!r}, which have no gradient; use a loss of the "
                "spike times, a readout by 'mean', 'last', 'peak' or 'first_spike', or a step as `dt`"
            )
        of_neurons = readout.to_neurons(of_scores, size)
        if readout.rule == "first_spike":
            fired = tape.fired(readout.population)
            cells, firsts = np.unique(fired.sample_indices * size + fired.units, return_index=True)
            of_firsts: Any = np.bincount(firsts, -of_neurons.ravel()[cells], fired.n_events)
            of_times[readout.population] = of_times.get(readout.population, 0.0) + of_firsts
        elif readout.rule == "mean":
            of_neurons = of_neurons / response(0.0, 1 / (readout.discount or np.inf), spikes.durations[:, None])
        seeds[:, first : first + size] = of_neurons
        return seeds, of_times


def _as_logged(tape: Tape, of_times: Mapping[str, Array]) -> list[dict[int, Array]]:
    """For each part and source, the gradients in the order of its log."""
    layout, by_part = tape.layout, []
    for part in tape.parts:
        logs = dict(enumerate(part.sources[N_OUTSIDE:], N_OUTSIDE))
        by_part.append({s: np.zeros(len(log["times"])) for s, log in logs.items()})
        for name, gradients in of_times.items():
            (source, first, size), offsets = layout.places[name], tape.fired(name).offsets
            own = (logs[source]["units"] >= first) & (logs[source]["units"] < first + size)
            by_part[-1][source][own] = gradients[offsets[part.rows.start] : offsets[part.rows.stop]]
    return by_part


def _check_has_gradient(network: Network) -> None:
    for name, population in network.populations.items():
        if not isinstance(Layout.of(network).solver_of(name), LinearSolver):
            raise EventsimError(f"exact gradients need a `LIF` or `LI` with no `Sine`, and {name!r} is not one")
        if any(c.tau_rise for c in network.incoming(name)) or any(each.tau_rise for each in population.backgrounds):
            raise EventsimError(f"exact gradients do not go through a `tau_rise`, which an input of {name!r} has")
        is_read = name == network.readout.population and not network.readout.needs_spikes
        fires = population.cell.fires and network.incoming(name)
        if fires and not is_read and np.any(Linear.of(network, name).only_jumps):
            raise EventsimError(
                f"neurons of the population {name!r} take only jumps (tau_s=0), so they fire at the times of their "
                "inputs, which have no gradient in their weights; give them a synaptic time constant"
            )
