"""The neuron on tensors. A step is: decay, add inputs, test, reset."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from eventsim._base.timing import nearest_steps
from eventsim.model.neuron import LIF, accumulated

_FOR_EVER = 1e30  # steps; infinity would turn into NaN where it is multiplied by 0


class Cell(NamedTuple):
    """The constants of one step. Voltages count from rest, and a term that no neuron has is None."""

    reset_kind: str
    leak: Tensor
    drive: Tensor | None
    response: Tensor | None
    fade: Tensor
    jump: Tensor | None
    """Which neurons take their input as a jump, where only some do."""
    level: Tensor
    reset: Tensor
    pause: Tensor | None
    """Steps from a spike until the next may come."""

    @classmethod
    def of(cls, cell: LIF, dt: float, dtype: torch.dtype, device: torch.device) -> "Cell":
        def tensor(value: ArrayLike) -> Tensor:
            return torch.tensor(np.asarray(value, np.float64), dtype=dtype, device=device)

        has_current = bool(np.any(cell.tau_s))
        pause = _FOR_EVER if cell.reset_kind == "shunt" else nearest_steps(cell.refractory, dt)
        level = tensor(cell.firing_level - cell.rest)
        return cls(
            reset_kind=cell.reset_kind,
            leak=tensor(np.exp(-cell.leak_rate * dt)),
            drive=tensor(cell.drive * accumulated(cell.leak_rate, dt)) if np.any(cell.drive) else None,
            response=tensor(cell.current_gain * cell.current_response(dt)) if has_current else None,
            fade=tensor(np.exp(-cell.current_rate * dt) * (cell.tau_s > 0)),
            jump=tensor(cell.jump_gain) if has_current and cell.jump_gain.any() else None,
            level=level.nextafter(tensor(np.inf)) if cell.strict else level,
            reset=tensor((cell.threshold if isinstance(cell.reset, str) else cell.reset) - cell.rest),
            pause=tensor(pause) if np.max(pause) > (cell.reset_kind == "subtract") else None,
        )


class State(NamedTuple):
    """``[sample, ...]`` tensors that a step changes in place."""

    v: Tensor
    current: Tensor
    wait: Tensor
    """Steps until the neuron may fire; it may at 0 and below."""
    free: Tensor
    """1 where it may, else 0."""

    @classmethod
    def zeros(cls, cell: Cell, like: Tensor) -> "State":
        needed = (True, cell.response is not None, cell.pause is not None, cell.pause is not None)
        return cls(*(torch.zeros_like(like) if is_needed else like.new_zeros(0) for is_needed in needed))

    def restart(self, v: Tensor) -> None:
        self.v.copy_(v)
        self.current.zero_()
        self.wait.zero_()


def integrate(cell: Cell, state: State, inputs: Tensor, decay: bool = True) -> None:
    """Decay exactly to the start of the step, except in a sample's first, and add its weighted inputs."""
    v, current, wait, free = state
    holds = cell.pause is not None and cell.reset_kind == "hold"
    if decay and cell.response is None and cell.drive is None and cell.pause is None:  # all in one pass
        _into(v, torch.addcmul, inputs, v, cell.leak)
        return
    if decay:
        v.mul_(cell.leak)
        if cell.response is not None:
            v.addcmul_(current, cell.response)
        if cell.drive is not None:
            v.add_(cell.drive)
    if holds:
        v.lerp_(cell.reset, torch.gt(wait, 0, out=free))
    if cell.pause is not None:
        torch.le(wait.sub_(1), 0, out=free)
    if cell.reset_kind == "shunt":
        inputs = inputs * free
    if cell.response is not None:
        torch.addcmul(inputs, current, cell.fade, out=current)
        if cell.jump is None:
            return
        inputs = inputs * cell.jump
    v.addcmul_(inputs, free) if holds else v.add_(inputs)


def fire(cell: Cell, state: State, spikes: Tensor) -> None:
    """Test the threshold, write 1 or 0 to ``spikes``, and reset."""
    v, _, wait, free = state
    _into(spikes, torch.ge, v, cell.level)
    if cell.pause is not None:
        spikes.mul_(free)
        wait.lerp_(cell.pause, spikes)
    if cell.reset_kind == "subtract":
        v.addcmul_(spikes, cell.reset, value=-1)
    elif cell.reset_kind == "hold":
        v.lerp_(cell.reset, spikes)


def step(cell: Cell, state: State, inputs: Tensor, spikes: Tensor, decay: bool = True) -> None:
    integrate(cell, state, inputs, decay)
    fire(cell, state, spikes)


def _into(out: Tensor, operation: Callable[..., Tensor], *arguments: Tensor) -> None:
    """``out=`` saves the CPU a pass, but torch.compile cannot fuse it for a feature map with its channels last."""
    out.copy_(operation(*arguments)) if torch.compiler.is_compiling() else operation(*arguments, out=out)
