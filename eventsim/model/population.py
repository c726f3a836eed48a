"""Neurons of one kind, and what they get apart from connections."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eventsim._base.checks import checked_number, checked_numbers, checked_shape, checked_size, checked_whole
from eventsim._base.errors import EventsimError
from eventsim._base.immutable import ReadOnlyArrays
from eventsim._base.limits import MAX_RATE
from eventsim.model.neuron import LIF, Cell, PerNeuron, check_time_constants, per_neuron, several

MOST_SPIKES_PER_STEP = 2**16
"""What stands for no limit."""


@dataclass(frozen=True, eq=False)
class Poisson(ReadOnlyArrays):
    """Background input: a Poisson train of its own for each neuron, drawn inside the run and never stored.

    The events depend only on the run's `seed`, the sample's index, the population's name and the neuron's index.

    Args:
        rate: in Hz; one number, or `[neuron]`.
        weight: the peak that each event adds to the voltage; one number, or `[neuron]`.
        tau_s: its synaptic time constant in ms. By default the neuron's own.

    Example:
        >>> noisy = es.Population(100, es.LIF(tau_s=0.0), background=es.Poisson(rate=1000.0, weight=0.1))
        >>> es.simulate(es.Network(0, {"out": noisy}), duration=100.0, seed=0)["out"].n_events > 0
        True
    """

    rate: PerNeuron
    weight: PerNeuron
    tau_s: float | None = None

    def __post_init__(self) -> None:
        self._set(rate=per_neuron("rate", self.rate), weight=per_neuron("weight", self.weight))
        self._set(tau_s=checked_tau_s(self.tau_s))
        if np.any(self.rate < 0) or np.any(self.rate > MAX_RATE):
            raise EventsimError(f"the rate of a Poisson background must lie from 0 to {MAX_RATE:g} Hz")


@dataclass(frozen=True, eq=False)
class Steps(ReadOnlyArrays):
    """A drive that changes in steps, added to the cell's own. It is 0 before the first.

    Args:
        times: `[step]` in ms, ascending, the same in every sample.
        drives: `[step]`, or `[step, neuron]`: what is added to dV/dt, per ms, from each time until the next.

    Example:
        >>> pulse = es.Population(1, stimulus=es.Steps(times=[100.0, 140.0], drives=[0.08, 0.0]))
        >>> es.simulate(es.Network(0, {"out": pulse}), duration=200.0)["out"].times.round(1)
        array([119.6, 139.2])
    """

    times: Any
    drives: Any

    def __post_init__(self) -> None:
        times, drives = checked_numbers("times", self.times, np.float64).copy(), np.array(self.drives, np.float64)
        if not (len(times) and np.isfinite(times).all() and times[0] >= 0 and (np.diff(times) > 0).all()):
            raise EventsimError("the times of Steps must ascend from 0 on")
        if drives.ndim not in (1, 2) or len(drives) != len(times) or not np.isfinite(drives).all():
            raise EventsimError(f"give a finite drive, or a row of them, for each of the {len(times)} times")
        self._set(times=times, drives=drives)


@dataclass(frozen=True, eq=False)
class Population(ReadOnlyArrays):
    """Neurons of one kind.

    Args:
        size: how many neurons.
        cell: an `LIF` or an `LI`.
        v_init: where V starts, in the cell's unit of voltage; one number, or `[neuron]`. By default at rest.
        shape: the layout of a feature map, `(channel, y, x)`.
        background: a `Poisson` background, or several.
        stimulus: a drive that changes in `Steps`.
        spikes_per_step: on a clock, the most spikes of one neuron in a step, up to 65,536. It fires one for each time
            that `threshold - rest` fits into its voltage above rest.
        current_leads: on a clock, let a synaptic current move the voltage in the step of its input, as training
            frameworks and chips do. By default it does so from the next step on.

    Example:
        >>> es.Population(100, es.LIF(reset=0.0, refractory=2.0), v_init=np.linspace(0, 0.9, 100)).size
        100
    """

    size: int
    cell: Cell = field(default_factory=LIF)
    v_init: PerNeuron | None = None
    shape: tuple[int, ...] | None = None
    background: Poisson | Sequence[Poisson] | None = None
    stimulus: Steps | None = None
    spikes_per_step: int = 1
    current_leads: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.cell, Cell):
            raise EventsimError(f"the cell of a population must be a neuron such as LIF(), not {self.cell!r}")
        if not isinstance(self.stimulus, Steps | None):
            raise EventsimError(f"a stimulus must be Steps(times, drives), not {self.stimulus!r}")
        size = checked_size("the size of a population", self.size)
        self._set(size=size, shape=checked_shape(self.shape, size))
        self._set(v_init=None if self.v_init is None else per_neuron("v_init", self.v_init))
        numbers: dict[str, Any] = self.cell.arrays() | {"v_init": self.v_start}
        numbers["drives"] = self.stimulus and self.stimulus.drives[0]
        numbers |= {
            f"the {name} of a background": getattr(b, name) for b in self.backgrounds for name in ("rate", "weight")
        }
        for name, value in numbers.items():
            if np.ndim(value) and np.size(value) != size:
                raise EventsimError(f"{name} has {np.size(value)} values for a population of {size} neurons")
        most, cell = checked_whole("`spikes_per_step`", self.spikes_per_step, most=MOST_SPIKES_PER_STEP), self.cell
        self._set(spikes_per_step=most, current_leads=bool(self.current_leads))
        pauses = cell.reset_kind == "shunt" or cell.adaptation or np.any(cell.refractory)
        if most > 1 and (pauses or np.any(cell.rest >= cell.threshold)):
            raise EventsimError(
                "`spikes_per_step` above 1 needs rest below threshold, and no refractory time, adaptation or shunting"
            )

    @property
    def v_start(self) -> PerNeuron:
        return self.cell.v_start if self.v_init is None else self.v_init

    @property
    def backgrounds(self) -> tuple[Poisson, ...]:
        return several(self.background, Poisson, "background")


def checked_tau_s(tau_s: Any) -> float | None:
    if tau_s is not None:
        check_time_constants(tau_s := checked_number("tau_s", tau_s, least=0))
    return tau_s
