"""What becomes of a network's plastic weights in a run."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Learned(NamedTuple):
    """In the order of ``Network.plastic_weights``."""

    last: NDArray[np.float64]
    """``[synapse]``, at the end of the last sample."""
    recorded: NDArray[np.float64]
    """``[sample, time, synapse]``."""

    @classmethod
    def room(cls, first: NDArray[np.float64], n_samples: int = 0, n_times: int = 0) -> "Learned":
        return cls(first.copy(), np.empty((n_samples, n_times, len(first))))
