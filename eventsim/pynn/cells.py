"""PyNN's point neurons, each as a soma and its receptors. Units are PyNN's: ms, mV, nA, nF and µS."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from pyNN.parameters import ParameterSpace
from pyNN.standardmodels import cells, receptors

import eventsim as es
from eventsim.pynn.models import AsGiven

__all__ = [
    "LIF", "AdExp", "AlphaPSR", "BetaPSR", "CondAlphaPostSynapticResponse", "CondBetaPostSynapticResponse",
    "CondExpPostSynapticResponse", "CurrExpPostSynapticResponse", "EIF_cond_alpha_isfa_ista", "EIF_cond_exp_isfa_ista",
    "ExpPSR", "HH_cond_exp", "IF_cond_alpha", "IF_cond_exp", "IF_cond_exp_gsfa_grr", "IF_curr_alpha", "IF_curr_delta",
    "IF_curr_exp", "IF_facets_hardware1", "Izhikevich", "PointNeuron",
]  # fmt: skip

Numbers = Mapping[str, Any]


class Receptor(NamedTuple):
    """A current or, with a `reversal`, a conductance, whose peak is the weight. Without `tau` the voltage jumps.

    Attributes:
        variable: PyNN's name for it.
        at_spike: what each of the cell's own spikes adds.
        unit: of that variable, in nA or µS.
    """

    variable: str = ""
    tau: Any = None
    tau_rise: Any = None
    reversal: Any = None
    at_spike: Any = None
    unit: float = 1.0


class Lowered(NamedTuple):
    """A population as eventsim has it.

    Attributes:
        inputs: by receptor, what a weight is multiplied by, and the keywords of its `Connection`.
        variables: by PyNN's name, eventsim's.
    """

    population: Any
    inputs: dict[str, tuple[Any, dict[str, Any]]]
    variables: dict[str, str]


class Cell(AsGiven):
    """A leaky integrate-and-fire soma with an excitatory and an inhibitory receptor, unless a subclass has others."""

    conductance_based: bool
    shape: str | None = "exponential"

    def soma(self, p: Numbers) -> es.Neuron:
        return es.neurons.conductance(synapse=None, v_t=p["v_thresh"], **_membrane(p))

    def capacitance(self, p: Numbers) -> Any:
        return p["cm"]

    def receptors(self, p: Numbers) -> dict[str, Receptor]:
        def receptor(name: str, letter: str) -> Receptor:
            variable, tau = f"{'gsyn' if self.conductance_based else 'isyn'}_{name[:3]}", p.get(f"tau_syn_{letter}")
            return Receptor(variable, tau, tau if self.shape == "alpha" else None, p.get(f"e_rev_{letter}"))

        return {name: receptor(name, name[0].upper()) for name in ("excitatory", "inhibitory")}

    @property
    def is_linear(self) -> bool:
        return not self.conductance_based

    def exactly(self, p: Numbers) -> Lowered | None:
        """With a `LIF` as its `population`, if it is one."""
        own = self.receptors(p)
        if not self.is_linear or any(np.ndim(each.tau) for each in own.values()):
            return None
        cell = es.LIF(
            p["tau_m"], next(iter(own.values())).tau or 0.0, p["v_rest"], p["v_thresh"], p["v_reset"], p["tau_refrac"],
            p["i_offset"] / p["cm"],
        )  # fmt: skip
        inputs: dict[str, Any] = {}
        for name, each in own.items():
            shape: dict[str, Any] = {"tau_s": each.tau or 0.0, "tau_rise": each.tau_rise or 0.0}
            inputs[name] = cell.weight_from_current(1.0, p["cm"], **shape) if each.tau else 1.0, shape
        return Lowered(cell, inputs, {"v": "v"})

    def by_equations(self, p: Numbers, initial: Numbers) -> Lowered:
        """With a `Neuron` as its `population`."""
        soma, lines, currents, resets = self.soma(p), list[str](), [], []
        numbers, inputs, variables = dict(soma.parameters), {}, {name: name for name in soma.variables}
        for k, (name, each) in enumerate(self.receptors(p).items()):
            inputs[name] = 1.0, {"onto": "v" if each.tau is None else f"g{k}" if each.tau_rise is None else f"x{k}"}
            if each.tau is None:
                continue
            variables[each.variable], numbers[f"tau{k}"], rise = f"g{k}", each.tau, ""
            if each.tau_rise is not None:  # g follows x as a voltage follows its current
                numbers |= {f"rise{k}": each.tau_rise, f"gain{k}": es.LI(each.tau, each.tau_rise).current_gain}
                lines, rise = [*lines, f"dx{k}/dt = -x{k} / rise{k}"], f"gain{k} * x{k} "
            lines.append(f"dg{k}/dt = {rise}- g{k} / tau{k}")
            currents.append(
                f"{each.unit} * " * (each.unit != 1) + f"g{k}" + f" * (e{k} - v)" * (each.reversal is not None)
            )
            resets += [f"g{k} += q{k}"] * (each.at_spike is not None)
            numbers |= {key: x for key, x in ((f"e{k}", each.reversal), (f"q{k}", each.at_spike)) if x is not None}
        equations = soma.equations.replace("i_syn = 0", "\n".join([f"i_syn = {' + '.join(currents) or 0}", *lines]))
        cell = replace(
            soma, equations=equations, reset=soma.reset and "; ".join([soma.reset, *resets]), parameters=numbers,
            initial={own: initial[name] for name, own in variables.items()},
        )  # fmt: skip
        return Lowered(cell, inputs, variables)


def _membrane(p: Numbers) -> dict[str, Any]:
    names = {"c": "cm", "e_l": "v_rest", "v_reset": "v_reset", "i_ext": "i_offset", "refractory": "tau_refrac"}
    return {ours: p[theirs] for ours, theirs in names.items()} | {"g_l": p["cm"] / p["tau_m"]}


class _Adaptive(Cell):
    is_linear = False

    def soma(self, p: Numbers) -> es.Neuron:
        """With a `delta_T` of 0 it has no upswing, and fires at `v_thresh`."""
        sharp = np.equal(p["delta_T"], 0)
        return es.neurons.adex(
            synapse=None, a=p["a"] / 1000, b=p["b"], tau_w=p["tau_w"], delta=np.where(sharp, 1.0, p["delta_T"]),
            v_t=p["v_thresh"] + 100.0 * sharp, v_spike=np.where(sharp, p["v_thresh"], p["v_spike"]), **_membrane(p),
        )  # fmt: skip


class IF_curr_exp(cells.IF_curr_exp, Cell): ...


class IF_curr_delta(cells.IF_curr_delta, Cell): ...


class IF_curr_alpha(cells.IF_curr_alpha, Cell):
    shape = "alpha"


class IF_cond_exp(cells.IF_cond_exp, Cell): ...


class IF_cond_alpha(cells.IF_cond_alpha, Cell):
    shape = "alpha"


class EIF_cond_exp_isfa_ista(cells.EIF_cond_exp_isfa_ista, _Adaptive): ...


class EIF_cond_alpha_isfa_ista(cells.EIF_cond_alpha_isfa_ista, _Adaptive):
    shape = "alpha"


class IF_cond_exp_gsfa_grr(cells.IF_cond_exp_gsfa_grr, Cell):
    def receptors(self, p: Numbers) -> dict[str, Receptor]:
        return super().receptors(p) | {
            x: Receptor(f"g_{x[0]}", p[f"tau_{x}"], None, p[f"e_rev_{x}"], p[f"q_{x}"], 1e-3) for x in ("sfa", "rr")
        }


class IF_facets_hardware1(cells.IF_facets_hardware1, Cell):
    def soma(self, p: Numbers) -> es.Neuron:
        return super().soma({**p, "cm": 0.2, "tau_m": 200 / p["g_leak"], "tau_refrac": 1.0, "i_offset": 0.0})

    def capacitance(self, p: Numbers) -> float:
        return 0.2

    def receptors(self, p: Numbers) -> dict[str, Receptor]:
        return super().receptors({**p, "e_rev_E": 0.0})


class Izhikevich(cells.Izhikevich, Cell):
    is_linear = False

    def soma(self, p: Numbers) -> es.Neuron:
        return es.neurons.izhikevich(
            synapse=None, i_ext=p["i_offset"] / self.capacitance(p), **{x: p[x] for x in "abcd"}
        )

    def capacitance(self, p: Numbers) -> float:
        return 0.001


class HH_cond_exp(cells.HH_cond_exp, Cell):
    receptor_types = ("excitatory", "inhibitory")

    def soma(self, p: Numbers) -> es.Neuron:
        names = {"c": "cm", "g_l": "g_leak", "g_na": "gbar_Na", "g_k": "gbar_K", "v_t": "v_offset", "i_ext": "i_offset"}
        names |= {"e_l": "e_rev_leak", "e_na": "e_rev_Na", "e_k": "e_rev_K"}
        return es.neurons.hodgkin_huxley(synapse=None, channels="traub", **{x: p[name] for x, name in names.items()})


class LIF(cells.LIF, Cell):
    is_linear = True


class AdExp(cells.AdExp, _Adaptive): ...


class _Response(AsGiven):
    default_initial_values: dict[str, float]
    rises = ""

    @property
    def recordable(self) -> list[str]:
        return list(self.default_initial_values)

    def receptor(self, name: str, p: Numbers) -> Receptor:
        tau, rise, reversal = (p.get(f"{name}.{x}") for x in ("tau_syn", self.rises, "e_syn"))
        return Receptor(f"{name}.{self.recordable[0]}", p.get(f"{name}.tau_decay", tau), rise, reversal)


class CurrExpPostSynapticResponse(receptors.CurrExpPostSynapticResponse, _Response): ...


class CondExpPostSynapticResponse(receptors.CondExpPostSynapticResponse, _Response): ...


class CondAlphaPostSynapticResponse(receptors.CondAlphaPostSynapticResponse, _Response):
    rises = "tau_syn"


class CondBetaPostSynapticResponse(receptors.CondBetaPostSynapticResponse, _Response):
    rises = "tau_rise"


ExpPSR, AlphaPSR, BetaPSR = CondExpPostSynapticResponse, CondAlphaPostSynapticResponse, CondBetaPostSynapticResponse


class PointNeuron(cells.PointNeuron, Cell):
    """Its parameters are the soma's, and those of each receptor as `name.parameter`."""

    def __init__(self, neuron: Any, **post_synaptic_receptors: Any) -> None:
        super().__init__(neuron, **post_synaptic_receptors)
        self.soma, self._numbers = neuron.soma, dict(neuron.parameter_space.items())  # type: ignore[method-assign]
        for name, each in post_synaptic_receptors.items():
            self._numbers |= {f"{name}.{x}": value for x, value in each.parameter_space.items() if x != "locations"}

    @property
    def is_linear(self) -> bool:
        return self.neuron.is_linear and bool(self.post_synaptic_receptors) and not self.conductance_based

    @property
    def native_parameters(self) -> ParameterSpace:
        return ParameterSpace(deepcopy(self._numbers))

    def receptors(self, p: Numbers) -> dict[str, Receptor]:
        return {name: each.receptor(name, p) for name, each in self.post_synaptic_receptors.items()}

    def get_parameter_names(self) -> list[str]:
        return list(self._numbers)

    def has_parameter(self, name: str) -> bool:
        return name in self._numbers

    def get_schema(self) -> dict[str, type]:
        return dict.fromkeys(self._numbers, float)

    def computed_parameters_include(self, parameter_names: Any) -> bool:
        return False

    def translate(self, parameters: ParameterSpace, copy: bool = True) -> ParameterSpace:
        return parameters
