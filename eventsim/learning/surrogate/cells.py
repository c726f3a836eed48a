"""Parameters of neurons that learn."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim.backends.clocked.euler import model_of
from eventsim.learning.surrogate.neurons import Taped, constants_of
from eventsim.model.custom import Neuron
from eventsim.model.network import Network

_OF_LIF = ("tau_m", "tau_s", "threshold", "drive")
_NUDGE = 1e-5


class Setting(NamedTuple):
    """One parameter of a population's cell, which learns as a *change* that starts at 0, in a unit that suits it.

    A time constant, or a threshold above its `floor`, is multiplied by `exp(change)`, and so stays valid.
    """

    population: str
    name: str
    first: NDArray[np.float64]
    unit: Any
    is_factor: bool

    def changed(self, network: Network, change: Any) -> Network:
        value = self.first + self.unit * (np.expm1(change) if self.is_factor else change)
        cell = (population := network.populations[self.population]).cell
        fields = (
            {"parameters": {**cell.parameters, self.name: value}} if isinstance(cell, Neuron) else {self.name: value}
        )
        population = replace(population, cell=replace(cell, **fields))
        return network.replace(populations={**network.populations, self.population: population})

    def gradient(self, network: Network, change: Any, neurons: Iterable[Taped], dt: float) -> NDArray[np.float64]:
        """From those in the constants of a step. Each neuron has its own, so one difference serves all."""
        above, below = (
            dict(constants_of(model_of(self.changed(network, change + nudge), self.population), dt))
            for nudge in (_NUDGE, -_NUDGE)
        )
        total = np.zeros(network.size_of(self.population))
        for key, gradient in (each for copy in neurons for each in copy.of_constants.items()):
            higher, lower = (0.0 if each.get(key) is None else np.asarray(each[key]) for each in (above, below))
            if np.isfinite(higher).all():  # a neuron that never fires has no threshold
                total += gradient.sum(0).cpu().numpy() * (higher - lower) / (2 * _NUDGE)
        return total if np.ndim(change) else np.array(total.sum())


def settings_of(network: Network, names: Iterable[str]) -> Iterator[Setting]:
    """Each named parameter, of every population that has it."""
    numbers = {population: _numbers_of(each.cell) for population, each in network.populations.items()}
    for name in names:
        if not (owners := [population for population in numbers if name in numbers[population]]):
            known = dict.fromkeys(["weights", *(each for own in numbers.values() for each in own)])
            raise EventsimError(f"`learn` names {name!r:.80}, but this network can learn only {', '.join(known)}")
        for population in owners:
            first, cell = np.asarray(numbers[population][name]), network.populations[population].cell
            yield Setting(population, name, first, *_unit_of(cell, name, first))


def _numbers_of(cell: Any) -> Mapping[str, Any]:
    if isinstance(cell, Neuron):
        return cell.parameters
    usable = {name: value for name in _OF_LIF if np.isfinite(value := getattr(cell, name)).all()}
    return {name: value for name, value in usable.items() if name != "tau_s" or np.all(value)}


def _unit_of(cell: Any, name: str, first: NDArray[np.float64]) -> tuple[Any, bool]:
    if name.startswith("tau"):
        return first, True
    if isinstance(cell, Neuron):
        return np.abs(first).max() or 1.0, False
    if name == "threshold":
        floor = cell.reset if cell.reset_kind == "hold" else cell.rest
        return np.abs(first - (floor if first.ndim else np.max(floor))) + (cell.reset_kind == "shunt") * 1e-9, True
    height = np.mean(np.abs(cell.threshold - cell.rest)) if cell.fires else 1.0
    return (height or 1.0) / min(np.mean(cell.tau_m), 1000.0), False
