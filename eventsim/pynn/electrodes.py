"""Current sources, as the stimuli of the populations that they are injected into."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pyNN import errors
from pyNN.parameters import ParameterSpace, Sequence
from pyNN.standardmodels import electrodes

import eventsim as es
from eventsim.pynn.models import AsGiven, shared
from eventsim.pynn.simulator import as_errors_of_pynn, state

_NEVER = 1e10  # ms; PyNN's sources stop at 1e12 by default


class _Electrode(AsGiven):
    """A current in steps, and perhaps a `rest`.

    Attributes:
        targets: by population, how often it is injected into each cell.
    """

    parameter_space: ParameterSpace

    def __init__(self, **parameters: Any) -> None:
        self.targets: dict[Any, Any] = {}
        self._numbers: dict[str, Any] = {}
        self._is_recorded = False
        super().__init__(**parameters)
        self.parameter_space.shape = (1,)
        self.set_native_parameters(self.native_parameters)  # type: ignore[attr-defined]
        self.restart()
        state.electrodes.append(self)

    def restart(self) -> None:
        self._samples = np.zeros(0)

    def set_native_parameters(self, parameters: ParameterSpace) -> None:
        self._numbers = self._numbers | parameters.evaluate(simplify=True).as_dict()
        state.is_stale = True

    def get_native_parameters(self) -> ParameterSpace:
        return ParameterSpace(self._numbers, shape=(1,))

    def get_parameters(self) -> dict[str, Any]:
        return dict(self._numbers)

    def inject_into(self, cells: Any) -> None:
        for cell in cells:
            if not cell.celltype.injectable:
                raise TypeError("Can't inject current into a spike source.")
            counts = self.targets.setdefault(cell.parent, np.zeros(cell.parent.size))
            counts[cell - cell.parent.first_id] += 1
        state.is_stale = True

    def steps(self) -> tuple[Any, Any]:
        """The times and the nA of the part that changes in steps."""
        p = self._numbers
        level = p.get("offset", p.get("mean", p.get("amplitude")))
        return ([p["start"], p["stop"]], [level, 0.0]) if p["start"] < p["stop"] else ([], [])

    def rest(self, scale: Any) -> Any:
        """Any other part, as a stimulus that is `scale` times its nA."""
        return None

    def held(self) -> es.Steps:
        times, levels = map(np.asarray, self.steps())
        return (
            es.Steps(times[times < _NEVER], levels[times < _NEVER])
            if len(times) and times[0] < _NEVER
            else es.Steps([0.0], [0.0])
        )

    def window(self) -> dict[str, float] | None:
        start, stop = self._numbers["start"], self._numbers["stop"]
        return {"start": start, "stop": stop if stop < _NEVER else np.inf} if start < stop else None

    def record(self) -> None:
        self._is_recorded = True

    def take_current(self, until: float) -> None:
        if self._is_recorded:
            numbers, _ = state.samples_in(0.0, state.dt, until)
            self._samples = np.pad(
                self._samples, (0, numbers.max(initial=len(self._samples) - 1) + 1 - len(self._samples))
            )
            times = numbers * state.dt * (1 + 1e-12)  # so that rounding puts no sample before its step
            self._samples[numbers] = self.held().held_at(times)[:, 0] + self._rest_at(times)

    def _rest_at(self, times: Any) -> Any:
        return 0.0 if (rest := self.rest(1.0)) is None else rest.at(times)[:, 0]

    def _get_data(self) -> tuple[Any, Any]:
        if not self._is_recorded:
            raise errors.NothingToWriteError("call the source's record() before run()")
        return np.arange(len(self._samples)) * state.dt, self._samples


class DCSource(_Electrode, electrodes.DCSource): ...


class StepCurrentSource(_Electrode, electrodes.StepCurrentSource):
    """Its times are not rounded. They and the amplitudes may be set one after the other."""

    def set_native_parameters(self, parameters: ParameterSpace) -> None:
        super().set_native_parameters(parameters)
        times = Sequence(self._numbers["times"]).value
        if len(times):
            with as_errors_of_pynn():
                es.Steps(times, np.zeros(len(times)))

    def steps(self) -> tuple[Any, Any]:
        times, levels = (Sequence(self._numbers[name]).value for name in ("times", "amplitudes"))
        if len(times) != len(levels):
            raise errors.InvalidParameterValueError(
                f"a StepCurrentSource has {len(times)} times and {len(levels)} amplitudes"
            )
        return times, levels


class ACSource(_Electrode, electrodes.ACSource):
    def rest(self, scale: Any) -> Any:
        """Its phase is in degrees, at its start."""
        p, window = self._numbers, self.window()
        phase = np.radians(p["phase"]) - 2e-3 * np.pi * p["frequency"] * p["start"]
        return window and es.Sine(p["amplitude"] * scale, p["frequency"], phase, **window)


class NoisyCurrentSource(_Electrode, electrodes.NoisyCurrentSource):
    """Each cell gets its own noise. What is recorded is that of the first."""

    def rest(self, scale: Any) -> Any:
        return (window := self.window()) and es.Noise(self._numbers["stdev"] * scale, self._numbers["dt"], **window)

    def _rest_at(self, times: Any) -> Any:
        """The slope of a perfect integrator that is given the same draws."""
        if not (self.targets and (noise := self.rest(1.0)) and len(times)):
            return 0.0
        population, counts = next(iter(self.targets.items()))
        place = [each for each in state.electrodes if population in each.targets and each.rest(1.0)].index(self)
        stimuli, moment = [*[es.Steps([0.0], [0.0])] * place, noise], 1e-4 * min(state.dt, noise.interval)
        adders = es.Population(int(counts.argmax()) + 1, es.LI(np.inf), stimulus=stimuli)
        stream = es.Stream(es.Network(0, {population.name: adders}), seed=state.seed, sample=state.segment_counter)
        stream.record({population.name: [adders.size - 1]}, np.add.outer(times, [moment, 2 * moment]).ravel())
        sums = stream.feed([], [], times[-1] + state.dt).voltages[population.name].values.reshape(-1, 2)
        return np.diff(sums)[:, 0] / moment * ((times >= noise.start) & (times < noise.stop))


def stimuli_of(population: Any, capacitance: Any) -> Iterator[Any]:
    """Sines and noise in the order of their sources, and then all steps as one."""
    scales = {
        each: shared(each.targets[population] / capacitance) for each in state.electrodes if population in each.targets
    }
    yield from filter(None, (each.rest(scale) for each, scale in scales.items()))
    if steps := [(each.held(), scale) for each, scale in scales.items()]:
        times = np.unique(np.concatenate([each.times for each, _ in steps]))
        drives: Any = sum(each.held_at(times) * scale for each, scale in steps)
        yield es.Steps(times, drives[:, 0] if drives.shape[1] == 1 else drives)
