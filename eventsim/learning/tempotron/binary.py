"""The tempotron of Gütig and Sompolinsky (2006): a neuron that learns whether to fire."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.checks import checked_number, checked_whole
from eventsim._base.errors import EventsimError
from eventsim.augment import Augmentation
from eventsim.data.log import as_spikes
from eventsim.data.spikes import Spikes
from eventsim.learning.base import classes_in, labels_of
from eventsim.learning.tempotron.base import OUTPUT, ExactClassifier, Patterns
from eventsim.learning.tempotron.rules import SPIKE, Learners, UpdateRule, train_binary, train_voters
from eventsim.model.neuron import LIF
from eventsim.model.readout import Readout

# The default schedules: by how much of the threshold one error moves the voltage at first, momentum included, and
# after how many epochs that has halved. Storing many patterns needs small steps that fall slowly. With a margin the
# aim is to generalise, for which large steps that fall fast did best in cross-validation.
_WITHOUT_MARGIN = (0.4, 2000.0)
_WITH_MARGIN = (2.0, 3.0)


class Tempotron(ExactClassifier):
    """Classifies by the peak voltage of exact neurons: one for two classes, and otherwise one per class.

    On an error each weight moves by `rate` times its unit's summed kernels at the time of the peak, up after a miss
    and down after a false alarm.

    Args:
        tau_m: in ms. By default a fifth of the median duration of the samples, or with voters down to a tenth.
        tau_s: in ms. By default a quarter of `tau_m`.
        rest: the voltage without input.
        threshold: the voltage at which a neuron fires.
        learning_rate: by default it follows the size and firing rates of the data; see `learning_rate_`.
        rate_halving: the rate in an epoch is `learning_rate / (1 + epoch / rate_halving)`. By default a given
            rate stays constant, and the default rate falls.
        momentum: the share of its last change that a neuron repeats at its next error.
        shunting: after a false alarm, drop the inputs later than the crossing before finding the peak.
        margin: while training, the peak must clear the threshold by this fraction of its height above rest. By
            default 0 for a single neuron, and 0.5 where the peaks of several compete.
        voters: tempotrons per class. Their mean peak decides, and when it errs each learns at its own peak, without
            shunting. In the first epoch each learns at its own point of the sample, so that they differ.
        initial_weights: the deviation of random weights as a fraction of `threshold - rest`, or the weights
            themselves, `[unit]` or `[unit, neuron]`.
        max_epochs: the most passes over the data.
        augment: changes from `eventsim.augment`, made to each training sample.
        validation_fraction: hold out this share of the samples, and score them after each epoch.
        patience: with a validation set, stop after this many epochs without a better score.
        random_state: a seed.

    Attributes:
        network_: what was learned, for either backend.
        history_: for each epoch the `error`, and any `validation_score`.

    Example:
        >>> patterns = es.generate.latency_patterns(40, n_units=100, seed=0)
        >>> es.Tempotron(10.0, random_state=0).fit(patterns).score(patterns)
        1.0
    """

    def __init__(
        self,
        tau_m: float | None = None,
        tau_s: float | None = None,
        *,
        rest: float = 0.0,
        threshold: float = 1.0,
        learning_rate: float | None = None,
        rate_halving: float | None = None,
        momentum: float = 0.9,
        shunting: bool = True,
        margin: float | None = None,
        voters: int = 1,
        initial_weights: ArrayLike = 1e-3,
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
        self.rate_halving = rate_halving
        self.momentum = momentum
        self.shunting = shunting
        self.margin = margin
        self.voters = voters
        self.initial_weights = initial_weights
        self.max_epochs = max_epochs
        self.augment = augment
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.random_state = random_state

    @classmethod
    def from_weights(cls, weights: ArrayLike, tau_m: float, tau_s: float | None = None, **parameters: Any) -> Self:
        """A ready tempotron with these weights: `[unit]` for the classes False and True, or `[unit, class]`."""
        self = cls(tau_m, tau_s, initial_weights=weights, **parameters)
        rows = np.atleast_2d(np.transpose(weights))
        classes = np.arange(len(rows)) if len(rows) > 1 else np.array([False, True])
        self._keep(rows, self._cell_with(tau_m, "shunt"), Readout(OUTPUT, classes, "peak"))
        self.history_, self.learning_rate_ = [], self.learning_rate or 0.01
        return self

    def weight_update(self, sample: Spikes, label: Any = None) -> NDArray[np.float64]:
        """The change, like `weights_`, that the rule makes for one sample, without momentum. Zero if it is right."""
        sample, weights = self._one(sample), self.weights_.T.copy()
        learners = Learners(weights, np.zeros_like(weights))
        targets = self._targets(self._own_labels(sample, None if label is None else [label]))
        self._show(Patterns(sample, self.cell_), np.arange(1), targets, learners, self.learning_rate_, 0.0)
        return learners.velocity.T

    def adapt(self, X: Spikes, y: ArrayLike | None = None) -> Self:
        """Apply `weight_update` for each sample in turn."""
        spikes, weights = self.network_.accept(as_spikes(X)), self.weights_.T.copy()
        learners, targets = Learners(weights, np.zeros_like(weights)), self._targets(self._own_labels(spikes, y))
        self._show(Patterns(spikes, self.cell_), np.arange(len(spikes)), targets, learners, self.learning_rate_, 0.0)
        self._keep_weights(weights)
        return self

    def _own_labels(self, spikes: Spikes, y: ArrayLike | None) -> NDArray[Any]:
        """The labels as the model numbers its classes."""
        labels, theirs = labels_of(spikes, y), self.network_.readout_for(spikes).classes
        matches = labels[:, None] == theirs
        return self.classes_[matches.argmax(axis=1)] if matches.any(axis=1).all() else labels

    def _scores(self, X: Spikes) -> NDArray[np.float64]:
        return self.network_.readout.scores(self.peak(X)[1], self.threshold, as_spikes(X).durations)

    def _cell(self, spikes: Spikes) -> LIF:
        # Voters do best with a short memory each, but one that is shorter than the gaps between events adds up nothing.
        parts = 5 if self.voters == 1 else np.clip(np.median(spikes.counts), 5, 10)
        usual = float(np.median(spikes.durations) / parts)
        return self._cell_with(usual if self.tau_m is None else self.tau_m, "shunt")

    def _readout(self, labels: NDArray[Any]) -> Readout:
        return Readout(OUTPUT, classes_in(labels), "peak")

    def _initial_weights(
        self, patterns: Patterns, labels: NDArray[Any], readout: Readout, rng: np.random.Generator
    ) -> NDArray[np.float64]:
        n_classes, voters = len(readout.classes), checked_whole("voters", self.voters)
        shape = (1 if (n_classes, voters) == (2, 1) else n_classes * voters, patterns.spikes.n_units)
        if np.ndim(self.initial_weights) == 0:
            deviation = checked_number("initial_weights", self.initial_weights, least=0)
            return rng.normal(0, deviation * (self.threshold - self.rest), shape)
        weights = np.array(np.transpose(self.initial_weights), np.float64, order="C", ndmin=2)
        if weights.shape != shape:
            raise EventsimError(f"initial_weights has shape {weights.T.shape}, but [unit, neuron] is {shape[::-1]}")
        return weights

    def _margin(self) -> float:
        if self.margin is None:
            return 0.5 if self.weights_.shape[1] > 1 else 0.0
        return checked_number("margin", self.margin, least=0, below=1)

    def _schedule(self) -> tuple[float, float]:
        return _WITH_MARGIN if self._margin() else _WITHOUT_MARGIN

    def _default_rate(self, patterns: Patterns) -> float:
        return self._schedule()[0] * (self.threshold - self.rest) * (1 - self.momentum) / patterns.sensitivity()

    def _targets(self, labels: NDArray[Any]) -> NDArray[np.int8]:
        classes, n_neurons = self.classes_, self.weights_.shape[1]
        if not np.isin(labels, classes).all():
            raise EventsimError(f"the labels must be among the classes {classes.tolist()}")
        owners = classes[1:] if n_neurons == 1 else np.repeat(classes, n_neurons // len(classes))
        return np.where(labels[:, None] == owners, 1, -1).astype(np.int8)

    def _epoch(
        self, patterns: Patterns, targets: NDArray[np.int8], learners: Learners, epoch: int, rng: np.random.Generator
    ) -> int:
        halving = self._schedule()[1] if self.learning_rate is None else np.inf
        halving = halving if self.rate_halving is None else checked_number("rate_halving", self.rate_halving, above=0)
        rate = self.learning_rate_ / (1 + epoch / halving)
        return self._show(patterns, rng.permutation(len(targets)), targets, learners, rate, self.momentum, epoch == 0)

    def _show(
        self, patterns: Patterns, order: NDArray[np.int64], targets: NDArray[np.int8], learners: Learners,
        rate: float, momentum: float, is_first: bool = False,
    ) -> int:  # fmt: skip
        rule = UpdateRule(
            float(rate), float(momentum), float(self.threshold - self.rest), self._margin(), bool(self.shunting)
        )
        ones, peaks, errors = np.ones(patterns.spikes.n_units), np.empty(self.voters, SPIKE), 0
        for samples, trains, places in patterns.blocks(order):
            lesson = (trains, places, targets[samples], learners, rule, ones)
            errors += train_binary(*lesson) if self.voters == 1 else train_voters(*lesson, is_first, peaks)
        return errors
