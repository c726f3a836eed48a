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
from eventsim.learning.gradients.initial import OUTPUT
from eventsim.learning.gradients.passes import Passes
from eventsim.model.kernels import response
from eventsim.model.network import Network, run_on

_LEAST_SLOPE = 0.1  # thresholds per tau_m. A spike that grazes counts as this steep, or its gradient would blow up
_FEWEST, _MOST, _PULL = 1.0, 5.0, 0.005  # spikes of a hidden neuron in a sample, and the pull toward that range
_OUTPUT_PACE, _DELAY_PACE, _NUDGE = 6.0, 0.1, 0.3  # beside the learning rate
_FEW_EVENTS = 50  # in a sample, of which none can be spared


class Descent:
    """Trains a network on chosen samples of one data set. `settings` has the arguments of `EventProp`."""

    def __init__(self, settings: Any, network: Network, spikes: Spikes, targets: NDArray[np.int64]) -> None:
        self._network, self._targets, self._spikes = network, targets, run_on(spikes, network.response_time)
        self._dropout = checked_number(
            "dropout", usual_dropout(spikes) if settings.dropout is None else settings.dropout, least=0, below=1
        )
        self._augment = [*settings._augmentations(), *[Drop(self._dropout)] * bool(self._dropout)]
        self._smoothing = checked_number("label_smoothing", settings.label_smoothing, least=0, below=1)
        cell, discount = network.populations[OUTPUT].cell, network.readout.discount
        tau_m = float(next(iter(network.populations.values())).cell.tau_m)
        threads = None if settings.threads is None else checked_whole("threads", settings.threads)
        self._passes = Passes(network, bool(settings.delays), threads, _LEAST_SLOPE / tau_m)

        self._weights = [np.array(c.values) for c in network.connections]
        self._delays = [np.array(c.delay) for c in network.connections]
        self._moments = [np.zeros((2, each.size)) for each in self._weights + self._delays]
        rate = checked_number("learning_rate", settings.learning_rate, above=0)
        self._rates = [rate * c.values.std() * (_OUTPUT_PACE if c.target == OUTPUT else 1) for c in network.connections]
        self._rates += [rate * _DELAY_PACE * (c.max_delay - c.min_delay) for c in network.connections]
        self._step, self._n_steps = 0, settings.max_epochs_ * math.ceil(len(spikes) / settings.batch_size)
        self._totals = np.zeros(4)

        self._per_score, self._pull = 1.0, _PULL
        if discount:  # a score then counts in units of what one early spike of weight 1 gives it
            area = cell.current_gain / (cell.leak_rate + 1 / discount) / (cell.current_rate + 1 / discount)
            self._per_score = float(response(0.0, 1 / discount, np.median(self._spikes.durations)) / area)
            self._pull *= tau_m / discount

    def learn(self, samples: NDArray[np.int64], rng: np.random.Generator) -> None:
        batch, targets = augmented(self._spikes[samples], self._augment, rng), self._targets[samples]
        tape, own = self._passes.forward(batch, self._weights, self._delays), (np.arange(len(batch)), targets)
        logits = self._per_score * (tape.scores - tape.scores.max(axis=1, keepdims=True))
        odds = np.exp(logits)
        errors = odds / odds.sum(axis=1, keepdims=True) - self._smoothing / odds.shape[1]
        errors[own] -= 1 - self._smoothing
        counts = {name: tape.counts(name) / len(batch) for name in self._network.populations if name != OUTPUT}
        pulls = {name: self._pull / len(batch) * (n - n.clip(_FEWEST, _MOST)) for name, n in counts.items()}
        in_weights, in_delays = self._passes.backward(tape, errors * (self._per_score / len(batch)), {}, pulls)
        self._descend(in_weights + in_delays, counts)

        loss, n_wrong = (np.log(odds.sum(axis=1)) - logits[own]).sum(), (logits.argmax(axis=1) != targets).sum()
        spikes = len(batch) * np.concatenate(list(counts.values())).mean() if counts else 0
        self._totals += loss, n_wrong, spikes, len(batch)

    def _descend(self, gradients: list[NDArray[np.float64]], counts: Mapping[str, NDArray[np.float64]]) -> None:
        share = 0.5 + 0.5 * math.cos(math.pi * self._step / self._n_steps)
        self._step += 1
        parameters = zip(self._weights + self._delays, self._moments, gradients, self._rates, strict=True)
        for values, moments, gradient, rate in parameters:
            if rate:
                constants = adam.constants_of(rate * share, self._step, float)
                adam.descend(values.reshape(-1), moments[0], moments[1], gradient.reshape(-1), constants)
        for k, c in enumerate(self._network.connections):
            np.maximum(self._delays[k], self._passes.floors[k], out=self._delays[k])
            if c.target in counts and not counts[c.target].all():  # a silent neuron gets no gradient
                self._weights[k][:, counts[c.target] == 0] += _NUDGE * self._rates[k] * share

    def figures(self) -> dict[str, float]:
        """Since the last call."""
        means, self._totals = (self._totals[:3] / self._totals[3]).tolist(), np.zeros(4)
        return dict(zip(("loss", "error", "spikes"), means, strict=True))

    def network(self) -> Network:
        """It will get all input events, so each counts for less than in training."""
        weights = [self._weights[0] * (1 - self._dropout), *self._weights[1:]]
        return self._network.replace(connections=self._passes.connections(weights, self._delays))

    def arrays(self) -> dict[str, NDArray[Any]]:
        """All that has changed since the start."""
        changing = enumerate(self._weights + self._delays + self._moments)
        return {"step": np.array(self._step)} | {str(k): array for k, array in changing}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, array in self.arrays().items():
            array[...] = arrays[name]
        self._step = int(arrays["step"])


def usual_dropout(spikes: Spikes, few: float = _FEW_EVENTS) -> float:
    """The more events a sample has, beyond a `few`, the larger the share that it can spare."""
    return float(np.clip(1 - (few / spikes.counts.mean()) ** 0.16, 0, 0.5))
