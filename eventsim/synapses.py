"""Published rules of plasticity, each a `Synapse` of a few lines. Give one as `plasticity`, or a list of them."""

import math

from eventsim._base.checks import checked_number, checked_time
from eventsim._base.errors import EventsimError
from eventsim.model.declared import OPEN, Numbers
from eventsim.model.plasticity import Synapse

__all__ = ["inhibitory", "short_term", "triplet", "weight_dependent"]


def short_term(
    u: float = 0.5, tau_d: float = 800.0, tau_f: float = 0.0, *, tau_active: float = 0.0, release: float = 1.0
) -> Synapse:
    """Depression and facilitation (Tsodyks and Markram 1997; Markram, Wang and Tsodyks 1998).

    An arrival delivers `w` times the share of its resources that it uses, so the first delivers `w u`.

    Args:
        u: the share that a rested synapse uses, above 0 and at most 1.
        tau_d: the time constant in ms with which the resources recover.
        tau_f: that with which facilitation fades; 0 for none.
        tau_active: if given, used resources are first active for this time constant, and only then recover (Tsodyks,
            Uziel and Markram 2000). It is usually that of the current.
        release: the probability that an arrival is delivered.

    Returns:
        The rule.

    Example:
        >>> facilitating = es.synapses.short_term(u=0.03, tau_d=130.0, tau_f=530.0)
        >>> link = es.Connection("input", "out", [[1.0]], plasticity=facilitating)
    """
    u = checked_number("u", u, above=0, below=math.nextafter(1, 2))
    tau_d, tau_f = checked_time("tau_d", tau_d), checked_number("tau_f", tau_f, "ms", least=0)
    parameters, equations, initial = {"u": u, "tau_d": tau_d}, "dx/dt = (1 - x) / tau_d", {"x": 1.0}
    share = "f" if tau_f else "u"
    used, on_pre = f"{share} * x", f"x -= {share} * x"
    if tau_active := checked_number("tau_active", tau_active, "ms", least=0):
        # The resources are then x - y, of two plain decays. Those need time constants that differ, if only by a hair.
        tau_active = tau_d * (1 - 1e-7) if abs(tau_active / tau_d - 1) < 1e-7 else tau_active
        parameters |= {"tau_active": tau_active, "c": tau_d / (tau_d - tau_active)}
        equations, used = f"{equations}; dy/dt = -y / tau_active; dused/dt = 0", f"{share} * (x - y)"
        on_pre = f"used = {used}; x -= c * used; y += (1 - c) * used"
    if tau_f:
        equations, on_pre = f"{equations}; df/dt = (u - f) / tau_f", f"{on_pre}; f += u * (1 - f)"
        parameters, initial = parameters | {"tau_f": tau_f}, initial | {"f": u}
    return Synapse(equations, f"w * {used}", on_pre, "", parameters, initial, release)


def triplet(
    *, a2_plus: float = 5e-10, a3_plus: float = 6.2e-3, a2_minus: float = 7e-3, a3_minus: float = 2.3e-4,
    tau_plus: float = 16.8, tau_minus: float = 33.7, tau_x: float = 101.0, tau_y: float = 125.0,
    w_min: float = 0.0, w_max: float = math.inf, dendritic: bool = False,
) -> Synapse:  # fmt: skip
    """The triplet rule of Pfister and Gerstner (2006) over all spikes, by default their full fit to visual cortex.

    Args:
        a2_plus: what a pair with the arrival first adds, in the unit of the weights.
        a3_plus: what that pair adds further for each earlier spike of the target.
        a2_minus: what a pair with the target's spike first subtracts.
        a3_minus: what that pair subtracts further for each earlier arrival.
        tau_plus: in ms, of the first kind of pair.
        tau_minus: of the second.
        tau_x: of the earlier arrivals.
        tau_y: of the earlier spikes of the target.
        w_min: the lowest weight.
        w_max: the highest.
        dendritic: as for `Synapse`.

    Returns:
        The rule.

    Example:
        >>> link = es.Connection("input", "out", [[0.5]], plasticity=es.synapses.triplet(w_max=1.0))
    """
    return _learning(
        {"r1": "tau_plus", "r2": "tau_x", "o1": "tau_minus", "o2": "tau_y"},
        "w = clip(w - o1 * (a2_minus + a3_minus * r2), w_min, w_max); r1 += 1; r2 += 1",
        "w = clip(w + r1 * (a2_plus + a3_plus * o2), w_min, w_max); o1 += 1; o2 += 1",
        **locals(),
    )


def inhibitory(
    *, eta: float = 1e-4, rate: float = 5.0, tau: float = 20.0, w_min: float = 0.0, w_max: float = math.inf,
    dendritic: bool = False,
) -> Synapse:  # fmt: skip
    """The rule of Vogels et al. (2011), by which inhibition grows or shrinks until its target fires at `rate`.

    Weights onto a conductance are positive. Onto a `LIF` they are negative: give `w_min=-np.inf, w_max=0`.

    Args:
        eta: by how much a pair of spikes at one time strengthens the synapse, in the unit of the weights.
        rate: in Hz.
        tau: in ms, of a pair in either order.
        w_min: the lowest weight.
        w_max: the highest. If it is not above 0, to strengthen is to lower the weight.
        dendritic: as for `Synapse`.

    Returns:
        The rule.

    Example:
        >>> link = es.Connection("input", "out", [[0.1]], plasticity=es.synapses.inhibitory(rate=3.0), onto="g_i")
    """
    sign = "+" if Numbers("mV", also=OPEN, per_neuron=False)("w_max", w_max) > 0 else "-"
    return _learning(
        {"pre": "tau", "post": "tau"},
        f"w = clip(w {sign} eta * (post - 2 * rate * tau / 1000), w_min, w_max); pre += 1",
        f"w = clip(w {sign} eta * pre, w_min, w_max); post += 1",
        dendritic, eta=eta, rate=checked_number("rate", rate, "Hz", least=0), tau=tau, w_min=w_min, w_max=w_max,
    )  # fmt: skip


def weight_dependent(
    *, eta: float = 0.01, alpha: float = 1.0, mu: float = 1.0, tau_plus: float = 20.0, tau_minus: float = 20.0,
    w_max: float = 1.0, dendritic: bool = False,
) -> Synapse:  # fmt: skip
    """The rule of Gütig et al. (2003), which is NEST's `stdp_synapse`. Weights lie between 0 and `w_max`.

    With `x = w / w_max`, a pair adds `eta (1 - x)^mu` to `x`, or subtracts `eta alpha x^mu`, times its decay.

    Args:
        eta: the learning rate, which the paper calls lambda.
        alpha: how much stronger depression is than potentiation.
        mu: 0 for an additive rule, and 1 for a multiplicative one.
        tau_plus: in ms, of a pair with the arrival first.
        tau_minus: of the other order.
        w_max: the highest weight.
        dendritic: as for `Synapse`. True is what NEST does.

    Returns:
        The rule.

    Example:
        >>> link = es.Connection("input", "out", [[0.5]], plasticity=es.synapses.weight_dependent(mu=0.4))
    """
    mu, w_max = checked_number("mu", mu, least=0), checked_number("w_max", w_max, "mV", above=0)
    return _learning(
        {"pre": "tau_plus", "post": "tau_minus"},
        "w = clip(w - eta * alpha * w_max * (w / w_max)**mu * post, w_min, w_max); pre += 1",
        "w = clip(w + eta * w_max * ((w_max - w) / w_max)**mu * pre, w_min, w_max); post += 1",
        w_min=0.0,
        **locals(),
    )


def _learning(traces: dict[str, str], on_pre: str, on_post: str, dendritic: bool, **parameters: float) -> Synapse:
    """A rule whose `traces` each decay with the time constant that they name."""
    parameters |= {tau: checked_time(tau, parameters[tau]) for tau in traces.values()}
    equations = "; ".join(f"d{name}/dt = -{name} / {tau}" for name, tau in traces.items())
    rule = Synapse(equations, "w", on_pre, on_post, parameters, dendritic=dendritic)
    if (low := rule.parameters["w_min"]) >= (high := rule.parameters["w_max"]):
        raise EventsimError(f"w_max must be above w_min, {low:g}, not {high:g}")
    return rule
