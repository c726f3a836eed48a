"""The sparse product on the CPU, for weights that change after every step.

Half of the threads keep to each half of the rows, here as in Adam's pass. If all read every row, the whole matrix would
cross between the cores' caches at each step. On a processor of several dies that costs more than a second thread gains.
The halves are the same for any number of threads, and so is the rounding.
"""

import math
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from eventsim._base.jit import inlined, parallel_kernel
from eventsim.backends.clocked.inputs import Events
from eventsim.backends.clocked.tiles import add_rows


def n_jobs() -> int:
    return math.lcm(2, torch.get_num_threads())


@inlined
def part_of(job: int, jobs: int, n_rows: int) -> tuple[int, int, int, int]:
    """A job's half, that half's rows `[low, high)`, and its turn among the `jobs // 2` that share them."""
    half, turn = divmod(int(np.int64(job)), jobs // 2)
    return half, half * n_rows // 2, (half + 1) * n_rows // 2, turn


def product(events: Events, weights: Tensor) -> Tensor:
    """`events @ weights`, for the events of one step."""
    halves, room = weights.new_empty(2, len(events), weights.shape[1]), (n_jobs(), len(weights) + 1)
    scratch = np.empty(room, np.uint32), np.empty(room, events.values.dtype)
    _multiply(*events.arrays, weights.detach().numpy(), *scratch, halves.numpy())
    return halves[0].add_(halves[1])


@parallel_kernel
def _multiply(bounds: Any, units: Any, values: Any, weights: Any, own_units: Any, own_values: Any, out: Any) -> None:
    for job in prange(len(own_units)):
        half, low, high, turn = part_of(job, len(own_units), len(weights))
        chosen, amounts = own_units[job], own_values[job]
        for sample in range(turn, len(bounds), len(own_units) // 2):
            count, total = np.uint64(0), out[half, sample]
            for e in range(np.uint64(bounds[sample, 0]), np.uint64(bounds[sample, 1])):
                chosen[count], amounts[count] = units[e], values[e]
                count += np.uint64((low <= units[e]) & (units[e] < high))
            for j in range(len(total)):
                total[j] = 0
            add_rows(chosen[:count], amounts[:count], weights, total)
