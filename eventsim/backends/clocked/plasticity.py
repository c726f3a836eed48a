"""STDP on a clock. Within a step the arrivals come first, so a spike of that step pairs with them as a later one.

Each sample has its own weights, and every step touches them all: the cost follows the synapses, not the events.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from eventsim.backends.clocked.inputs import Events
from eventsim.backends.clocked.synapses import Synapses
from eventsim.model.connection import INPUT, Connection

COUNTED_INPUT = "input/counts"
"""The input without its amplitudes, which scale what is delivered but not what is learned."""


class PlasticSynapses(Synapses):
    """One plastic connection. Its tensors are `[synapse, sample]`.

    Attributes:
        recorded: `[time, synapse, sample]`: the weights after the steps that were asked for.
    """

    def __init__(self, connection: Connection, channel: int, lags: NDArray[np.int64], like: Tensor, dt: float) -> None:
        super().__init__(connection, channel, lags)
        assert connection.plasticity is not None
        self.counted = COUNTED_INPUT if self.source == INPUT else self.source
        self._rule, self._like, self._n_units = connection.plasticity, like, connection.shape[0]
        self._decays = math.exp(-dt / self._rule.tau_plus), math.exp(-dt / self._rule.tau_minus)
        starts, targets, _, _ = connection.synapses()
        places = (self.longest - lags) * self._n_units + np.repeat(np.arange(self._n_units), np.diff(starts))
        self._places, self._targets = (torch.tensor(each, device=like.device).long() for each in (places, targets))

    def start(self, weights: NDArray[np.float64], steps: NDArray[np.int64], chunk: int, records: NDArray[Any]) -> None:
        """Get ready for samples of so many `steps`. The weights are wanted after the steps in `records`."""
        self.weights = self._like.new_tensor(weights)[:, None].repeat(1, len(steps))
        self._arrival_traces, self._spike_traces = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        # [amplitude or count, step, unit, sample], from the longest delay before the chunk on.
        self._sent = self._like.new_zeros((2, self.longest + chunk, self._n_units, len(steps)))
        self._step, self._steps, self._records = 0, self._like.new_tensor(steps, dtype=torch.int64), records
        self.recorded: list[Tensor] = []

    def begin_chunk(self) -> None:
        self._sent[:, : self.longest] = self._sent[:, len(self._sent[0]) - self.longest :].clone()

    def take(self, activity: dict[str, Any], start: int) -> None:
        """Keep what its source has sent from step `start` of the chunk on."""
        for sent, name in zip(self._sent, (self.source, self.counted), strict=True):
            raster = activity[name].raster() if isinstance(activity[name], Events) else activity[name]
            sent[self.longest + start :][: len(raster)] = raster.transpose(1, 2)

    def arrive(self, step: int, inputs: Tensor) -> None:
        """Add what arrives in this step of the chunk to `inputs[sample, neuron]`, and pair it with earlier spikes."""
        self._alive = self._steps > self._step
        amplitudes, counts = self._sent[:, step:].flatten(1, 2).index_select(1, self._places) * self._alive
        inputs.T.index_add_(0, self._targets, amplitudes * self.weights)
        self._arrival_traces.mul_(self._decays[0]).add_(counts)
        self._change(self._spike_traces.mul_(self._decays[1]), counts, -self._rule.a_minus)

    def pair(self, spikes: Tensor) -> None:
        """Pair this step's `spikes[sample, neuron]` with all arrivals so far."""
        fired = spikes.T.index_select(0, self._targets) * self._alive
        self._change(self._arrival_traces, fired, self._rule.a_plus)
        self._spike_traces += fired
        while len(self.recorded) < len(self._records) and self._records[len(self.recorded)] <= self._step:
            self.recorded.append(self.weights.clone())
        self._step += 1

    def history(self) -> NDArray[np.float64]:
        """`[sample, time, synapse]`: the weights that were asked for, and after them those at the end."""
        stacked = torch.stack(self.recorded + [self.weights] * (1 + len(self._records) - len(self.recorded)))
        return stacked.permute(2, 0, 1).double().cpu().numpy().clip(self._rule.w_min, self._rule.w_max)

    def _change(self, traces: Tensor, events: Tensor, amount: float) -> None:
        self.weights.addcmul_(traces, events, value=amount).clamp_(self._rule.w_min, self._rule.w_max)
