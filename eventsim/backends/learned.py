"""What becomes of a network's plastic weights in a run."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Learned(NamedTuple):
    """In the order of `Network.plastic_weights`."""

    last: NDArray[np.float64]
    """`[synapse]`, at the end of the last sample."""
    recorded: NDArray[np.float64]
    """`[sample, time, synapse]`."""

    @classmethod
    def room(cls, first: NDArray[np.float64], n_samples: int = 0, n_times: int = 0) -> "Learned":
        return cls(first.copy(), np.empty((n_samples, n_times, len(first))))


def in_order(run: Callable[[Any, Any], Any], batches: Iterable[Any], weights: Any, carries: bool) -> Iterator[Any]:
    """The activity of `run(batch, weights)` for each batch. If it `carries`, each starts where the last one ended."""
    for batch in batches:
        yield (activity := run(batch, weights))
        weights = activity.learned.last if carries else weights
