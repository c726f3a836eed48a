"""The multi-spike tempotron of Gütig (2016): a neuron that learns how often to fire."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.checks import checked_number, checked_whole
from eventsim._base.errors import EventsimError
from eventsim.augment import Augmentation
from eventsim.data.log import as_spikes
from eventsim.data.spikes import Spikes
from eventsim.learning.tempotron.base import OUTPUT, ExactClassifier, Patterns
from eventsim.learning.tempotron.peaks import Trains
from eventsim.learning.tempotron.rules import SPIKE, Learners, UpdateRule, critical_threshold, train_counts
from eventsim.model.neuron import LIF
from eventsim.model.readout import Readout
from eventsim.simulation.running import Simulation

_STEP = 0.1
"""With the default rate, the fraction of the threshold by which one error moves the voltage, momentum included."""

_MOST_SPIKES = 100_000


class MultiSpikeTempotron(ExactClassifier):
    """One exact neuron, reset by subtraction, whose labels are spike counts.

    The kth *critical threshold* is the largest threshold at which the neuron fires k spikes. With o spikes where more
    are wanted, the rule climbs the gradient of critical threshold o + 1; where fewer, it descends that of o.

    Args:
        tau_m: in ms.
        tau_s: in ms. By default a quarter of `tau_m`.
        rest: the voltage without input.
        threshold: the voltage at which a neuron fires.
        learning_rate: by default it follows the size and firing rates of the data; see `learning_rate_`.
        momentum: the share of its last change that the neuron repeats at its next error.
        initial_rate: the weights start out random, and raised together until the neuron fires at this many Hz.
        max_epochs: the most passes over the data.
        augment: changes from `eventsim.augment`, made to each training sample.
        validation_fraction: hold out this share of the samples, and score them after each epoch.
        patience: with a validation set, stop after this many epochs without a better score.
        random_state: a seed.

    Attributes:
        network_: what was learned, for either backend.
        history_: for each epoch the `error`, and any `validation_score`.

    Example:
        >>> trials = es.generate.latency_patterns(4, n_units=200, seed=0)
        >>> es.MultiSpikeTempotron(max_epochs=500, random_state=0).fit(trials, [0, 1, 2, 3]).predict(trials)
        array([0, 1, 2, 3])
    """

    def __init__(
        self,
        tau_m: float = 20.0,
        tau_s: float | None = None,
        *,
        rest: float = 0.0,
        threshold: float = 1.0,
        learning_rate: float | None = None,
        momentum: float = 0.99,
        initial_rate: float = 5.0,
        max_epochs: int = 100,
        augment: Sequence[Augmentation] = (),
        validation_fraction: float | None = None,
        patience: int = 10,
        random_state: Any = None,
    ) -> None:
        self.tau_m = tau_m
        self.tau_s = tau_s
        self.rest = rest
        self.threshold = threshold
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.initial_rate = initial_rate
        self.max_epochs = max_epochs
        self.augment = augment
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.random_state = random_state

    @classmethod
    def from_weights(cls, weights: ArrayLike, **parameters: Any) -> Self:
        """A ready neuron with one weight per unit."""
        self = cls(**parameters)
        self._keep(np.reshape(weights, (1, -1)), self._cell(None), Readout(OUTPUT, rule="number"))
        self.history_, self.learning_rate_ = [], self.learning_rate or 0.01
        return self

    def critical_threshold(self, sample: Spikes, k: int) -> tuple[float, NDArray[np.float64]]:
        """The largest threshold at which one sample gives k spikes, and its gradient with respect to the weights.

        A voltage that never rises above rest gives `rest` and zeros.
        """
        trains, weights = Trains.of(self._one(sample), self.cell_), self.weights_[:, 0].copy()
        spikes, gradient = np.empty(checked_whole("k", k), SPIKE), np.zeros(len(weights))
        height = critical_threshold(trains, 0, weights, float(self.threshold - self.rest), 1e-14, spikes, 1.0, gradient)
        return self.rest + height, gradient

    def _scores(self, X: Spikes) -> NDArray[np.float64]:
        return Simulation(self.network_).scores(self.network_.accept(as_spikes(X)))

    def _cell(self, spikes: Spikes | None) -> LIF:
        cell = self._cell_with(checked_number("tau_m", self.tau_m, above=0), "subtract")
        checked_number("tau_s", cell.tau_s, above=0)
        return cell

    def _readout(self, labels: NDArray[Any]) -> Readout:
        if labels.dtype.kind == "U" or (labels % 1 != 0).any() or labels.min() < 0 or labels.max() >= _MOST_SPIKES:
            raise EventsimError(
                f"a multi-spike tempotron's labels are spike counts: whole numbers from 0 to {_MOST_SPIKES - 1:,}"
            )
        return Readout(OUTPUT, rule="number")

    def _initial_weights(
        self, patterns: Patterns, labels: NDArray[Any], readout: Readout, rng: np.random.Generator
    ) -> NDArray[np.float64]:
        some, height = patterns.some(), float(self.threshold - self.rest)
        trains, weights = Trains.of(some, patterns.cell), rng.normal(1.0, 0.3, some.n_units)
        counts = np.rint(checked_number("initial_rate", self.initial_rate, above=0) * some.durations / 1000).clip(
            1, _MOST_SPIKES
        )
        criticals = [
            critical_threshold(
                trains, sample, weights, height, 1e-3, np.empty(int(count), SPIKE), 0.0, np.zeros(len(weights))
            )
            for sample, count in enumerate(counts)
        ]
        return weights[None] * height / (np.mean(criticals) or 1.0)

    def _default_rate(self, patterns: Patterns) -> float:
        return _STEP * (self.threshold - self.rest) * (1 - self.momentum) / patterns.sensitivity()

    def _targets(self, labels: NDArray[Any]) -> NDArray[np.int64]:
        return labels.astype(np.int64)

    def _epoch(
        self, patterns: Patterns, targets: NDArray[np.int64], learners: Learners, epoch: int, rng: np.random.Generator
    ) -> int:
        rule = UpdateRule(
            float(self.learning_rate_), float(self.momentum), float(self.threshold - self.rest), 0.0, False
        )
        ones, spikes = np.ones(patterns.spikes.n_units), np.empty(_MOST_SPIKES, SPIKE)
        return sum(
            train_counts(trains, places, targets[samples], learners, rule, ones, spikes)
            for samples, trains, places in patterns.blocks(rng.permutation(len(targets)))
        )
