"""A network as a torch module, with exact gradients or on a clock."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from eventsim._base.checks import checked_number, checked_whole
from eventsim._base.errors import EventsimError, RoundingWarning
from eventsim._base.limits import MAX_SPIKES
from eventsim._base.progress import show_progress
from eventsim.data.log import Log, as_spikes
from eventsim.data.spikes import Spikes
from eventsim.learning.gradients.passes import Passes
from eventsim.learning.outputs import Outputs
from eventsim.learning.surrogate.cells import settings_of
from eventsim.learning.surrogate.passes import ClockedTape
from eventsim.model.network import Model, Network, as_network
from eventsim.model.training import Training
from eventsim.simulation.running import Simulation


@dataclass(frozen=True)
class Result:
    """What a `Trainable` returns: a log, and its numbers again as tensors that a loss can use.

    Attributes:
        scores: the readout's, `[sample, class]`.
        times: by population, `[spike]` in ms, in the order of `log[name].times`.
        log: the same as `simulate` gives.
        counts: by population, each neuron's spikes, `[sample, neuron]`. They have a gradient only on a clock.
        traces: by population and variable, `[sample, time, neuron]`. They are NaN past the end of a sample.
    """

    scores: Tensor
    times: dict[str, Tensor]
    log: Log
    counts: dict[str, Tensor]
    traces: dict[str, dict[str, Tensor]]

    @property
    def voltages(self) -> dict[str, Tensor]:
        """The traces of `v`, by population."""
        return {name: each["v"] for name, each in self.traces.items() if "v" in each}


class Trainable(nn.Module):
    """A torch module that runs a network as `simulate` does, and makes the result differentiable.

    Without `dt` it runs exactly, on the CPU, and its gradients are exact wherever they exist. They do not see a spike
    that is about to appear or vanish, so a silent neuron gets none. With `dt` it runs on that clock, for any neuron,
    with a surrogate slope for each spike. Gradients pass straight through any rounding to bits or to a chip.

    Args:
        network: a `Network` or a fitted classifier. It is not changed.
        delays: without `dt`, whether the delays learn too. One that an optimiser takes below 0 is put back there, or
            in a cycle at 0.1 ms.
        dt: the step in ms.
        weight_bits: on a clock, as for `simulate`.
        chip: likewise.
        learn: `"weights"` and, on a clock, any of `"tau_m"`, `"tau_s"`, `"threshold"`, `"drive"` and a `Neuron`'s
            parameters. Each learns in every population that has it, as one number or per neuron, as it was given.
        device: on a clock, as for `simulate`. By default the module's own if that is a GPU.
        dtype: on a clock, as for `simulate`.
        least_slope: without `dt`, count a voltage as crossing at least this steeply, per ms, which bounds a grazing
            spike's gradient.
        threads: without `dt`; by default one per core. The result does not depend on it.
        max_spikes: the most spikes that one population may fire in one sample.

    Attributes:
        weights: a parameter for each connection, shaped as its `values`.
        delays: likewise, in ms: one number, or one per weight.
        changes: a parameter for each other name in `learn`, and within that for each population. Each starts at 0, and
            is the logarithm of a factor for a time constant or a threshold. `network()` has the values.

    Example:
        >>> network = es.Network(1, {"out": es.Population(1)}, [es.Connection("input", "out", [[1.2]])])
        >>> spikes = es.Spikes.from_samples([([10.0], [0])], duration=50.0)
        >>> (model := es.Trainable(network))(spikes).times["out"].sum().backward()
        >>> round(model.weights[0].grad.item(), 2)  # a stronger synapse fires sooner
        -8.05
        >>> (model := es.Trainable(network, dt=1.0))(spikes).counts["out"].sum().backward()
        >>> model.weights[0].grad.item() > 0  # and more often
        True
    """

    def __init__(
        self, network: Model, delays: bool = False, *, dt: float | None = None, weight_bits: int | None = None,
        chip: str | None = None, learn: Iterable[str] = ("weights",), device: str | None = None,
        dtype: str | None = None, least_slope: float = 0.0, threads: int | None = None, max_spikes: int = MAX_SPIKES,
    ) -> None:  # fmt: skip
        super().__init__()
        self._network, names = as_network(network), dict.fromkeys([learn] if isinstance(learn, str) else learn)
        self._max_spikes, delays = checked_whole("max_spikes", max_spikes), bool(delays) or "delays" in names
        self._clock = {"dt": dt, "weight_bits": weight_bits, "chip": chip, "device": device, "dtype": dtype}
        self._settings = list(settings_of(self._network, (each for each in names if each not in ("weights", "delays"))))
        self._exact = (
            delays, threads and checked_whole("threads", threads), checked_number("least_slope", least_slope, least=0)
        )  # fmt: skip
        for c in self._network.connections:
            if c.plasticity:
                raise EventsimError(f"the connection {c} is plastic, and no gradient goes through plasticity")
        if dt is not None or chip is not None:
            self._check_clock(delays)
        elif self._settings or weight_bits or dtype or device not in (None, "cpu"):
            raise EventsimError(
                "exact gradients learn only weights and delays, unrounded and on the CPU; give a step as `dt`"
            )
        self._passes = self._new_passes()
        connections = self._network.connections
        self.weights = nn.ParameterList(torch.tensor(c.values) for c in connections).requires_grad_("weights" in names)
        self.delays = nn.ParameterList(torch.tensor(np.array(c.delay)) for c in connections).requires_grad_(delays)
        self.changes = nn.ParameterList(torch.zeros(each.first.shape, dtype=torch.float64) for each in self._settings)

    def forward(
        self, spikes: Spikes | Log, duration: float | None = None, seed: int = 0, *,
        record: Mapping[str, ArrayLike] | Iterable[str] | None = None, record_times: ArrayLike | None = None,
    ) -> Result:  # fmt: skip
        """Run a batch.

        Args:
            spikes: the input.
            duration: in ms; replaces the duration of every sample.
            seed: of backgrounds and noise.
            record: what to record, as for `simulate`. Without `dt`, only the voltage has a gradient.
            record_times: `[time]` in ms, ascending.

        Returns:
            The plain `log`, and as tensors its `scores`, and by population its `times`, `counts` and `voltages`.
        """
        network = self.network()
        spikes = network.accept(as_spikes(spikes), duration).load()
        spikes = spikes if duration is None else spikes.with_duration(duration)
        if not len(spikes):
            raise EventsimError("there are no samples to run")
        settings = {"seed": seed, "record": record, "record_times": record_times, "max_spikes": self._max_spikes}
        with show_progress(False):
            if self._passes is not None:
                tape: Any = self._passes.recording(network, spikes, **settings)
            else:
                on_gpu = [str(each.device) for each in self.weights if each.is_cuda and not self._clock["chip"]]
                settings |= self._clock | {"device": self._clock["device"] or next(iter(on_gpu), None)}
                tape = ClockedTape(network, spikes, {each.population for each in self._settings}, **settings)
        values = Outputs.of(tape.log)
        tensors = values.like(_Run.apply(self, tape, values, *self.weights, *self.delays, *self.changes))
        traces = {name: {x: tensors.traces[name, x] for x in each} for name, each in tape.log.traces.items()}
        return Result(tensors.scores, tensors.times, tape.log, tensors.counts, traces)

    def network(self) -> Network:
        """Make a plain network of what has been learned.

        Returns:
            A network with unrounded weights. With a `dt` that is its clock, unless it has another for a bias.
        """
        for delay, floor in zip(self.delays, self._passes.floors if self._passes else (), strict=False):
            if delay.requires_grad:
                delay.data.clamp_(min=floor)
        parts = zip(self._network.connections, map(_array, self.weights), map(_array, self.delays), strict=True)
        network = self._network.replace(connections=[c.with_values(weights, delay) for c, weights, delay in parts])
        for setting, change in zip(self._settings, self.changes, strict=True):
            network = setting.changed(network, _array(change))
        return network

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_passes": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._passes = self._new_passes()

    def _new_passes(self) -> Passes | None:
        return None if self._clock["dt"] else Passes(self._network, *self._exact, self._max_spikes)

    def _check_clock(self, learns_delays: bool) -> None:
        """Check the settings, and make the step and the precision the network's own."""
        if learns_delays:
            raise EventsimError("on a clock delays are whole steps, and have no gradient; leave out `dt` to learn them")
        facts, network = Simulation(self._network, "clocked", **self._clock).facts, self._network
        if changes := facts.get("misfits", []) + facts["roundings"]:
            warnings.warn("; ".join(changes), RoundingWarning, stacklevel=3)
        self._clock["dt"] = facts["dt"]
        if network.bias_period in (None, facts["dt"]):
            training = replace(network.training or Training(knows_units=False), dtype=facts.get("dtype"))
            self._network = network.replace(grid=facts["dt"], training=training)

    def _gradients(self, tape: Any, of: Outputs, changes: Sequence[Any]) -> list[Any]:
        """In the weights, the delays and the changes."""
        if self._passes is not None:
            if of.counts:
                raise EventsimError("spike counts have no exact gradient; give `Trainable` a step as `dt`")
            weights, delays = self._passes.backward(tape, of.scores, of.times, {}, of.traces)
            return [*weights, *delays]
        weights = tape.backward(of)
        if not all(each.sum().isfinite() for each in weights):
            raise EventsimError("the gradient is not finite; check the loss, or weaken the weights of any cycle")
        of_changes = [
            setting.gradient(tape.network, change, tape.taped[setting.population], self._clock["dt"])  # type: ignore[arg-type]
            for setting, change in zip(self._settings, changes, strict=True)
        ]
        return [*weights, *[None] * len(weights), *of_changes]


def _array(tensor: Tensor) -> Any:
    return tensor.detach().cpu().double().numpy()


class _Run(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, model: Trainable, tape: Any, values: Outputs, *parameters: Tensor) -> tuple[Tensor, ...]:
        context.set_materialize_grads(False)
        context.run, context.parameters = (model, tape, values, [_array(x).copy() for x in model.changes]), parameters
        device = parameters[0].device if parameters else None
        return tuple(torch.tensor(each, dtype=torch.float64, device=device) for each in values.flat())

    @staticmethod
    @once_differentiable
    def backward(context: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        model, tape, values, changes = context.run
        of = values.like(None if each is None else _array(each) for each in given)
        for key, gradient in of.traces.items():
            of.traces[key] = np.where(np.isnan(values.traces[key]), 0.0, gradient)
        pairs = zip(model._gradients(tape, of, changes), context.parameters, strict=True)
        return (
            None,
            None,
            None,
            *(torch.as_tensor(x).to(like) if like.requires_grad else None for x, like in pairs),
        )
