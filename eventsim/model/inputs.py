"""What a population gets apart from its connections: backgrounds and stimuli."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.checks import checked_numbers
from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_DURATION, MAX_FREQUENCY, MAX_RATE, SHORTEST_INTERVAL
from eventsim._base.units import in_unit
from eventsim.model.declared import (
    Declared,
    Drive,
    Numbers,
    PerNeuron,
    Since,
    Voltage,
    checked_onto,
    checked_tau_rise,
    checked_tau_s,
)


def _ascending(name: str, given: Any) -> NDArray[np.float64]:
    times = checked_numbers(name, given, np.float64, "ms").copy()
    if not (len(times) and np.isfinite(times).all() and times[0] >= 0 and (np.diff(times) > 0).all()):
        raise EventsimError("`times` must ascend from 0 on")
    return times


def _checked_rates(name: str, given: Any) -> Any:
    rates = np.array(in_unit(name, given, "Hz"))
    check = Numbers("Hz", 0, MAX_RATE)
    return check(name, rates.ravel()).reshape(rates.shape) if rates.ndim == 2 else check(name, given)


@dataclass(frozen=True, eq=False)
class Poisson(Declared, kind="poisson", version=2):
    """Background input: a Poisson train of its own for each neuron, drawn inside the run and never stored.

    The events depend only on the run's `seed`, the sample's index, the population's name and the neuron's index.

    Args:
        rate: in Hz; one number, or `[neuron]`. With `times`, `[time]` or `[time, neuron]`.
        weight: the peak that each event adds to the voltage; one number, or `[neuron]`.
        tau_s: its synaptic time constant in ms. By default the neuron's own.
        times: `[time]` in ms, ascending. Each rate holds from its time until the next. Before the first it is silent.
        tau_rise: onto a `LIF` or `LI`, the time constant in ms with which the current rises.
        onto: the variable of a `Neuron` to which an event adds its weight. By default `v`.

    Example:
        >>> noisy = es.Population(100, es.LIF(tau_s=0.0), background=es.Poisson(rate=1000.0, weight=0.1))
        >>> es.simulate(es.Network(0, {"out": noisy}), duration=100.0, seed=0)["out"].n_events > 0
        True
    """

    rate: Annotated[PerNeuron, _checked_rates]
    weight: Voltage
    tau_s: Annotated[float | None, checked_tau_s] = None
    times: Annotated[Any, lambda name, given: given if given is None else _ascending(name, given), Since(3)] = None
    tau_rise: Annotated[float, checked_tau_rise, Since(3)] = 0.0
    onto: Annotated[str | None, checked_onto, Since(3)] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.times is None and np.ndim(self.rate) == 2:
            raise EventsimError("a `rate` of [time, neuron] needs `times`; without them, give one number per neuron")
        if self.times is not None and np.shape(self.rate)[:1] != self.times.shape:
            raise EventsimError(f"give a `rate`, or a row of them, for each of the {len(self.times)} `times`")

    def arrays(self) -> dict[str, Any]:
        """The weights and the first rates, where they differ from neuron to neuron."""
        first = self.rate if self.times is None else np.atleast_1d(self.rate)[0]
        return super().arrays() | ({"rate": first} if np.ndim(first) else {})


@dataclass(frozen=True, eq=False)
class Steps(Declared, kind="steps", version=2):
    """A drive that changes in steps, added to the cell's own. It is 0 before the first.

    Args:
        times: `[step]` in ms, ascending, the same in every sample.
        drives: `[step]`, or `[step, neuron]`: what is added to dV/dt, per ms, from each time until the next.

    Example:
        >>> pulse = es.Population(1, stimulus=es.Steps(times=[100.0, 140.0], drives=[0.08, 0.0]))
        >>> es.simulate(es.Network(0, {"out": pulse}), duration=200.0)["out"].times.round(1)
        array([119.6, 139.2])
    """

    times: Annotated[Any, _ascending]
    drives: Any

    def __post_init__(self) -> None:
        self._set(drives=(drives := np.array(in_unit("drives", self.drives, "mV/ms"), np.float64)))
        super().__post_init__()
        if drives.ndim not in (1, 2) or len(drives) != len(self.times) or not np.isfinite(drives).all():
            raise EventsimError(f"give a finite drive, or a row of them, for each of the {len(self.times)} times")

    def arrays(self) -> dict[str, Any]:
        """The first row of `drives`, if they differ from neuron to neuron."""
        return {"drives": self.drives[0]} if self.drives.ndim == 2 else {}

    def held_at(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """`[time, neuron]`, or `[time, 1]`: the drive at these times in ms."""
        places = np.searchsorted(self.times, times, "right") - 1
        return self.drives[places].reshape(len(times), -1) * (places >= 0)[:, None]


_Instant = Annotated[float, Numbers("ms", least=0, also=(np.inf,), per_neuron=False)]


class _Switched(Declared):
    start: float
    stop: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.start < self.stop:
            raise EventsimError(f"`stop` must come after `start`, {self.start:g} ms")


@dataclass(frozen=True, eq=False)
class Noise(_Switched, kind="noise", version=3):
    """A Gaussian drive with a mean of 0, held for each `interval`, like NEST's `noise_generator`.

    Each neuron has its own. The values are drawn inside the run, and depend only on the run's `seed`, the sample's
    index, the population's name, the place in its list of stimuli and the neuron's index.

    Args:
        sd: the standard deviation of what is added to dV/dt, per ms; one number, or `[neuron]`.
        interval: ms from each value to the next.
        tau: if given, the values follow an Ornstein-Uhlenbeck process with this correlation time in ms.
        start: the time in ms of its first value. Before that it is 0.
        stop: from when on it is 0 again.

    Example:
        >>> noisy = es.Population(100, stimulus=es.Noise(sd=0.2, interval=1.0))
        >>> es.simulate(es.Network(0, {"out": noisy}), duration=200.0)["out"].n_events > 0
        True
    """

    sd: Annotated[PerNeuron, Numbers("mV/ms", least=0)]
    interval: Annotated[float, Numbers("ms", SHORTEST_INTERVAL, MAX_DURATION, per_neuron=False)] = 1.0
    tau: Annotated[float | None, Numbers("ms", least=0, also=(None,), per_neuron=False)] = None
    start: _Instant = 0.0
    stop: _Instant = np.inf


@dataclass(frozen=True, eq=False)
class Sine(_Switched, kind="sine", version=3):
    """The drive `amplitude sin(2 pi frequency t / 1000 + phase)`. Any number may instead be an array, `[neuron]`.

    Args:
        amplitude: of what is added to dV/dt, per ms.
        frequency: in Hz.
        phase: in radians, at the start of each sample.
        start: in ms; one number. Before that time it is 0.
        stop: from when on it is 0 again.

    Example:
        >>> es.Sine(amplitude=0.02, frequency=10.0).at([25.0, 75.0])
        array([[ 0.02],
               [-0.02]])
    """

    amplitude: Drive
    frequency: Annotated[PerNeuron, Numbers("Hz", 0, MAX_FREQUENCY)]
    phase: Annotated[PerNeuron, Numbers()] = 0.0
    start: _Instant = 0.0
    stop: _Instant = np.inf

    @property
    def switch(self) -> Steps | None:
        """1 while it is on and else 0, or None if it always is."""
        if not self.start and self.stop == np.inf:
            return None
        return Steps([self.start], [1.0]) if self.stop == np.inf else Steps([self.start, self.stop], [1.0, 0.0])

    def at(self, times: ArrayLike) -> NDArray[np.float64]:
        """The drive at some times.

        Args:
            times: `[time]` in ms.

        Returns:
            `[time, neuron]`, or `[time, 1]` if all neurons get the same.
        """
        times = np.reshape(times, (-1, 1))
        wave = self.amplitude * np.sin(2e-3 * np.pi * self.frequency * times + self.phase)
        return wave * ((times >= self.start) & (times < self.stop))


Stimulus: TypeAlias = Steps | Sine | Noise
