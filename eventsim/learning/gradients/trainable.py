"""A network on the event backend as a torch module."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from eventsim._base.checks import checked_number, checked_whole
from eventsim._base.limits import MAX_SPIKES
from eventsim.data.log import Log, as_spikes
from eventsim.data.spikes import Spikes
from eventsim.learning.gradients.passes import Passes
from eventsim.learning.gradients.tape import Tape
from eventsim.model.network import Model, Network, as_network


@dataclass(frozen=True)
class Result:
    """What a `Trainable` returns.

    Attributes:
        scores: the readout's `[sample, class]` scores, as a tensor. Spike counts have no gradient.
        times: by population, a `[spike]` tensor of ms, in the order of `log[name].times`.
        log: the same as `simulate` gives.
    """

    scores: Tensor
    times: dict[str, Tensor]
    log: Log


class Trainable(nn.Module):
    """A torch module whose exact spike times and scores are differentiable in the weights and the delays.

    The gradients are exact wherever they exist. They do not see a spike that is about to appear or vanish, so a silent
    neuron gets none. It runs on the CPU, in float64.

    Args:
        network: a `Network` or a fitted classifier. It is not changed.
        delays: whether the delays learn too. One that an optimiser takes below 0 is put back there, or in a cycle at
            0.1 ms.
        least_slope: count a voltage as crossing at least this steeply, per ms, which bounds a grazing spike's gradient.
        threads: by default one per core. The result does not depend on it.
        max_spikes: the most spikes that one population may fire in one sample.

    Attributes:
        weights: a parameter for each connection, shaped as its `values`.
        delays: likewise, in ms: one number, or one per weight.

    Example:
        >>> import torch
        >>> model = es.Trainable(es.Network(1, {"out": es.Population(1)}, [es.Connection("input", "out", [[1.2]])]))
        >>> model(es.Spikes.from_samples([([10.0], [0])], duration=50.0)).times["out"].sum().backward()
        >>> round(model.weights[0].grad.item(), 2)  # a stronger synapse fires sooner
        -8.05
    """

    def __init__(
        self, network: Model, delays: bool = False, *, least_slope: float = 0.0, threads: int | None = None,
        max_spikes: int = MAX_SPIKES,
    ) -> None:  # fmt: skip
        super().__init__()
        self._arguments = (
            as_network(network), bool(delays), threads and checked_whole("threads", threads),
            checked_number("least_slope", least_slope, least=0), checked_whole("max_spikes", max_spikes),
        )  # fmt: skip
        self._passes = Passes(*self._arguments)
        connections = self._passes.network.connections
        self.weights = nn.ParameterList(torch.tensor(c.values) for c in connections)
        self.delays = nn.ParameterList(torch.tensor(np.array(c.delay)) for c in connections).requires_grad_(
            bool(delays)
        )

    def forward(self, spikes: Spikes | Log, duration: float | None = None, seed: int = 0) -> Result:
        """Run a batch.

        Args:
            spikes: the input.
            duration: in ms; replaces the duration of every sample.
            seed: of the Poisson background.

        Returns:
            Its `scores`, `[sample, class]`, and each population's `times` in ms, as tensors; and the plain `log`.
        """
        spikes = self._passes.network.accept(as_spikes(spikes), duration).load()
        spikes = spikes if duration is None else spikes.with_duration(duration)
        tape = self._passes.forward(spikes, *self._values(), checked_whole("seed", seed, 0, 2**63 - 1))
        scores, *times = _Run.apply(self._passes, tape, *self.weights, *self.delays)
        return Result(scores, dict(zip(tape.log, times, strict=True)), tape.log)

    def network(self) -> Network:
        """A plain network with the present weights and delays."""
        return self._passes.network.replace(connections=self._passes.connections(*self._values()))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_passes": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_passes": Passes(*state["_arguments"])})

    def _values(self) -> tuple[Sequence[Any], Sequence[Any]]:
        for delay, floor in zip(self.delays, self._passes.floors, strict=True):
            if delay.requires_grad:
                delay.data.clamp_(min=floor)
        weights, delays = ([each.detach().cpu().numpy() for each in kind] for kind in (self.weights, self.delays))
        return weights, delays


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, passes: Passes, tape: Tape, *parameters: Tensor) -> tuple[Tensor, ...]:
        context.set_materialize_grads(False)
        context.passes, context.tape, context.parameters = passes, tape, parameters
        return torch.tensor(tape.scores), *(torch.tensor(spikes.times) for spikes in tape.log.values())

    @staticmethod
    @once_differentiable
    def backward(context: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        of_scores, *of_times = (None if gradient is None else gradient.numpy() for gradient in given)
        by_name = {name: each for name, each in zip(context.tape.log, of_times, strict=True) if each is not None}
        weights, delays = context.passes.backward(context.tape, of_scores, by_name, {})
        pairs = zip([*weights, *delays], context.parameters, strict=True)
        return None, None, *(torch.from_numpy(each).to(like) if like.requires_grad else None for each, like in pairs)
