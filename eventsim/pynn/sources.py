"""Spike sources. Each gives the `trains` of a population within `[since, until)`, as times and indices."""

from typing import Any

import numpy as np
from pyNN import errors
from pyNN.standardmodels import cells

from eventsim.pynn.models import AsGiven

__all__ = ["SpikeSourceArray", "SpikeSourceGamma", "SpikeSourcePoisson", "SpikeSourcePoissonRefractory"]


class SpikeSourceArray(cells.SpikeSourceArray, AsGiven):
    def check(self, p: Any) -> None:
        if not all((np.diff(each.value, prepend=0) >= 0).all() for each in p["spike_times"]):
            raise errors.InvalidParameterValueError("the spike_times of each source must ascend from 0 on")

    def trains(self, p: Any, since: float, until: float, rng: Any, nexts: Any) -> tuple[Any, Any]:
        trains = [each.value[slice(*each.value.searchsorted([since, until]))] for each in p["spike_times"]]
        return np.concatenate(trains, dtype=float), np.arange(len(trains)).repeat(list(map(len, trains)))


class _Renewal(AsGiven):
    """Each interval is a dead time plus a draw from a gamma distribution."""

    def intervals(self, p: Any) -> tuple[Any, Any, Any]:
        """The mean rate in Hz, the dead time in ms, and the distribution's shape."""
        return p["rate"], p.get("tau_refrac", 0.0), 1.0

    def check(self, p: Any) -> None:
        rate, dead, shape = self.intervals(p)
        if not np.all((rate >= 0) & (dead >= 0) & (rate * dead < 1000) & (shape > 0)):
            raise errors.InvalidParameterValueError("a source's rate must lie from 0 to below 1000 / tau_refrac")

    def trains(self, p: Any, since: float, until: float, rng: Any, nexts: Any) -> tuple[Any, Any]:
        """`nexts` holds when each fires next, or NaN to start afresh, and is brought up to date."""
        (rate, dead, shape), ends = (
            np.broadcast_arrays(*self.intervals(p)),
            np.minimum(p["start"] + p["duration"], until),
        )

        def drawn(units: Any, count: int) -> Any:
            scale = (1000 / rate[units] - dead[units]) / shape[units]
            return dead[units] + scale * rng.standard_gamma(shape[units], (count, len(units)))

        fresh = np.flatnonzero(np.isnan(nexts) & (rate > 0))
        nexts[fresh] = np.maximum(p["start"][fresh], since) + drawn(fresh, 1)[0]
        parts = [(np.zeros(0), np.zeros(0, int))]
        while len(due := np.flatnonzero(nexts < ends)):
            count = int(np.median((ends - nexts)[due] * rate[due]) / 1000) + 1
            times = np.vstack([nexts[due], drawn(due, count)]).cumsum(axis=0)
            taken = times[:-1] < ends[due]
            parts.append((times[:-1][taken], np.broadcast_to(due, taken.shape)[taken]))
            nexts[due] = times[taken.sum(axis=0), np.arange(len(due))]
        return np.concatenate([times for times, _ in parts]), np.concatenate([units for _, units in parts])


class SpikeSourcePoisson(cells.SpikeSourcePoisson, _Renewal): ...


class SpikeSourcePoissonRefractory(cells.SpikeSourcePoissonRefractory, _Renewal): ...


class SpikeSourceGamma(cells.SpikeSourceGamma, _Renewal):
    def intervals(self, p: Any) -> tuple[Any, Any, Any]:
        return p["beta"] / p["alpha"], 0.0, p["alpha"]
