"""Populations with the same equations as the constants of a pool."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from eventsim._base.generating import marked
from eventsim._base.simd import LANES
from eventsim._base.structs import Struct, floats
from eventsim.backends.event.schedule.link import Link
from eventsim.backends.event.solvers.base import Array, Solver, Task
from eventsim.backends.event.solvers.taylor.program import SIDE
from eventsim.backends.event.solvers.taylor.steps import TAYLOR_POOL, step
from eventsim.backends.event.solvers.taylor.system import INTEGRAL, System
from eventsim.backends.event.solvers.walk import N_PACKS
from eventsim.model.custom import Neuron
from eventsim.model.equations.trees import evaluate, names_in
from eventsim.model.inputs import Sine
from eventsim.model.kernels import response
from eventsim.model.linear import DRIVE, Linear
from eventsim.model.network import Network

TOLERANCE, TOLERANCE_OF_LIF = 1e-7, 1e-14


class TaylorSolver(Solver):
    def __init__(self, network: Network, names: Sequence[str]) -> None:
        super().__init__(network, names)
        self._systems = {name: System.of(network, name) for name in names}
        system, cell = self._systems[names[0]], self.populations[names[0]].cell
        self._linear = None if isinstance(cell, Neuron) else Linear.of(network, names[0])
        self.variables, starts = system.variables, [each.initial for each in self.populations.values()]
        for own, values in zip(self._systems.values(), starts, strict=True):
            values |= {SIDE: own.side_at(dict.fromkeys(self.variables, 0.0) | values)} if SIDE in self.variables else {}
        self.first = {name: self.members.column([values[name] for values in starts]) for name in starts[0]}
        fed = {self.variables[self.variable_of(name, c)] for name in names for c in network.incoming(name)}
        self.has_carries = bool(system.condition and fed & names_in(system.condition[0]))

    @staticmethod
    def kind_of(network: Network, name: str) -> tuple[Hashable, Hashable]:
        is_linear = not isinstance(network.populations[name].cell, Neuron)
        return name if is_linear else System.of(network, name).lowered[0], None

    def variable_of(self, name: str, source: Any) -> int:
        if not hasattr(source, "onto"):
            number = self.populations[name].stimuli.index(source)
            return self.variables.index(f"{DRIVE} {number}" if isinstance(source, Sine) else DRIVE)
        return self.variables.index(self._linear.term_of(source) if self._linear else source.onto or "v")

    def _systems_for(self, task: Task) -> list[System]:
        is_readout = task.rule not in ("fire", "probe")
        return [each.read_out(task.rule, task.discount_rate) if is_readout else each for each in self._systems.values()]

    def variables_for(self, task: Task) -> list[str]:
        return self._systems_for(task)[0].variables

    def pool(self, task: Task, links: Sequence[Link]) -> Struct:
        systems, variables = self._systems_for(task), self.variables_for(task)
        constants = [self.members.column(each) for each in zip(*(system.lowered[1] for system in systems), strict=True)]
        varied, program = [k for k, column in enumerate(constants) if len(column) > 1], systems[0].lowered[0]
        shape = {"held": sum(1 << variables.index(name) for name in program.hold), "is_peak": task.rule == "peak"}
        shape["series_size"] = program.series_size
        pool = self.walking_pool(marked(TAYLOR_POOL, program), task, links, constants, varied, shape, step=step)
        wanted = {"mean": [INTEGRAL], "last": ["v"], "peak": ["<peak height>"]}.get(task.rule) or self._probed(task)
        pool.set(reported=np.array([variables.index(name) for name in wanted], np.int32))
        pool.set(series=floats(N_PACKS, program.series_size, LANES))
        pool.set(usual_tolerance=TOLERANCE_OF_LIF if self._linear else TOLERANCE)
        return pool

    def _probed(self, task: Task) -> list[str]:
        trees = [self._systems[task.population].outputs[name] for name in task.variables]
        return [name for name in self.variables if trees and name in names_in(("+", self.variables[0], *trees))]

    def start_from(self, task: Task, pool: Struct, first: Mapping[str, Any]) -> None:
        peak = {SIDE: 1.0, "<peak height>": -np.inf} if task.rule == "peak" else {}
        super().start_from(task, pool, {SIDE: 1.0, **first} | peak)

    def last_values(self, pool: Struct) -> dict[str, Array]:
        return {name: column for name, column in super().last_values(pool).items() if name.split()[0] != DRIVE}

    def measured(self, task: Task, results: Array, durations: Array) -> Any:
        if task.rule != "probe":
            weight = response(0.0, task.discount_rate, durations[:, None]) if task.rule == "mean" else 1.0
            return results[:, 0, self.members.neurons_of(task.population)] / weight
        system = self._systems[task.population]
        values = {name: each[list(task.neurons)] if np.ndim(each) else each for name, each in system.parameters.items()}
        values |= zip(self._probed(task), np.moveaxis(results, 2, 0), strict=True)
        return {name: evaluate(system.outputs[name], values) + 0.0 * results[:, :, 0] for name in task.variables}
