"""A population as one system of equations, with its sines written in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from eventsim._base.errors import EventsimError
from eventsim.backends.event.solvers.taylor.program import SIDE, Program
from eventsim.backends.event.solvers.walk import FOR_EVER, PEAK
from eventsim.model.custom import Neuron
from eventsim.model.equations.trees import Assignments, Tree, evaluate, folded, substituted
from eventsim.model.inputs import Sine
from eventsim.model.linear import CURRENT, DRIVE, JUMP, RISE, THRESHOLD, Linear
from eventsim.model.network import Network

INTEGRAL = "<integral>"


@dataclass(frozen=True)
class System:
    """Its fields are a `Neuron`'s. `outputs` has a tree for all that can be recorded.

    The stimuli that hold their values feed the variable `drive`, and the switch of sine k the variable `drive k`.
    """

    slopes: dict[str, Tree]
    condition: tuple[Tree, bool] | None
    resets: Assignments
    hold: Sequence[str]
    refractory: Any
    parameters: dict[str, Any]
    outputs: dict[str, Tree]
    may_repeat: bool = False
    follows_peak: bool = False

    @staticmethod
    def of(network: Network, name: str) -> "System":
        population = network.populations[name]
        if isinstance(cell := population.cell, Neuron):
            outputs: dict[str, Tree] = {each: each for each in cell.variables}
            own = System(
                cell.slopes, cell.condition, cell.resets, cell.hold, cell.refractory, {**cell.parameters}, outputs
            )
        else:
            own = _written_out(Linear.of(network, name), name)
        is_stepped = not all(isinstance(each, Sine) for each in population.stimuli)
        drives: list[Tree] = [DRIVE] * is_stepped
        held = [DRIVE] * is_stepped
        for k, sine in enumerate(population.stimuli):
            if isinstance(sine, Sine):
                numbers = sine.amplitude, 2e-3 * np.pi * sine.frequency, sine.phase
                own.parameters.update(zip(names := [f"sine {k} {n}" for n in range(3)], numbers, strict=True))
                drives.append(("*", names[0], ("sin", ("+", ("*", names[1], "t"), names[2]))))
                if sine.switch is not None:
                    held.append(f"{DRIVE} {k}")
                    drives[-1] = "*", held[-1], drives[-1]
        drive = {DRIVE: _sum_of(drives)}
        return replace(
            own,
            slopes={x: substituted(tree, drive) for x, tree in own.slopes.items()} | dict.fromkeys(held, 0.0),
            condition=own.condition and (substituted(own.condition[0], drive), own.condition[1]),
            resets=tuple((x, substituted(tree, drive)) for x, tree in own.resets),
        )

    def read_out(self, rule: str, discount_rate: float) -> "System":
        """Without its spikes, for a readout by voltage. For a peak it stops wherever the voltage turns."""
        integrand = ("*", "v", ("exp", ("*", "<discount>", "t"))) if discount_rate else "v"
        slopes = self.slopes | ({INTEGRAL: integrand} if rule == "mean" else {})
        turns = (("neg", slopes["v"]), False) if rule == "peak" else None
        return System(
            slopes, turns, (), (), 0.0, self.parameters | {"<discount>": -discount_rate}, {}, False, rule == "peak"
        )

    @property
    def variables(self) -> list[str]:
        sides = [SIDE] * bool(self.condition and not self.resets)
        return [*self.slopes, *sides, *(f"<peak {name}>" for name in PEAK.fields if self.follows_peak)]

    @cached_property
    def lowered(self) -> tuple[Program, list[Any]]:
        """Its program, and the constants of that: the refractory time, and all that depends on the parameters alone."""
        parts: dict[str, Any] = {"<refractory>": self.refractory}
        slopes = tuple((x, folded(tree, self.parameters, parts)) for x, tree in self.slopes.items() if tree != 0.0)
        margin, is_strict = self.condition or (None, False)
        margin = None if margin is None else folded(margin, self.parameters, parts)
        resets = tuple((x, folded(tree, self.parameters, parts)) for x, tree in self.resets)
        return Program(
            (*self.variables, *parts), slopes, tuple(self.hold), margin, is_strict, resets, self.may_repeat
        ), [*parts.values()]

    def side_at(self, values: dict[str, Any]) -> Any:
        """A neuron that starts with `spike` true has not crossed."""
        assert self.condition is not None
        with np.errstate(all="ignore"):
            margin = evaluate(self.condition[0], self.parameters | {"t": 0.0, DRIVE: 0.0} | values)
        return np.where(margin > 0 if self.condition[1] else margin >= 0, -1.0, 1.0)


def _written_out(model: Linear, name: str) -> System:
    """A `LIF` or an `LI`."""
    cell, terms = model.cell, {x: term for x, term in model.terms.items() if x != DRIVE}
    if any(np.any(term.jump) for term in terms.values()):
        raise EventsimError(f"with a Sine, the `tau_s` of {name!r} must be 0 for all of its neurons or for none")
    parameters = {"leak": cell.leak_rate, "rest": cell.rest, "steady": cell.drive, "threshold": cell.threshold}
    parameters |= {f"{field} of {x}": getattr(term, field) for x, term in terms.items() for field in term._fields[:4]}
    current = _sum_of([("*", f"gain of {x}", x) for x, term in terms.items() if term.role == CURRENT])
    threshold = _sum_of(["threshold", *(x for x, term in terms.items() if term.role == THRESHOLD)])
    slopes: dict[str, Tree] = {JUMP: _sum_of([("*", "leak", ("-", "rest", JUMP)), "steady", current, DRIVE])}
    for x in terms:
        rises = [rise for rise, term in terms.items() if term.role == RISE and term.feeds == x]
        slopes[x] = _sum_of([*rises, ("*", ("neg", f"rate of {x}"), x)])
    resets: list[tuple[str, Tree]] = [
        (x, ("+", x, f"at_spike of {x}")) for x, term in terms.items() if np.any(term.at_spike)
    ]
    if holds := cell.reset_kind == "hold":
        parameters["reset"], resets = cell.reset, [(JUMP, "reset"), *resets]
    elif cell.fires:
        resets.append((JUMP, ("-", JUMP, ("-", "threshold", "rest") if cell.reset_kind == "subtract" else 0.0)))
    return System(
        slopes, (("-", JUMP, threshold), cell.strict) if cell.fires else None, tuple(resets), [JUMP] * holds,
        FOR_EVER if cell.reset_kind == "shunt" else cell.refractory, parameters,
        {JUMP: JUMP, "i": current, "threshold": threshold}, may_repeat=True,
    )  # fmt: skip


def _sum_of(trees: Sequence[Tree]) -> Tree:
    return reduce(lambda a, b: ("+", a, b), trees) if trees else 0.0
