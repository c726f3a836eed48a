"""The neuron on tensors, for simulation and training alike. A step is: decay, add inputs, test, reset."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from eventsim._base.timing import nearest_steps
from eventsim.model.equations import DRIVE, JUMP, Equations
from eventsim.model.neuron import response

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

    @classmethod
    def of(cls, equations: Equations, dt: float, dtype: torch.dtype, device: torch.device) -> "Step":
        def tensor(value: ArrayLike) -> Tensor:
            return torch.tensor(np.asarray(value, np.float64), dtype=dtype, device=device)

        def optional(value: ArrayLike) -> Tensor | None:
            return tensor(value) if np.any(value) else None

        population, cell, channels, terms = equations.population, equations.cell, channels_of(equations), []
        for name, term in equations.terms.items():
            gain = term.gain if name in channels else 1.0
            in_a_step, decay = gain * response(cell.leak_rate, term.rate, dt), np.exp(-term.rate * dt) * (1 - term.jump)
            channel = channels.index(name) if name in channels else None
            leads = population.current_leads and channel is not None and name != DRIVE
            to_voltage = None if term.is_threshold else tensor(in_a_step * decay if leads else in_a_step)
            jump, at_spike, lead = optional(term.jump), optional(term.at_spike), optional(in_a_step * leads)
            terms.append(TermStep(tensor(decay), to_voltage, jump, at_spike, channel, lead))
        pause = _FOR_EVER if cell.reset_kind == "shunt" else nearest_steps(cell.refractory, dt)
        threshold, fires = tensor(equations.firing_level - cell.rest), cell.reset_kind != "none"
        return cls(
            reset_kind=cell.reset_kind,
            v_decay=tensor(np.exp(-cell.leak_rate * dt)),
            drive=optional(cell.drive * response(cell.leak_rate, 0.0, dt)),
            terms=tuple(terms),
            jump_channel=channels.index(JUMP) if JUMP in channels else None,
            threshold=threshold.nextafter(tensor(np.inf)) if cell.strict else threshold,
            reset=tensor((cell.threshold if isinstance(cell.reset, str) else cell.reset) - cell.rest),
            pause=tensor(pause) if np.max(pause) > (cell.reset_kind == "subtract") else None,
            spikes_per_step=population.spikes_per_step,
            spacing=tensor(cell.threshold - cell.rest) if population.spikes_per_step > 1 and fires else None,
        )

    def never_firing(self) -> "Step":
        return self._replace(reset_kind="none", pause=None)


def channels_of(equations: Equations) -> list[Hashable]:
    """The names of the terms that inputs feed, in the order in which a step takes them."""
    return list(dict.fromkeys(name for _, name in [*equations.inputs, *equations.backgrounds]))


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
    if decay and len(inputs) == 1 and not terms and step.drive is None and step.pause is None:  # all in one pass
        _into(v, torch.addcmul, inputs[0], v, step.v_decay)
        return
    if decay:
        v.mul_(step.v_decay)
        for term, values in zip(step.terms, terms, strict=True):
            if term.to_voltage is not None:
                v.addcmul_(values, term.to_voltage)
        if step.drive is not None:
            v.add_(step.drive)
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
        torch.addcmul(inputs[term.channel], values, term.decay, out=values)
        if term.jump is not None:
            jumps.append(inputs[term.channel] * term.jump)
        if term.lead is not None:  # it acts over the step that has just ended, for all of which a reset may have held
            v.addcmul_(inputs[term.channel] * (wait < 0) if holds else inputs[term.channel], term.lead)
    for jump in jumps:
        v.addcmul_(jump, free) if holds else v.add_(jump)


def fire(step: Step, state: State, spikes: Tensor) -> None:
    """Test the threshold, write the number of spikes to `spikes`, and reset."""
    v, terms, wait, free = state
    threshold = step.threshold
    for term, values in zip(step.terms, terms, strict=True):
        if term.to_voltage is None:
            threshold = threshold + values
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


def _into(out: Tensor, operation: Callable[..., Tensor], *arguments: Tensor) -> None:
    """`out=` saves the CPU a pass, but torch.compile cannot fuse it for a feature map with its channels last."""
    out.copy_(operation(*arguments)) if torch.compiler.is_compiling() else operation(*arguments, out=out)
