"""What describes a chip, and the arrays on which its kernel works."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsim._base.jit import inlined

SATURATIONS = ("current", "voltage", "spikes")
CURRENT, VOLTAGE, SPIKES, OPERATIONS = range(4)
"""What is counted for each neuron and input: each time that a limit took something away, and synaptic operations."""


class Chip(NamedTuple):
    """Voltages are in the chip's own integers.

    Attributes:
        run: the kernel, `run(tables, state, bounds, units, counts, first_step, ends, spikes, voltages, unreset)`.
            It takes the input of a chunk as events, and writes `[step, sample, neuron]` rasters.
        decay: from the fraction that should leak in a step and whether it is a current's, the chip's code for it and
            the fraction that then does.
        decays_first: whether a current decays once before it moves the voltage.
        reset: `"hold"` for a reset to 0, or `"subtract"`.
        strict: whether a neuron fires only above its threshold.
        unit: weights and thresholds are multiples of this.
        usual_level, highest_level: how high to place a threshold, and how high at most, to leave room above it.
        never: the highest threshold, for a neuron that should not fire.
        currents, spikes_per_step: the most of a hidden neuron, and of an output neuron.
        longest_delay, longest_pause: in steps, beyond the one that a neuron's spike always takes.
        room: the most inputs, hidden neurons and output neurons of a chip that has those three blocks. Each block of
            weights then has one exponent.
    """

    title: str
    run: Callable[..., None]
    decay: Callable[[NDArray[np.float64], bool], tuple[NDArray[Any], NDArray[np.float64]]]
    decays_first: bool
    reset: str
    strict: bool
    unit: int
    usual_level: int
    highest_level: int
    never: int
    currents: tuple[int, int]
    spikes_per_step: tuple[int, int]
    longest_delay: int
    longest_pause: int
    room: tuple[int, int, int] | None = None


class Tables(NamedTuple):
    """A network in integers. Its neurons are numbered in a row; as sources, they come after the inputs."""

    thresholds: NDArray[np.int64]
    biases: NDArray[np.int64]
    voltage_decays: NDArray[np.int64]
    current_decays: NDArray[np.int64]
    """`[neuron, current]`."""
    pauses: NDArray[np.int64]
    most_spikes: NDArray[np.int64]
    starts: NDArray[np.int64]
    """Where each source's synapses start in the arrays below."""
    targets: NDArray[np.int32]
    currents: NDArray[np.int8]
    weights: NDArray[np.int32]
    delays: NDArray[np.int8]


class State(NamedTuple):
    """`[sample, neuron, ...]`."""

    v: NDArray[np.int64]
    unreset: NDArray[np.int64]
    """The voltage of a copy of each neuron that never fires, for a readout by voltage."""
    currents: NDArray[np.int64]
    wait: NDArray[np.int64]
    fired: NDArray[np.int64]
    arriving: NDArray[np.int64]
    """`[sample, step, neuron]`: a ring of the inputs on their way."""
    counted: NDArray[np.int64]
    """`[sample, neuron, kind]`, with one more neuron that stands for the input."""

    @classmethod
    def zeros(cls, tables: Tables, n_samples: int) -> "State":
        (n, n_currents), ring = tables.current_decays.shape, int(tables.delays.max(initial=0)) + 1
        shapes = [(n,), (n,), (n, n_currents), (n,), (n,), (ring, n), (n + 1, OPERATIONS + 1)]
        return cls(*(np.zeros((n_samples, *shape), np.int64) for shape in shapes))


@inlined
def clipped(value: int, bits: int) -> int:
    """To what a signed number of so many bits can hold."""
    return min(max(value, -(1 << (bits - 1))), (1 << (bits - 1)) - 1)
