"""How a network's activity becomes a decision."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from eventsim._base.checks import checked_labels
from eventsim._base.errors import EventsimError
from eventsim._base.immutable import ReadOnlyArrays
from eventsim.model.neuron import PerNeuron

_WIDEST_SCORES = 128


@dataclass(frozen=True, eq=False)
class Readout(ReadOnlyArrays):
    """The decision rule of a network.

    Args:
        population: whose activity decides.
        classes: the label of each class; by default neuron ``j`` stands for class ``j``. With ``k`` times as many
            neurons as classes, each run of ``k`` neurons votes for one class with its mean. One neuron decides
            between two classes: the second if it fires.
        rule: ``"count"`` scores by spike count, ``"peak"`` by the highest voltage, taken without reset or shunting.
            The highest score wins, and ties go to the lowest index. With ``"number"`` the population's total spike
            count is itself the decision.
    """

    population: str
    classes: Any = None
    rule: Literal["count", "peak", "number"] = "count"

    def __post_init__(self) -> None:
        if self.rule not in ("count", "peak", "number"):
            raise EventsimError(f"the readout rule must be 'count', 'peak' or 'number', not {self.rule!r}")
        if self.classes is not None:
            object.__setattr__(self, "classes", checked_labels(self.classes, len(self.classes)))

    @property
    def needs_spikes(self) -> bool:
        return self.rule != "peak"

    def check_size(self, n_neurons: int) -> None:
        if self.classes is None or self._is_binary(n_neurons):
            return
        if not len(self.classes) or n_neurons % len(self.classes):
            raise EventsimError(f"the {n_neurons} readout neurons cannot be shared among {len(self.classes)} classes")

    def counts_each_neuron(self, n_neurons: int) -> bool:
        """Whether the scores are the spike counts of so many neurons that a log should not hold them a second time."""
        return self.rule == "count" and self.classes is None and n_neurons > _WIDEST_SCORES

    def scores(self, activity: NDArray[Any], threshold: PerNeuron) -> NDArray[np.float64]:
        """``[sample, class]`` from each neuron's count or peak, ``[sample, neuron]``."""
        activity = np.asarray(activity, np.float64)
        n_samples, n_neurons = activity.shape
        if self.rule == "number":
            return activity.sum(axis=1, keepdims=True)
        if self._is_binary(n_neurons):
            just_silent = np.nextafter(threshold, -np.inf) if self.rule == "peak" else 0.5
            return np.column_stack([np.full(n_samples, just_silent), activity])
        if self.classes is None:
            return activity
        return activity.reshape(n_samples, len(self.classes), n_neurons // len(self.classes)).mean(axis=2)

    def decide(self, scores: NDArray[np.float64]) -> NDArray[Any]:
        """The label that each sample's scores stand for."""
        if self.rule == "number":
            return scores[:, 0].astype(np.int64)
        winners = scores.argmax(axis=1)
        return winners if self.classes is None else self.classes[winners]

    def _is_binary(self, n_neurons: int) -> bool:
        return n_neurons == 1 and self.classes is not None and len(self.classes) == 2
