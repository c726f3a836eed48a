"""Synapses in a list, ordered by source."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class SynapseList(NamedTuple):
    """Source `i` has the synapses from `starts[i]` to `starts[i + 1]`."""

    starts: NDArray[np.int64]
    targets: NDArray[np.int32]
    weights: NDArray[np.float64]
    delays: Any

    @property
    def ascends(self) -> bool:
        """Whether the targets of each source do."""
        return bool(np.isin(np.flatnonzero(self.targets[1:] < self.targets[:-1]) + 1, self.starts).all())

    @property
    def row_weights(self) -> NDArray[np.float64] | None:
        """`[source]`, if none has several different ones. NaN for one that has no synapse."""
        filled, weights = np.flatnonzero(np.diff(self.starts)), np.full(len(self.starts) - 1, np.nan)
        weights[filled] = np.maximum.reduceat(self.weights, self.starts[filled]) if len(filled) else ()
        is_even = not len(filled) or (np.minimum.reduceat(self.weights, self.starts[filled]) == weights[filled]).all()
        return weights if is_even else None

    def rows(self, first: int, last: int) -> dict[str, NDArray[Any]]:
        """The synapses of some sources. The delays are empty if all are the same."""
        own = slice(self.starts[first], self.starts[last])
        return {
            "starts": self.starts[first : last + 1] - own.start,
            "targets": self.targets[own].astype(np.int32, copy=False),
            "weights": self.weights[own],
            "delays": self.delays[own] if np.ndim(self.delays) else np.zeros(0),
        }
