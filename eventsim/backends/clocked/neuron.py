"""The neuron on tensors, for simulation and training alike. A step is: decay, add inputs, test, reset."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from eventsim._base.timing import nearest_steps
from eventsim.backends.clocked import device as devices
from eventsim.model.kernels import response, rise_response
from eventsim.model.linear import CURRENT, DRIVE, JUMP, THRESHOLD, Linear

_FOR_EVER = 1e30  # steps; infinity would turn into NaN where it is multiplied by 0


class TermStep(NamedTuple):
    """The constants of a current, or of a part of the threshold. An input adds its plain weight to a current."""

    decay: Tensor
    to_voltage: Tensor | None
    """What a value of 1 adds to the voltage over a step; None for the threshold's."""
    jump: Tensor | None
    """Which neurons take its input as a jump, where some do."""
    at_spike: Tensor | None
    channel: int | None
    """Which of the step's inputs feeds it."""
    lead: Tensor | None
    """What an input of 1 adds to the voltage within its own step, where the current leads."""
    feeds: tuple[int, Tensor] | None
    """Of a rise: which term is its current, and what a value of 1 adds to that over a step."""
    is_drive: bool
    """Whether its input is its new value."""


class Step(NamedTuple):
    """The constants of one step. Voltages count from rest, and what no neuron has is None."""

    reset_kind: str
    v_decay: Tensor
    drive: Tensor | None
    terms: tuple[TermStep, ...]
    jump_channel: int | None
    threshold: Tensor
    reset: Tensor
    pause: Tensor | None
    """Steps from a spike until the next may come."""
    spikes_per_step: int
    spacing: Tensor | None
    """The voltage that each further spike of a step takes, where there may be several."""
    brink: tuple[Tensor, Tensor] | None
    """Where the voltage can settle at the threshold: a level just below, and how far past it one step can round."""

    @classmethod
    def of(cls, linear: Linear, dt: float, dtype: torch.dtype, device: torch.device) -> "Step":
        def tensor(value: ArrayLike) -> Tensor:
            return torch.tensor(np.asarray(value, np.float64), dtype=dtype, device=device)

        def optional(value: ArrayLike) -> Tensor | None:
            return tensor(value) if np.any(value) else None

        population, cell, channels, terms = linear.population, linear.cell, channels_of(linear), []
        for name, term in linear.terms.items():
            in_a_step, feeds = term.gain * response(cell.leak_rate, term.rate, dt), None
            if term.feeds is not None:
                rate = linear.terms[term.feeds].rate
                in_a_step = term.gain * rise_response(cell.leak_rate, rate, term.rate, dt)
                feeds = list(linear.terms).index(term.feeds), tensor(response(rate, term.rate, dt))
            decay, channel = (
                np.exp(-term.rate * dt) * (1 - term.jump),
                channels.index(name) if name in channels else None,
            )
            leads = population.current_leads and channel is not None and name != DRIVE
            to_voltage = None if term.role == THRESHOLD else tensor(in_a_step * decay if leads else in_a_step)
            jump, at_spike, lead = optional(term.jump), optional(term.at_spike), optional(in_a_step * leads)
            terms.append(TermStep(tensor(decay), to_voltage, jump, at_spike, channel, lead, feeds, name == DRIVE))
        pause = _FOR_EVER if cell.reset_kind == "shunt" else nearest_steps(cell.refractory, dt)
        (level, smooth_level), drive = linear.firing_levels, cell.drive * response(cell.leak_rate, 0.0, dt)
        threshold, brink = tensor(level - cell.rest), None
        threshold = threshold.nextafter(tensor(np.inf)) if cell.strict else threshold
        if cell.fires and np.any(linear.nears_threshold):
            ulp = torch.finfo(dtype).eps * np.abs(level - cell.rest) + 1e-30
            past = smooth_level - cell.rest + 8 * (ulp + torch.finfo(dtype).eps * np.abs(drive))
            brink = threshold - tensor(ulp), tensor(np.where(linear.nears_threshold, past, -np.inf))
        return cls(
            reset_kind=cell.reset_kind,
            v_decay=tensor(np.exp(-cell.leak_rate * dt)),
            drive=optional(drive),
            terms=tuple(terms),
            jump_channel=channels.index(JUMP) if JUMP in channels else None,
            threshold=threshold,
            reset=tensor((cell.threshold if isinstance(cell.reset, str) else cell.reset) - cell.rest),
            pause=tensor(pause) if np.max(pause) > (cell.reset_kind == "subtract") else None,
            spikes_per_step=population.spikes_per_step,
            spacing=tensor(cell.threshold - cell.rest) if population.spikes_per_step > 1 and cell.fires else None,
            brink=brink,
        )

    def never_firing(self) -> "Step":
        return self._replace(reset_kind="none", pause=None, brink=None)


def channels_of(model: Any) -> list[str]:
    """The names of the terms or variables that inputs feed, in the order in which a step takes them."""
    fed = [name for _, name in [*model.inputs, *model.backgrounds]]
    return list(dict.fromkeys(fed + [DRIVE] * bool(model.population.stimuli)))


class State(NamedTuple):
    """`[sample, ...]` tensors that a step changes in place."""

    v: Tensor
    terms: tuple[Tensor, ...]
    wait: Tensor
    """Steps until the neuron may fire; it may at 0 and below."""
    free: Tensor
    """1 where it may, else 0."""

    @classmethod
    def zeros(cls, step: Step, like: Tensor) -> "State":
        wait, free = (like.new_zeros(0) if step.pause is None else torch.zeros_like(like) for _ in range(2))
        return cls(torch.zeros_like(like), tuple(torch.zeros_like(like) for _ in step.terms), wait, free)

    def restart(self, v: Tensor) -> None:
        self.v.copy_(v)
        for values in (*self.terms, self.wait):
            values.zero_()


def integrate(step: Step, state: State, inputs: tuple[Tensor, ...], decay: bool = True) -> None:
    """Decay exactly to the start of the step, except in a sample's first, and add each channel's weighted inputs."""
    v, terms, wait, free = state
    holds = step.pause is not None and step.reset_kind == "hold"
    is_plain = len(inputs) == 1 and len(terms) == 0 and step.drive is None and step.pause is None and step.brink is None
    if decay and is_plain:  # all in one pass
        _into(v, torch.addcmul, inputs[0], v, step.v_decay)
        return
    if decay:
        was_below = None if step.brink is None else v < step.threshold
        v.mul_(step.v_decay)
        for term, values in zip(step.terms, terms, strict=True):
            if term.to_voltage is not None:
                v.addcmul_(values, term.to_voltage)
        if step.drive is not None:
            v.add_(step.drive)
        if was_below is not None and step.brink is not None:  # put back what rounding alone can have taken across
            v.copy_(torch.where(was_below & (v >= step.threshold) & (v < step.brink[1]), step.brink[0], v))
    if holds:
        v.lerp_(step.reset, torch.gt(wait, 0, out=free))
    if step.pause is not None:
        torch.le(wait.sub_(1), 0, out=free)
    if step.reset_kind == "shunt":
        inputs = tuple(channel * free for channel in inputs)
    jumps = [] if step.jump_channel is None else [inputs[step.jump_channel]]
    for term, values in zip(step.terms, terms, strict=True):
        if term.channel is None:
            values.mul_(term.decay)
            continue
        if term.is_drive:
            values.lerp_(inputs[term.channel], free) if step.reset_kind == "shunt" else values.copy_(
                inputs[term.channel]
            )
            continue
        if term.feeds is not None:
            terms[term.feeds[0]].addcmul_(values, term.feeds[1])
        torch.addcmul(inputs[term.channel], values, term.decay, out=values)
        if term.jump is not None:
            jumps.append(inputs[term.channel] * term.jump)
        if term.lead is not None:  # it acts over the step that has just ended, for all of which a reset may have held
            v.addcmul_(inputs[term.channel] * (wait < 0) if holds else inputs[term.channel], term.lead)
    for jump in jumps:
        v.addcmul_(jump, free) if holds else v.add_(jump)


def threshold_of(step: Step, state: State) -> Tensor:
    raised = (values for term, values in zip(step.terms, state.terms, strict=True) if term.to_voltage is None)
    return sum(raised, step.threshold)


def fire(step: Step, state: State, spikes: Tensor) -> None:
    """Test the threshold, write the number of spikes to `spikes`, and reset."""
    (v, terms, wait, free), threshold = state, threshold_of(step, state)
    _into(spikes, torch.ge, v, threshold)
    if step.pause is not None:
        spikes.mul_(free)
        wait.lerp_(step.pause, spikes)
    further = None if step.spacing is None else ((v - threshold) / step.spacing).floor_()
    if step.reset_kind == "hold":
        v.lerp_(step.reset, spikes)
    if further is not None:
        spikes.add_(further.clamp_(0, step.spikes_per_step - 1))
    if step.reset_kind == "subtract":
        v.addcmul_(spikes, step.reset, value=-1)
    for term, values in zip(step.terms, terms, strict=True):
        if term.at_spike is not None:
            values.addcmul_(spikes, term.at_spike)


def advance(step: Step, state: State, inputs: tuple[Tensor, ...], spikes: Tensor, decay: bool = True) -> None:
    integrate(step, state, inputs, decay)
    fire(step, state, spikes)


class LinearNeurons:
    """A population of `LIF` or `LI` in a batch, shaped `like` its spikes in one step."""

    def __init__(self, linear: Linear, dt: float, like: Tensor, fires: bool = True) -> None:
        step, cell = Step.of(linear, dt, like.dtype, like.device), linear.cell
        self.step, self.state = (step := step if fires else step.never_firing()), State.zeros(step, like)
        self._advance, self.integrate = devices.fused(advance, like.device), devices.fused(integrate, like.device)
        self._start = like.new_tensor(np.asarray(linear.population.v_start - cell.rest))
        self._sums: dict[str, list[tuple[Tensor, Tensor]]] = {"i": [], "threshold": []}
        for (name, term), values in zip(linear.terms.items(), self.state.terms, strict=True):
            if term.role == THRESHOLD:
                self._sums["threshold"].append((values, like.new_ones(())))
            elif term.role == CURRENT and name != DRIVE:
                self._sums["i"].append((values, like.new_tensor(np.array(term.gain))))

    def restart(self) -> None:
        self.state.restart(self._start)

    def advance(self, inputs: tuple[Tensor, ...], spikes: Tensor | None, decay: bool) -> None:
        """Take one step. Neurons that never fire are given no `spikes`."""
        if spikes is None:
            self.integrate(self.step, self.state, inputs, decay)
        else:
            self._advance(self.step, self.state, inputs, spikes, decay)

    def read(self, variable: str) -> Tensor:
        """`[sample, neuron]`, counted from the cell's `origin_of` it."""
        if variable == "v":
            return self.state.v
        return sum((values * gain for values, gain in self._sums[variable]), torch.zeros_like(self.state.v))

    def check(self, name: str, steps: Any) -> None:
        """Nothing can go wrong with them."""


def _into(out: Tensor, operation: Callable[..., Tensor], *arguments: Tensor) -> None:
    """`out=` saves the CPU a pass, but torch.compile cannot fuse it for a feature map with its channels last."""
    out.copy_(operation(*arguments)) if torch.compiler.is_compiling() else operation(*arguments, out=out)
