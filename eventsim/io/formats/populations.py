"""Gathering the events of a source that names its units, and perhaps its populations, only as they fire."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import checked_population_name
from eventsim.data.log import Log
from eventsim.data.outofcore.collector import Importer
from eventsim.data.outofcore.numbering import Roster
from eventsim.data.spikes import Spikes
from eventsim.io.options import Reading


class Populations:
    """One importer and one roster of units for each population."""

    def __init__(self, reading: Reading, graded: bool = False) -> None:
        self._reading, self._graded = reading, graded
        self._parts: dict[str, tuple[Importer, Roster]] = {}

    def declare(self, name: str) -> tuple[Importer, Roster]:
        if name not in self._parts:
            checked_population_name(name)
            self._parts[name] = Importer(self._reading.start, self._graded), Roster()
        return self._parts[name]

    def add(self, name: str, times: NDArray[np.float64], ids: NDArray[Any]) -> None:
        importer, roster = self.declare(name)
        importer.add(times, roster.encode(ids))

    def finish(self, n_samples: int = 1, **details: Any) -> Spikes | Log:
        """Spikes for one population, a log for several. A sample ends after its last event in any of them."""
        if not self._parts:
            self.declare("spikes")
        populations = {
            name: importer.finish(n_samples, **(roster.details(self._reading.n_units) | details))
            for name, (importer, roster) in self._parts.items()
        }
        if len(populations) == 1 and self._reading.population is None:
            return next(iter(populations.values()))
        durations = np.max([spikes.durations for spikes in populations.values()], axis=0)
        return Log({name: spikes._with(durations=durations) for name, spikes in populations.items()})
