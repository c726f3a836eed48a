"""PyNN's synapse types. Each gives the `rule` for synapses that share its parameters, other than weight and delay."""

from typing import Any

from pyNN import errors
from pyNN.standardmodels import build_translations, synapses

import eventsim as es
from eventsim.pynn.models import AsGiven
from eventsim.pynn.simulator import state

__all__ = [
    "AdditivePotentiationMultiplicativeDepression", "AdditiveWeightDependence", "GutigWeightDependence",
    "MultiplicativeWeightDependence", "STDPMechanism", "SimpleStochasticSynapse", "SpikePairRule", "StaticSynapse",
    "TsodyksMarkramSynapse",
]  # fmt: skip


class _Synapse(AsGiven):
    def _get_minimum_delay(self) -> float:
        return state.default_delay

    def rule(self, **parameters: float) -> es.Synapse | None:
        return None


class StaticSynapse(synapses.StaticSynapse, _Synapse): ...


class TsodyksMarkramSynapse(synapses.TsodyksMarkramSynapse, _Synapse):
    def rule(self, **p: float) -> es.Synapse:
        return es.synapses.short_term(p["U"], p["tau_rec"], p["tau_facil"], tau_active=p["tau_syn"])


class SimpleStochasticSynapse(synapses.SimpleStochasticSynapse, _Synapse):
    def rule(self, **p: float) -> es.Synapse:
        return es.Synapse(release=p["p"])


class STDPMechanism(synapses.STDPMechanism, _Synapse):
    @property
    def base_translations(self) -> dict[str, Any]:
        return build_translations(*((name, name) for name in ("weight", "delay", "dendritic_delay_fraction")))

    def _build_translations(self) -> None:
        if self.voltage_dependence or self.dendritic_delay_fraction not in (0, 1):
            raise errors.NoModelAvailableError(
                "eventsim has no STDPMechanism with a voltage_dependence, or a dendritic_delay_fraction between 0 and 1"
            )
        parts = (self.timing_dependence, self.weight_dependence)
        self.translations = self.base_translations | parts[0].translations | parts[1].translations

    def rule(self, **p: float) -> es.Synapse:
        """The weights stay in PyNN's unit, which `scale` converts. Changes count in shares of `w_max`, as in NEST."""
        low, top, dendritic = p.pop("w_min"), p.pop("w_max"), p.pop("dendritic_delay_fraction")
        numbers = dict(zip(("mu_plus", "mu_minus"), self.weight_dependence.powers, strict=False)) | p
        numbers |= {"w_min": min(low, top), "w_max": max(low, top), "low": low, "top": top}
        return es.Synapse(
            "dpre/dt = -pre / tau_plus; dpost/dt = -post / tau_minus", "w * scale",
            "w = clip(w - A_minus * top * ((w - low) / top)**mu_minus * post, w_min, w_max); pre += 1",
            "w = clip(w + A_plus * top * ((top - w) / top)**mu_plus * pre, w_min, w_max); post += 1",
            numbers, dendritic=bool(dendritic),
        )  # fmt: skip


class SpikePairRule(synapses.SpikePairRule, AsGiven): ...


class AdditiveWeightDependence(synapses.AdditiveWeightDependence, AsGiven):
    powers = 0.0, 0.0


class MultiplicativeWeightDependence(synapses.MultiplicativeWeightDependence, AsGiven):
    powers = 1.0, 1.0


class AdditivePotentiationMultiplicativeDepression(synapses.AdditivePotentiationMultiplicativeDepression, AsGiven):
    powers = 0.0, 1.0


class GutigWeightDependence(synapses.GutigWeightDependence, AsGiven):
    powers = ()  # they are among its parameters
