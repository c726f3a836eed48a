"""A whole network in a chip's integers.

Each population gets its own scale, from the network's unit of voltage to the chip's. A weight is a mantissa of 8 bits
times a power of two, which a connection or a block of them shares.
"""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import checked_whole
from eventsim._base.timing import nearest_steps
from eventsim.backends.clocked.chips.chip import Chip, Tables
from eventsim.backends.clocked.chips.layers import Bundle, Layer
from eventsim.data.spikes import offsets_of
from eventsim.model.connection import INPUT
from eventsim.model.network import Network
from eventsim.model.quantising import clipped, largest_integer

MOST_BITS = 8

_LARGEST_EXPONENT = 7
_LOWEST_OWN_THRESHOLD = 64  # whole numbers below this are more likely chance than a chip's own
_HAIR = 1e-6  # so that rounding cannot move a whole number to the next


class Program:
    """The tables of a kernel, and what it took to make them.

    Attributes:
        places: each population's neurons among all.
        scales: for each population, the chip's integers in one of the network's unit of voltage.
    """

    def __init__(self, network: Network, chip: Chip, dt: float, bits: int) -> None:
        self._network, self._chip, self._dt = network, chip, dt
        self._spacing = 2 ** (MOST_BITS - checked_whole("a chip's `weight_bits`", bits, 2, MOST_BITS))
        self._largest = largest_integer(bits) * self._spacing * chip.unit
        self.layers = {name: Layer(network, name, chip, dt) for name in network.populations}
        bounds = offsets_of([population.size for population in network.populations.values()]).tolist()
        self.places = {name: slice(*bounds[k : k + 2]) for k, name in enumerate(self.layers)}
        self.scales, self._exponents = self._as_given() or self._fitted(largest_integer(bits))
        self.tables = self._tables()

    @property
    def _bundles(self) -> list[tuple[Layer, Bundle]]:
        return [(layer, bundle) for layer in self.layers.values() for bundle in layer.bundles]

    @property
    def changes(self) -> list[str]:
        return [change for layer in self.layers.values() for change in layer.changes]

    def misfits(self) -> Iterator[str]:
        """What runs here, but is more than the chip holds."""
        if self._chip.room is None:
            return
        sizes = [sum(each.population.size for each in self.layers.values() if each.is_output == k) for k in (0, 1)]
        blocks = zip(("inputs", "hidden neurons", "output neurons"), (self._network.n_inputs, *sizes), strict=True)
        for (what, count), most in zip(blocks, self._chip.room, strict=True):
            if count > most:
                yield f"the network has {count:,} {what}, and {self._chip.title} has {most:,}"

    def latencies(self) -> dict[str, float]:
        """By how many ms each population is late, because a neuron's spike takes a step even without a delay."""
        late = {INPUT: 0.0}
        for name in self._network.order:
            connections = [bundle.connection for bundle in self.layers[name].bundles]
            late[name] = max(
                (
                    late[c.source] + self._dt * bool(c.source != INPUT and nearest_steps(c.max_delay, self._dt) == 0)
                    for c in connections
                    if c.source in late
                ),
                default=0.0,
            )
        return {name: late[name] for name in self.layers}

    def _block(self, layer: Layer, bundle: Bundle) -> Hashable:
        """What shares an exponent."""
        return id(bundle) if self._chip.room is None else (layer.is_output, bundle.connection.source == INPUT)

    def _tops(self, scales: dict[str, float]) -> dict[Hashable, float]:
        """The largest step of each block, as a multiple of the largest mantissa."""
        tops: dict[Hashable, float] = {}
        for layer, bundle in self._bundles:
            top, block = np.abs(bundle.steps).max(initial=0) * scales[layer.name], self._block(layer, bundle)
            tops[block] = max(tops.get(block, 1.0), top / self._largest)
        return tops

    def _as_given(self) -> tuple[dict[str, float], dict[Hashable, int]] | None:
        """A network whose weights and thresholds are already the chip's integers keeps them."""
        scales, unit = dict.fromkeys(self.layers, 1.0), self._chip.unit
        exponents = {block: int(np.ceil(np.log2(top * 127 / 128) - _HAIR)) for block, top in self._tops(scales).items()}
        thresholds = np.concatenate([each.threshold[np.isfinite(each.threshold)] for each in self.layers.values()])
        if not len(thresholds) or thresholds.min() < _LOWEST_OWN_THRESHOLD or thresholds.max() > self._chip.never:
            return None
        mantissas = [
            bundle.steps / (unit * self._spacing * 2 ** exponents[self._block(layer, bundle)])
            for layer, bundle in self._bundles
        ]
        fits = all(each.max(initial=0) * self._spacing < 127.5 for each in mantissas)
        is_whole = all(np.allclose(each, each.round(), 0, _HAIR) for each in (thresholds / unit, *mantissas))
        return (
            (scales, exponents)
            if fits and is_whole and max(exponents.values(), default=0) <= _LARGEST_EXPONENT
            else None
        )

    def _fitted(self, levels: int) -> tuple[dict[str, float], dict[Hashable, int]]:
        """The scales at which the weights, less outliers, use all their bits, with thresholds near the usual level."""
        for layer in self.layers.values():
            layer.bundles = [bundle._replace(steps=clipped(bundle.steps, levels)) for bundle in layer.bundles]
        usual = {name: self._chip.usual_level / layer.level for name, layer in self.layers.items()}
        exponents = {block: min(round(np.log2(top)), _LARGEST_EXPONENT) for block, top in self._tops(usual).items()}
        scales = {}
        for name, layer in self.layers.items():
            full = [
                self._largest * 2 ** exponents[self._block(layer, bundle)] / np.abs(bundle.steps).max()
                for bundle in layer.bundles
                if bundle.steps.any()
            ]
            scales[name] = float(min(min(full, default=usual[name]), self._chip.highest_level / layer.level))
        # A population's scale suits one of its blocks. Another may then do with a smaller exponent.
        return scales, {block: int(np.ceil(np.log2(top) - _HAIR)) for block, top in self._tops(scales).items()}

    def _thresholds(self, layer: Layer) -> NDArray[np.float64]:
        """The lowest multiple of the unit that fires, or for a strict chip the one below it."""
        units, chip = layer.threshold * self.scales[layer.name] / self._chip.unit, self._chip
        lowest = np.floor(units + _HAIR) + 1 if layer.population.cell.strict else np.ceil(units - _HAIR)
        return np.minimum((np.maximum(lowest, 1) - chip.strict) * chip.unit, chip.never)

    def _synapses(self, layer: Layer, bundle: Bundle) -> tuple[NDArray[Any], ...]:
        """The source, target, current, weight and delay of each that does not round to 0."""
        unit = self._chip.unit * self._spacing * 2 ** self._exponents[self._block(layer, bundle)]
        weights, source = np.round(bundle.steps * self.scales[layer.name] / unit) * unit, bundle.connection.source
        sources = bundle.sources + (0 if source == INPUT else self._network.n_inputs + self.places[source].start)
        targets, currents = bundle.targets + self.places[layer.name].start, np.full(len(weights), bundle.current)
        return tuple(column[weights != 0] for column in (sources, targets, currents, weights, bundle.delays))

    def _tables(self) -> Tables:
        by_layer = [
            (
                self._thresholds(layer), np.round(layer.bias * self.scales[name]), layer.voltage_decay,
                layer.current_decays, layer.pause,
                np.full(layer.population.size, self._chip.spikes_per_step[layer.is_output]),
            )
            for name, layer in self.layers.items()
        ]  # fmt: skip
        neurons = [np.concatenate(column).astype(np.int64) for column in zip(*by_layer, strict=True)]
        by_bundle = [(np.zeros(0, np.int64),) * 5, *(self._synapses(*each) for each in self._bundles)]
        sources, *columns = (np.concatenate(column) for column in zip(*by_bundle, strict=True))
        order, kinds = np.argsort(sources, kind="stable"), (np.int32, np.int8, np.int32, np.int8)
        starts = offsets_of(np.bincount(sources, minlength=self._network.n_inputs + len(neurons[0])))
        return Tables._make(
            [*neurons, starts, *(column[order].astype(kind) for column, kind in zip(columns, kinds, strict=True))]
        )
