"""Populations, views and assemblies."""

import re
from typing import Any

import numpy as np
from pyNN import common, errors
from pyNN.parameters import LazyArray, ParameterSpace, simplify

import eventsim as es
from eventsim.pynn import simulator
from eventsim.pynn.cells import Cell, Lowered
from eventsim.pynn.electrodes import stimuli_of
from eventsim.pynn.models import shared
from eventsim.pynn.recording import Recorder
from eventsim.pynn.simulator import state


class Assembly(common.Assembly):
    _simulator = simulator

    @property
    def receptor_types(self) -> list[str]:
        """In the first population's order, from which PyNN guesses the one that a weight's sign means."""
        return [name for name in self.populations[0].receptor_types if name in super(Assembly, self).receptor_types]


class _Cells:
    """What a population and a view share. They are the cells `_indices` of the population `_whole`."""

    _simulator, _assembly_class = simulator, Assembly
    _whole: "Population"
    _indices: Any

    def _get_view(self, selector: Any, label: str | None = None) -> "PopulationView":
        return PopulationView(self, selector, label)

    def _get_parameters(self, *names: str) -> ParameterSpace:
        known = self._whole.parameters
        own = {name: simplify(known[name][self._indices]) for name in names if name in known}
        return ParameterSpace(own, shape=(len(self._indices),))

    def _set_parameters(self, parameter_space: ParameterSpace) -> None:
        whole = self._whole
        parameters = {name: values.copy() for name, values in whole.parameters.items()}
        for name, values in parameter_space.evaluate(simplify=False).items():
            parameters[name][self._indices] = values
        if whole.is_source:
            whole.celltype.check(parameters)
            whole.next_spikes[self._indices] = np.nan
        whole.parameters, state.is_stale = parameters, state.is_stale or not whole.is_source

    def initialize(self, **initial_values: Any) -> None:
        """Set where variables start. After `run` they also take these values now."""
        whole = self._whole
        for name, given in initial_values.items():
            if name not in whole.celltype.default_initial_values:
                known = list(whole.celltype.default_initial_values)
                raise errors.NonExistentParameterError(name, type(whole.celltype).__name__, known)
            values = LazyArray(given, (len(self._indices),), float).evaluate(simplify=False)
            if state.t and name not in whole.variables:
                state.check_unstarted(f"set {name}")
            elif state.t:
                state.stream.assign(whole.name, whole.variables[name], values, self._indices)
            starts = np.zeros(whole.size) + (
                whole.initial_values[name].evaluate() if name in whole.initial_values else 0
            )
            starts[self._indices] = values
            whole.initial_values[name] = LazyArray(shared(starts), (whole.size,), float)


class PopulationView(_Cells, common.PopulationView):
    def __init__(self, parent: Any, selector: Any, label: str | None = None) -> None:
        super().__init__(parent, selector, label)
        self._whole, self._indices = parent._whole, parent._indices[self.mask]


class Population(_Cells, common.Population):
    __doc__ = common.Population.__doc__
    _recorder_class = Recorder

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        state.check_unstarted("add a Population")
        super().__init__(*arguments, **keywords)
        self.first_input = sum(each.size for each in state.sources)
        self.name = re.sub(r"\W+", "_", str(self.label))[:50]
        while self.name in ("input", "bias", *(each.name for each in state.populations)):
            self.name += "_"
        state.populations.append(self)

    def _create_cells(self) -> None:
        self.is_source = hasattr(self.celltype, "trains")
        if not (self.is_source or isinstance(self.celltype, Cell)):
            raise errors.NoModelAvailableError(f"eventsim has no cell type {type(self.celltype).__name__}")
        space = self.celltype.native_parameters
        space.shape = (self.size,)
        self.parameters = {
            name: np.array(np.broadcast_to(values, self.size), object if np.asarray(values).dtype == object else float)
            for name, values in space.evaluate(simplify=False).items()
        }
        if self.is_source:
            self.celltype.check(self.parameters)
        self._whole, self._indices, self._mask_local = self, np.arange(self.size), np.ones(self.size, bool)
        self.all_cells = np.array([simulator.ID(state.n_cells + k) for k in range(self.size)], object)
        for cell in self.all_cells:
            cell.parent = self
        state.n_cells += self.size
        self.restart()

    def restart(self) -> None:
        self.next_spikes, self.variables = np.full(self.size, np.nan), dict[str, str]()
        self.recorder._clear_simulator()

    def lowered(self) -> Lowered:
        """On the exact solver if it can be, and else from equations. While it runs, it stays on the one that it has."""
        p = {name: shared(values) for name, values in self.parameters.items()}
        initial = {name: shared(np.broadcast_to(x.evaluate(), self.size)) for name, x in self.initial_values.items()}
        exact = self.celltype.exactly(p)
        if state.t and self.variables.keys() == {"v"} and self.celltype.is_linear and exact is None:
            state.check_unstarted("give each cell its own tau_syn")
        elif state.t:
            exact = exact if len(self.variables) == 1 else None
        elif exact is not None:
            recorded = {variable.name for variable in self.recorder.recorded} - {"spikes"}
            learns = any(each.learns and self in each.targets for each in state.projections)
            differs = learns and any(np.ndim(scale) for scale, _ in exact.inputs.values())
            exact = None if differs or {*recorded, *(x for x in initial if np.any(initial[x]))} - {"v"} else exact
        cell = exact or self.celltype.by_equations(p, initial)
        self.variables, stimuli = cell.variables, list(stimuli_of(self, self.celltype.capacitance(p)))
        return cell._replace(
            population=es.Population(self.size, cell.population, initial["v"], stimulus=stimuli or None)
        )
