"""The steps by which `EventProp` learns: a cross-entropy, Adam, and what keeps its neurons firing."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import checked_number, checked_whole
from eventsim.augment import Drop, augmented
from eventsim.data.spikes import Spikes
from eventsim.learning import adam
from eventsim.learning.gradients.initial import OUTPUT, H
from eventsim.learning.gradients.passes import Passes
from eventsim.model.network import Network, run_on
from eventsim.model.neuron import response


class Descent:
    """Trains a network on chosen samples of one data set. ``settings`` has the arguments of ``EventProp``."""

    def __init__(self, settings: Any, network: Network, spikes: Spikes, targets: NDArray[np.int64]) -> None:
        self._network, self._targets, self._augment = network, targets, settings._augmentations()
        self._augment += (Drop(H["drop"]),) if H["drop"] else ()
        self._spikes, cell = run_on(spikes, network.response_time), network.populations[OUTPUT].cell
        threads = settings.threads and checked_whole("threads", settings.threads)
        self._passes = Passes(network, bool(settings.delays), threads, H["slope"] / cell.tau_m * H["otau"])
        self._weights = [np.array(c.values) for c in network.connections]
        self._delays = [np.array(c.delay) for c in network.connections]
        rate = checked_number("learning_rate", settings.learning_rate, above=0)
        self._rates = [rate * c.values.std() * (H["olr"] if c.target == OUTPUT else 1) for c in network.connections]
        self._rates += [rate * H["dlr"] * (c.max_delay - c.min_delay) for c in network.connections]
        self._moments = [np.zeros((2, each.size)) for each in self._weights + self._delays]
        self._step, self._n_steps = 0, settings.max_epochs * math.ceil(len(spikes) / settings.batch_size)
        self._totals = np.zeros(4)
        # A score counts in units of what one early spike of weight 1 gives it.
        self._per_score = 1.0
        if discount := network.readout.discount:
            area = cell.current_gain / (cell.leak_rate + 1 / discount) / (cell.current_rate + 1 / discount)
            self._per_score = float(response(0.0, 1 / discount, np.median(self._spikes.durations)) / area)
        self._pull = H["pull"] * (cell.tau_m / H["otau"] / discount if discount else 1)

    def learn(self, samples: NDArray[np.int64], rng: np.random.Generator) -> None:
        batch, targets = augmented(self._spikes[samples], self._augment, rng), self._targets[samples]
        tape = self._passes.forward(batch, self._weights, self._delays)
        logits = self._per_score * (tape.scores - tape.scores.max(axis=1, keepdims=True))
        errors = np.exp(logits)
        sums, own = errors.sum(axis=1), (np.arange(len(batch)), targets)
        errors /= sums[:, None]
        errors[own] -= 1 - H["smooth"]
        errors -= H["smooth"] / errors.shape[1]
        counts = {name: tape.counts(name) / len(batch) for name in self._network.populations if name != OUTPUT}
        pulls = {name: self._pull / len(batch) * (n - n.clip(H["lo"], H["hi"])) for name, n in counts.items()}
        in_weights, in_delays = self._passes.backward(tape, errors * (self._per_score / len(batch)), {}, pulls)
        self._descend(in_weights + in_delays, counts)
        spikes = len(batch) * np.concatenate([np.zeros(0), *counts.values()]).mean() if counts else 0
        self._totals += (np.log(sums) - logits[own]).sum(), (logits.argmax(axis=1) != targets).sum(), spikes, len(batch)

    def _descend(self, gradients: list[NDArray[np.float64]], counts: Mapping[str, NDArray[np.float64]]) -> None:
        share = 0.5 + 0.5 * math.cos(math.pi * self._step / self._n_steps)
        self._step += 1
        for values, moments, gradient, rate in zip(
            self._weights + self._delays, self._moments, gradients, self._rates, strict=True
        ):
            if rate:
                adam.descend(
                    values.reshape(-1),
                    *moments,
                    gradient.reshape(-1),
                    adam.constants_of(rate * share, self._step, float),
                )
        for c, weights, delays, floor, rate in zip(
            self._network.connections, self._weights, self._delays, self._passes.floors, self._rates, strict=False
        ):
            np.maximum(delays, floor, out=delays)
            if H["wd"]:
                weights *= 1 - H["wd"] * share
            if c.target in counts and not counts[c.target].all():  # a silent neuron gets no gradient
                weights[:, counts[c.target] == 0] += H["nudge"] * rate * share

    def figures(self) -> dict[str, float]:
        """Since the last call."""
        means, self._totals = (self._totals[:3] / self._totals[3]).tolist(), np.zeros(4)
        return dict(zip(("loss", "error", "spikes"), means, strict=True))

    def network(self) -> Network:
        weights = [self._weights[0] * (1 - H["drop"]*H["comp"]), *self._weights[1:]]
        return self._network.replace(connections=self._passes.connections(weights, self._delays))

    def arrays(self) -> dict[str, NDArray[Any]]:
        """All that has changed since the start."""
        changing = enumerate(self._weights + self._delays + self._moments)
        return {"step": np.array(self._step)} | {str(k): array for k, array in changing}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, array in self.arrays().items():
            array[...] = arrays[name]
        self._step = int(arrays["step"])
