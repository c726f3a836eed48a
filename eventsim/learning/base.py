"""What the classifiers share: labels, validation splits, scoring, telling why a fit has failed, and being saved."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from eventsim._base.checks import agree, checked_labels, checked_number, checked_whole, rebuilt
from eventsim._base.errors import EventsimError
from eventsim._base.progress import show_progress
from eventsim._base.units import in_unit
from eventsim.augment import Augmentation, as_plain, from_plain
from eventsim.data.log import Log, as_spikes
from eventsim.data.shaping.holdout import held_out
from eventsim.data.spikes import Spikes
from eventsim.encode.images import static_array
from eventsim.io.native.models import ClassifierState
from eventsim.model.declared import Parts
from eventsim.model.network import Network
from eventsim.simulation.running import Simulation

Labelled = tuple[Any, NDArray[Any]]

_CHECKED = 256  # samples
_UNITS = dict.fromkeys(("tau_m", "tau_s", "max_delay", "dt"), "ms") | {"initial_rate": "Hz"}
_UNITS |= dict.fromkeys(("rest", "threshold", "reset", "initial_weights"), "mV")

_NEARLY_SILENT = 0.02  # spikes per neuron and sample


class Classifier(ClassifierMixin, BaseEstimator):
    """`X` is `Spikes`, and labels come from it when `y` is absent.

    Attributes:
        network_: what was learned, for either backend.
        n_epochs_: the epochs that were run.
        history_: one dictionary of figures per epoch.
    """

    network_: Network
    history_: list[dict[str, Any]]
    random_state: Any
    validation_fraction: float | None

    augment: Any

    _IF_SILENT: ClassVar[str] = "raise `learning_rate`"
    _IF_SPARSE: ClassVar[str] = "raise `tau_m`"
    _SAVED: ClassVar[tuple[str, ...]] = ("history_",)

    def __setattr__(self, name: str, value: Any) -> None:
        """A quantity becomes a plain number at once, so that it means the same in a clone and in a file."""
        super().__setattr__(name, in_unit(name, value, _UNITS[name]) if name in _UNITS else value)

    @property
    def n_epochs_(self) -> int:
        return len(self.history_)

    @property
    def validation_score_(self) -> float | None:
        """The validation score of the weights that were kept, if there was a validation set."""
        return self.history_[-1].get("validation_score") if self.history_ else None

    @property
    def classes_(self) -> NDArray[Any]:
        return self.network_.readout.classes

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def predict(self, X: Any) -> NDArray[Any]:
        """The label of each sample, by the network's readout."""
        check_is_fitted(self)
        return self.network_.readout_for(_unlogged(X)).decide(self._scores(X))

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """The readout's `[sample, class]` scores; for two classes, the second's lead over the first."""
        check_is_fitted(self)
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def score(self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
        """The fraction of samples decided rightly."""
        labels = labels_of(X, y)
        right = agree(self.predict(X), labels)
        self.network_.check_labels(_unlogged(X), labels)
        return float(np.average(right, weights=None if sample_weight is None else np.array(sample_weight)))

    def state(self) -> ClassifierState:
        """All that a file must hold beside the network."""
        fitted = {name: getattr(self, name) for name in self._SAVED}
        return ClassifierState(type(self).__name__, self._parameters(), fitted, {})

    @classmethod
    def from_state(cls, state: ClassifierState, network: Network) -> Self:
        augment = (
            {"augment": list(map(from_plain, state.parameters["augment"]))} if "augment" in state.parameters else {}
        )
        classifier = rebuilt(cls, state.parameters | augment)
        classifier.network_ = network
        for name in cls._SAVED:
            setattr(classifier, name, state.fitted[name])
        return classifier

    def _scores(self, X: Any) -> NDArray[np.float64]:
        raise NotImplementedError

    def _parameters(self) -> dict[str, Any]:
        """The parameters as plain data: a random generator is not."""
        parameters = self.get_params() | ({} if isinstance(self.random_state, Integral) else {"random_state": None})
        del parameters["augment"]
        return parameters | ({"augment": list(map(as_plain, self._augmentations()))} if self.augment else {})

    def _augmentations(self) -> tuple[Augmentation, ...]:
        return Parts((Augmentation,))("augment", self.augment)

    def _check_learned(self, X: Any, labels: NDArray[Any]) -> None:
        """Warn if the fit does no better on its own training samples than a constant answer would."""
        if not self.history_ or not np.any(self.history_[-1]["error"]):
            return
        some = np.sort(np.random.default_rng(0).permutation(len(labels))[:_CHECKED])
        with show_progress(False):
            decided = self.network_.readout.decide(self._scores(X[some]))
            if complaint := _at_chance(decided, labels[some]):
                cause = _likely_cause(self.network_, X[some[:32]], self._IF_SILENT, self._IF_SPARSE)
                warnings.warn(f"{type(self).__name__} has not learned: {complaint}. {cause}", ConvergenceWarning, 3)

    def _seed(self) -> int:
        """`random_state` as one number, drawn if it is None or a generator."""
        if isinstance(self.random_state, Integral):
            return checked_whole("random_state", self.random_state, least=0)
        return int(np.random.default_rng(self.random_state).integers(2**32))

    def _split(self, X: Any, labels: NDArray[Any], validation: Any, seed: int) -> tuple[Labelled, Labelled | None]:
        """The training part, and the validation part if one was given or asked for."""
        if not len(labels):
            raise EventsimError("there are no samples to train on")
        if validation is not None:
            held, held_labels = validation if isinstance(validation, tuple) else (validation, None)
            return (X, labels), (held, labels_of(held, held_labels))
        if self.validation_fraction is None:
            return (X, labels), None
        fraction = checked_number("validation_fraction", self.validation_fraction, above=0, below=1)
        held = held_out(len(labels), labels, getattr(X, "recordings", None), fraction, seed)
        return (X[~held], labels[~held]), (X[held], labels[held])


def _unlogged(X: Any) -> Any:
    return X.output if isinstance(X, Log) else X


def spikes_or_array(X: Any) -> Spikes | NDArray[Any]:
    return as_spikes(X) if isinstance(X, Spikes | Log) else static_array(X)


def labels_of(X: Any, y: ArrayLike | None) -> NDArray[Any]:
    labels = getattr(X, "labels", None) if y is None else y
    if labels is None:
        raise EventsimError("the data has no labels; pass y, or use a recording that has them")
    return checked_labels(labels, len(X))


def classes_in(labels: NDArray[Any]) -> NDArray[Any]:
    if labels.dtype.kind == "f" and (labels % 1).any() and len(np.unique(labels)) > max(len(labels) / 2, 10):
        raise EventsimError("the labels look like measurements, with few repeats; a classifier needs classes")
    classes = np.unique(labels)
    if len(classes) < 2:
        raise EventsimError(f"training needs at least two classes, but the labels hold only {classes.tolist()}")
    return classes


def _at_chance(decided: NDArray[Any], labels: NDArray[Any]) -> str | None:
    """What is wrong with these decisions, if they are no better than always giving the commonest label."""
    accuracy, chance = np.mean(decided == labels), np.unique(labels, return_counts=True)[1].max() / len(labels)
    if chance < 1 and (decided == decided[0]).all():
        return f"it gives {decided[0].item()!r} for every training sample that was tried"
    if accuracy < min(chance + np.sqrt(chance * (1 - chance) / len(labels)), 1):
        return f"it gets {accuracy:.0%} of its own training samples right, where one fixed answer gets {chance:.0%}"
    return None


def _likely_cause(network: Network, samples: Any, if_silent: str, if_sparse: str) -> str:
    if isinstance(samples, Spikes):
        if not np.median(samples.counts):
            return "Most samples hold no events; check how they were cut"
        log = Simulation(network).run(network.accept(samples))
        for name in network.order:
            is_needed = name != network.readout.population or network.readout.needs_spikes
            if is_needed and (rate := log[name].n_events / len(samples) / log[name].n_units) < _NEARLY_SILENT:
                return (
                    f"The neurons of {name!r} are nearly silent, with {rate:.2g} spikes a sample each, from "
                    f"{samples.counts.mean():,.0f} input events in {samples.durations.mean():,.4g} ms; {if_silent}"
                )
        memory = np.mean(network.populations[network.order[0]].cell.tau_m)
        if (together := samples.n_events / samples.durations.sum() * memory) < 1:
            return f"Only {together:.2g} input events come in the {memory:.3g} ms that a neuron remembers; {if_sparse}"
    return "Check that the labels belong to the samples, then try more epochs or another `learning_rate`"
