"""Neurons that keep a tape of their steps, and go back through it.

Going back, a spike counts as a smooth function of the *margin*, the voltage above the threshold. Its slope is a Cauchy
bell with an area of 1. A reset to a value cuts the gradient. A subtraction passes it on, since otherwise one input
would count toward many spikes, and a cycle's gradient would explode.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eventsim.backends.clocked import euler, neuron
from eventsim.backends.clocked.formulas import TORCH
from eventsim.model.equations.trees import evaluate
from eventsim.model.linear import CURRENT, DRIVE, THRESHOLD, Linear

WIDTH = 0.2
"""Of the bell at half its height, on each side, as a share of the way to the threshold."""

Seeds = Mapping[str, Tensor]
"""The gradients in some variables at the end of a step, `[sample, neuron]`."""


class Taped:
    """Takes the place of a population's neurons in the backend.

    Attributes:
        of_constants: if it `learns`, the gradient in each of `constants_of` over the steps gone back through.
        given: a chip's spikes and voltages, `[step, sample, neuron]`, which then replace its own after each step.
    """

    given: Sequence[Tensor] = ()

    def __init__(self, neurons: Any, model: Any, learns: bool) -> None:
        self._neurons, self._model, self._learns = neurons, model, learns
        self.restart, self.read, self.check = neurons.restart, neurons.read, neurons.check
        self._tape: list[Any] = []
        self.of_constants: dict[Hashable, Tensor] = {}

    def advance(self, inputs: tuple[Tensor, ...], spikes: Tensor | None, decay: bool) -> None:
        raise NotImplementedError

    def turn_back(self) -> None:
        """Start from the last step, with no gradient."""
        raise NotImplementedError

    def retreat(self, k: int, of_spikes: Tensor | None, seeds: Seeds, of_inputs: Sequence[Tensor]) -> None:
        """Go back through step k, and add the gradient in each channel's input to `of_inputs`."""
        raise NotImplementedError


class TapedLinear(Taped):
    """A `LIF` or an `LI`. With p the gradient in the voltage, each term has a q."""

    def advance(self, inputs: tuple[Tensor, ...], spikes: Tensor | None, decay: bool) -> None:
        step, state = self._neurons.step, self._neurons.state
        before = [each.clone() for each in (state.v, *state.terms, *inputs)] if self._learns else None
        self._neurons.integrate(step, state, inputs, decay)
        margin = wait = None
        if spikes is not None:
            margin, wait = state.v - neuron.threshold_of(step, state), step.pause is not None and state.wait.clone()
            neuron.fire(step, state, spikes)
            for own, given in zip((spikes, state.v), self.given, strict=False):
                own.copy_(given[len(self._tape)])
        self._tape.append((before, margin, wait, None if spikes is None else spikes.clone()))

    def turn_back(self) -> None:
        v, cell = self._neurons.state.v, self._model.cell
        self._p, *self._qs = (torch.zeros_like(v) for _ in range(1 + len(self._model.terms)))
        self.of_constants = defaultdict(lambda: torch.zeros_like(v))
        lowest = np.minimum(cell.rest, cell.reset if cell.reset_kind == "hold" else cell.rest)
        width = WIDTH * np.where(cell.fires & (cell.threshold > lowest), cell.threshold - lowest, 1.0)
        self._bell = v.new_tensor(np.array(width**2)), v.new_tensor(np.array(width / math.pi))

    def retreat(self, k: int, of_spikes: Tensor | None, seeds: Seeds, of_inputs: Sequence[Tensor]) -> None:
        (before, margin, wait, spikes), step, p = self._tape[k], self._neurons.step, self._p
        terms = list(zip(self._model.terms, step.terms, self._qs, strict=True))
        for variable, seed in seeds.items():
            self._seed(k, variable, seed)
        pauses = spikes is not None and step.pause is not None
        holds = pauses and step.reset_kind == "hold"
        free: Any = wait <= 0 if pauses else None
        if spikes is not None and of_spikes is not None:
            self._unfire(of_spikes, margin, free, spikes)

        of_jump = p * free if pauses and step.reset_kind != "subtract" else p
        if step.jump_channel is not None:
            of_inputs[step.jump_channel].add_(of_jump)
        for name, term, q in terms:
            if term.channel is None or term.is_drive:
                continue
            of_input = q if term.jump is None else torch.addcmul(q, of_jump, term.jump)
            if term.lead is not None:
                of_lead = p * (wait < 0) if holds else of_jump
                of_input = torch.addcmul(of_input, of_lead, term.lead)
                if before:
                    self.of_constants["lead", name].addcmul_(of_lead, before[1 + len(terms) + term.channel])
            of_inputs[term.channel].add_(of_input * free if pauses and step.reset_kind == "shunt" else of_input)

        if holds:
            p.mul_(wait < 0)
        if before and k:
            self._learn_from_decay(before)
        for _, term, q in reversed(terms):
            q.mul_(term.decay)
            if term.to_voltage is not None:
                q.addcmul_(p, term.to_voltage)
            if term.feeds is not None:
                q.addcmul_(self._qs[term.feeds[0]], term.feeds[1])
        p.mul_(step.v_decay)

    def _seed(self, k: int, variable: str, seed: Tensor) -> None:
        if variable == "v":
            self._p.add_(seed)
            return
        after = self._tape[k + 1][0][1:] if self._learns and k + 1 < len(self._tape) else self._neurons.state.terms
        for (name, term), q, values in zip(self._model.terms.items(), self._qs, after, strict=False):
            if variable == "threshold" and term.role == THRESHOLD:
                q.add_(seed)
            elif variable == "i" and term.role == CURRENT and name != DRIVE:
                q.addcmul_(seed, seed.new_tensor(np.array(term.gain)))
                self.of_constants["gain", name].addcmul_(seed, values)
        if variable == "threshold":
            self.of_constants["threshold"].add_(seed)

    def _unfire(self, of_spikes: Tensor, margin: Tensor, free: Tensor | None, spikes: Tensor) -> None:
        step, p = self._neurons.step, self._p
        for term, q in zip(step.terms, self._qs, strict=True):
            if term.at_spike is not None:
                of_spikes = torch.addcmul(of_spikes, q, term.at_spike)
        if step.reset_kind == "hold":
            p.mul_(spikes == 0) if step.spacing is not None else p.addcmul_(p, spikes, value=-1)
        elif step.reset_kind == "subtract":
            of_spikes = torch.addcmul(of_spikes, p, step.reset, value=-1)
            if self._learns:
                self.of_constants["reset"].addcmul_(p, spikes, value=-1)
        if step.spacing is not None:  # above the threshold, the next spike is never far
            margin = margin.clamp(max=0)
        of_margin = torch.div(of_spikes, torch.addcmul(self._bell[0], margin, margin)).mul_(self._bell[1])
        p.add_(of_margin if free is None else of_margin.mul_(free))
        for term, q in zip(step.terms, self._qs, strict=True):
            if term.to_voltage is None:
                q.sub_(of_margin)
        if self._learns:
            self.of_constants["threshold"].sub_(of_margin)

    def _learn_from_decay(self, before: Sequence[Tensor]) -> None:
        self.of_constants["drive"].add_(self._p)
        self.of_constants["v_decay"].addcmul_(self._p, before[0])
        for name, term, q, values in zip(
            self._model.terms, self._neurons.step.terms, self._qs, before[1:], strict=False
        ):
            self.of_constants["to_voltage", name].addcmul_(self._p, values)
            self.of_constants["decay", name].addcmul_(q, values)
            if term.feeds is not None:
                self.of_constants["feeds", name].addcmul_(self._qs[term.feeds[0]], values)


class TapedEquations(Taped):
    """A `Neuron`. Going back, each step is taken once more under autograd."""

    def advance(self, inputs: tuple[Tensor, ...], spikes: Tensor | None, decay: bool) -> None:
        step, state = self._neurons.step, self._neurons.state
        before = {name: values.clone() for name, values in state.values.items()} | {"t": state.clock * step.dt}
        given = before, state.wait.clone(), [each.clone() for each in inputs]
        self._neurons.advance(inputs, spikes, decay)
        self._tape.append((*given, None if spikes is None else spikes > 0))

    def turn_back(self) -> None:
        step, state = self._neurons.step, self._neurons.state
        self._of_values = {name: torch.zeros_like(values) for name, values in state.values.items()}
        self.of_constants = {name: torch.zeros_like(state.values[DRIVE]) for name in step.constants if self._learns}
        if step.condition:
            gap = evaluate(step.condition[0], step.constants | self._tape[0][0], TORCH).abs()
            self._width = WIDTH * torch.where(gap > 0, gap, 1.0)

    def retreat(self, k: int, of_spikes: Tensor | None, seeds: Seeds, of_inputs: Sequence[Tensor]) -> None:
        (before, wait, inputs, fired), step = self._tape[k], self._neurons.step
        later = {name: each + seeds.get(name, 0.0) for name, each in self._of_values.items()}
        with torch.inference_mode(False), torch.enable_grad():
            values = {name: each.clone() for name, each in (step.constants | before).items()}
            values |= {name: values[name].expand(wait.shape) for name in self.of_constants}
            inputs = [each.clone() for each in inputs]
            leaves = [each.requires_grad_() for each in (*inputs, *(values[x] for x in (*later, *self.of_constants)))]
            values = euler.integrated(step, values, wait.clone(), tuple(inputs), k > 0)
            loss: Any = 0.0
            if fired is not None and of_spikes is not None:
                margin = evaluate(step.condition[0], values, TORCH)
                slope = self._width / math.pi / (self._width**2 + margin.detach() ** 2) * (wait <= 1)
                values, loss = euler.after_reset(step, values, fired.clone()), (margin * (of_spikes * slope)).sum()
            loss = loss + sum((values[name] * each.clone()).sum() for name, each in later.items())
            found = torch.autograd.grad(loss, leaves, materialize_grads=True)
        for each in self._of_values.values():
            each.zero_()
        for total, each in zip(
            (*of_inputs, *self._of_values.values(), *self.of_constants.values()), found, strict=True
        ):
            total += each.nan_to_num(0.0, 0.0, 0.0)  # an upswing may overflow within the step that resets it


def constants_of(model: Any, dt: float) -> Iterator[tuple[Hashable, Any]]:
    """All numbers of a population's step, as its parameters give them."""
    like = torch.zeros(0, dtype=torch.float64)
    if not isinstance(model, Linear):
        yield from euler.Step.of(model, dt, like).constants.items()
        return
    step = neuron.Step.of(model, dt, like.dtype, like.device)
    yield from ((name, getattr(step, name)) for name in ("v_decay", "drive", "threshold", "reset"))
    for name, term in zip(model.terms, step.terms, strict=True):
        yield from (((field, name), getattr(term, field)) for field in ("decay", "to_voltage", "lead"))
        yield ("gain", name), model.terms[name].gain
        yield ("feeds", name), term.feeds and term.feeds[1]
