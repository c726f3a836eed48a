"""A `Neuron` on tensors, by exponential Euler. A step is: integrate, add inputs, test, reset.

Each variable moves while the others stand still: exactly if its equation is linear in itself, and else along its slope.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from eventsim._base.errors import EventsimError
from eventsim._base.timing import nearest_steps
from eventsim.backends.clocked import device as devices
from eventsim.backends.clocked.formulas import TORCH, Constants
from eventsim.backends.clocked.neuron import channels_of
from eventsim.model.connection import Connection
from eventsim.model.custom import Neuron
from eventsim.model.equations.trees import Assignments, Tree, as_line, assigned, evaluate
from eventsim.model.inputs import Poisson
from eventsim.model.linear import DRIVE, Linear
from eventsim.model.network import Network
from eventsim.model.population import Population


class Nonlinear(NamedTuple):
    """A population from equations. Like `Linear`, it names the variable that each input feeds."""

    population: Population
    inputs: list[tuple[Connection, str]]
    backgrounds: list[tuple[Poisson, str]]


def model_of(network: Network, name: str) -> Linear | Nonlinear:
    if not isinstance((population := network.populations[name]).cell, Neuron):
        return Linear.of(network, name)
    inputs = [(connection, connection.onto or "v") for connection in network.incoming(name)]
    return Nonlinear(population, inputs, [(each, each.onto or "v") for each in population.backgrounds])


class Step(NamedTuple):
    """The constants of one step. `moves` gives each variable's value at its end, from those at its start."""

    constants: dict[str, Tensor]
    moves: Assignments
    channels: tuple[str, ...]
    condition: tuple[Tree, bool] | None
    resets: Assignments
    hold: tuple[str, ...]
    pause: Tensor | None
    dt: float

    @classmethod
    def of(cls, model: Nonlinear, dt: float, like: Tensor, fires: bool = True) -> "Step":
        cell: Any = model.population.cell
        constants, pause = Constants(cell.parameters, like), nearest_steps(cell.refractory, dt) * fires
        moves = constants.folded_all(tuple((name, _moved(name, slope, dt)) for name, slope in cell.slopes.items()))
        condition = cell.condition and (constants.folded(cell.condition[0]), cell.condition[1])
        resets = constants.folded_all(cell.resets)
        return cls(
            dict(constants), moves, tuple(channels_of(model)), condition, resets, cell.hold if pause.any() else (),
            like.new_tensor(pause, dtype=torch.int32) if pause.any() else None, dt,
        )  # fmt: skip


class State(NamedTuple):
    """`[sample, neuron]` tensors that a step changes in place."""

    values: dict[str, Tensor]
    """The variables, and the drive."""
    clock: Tensor
    """One number: the steps so far."""
    wait: Tensor
    """Steps until the neuron may fire."""
    holds: Tensor
    """Whether `spike` held at the end of the last step; with a reset, whether one has ever left it so."""
    is_sound: Tensor
    lasted: Tensor
    """The steps for which it has been sound."""


def integrated(
    step: Step, values: dict[str, Any], wait: Tensor, inputs: tuple[Tensor, ...], moves: bool
) -> dict[str, Any]:
    """The constants, variables and time after a step's moves and inputs, before any reset."""
    values = dict(values)
    if moves:
        known: dict[Any, Tensor] = {}
        moved = {name: evaluate(tree, values, TORCH, known) for name, tree in step.moves}
        for name in step.hold:
            moved[name] = torch.where(wait > 0, values[name], moved[name])
        values = {**values, **moved, "t": values["t"] + step.dt}
    for name, amounts in zip(step.channels, inputs, strict=True):
        taken = amounts * (wait <= 1) if name in step.hold else amounts
        values[name] = taken if name == DRIVE else values[name] + taken
    return values


def after_reset(step: Step, values: dict[str, Any], fired: Tensor) -> dict[str, Any]:
    after = assigned(step.resets, values, TORCH)
    return {**values, **{name: torch.where(fired, after[name], values[name]) for name, _ in step.resets}}


def advance(step: Step, state: State, inputs: tuple[Tensor, ...], spikes: Tensor | None, moves: bool) -> None:
    values = integrated(step, {**step.constants, **state.values, "t": state.clock * step.dt}, state.wait, inputs, moves)
    values["t"] = state.clock.add_(moves) * step.dt
    if spikes is not None:
        holds = _holds(step, values)
        fired = holds if step.resets else holds & ~state.holds
        if step.pause is not None:
            fired = fired & (state.wait.sub_(1) <= 0)
            state.wait.copy_(torch.where(fired, step.pause, state.wait))
        spikes.copy_(fired)
        if step.resets:
            values = after_reset(step, values, fired)
            state.is_sound.logical_and_(~state.holds.logical_or_(fired & _holds(step, values)))
        else:
            state.holds.copy_(holds)
    for name, own in state.values.items():
        own.copy_(values[name])
    total: Any = sum(state.values.values())
    state.lasted.add_(state.is_sound.logical_and_(total - total == 0))


def _holds(step: Any, values: dict[str, Tensor]) -> Tensor:
    margin = evaluate(step.condition[0], values, TORCH)
    return margin > 0 if step.condition[1] else margin >= 0


class EulerNeurons:
    """A population in a batch, shaped `like` its spikes in one step. It has the methods of `LinearNeurons`."""

    def __init__(self, model: Nonlinear, dt: float, like: Tensor, fires: bool = True) -> None:
        cell: Any = model.population.cell
        self.step = Step.of(model, dt, like, fires)
        starts = model.population.initial | {DRIVE: 0.0}
        self._starts = {name: like.new_tensor(np.array(value)) for name, value in starts.items()}
        self.state = State(
            {name: torch.zeros_like(like) for name in starts}, like.new_zeros((), dtype=torch.float64),
            *(torch.zeros_like(like, dtype=kind) for kind in (torch.int32, torch.bool, torch.bool, torch.int32)),
        )  # fmt: skip
        self._advance, self._cell, self._fires = devices.fused(advance, like.device), cell, fires

    def restart(self) -> None:
        step, state = self.step, self.state
        for name, start in self._starts.items():
            state.values[name].copy_(start)
        for each in (state.clock, state.wait, state.holds, state.lasted):
            each.zero_()
        state.is_sound.fill_(True)
        if step.condition and not step.resets:  # it has not crossed if it starts above
            state.holds.copy_(_holds(step, {**step.constants, **state.values, "t": state.clock}))

    def advance(self, inputs: tuple[Tensor, ...], spikes: Tensor | None, decay: bool) -> None:
        self._advance(self.step, self.state, inputs, spikes, decay)

    def read(self, variable: str) -> Tensor:
        return self.state.values[variable]

    def check(self, name: str, steps: NDArray[np.int64]) -> None:
        """Raise an error for the first neuron that went wrong within the `steps` of its sample."""
        state, cell = self.state, self._cell
        if state.is_sound.all():
            return
        lasted = np.where(state.is_sound.cpu().numpy(), np.inf, state.lasted.cpu().numpy())
        lasted[lasted >= steps[:, None]] = np.inf
        if np.isfinite(step := lasted.min()):
            place = np.unravel_index(lasted.argmin(), lasted.shape)
            who = f"neuron {place[1]} of {name!r}, at {step * self.step.dt:g} ms"
            if cell.resets and state.holds[place]:
                raise EventsimError(
                    f"in {cell.reset!r}: this reset left {cell.spike!r} true in {who}; reset it further"
                )
            lost = next((x for x in cell.variables if not state.values[x][place].isfinite()), cell.variables[0])
            advice = "use a smaller `dt`, or check the signs, and that `spike` and `reset` catch its rise"
            advice = advice if self._fires else "a readout by voltage takes it without its resets; read out its spikes"
            raise EventsimError(f"in {cell.lines.get(lost, lost)!r:.200}: the state diverged in {who}; {advice}")


def _moved(name: str, slope: Tree, dt: float) -> Tree:
    growth, offset = as_line(slope, name) or (0.0, slope)
    if growth == 0.0:
        return "+", name, ("*", slope, dt)
    if offset == 0.0:
        return "*", name, ("exp", ("*", growth, dt))
    return "+", name, ("*", slope, ("*", ("exprel", ("*", growth, dt)), dt))
