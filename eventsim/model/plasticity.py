"""Weights that change while a network runs."""

from dataclasses import dataclass

from eventsim._base.checks import checked_number, checked_time
from eventsim._base.limits import MAX_WEIGHT


@dataclass(frozen=True)
class STDP:
    """Spike-timing-dependent plasticity over all pairs of spikes (Song, Miller and Abbott 2000).

    Let d be the time of the target's spike minus the time at which a spike *arrives* at the synapse. A pair adds
    `a_plus exp(-d / tau_plus)` if d >= 0, and otherwise subtracts `a_minus exp(d / tau_minus)`. That happens at the
    later of its two events, and the weight is then clipped. An arrival is delivered with the weight from before.

    Args:
        tau_plus: in ms.
        tau_minus: in ms.
        a_plus: in the unit of the weights.
        a_minus: likewise.
        w_min: the lowest weight.
        w_max: the highest.

    Example:
        >>> rule = es.STDP(a_plus=0.1, a_minus=0.1, w_max=2.0)
        >>> link = es.Connection("input", "out", [[1.2]], plasticity=rule)
        >>> log = es.simulate(es.Network(1, {"out": es.Population(1)}, [link]), es.Spikes.from_samples([([10.0], [0])]))
        >>> log.network.connections[0].weights.round(4)
        array([[1.2797]])
    """

    tau_plus: float = 20.0
    tau_minus: float = 20.0
    a_plus: float = 1e-4
    a_minus: float = 1e-4
    w_min: float = 0.0
    w_max: float = 0.01

    def __post_init__(self) -> None:
        checked = {name: checked_time(name, getattr(self, name)) for name in ("tau_plus", "tau_minus")}
        for name in ("a_plus", "a_minus", "w_min", "w_max"):
            number = getattr(self, name)
            is_open = name.startswith("w_") and number in (-float("inf"), float("inf"))
            checked[name] = number if is_open else checked_number(name, number, above=-MAX_WEIGHT, below=MAX_WEIGHT)
        checked_number("w_max", min(self.w_max, MAX_WEIGHT), above=max(self.w_min, -MAX_WEIGHT))
        vars(self).update({name: float(number) for name, number in checked.items()})
