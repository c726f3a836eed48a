"""A Poisson background on a clock: the event backend's own events, summed over each step."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from eventsim._base.jit import inlined, kernel
from eventsim._base.timing import INSTANT, step_of
from eventsim._base.vectors import Records, view
from eventsim.backends.background import TRAINS, draw, start_trains, train_constants
from eventsim.model.population import Population

_step_of = inlined(step_of)
_STEPS_AT_ONCE = 8


class BinnedBackground(Records):
    """Background `number` of a population, in the samples from index `first` on."""

    def __init__(self, name: str, population: Population, number: int, n_samples: int, first: int, seed: int) -> None:
        super().__init__(trains=np.zeros(n_samples, TRAINS))
        self._seeds = first, seed
        constants = train_constants([(name, population.size, population.backgrounds[number])], number)
        for sample in range(n_samples):
            self.bind(self.tables["trains"][sample : sample + 1], **constants)

    def fill(self, raster: Tensor, first_step: int, dt: float) -> None:
        """Write the next steps to a `[step, sample, neuron]` raster."""
        sums = np.zeros(raster.shape)
        _sum_steps(self.tables["trains"], *self._seeds, first_step, dt, sums)
        raster.copy_(torch.from_numpy(sums))


@kernel
def _sum_steps(all_trains: Any, first_sample: int, seed: int, first_step: int, dt: float, sums: Any) -> None:
    for sample in range(len(all_trains)):
        trains = all_trains[sample]
        if first_step == 0:
            start_trains(trains, seed, first_sample + sample)
        for start in range(0, len(sums), _STEPS_AT_ONCE):
            stop = min(start + _STEPS_AT_ONCE, len(sums))
            draw(trains, 0, trains.keys.length, (first_step + stop) * dt * (1.0 - INSTANT))
            for k in range(trains.times.length):
                step = min(max(int(_step_of(view(trains.times)[k], dt)) - first_step, start), stop - 1)
                sums[step, sample, view(trains.neurons)[k]] += view(trains.amounts)[k]
