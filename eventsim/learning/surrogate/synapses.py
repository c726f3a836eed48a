"""Going back through a connection on a clock: to its source's spikes, and to its weights."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eventsim._base.jit import kernel
from eventsim.backends.clocked import device as devices
from eventsim.backends.clocked.inputs import Events
from eventsim.backends.clocked.kernels import add_dense
from eventsim.backends.clocked.synapses import Synapses, convolved
from eventsim.model.connection import Connection


class Retraced(Synapses):
    """A connection whose zeros are synapses too, since they have a gradient. `lags` is one, or like its `values`.

    Its methods take `later`: the gradient in the target's inputs, `[step, sample, neuron]`, from the step of the
    source's first spikes on, with room for the longest delay. Synapses that come as a list are worked on the CPU.
    """

    def __init__(self, connection: Connection, channel: int, lags: Any, like: Tensor) -> None:
        super().__init__(connection, channel, lags)
        self._connection, self._like = connection, like
        if not self._is_matrix and connection.convolution is None:
            (n_sources, n_targets), starts, targets = connection.shape, connection.starts, connection.targets
            if starts is None or targets is None:
                starts, targets = np.arange(n_sources + 1) * n_targets, np.tile(np.arange(n_targets), n_sources)
            self._list = (
                starts.astype(np.int64),
                targets.astype(np.uint32),
                np.resize(lags, len(targets)).astype(np.uint32),
            )

    @cached_property
    def _weights(self) -> Tensor:
        return torch.tensor(self._connection.values, dtype=self._like.dtype, device=self._like.device)

    def to_source(self, later: Tensor, of_spikes: Tensor) -> None:
        """Add to the gradient in the source's spikes."""
        own = later[self.shortest :][: len(of_spikes)]
        if self._is_matrix:
            of_spikes.flatten(0, 1).addmm_(own.flatten(0, 1), self._weights.T)
        elif self._connection.convolution is not None:
            of_spikes += self._through_kernels(of_spikes, own, 0).view_as(of_spikes)
        else:
            by_sample = later[: len(of_spikes) + self.longest].transpose(1, 2).contiguous().cpu().numpy()
            sums = np.zeros((len(of_spikes), of_spikes.shape[2], of_spikes.shape[1]), by_sample.dtype)
            _gather(*self._list, self._weights.cpu().numpy().ravel(), by_sample, sums)
            of_spikes += torch.from_numpy(sums).to(of_spikes).transpose(1, 2)

    def of_weights(self, later: Tensor, sent: Events) -> Tensor:
        """The gradient in the connection's `values`, given what its source has sent."""
        own = later[self.shortest :][: sent.n_steps]
        if self._connection.convolution is not None:
            return self._through_kernels(sent.raster().to(later), own, 1)
        if self._is_matrix and devices.uses_rasters(later.device):
            return sent.raster().to(later).flatten(0, 1).T @ own.flatten(0, 1)
        gradient = torch.zeros(self._connection.values.shape, dtype=later.dtype)
        if self._is_matrix:  # each step of each sample counts as a sample of one step
            bounds = np.column_stack([sent.bounds[:, :-1].T.ravel(), sent.bounds[:, 1:].T.ravel()])
            by_unit = Events(bounds, sent.units, sent.values, sent.n_units).transposed
            add_dense(*by_unit.arrays, own.flatten(0, 1).numpy(), gradient.numpy())
        else:
            _correlate(*sent.arrays, *self._list, later.cpu().numpy(), gradient.numpy().reshape(-1))
        return gradient

    @devices.full_precision()
    def _through_kernels(self, raster: Tensor, later: Tensor, which: int) -> Tensor:
        """The gradient in the raster, or in the kernels."""
        assert self._connection.convolution is not None
        with torch.inference_mode(False), torch.enable_grad():
            given = [raster.flatten(0, 1).clone(), self._weights.clone()]
            given[which].requires_grad_()
            maps = convolved(given[0], self._connection.convolution, given[1])
            return torch.autograd.grad(maps, given[which], later.reshape(maps.shape).clone())[0]


@kernel
def _gather(starts: Any, targets: Any, lags: Any, weights: Any, later: Any, sums: Any) -> None:
    """`later` and `sums` are `[step, neuron, sample]`."""
    for step in range(len(sums)):
        for source in range(len(starts) - 1):
            total = sums[step, source]
            for k in range(starts[source], starts[source + 1]):
                row, weight = later[step + lags[k], targets[k]], weights[k]
                for sample in range(len(total)):
                    total[sample] += weight * row[sample]


@kernel
def _correlate(
    bounds: Any, units: Any, values: Any, starts: Any, targets: Any, lags: Any, later: Any, gradient: Any
) -> None:
    for sample in range(len(bounds)):
        for step in range(bounds.shape[1] - 1):
            for e in range(bounds[sample, step], bounds[sample, step + 1]):
                for k in range(starts[units[e]], starts[units[e] + 1]):
                    gradient[k] += values[e] * later[step + lags[k], sample, targets[k]]
