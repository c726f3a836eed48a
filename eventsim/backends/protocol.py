"""What a backend is asked to keep, and what it hands back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_VOLTAGES
from eventsim.data.log import Voltages
from eventsim.data.spikes import Spikes
from eventsim.model.network import Network


@dataclass(frozen=True)
class Request:
    """Whose spikes to return, whose voltages to record and when, and the spike budget of one sample."""

    keep: tuple[str, ...]
    record: dict[str, NDArray[np.int64]]
    record_times: NDArray[np.float64]
    max_spikes: int

    @classmethod
    def checked(
        cls,
        network: Network,
        keep: Iterable[str] | None,
        record: Mapping[str, ArrayLike] | Iterable[str] | None,
        record_times: ArrayLike | None,
        max_spikes: int,
    ) -> "Request":
        keep = _known(network, network.populations if keep is None else keep)
        chosen = {}
        for name in _known(network, record or ()):
            size = network.populations[name].size
            neurons = np.atleast_1d(record[name]) if isinstance(record, Mapping) else np.arange(size)
            if neurons.ndim != 1 or neurons.dtype.kind not in "iu" or ((neurons < 0) | (neurons >= size)).any():
                raise EventsimError(f"the neurons to record in {name!r} must be whole numbers from 0 to {size - 1}")
            chosen[name] = neurons.astype(np.int64)
        if bool(chosen) != (record_times is not None):
            raise EventsimError("to record voltages, give both record (the neurons) and record_times")
        times = np.array(() if record_times is None else record_times, np.float64, ndmin=1)
        if len(times) and not (times.ndim == 1 and np.isfinite(times).all() and np.diff(times, prepend=0).min() >= 0):
            raise EventsimError("record_times must be a flat array of ascending times from 0 on")
        if not isinstance(max_spikes, Integral) or max_spikes < 1:
            raise EventsimError(f"max_spikes must be a positive whole number, not {max_spikes!r}")
        if not keep:
            raise EventsimError("keep must name at least one population")
        return cls(tuple(name for name in network.populations if name in keep), chosen, times, int(max_spikes))

    def check_room(self, n_samples: int) -> None:
        count = n_samples * len(self.record_times) * sum(map(len, self.record.values()))
        if count > MAX_VOLTAGES:
            raise EventsimError(
                f"{count:,} recorded voltages are past the limit of {MAX_VOLTAGES:,}; record fewer of them"
            )


class Activity(NamedTuple):
    """A backend's answer to one batch."""

    spikes: dict[str, Spikes]
    readout: NDArray[Any]
    """``[sample, neuron]``: the count or peak of each readout neuron."""
    voltages: dict[str, Voltages]


def _known(network: Network, names: Iterable[str]) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in network.populations:
            raise EventsimError(f"the network has no population {name!r}; it has {list(network.populations)}")
    return names
