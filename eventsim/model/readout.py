"""How a network's activity becomes a decision."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import checked_labels, checked_time
from eventsim._base.errors import EventsimError
from eventsim._base.immutable import ReadOnlyArrays
from eventsim.data.spikes import Spikes
from eventsim.model.declared import PerNeuron

_OF_SPIKES = ("count", "first_spike", "number")
_WIDEST_SCORES = 128


@dataclass(frozen=True, eq=False)
class Readout(ReadOnlyArrays):
    """The decision rule of a network. The highest score wins, and ties go to the lowest index.

    Args:
        population: whose activity decides.
        classes: `[class]`, the label of each; by default neuron `j` stands for class `j`. With `k` times as many
            neurons as classes, each run of `k` neurons votes for one class with its mean. One neuron decides between
            two classes: the second if it fires, or if its voltage reaches its threshold (0 for an `LI`).
        rule: what a neuron scores. `"count"`: its spikes. `"first_spike"`: minus the time of its first spike in ms,
            or minus the duration if it is silent. `"peak"`, `"mean"`, `"last"`: its highest, mean or last voltage,
            taken without resets. With `"number"` the population's total spike count is itself the decision.
        discount: for `"mean"`, weigh the voltage at time `t` by `exp(-t / discount)`, in ms.

    Example:
        >>> es.Readout("out", classes=["left", "right"]).decide(np.array([[3.0, 5.0]]))
        array(['right'], dtype='<U5')
    """

    population: str
    classes: Any = None
    rule: Literal["count", "first_spike", "number", "peak", "mean", "last"] = "count"
    discount: float | None = None

    def __post_init__(self) -> None:
        if self.rule not in (rules := (*_OF_SPIKES, "peak", "mean", "last")):
            raise EventsimError(f"the readout rule must be one of {', '.join(map(repr, rules))}, not {self.rule!r}")
        if self.classes is not None:
            self._set(classes=checked_labels(self.classes, len(self.classes)))
        if self.discount is not None:
            self._set(discount=checked_time("discount", self.discount))
            if self.rule != "mean":
                raise EventsimError("only a readout by the mean voltage takes a discount")

    @property
    def needs_spikes(self) -> bool:
        """Whether the rule reads spikes, and not voltages."""
        return self.rule in _OF_SPIKES

    def measure(self, spikes: Spikes) -> NDArray[Any]:
        """Apply a rule that reads spikes.

        Args:
            spikes: those of the readout's population.

        Returns:
            `[sample, neuron]`: the spike counts, or for `"first_spike"` minus the first times in ms.
        """
        if self.rule != "first_spike":
            return spikes.unit_counts()
        firsts = np.repeat(spikes.durations[:, None], spikes.n_units, axis=1)
        np.minimum.at(firsts, (spikes.sample_indices, spikes.units), spikes.times)
        return -firsts

    def check_size(self, n_neurons: int) -> None:
        """Refuse a population that cannot be shared evenly among the classes.

        Args:
            n_neurons: its size.
        """
        if self.classes is None or self._is_binary(n_neurons):
            return
        if not len(self.classes) or n_neurons % len(self.classes):
            raise EventsimError(f"the {n_neurons} readout neurons cannot be shared among {len(self.classes)} classes")

    def counts_each_neuron(self, n_neurons: int) -> bool:
        """Whether a log leaves the scores out, to save memory, and counts its spikes again when they are asked for.

        Args:
            n_neurons: the size of the readout's population.

        Returns:
            True if the scores are just the spike counts of many neurons.
        """
        return self.rule == "count" and self.classes is None and n_neurons > _WIDEST_SCORES

    def scores(self, activity: Any, threshold: PerNeuron, durations: NDArray[np.float64]) -> Any:
        """Turn what each neuron did into a score for each class.

        Args:
            activity: `[sample, neuron]`: what the rule measured.
            threshold: the neurons' own, which a single neuron's voltage must reach to choose the second class.
            durations: `[sample]` in ms.

        Returns:
            `[sample, class]`.
        """
        activity = np.asarray(activity, np.float64)
        n_samples, n_neurons = activity.shape
        if self.rule == "number":
            return activity.sum(axis=1, keepdims=True)
        if self._is_binary(n_neurons):
            just_below = np.nextafter(np.where(np.isfinite(threshold), threshold, 0.0), -np.inf)
            silent: Any = {"count": 0.5, "first_spike": -durations}.get(self.rule, just_below)
            return np.column_stack([np.broadcast_to(silent, n_samples), activity])
        if self.classes is None:
            return activity
        return activity.reshape(n_samples, len(self.classes), n_neurons // len(self.classes)).mean(axis=2)

    def to_neurons(self, of_scores: NDArray[np.float64], n_neurons: int) -> NDArray[np.float64]:
        """Carry a gradient back through `scores`.

        Args:
            of_scores: `[sample, class]`: the gradient of a loss with respect to the scores.
            n_neurons: the size of the readout's population.

        Returns:
            `[sample, neuron]`: its gradient with respect to what the rule measured.
        """
        if self.rule == "number":
            return np.repeat(of_scores, n_neurons, axis=1)
        if self._is_binary(n_neurons):
            return of_scores[:, 1:]
        voters = n_neurons // of_scores.shape[1]
        return np.repeat(of_scores, voters, axis=1) / voters

    def decide(self, scores: NDArray[np.float64]) -> NDArray[Any]:
        """Choose the class with the highest score.

        Args:
            scores: `[sample, class]`.

        Returns:
            `[sample]`: the labels, or for the rule `"number"` the counts.
        """
        if self.rule == "number":
            return scores[:, 0].astype(np.int64)
        winners = scores.argmax(axis=1)
        return winners if self.classes is None else self.classes[winners]

    def _is_binary(self, n_neurons: int) -> bool:
        return n_neurons == 1 and self.classes is not None and len(self.classes) == 2
