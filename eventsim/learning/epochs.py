"""Classifiers that train in batches for a set number of epochs, and can resume from a checkpoint."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eventsim._base.atomic import PathLike
from eventsim._base.checks import checked_whole
from eventsim._base.errors import EventsimError
from eventsim._base.progress import progress_bar, report
from eventsim.io.fingerprint import fingerprint
from eventsim.io.native.models import ClassifierState, read_classifier_state, write_model
from eventsim.learning.base import Classifier, Labelled
from eventsim.model.network import Network


class Checkpoint:
    """Where a fit saves itself, if anywhere.

    Attributes:
        saved: the state that an earlier fit of the same job left there.
    """

    def __init__(self, path: PathLike | None, classifier: "BatchClassifier", data: Any, labels: NDArray[Any]) -> None:
        self.path, self.saved = path, None
        if path is None:
            return
        free = ("max_epochs", "device", "threads")
        self._job = fingerprint({k: v for k, v in classifier._parameters().items() if k not in free}, data, labels)
        if not Path(path).exists():
            return
        self.saved = saved = read_classifier_state(path)
        if saved is None or saved.fitted.get("job") != self._job:
            raise EventsimError(f"{path} is not a checkpoint of this data and these settings; choose another path")
        if len(saved.fitted["history_"]) > classifier.max_epochs_:
            raise EventsimError(f"{path} has already had more than max_epochs={classifier.max_epochs_} epochs")

    def write(self, network: Network, state: ClassifierState) -> None:
        assert self.path is not None
        write_model(self.path, network, state._replace(fitted=state.fitted | {"job": self._job}))


class Trainer(NamedTuple):
    """What a classifier does within and after an epoch."""

    learn: Callable[[NDArray[np.int64], np.random.Generator], None]  # from the samples of one batch
    figures: Callable[[], dict[str, Any]]  # of the epoch that has just ended
    network: Callable[[], Network]
    arrays: Callable[[], dict[str, NDArray[Any]]]  # all that a checkpoint must hold


class BatchClassifier(Classifier):
    max_epochs: Any
    max_epochs_: int
    batch_size: int
    seed_: int

    def _begin(self, path: PathLike | None, data: Any, labels: NDArray[Any]) -> Checkpoint:
        checked_whole("batch_size", self.batch_size)
        self.max_epochs_ = checked_whole("max_epochs", self._most_epochs(len(labels)), least=0)
        checkpoint = Checkpoint(path, self, data, labels)
        saved = checkpoint.saved
        self.seed_, self.history_ = (saved.fitted["seed_"], saved.fitted["history_"]) if saved else (self._seed(), [])
        return checkpoint

    def _check_learned(self, X: Any, labels: NDArray[Any]) -> None:
        """An epoch that was well above chance saves the time of looking."""
        chance = np.unique(labels, return_counts=True)[1].max() / len(labels)
        if self.history_ and 1 - np.ravel(self.history_[-1]["error"])[-1] < chance + 0.1:
            super()._check_learned(X, labels)

    def _most_epochs(self, n_samples: int) -> int:
        return self.max_epochs

    def _run_epochs(self, trainer: Trainer, n_samples: int, held: Labelled | None, checkpoint: Checkpoint) -> None:
        with progress_bar("Training", (self.max_epochs_ - self.n_epochs_) * n_samples) as advance:
            while self.n_epochs_ < self.max_epochs_:
                self._epoch(trainer, n_samples, advance)
                if held is not None or checkpoint.path is not None:
                    self.network_ = trainer.network()
                if held is not None:
                    self.history_[-1]["validation_score"] = self.score(*held)
                if checkpoint.path is not None:
                    checkpoint.write(self.network_, self.state()._replace(arrays=trainer.arrays()))
                report(_described(self.history_[-1]))
        self.network_ = trainer.network()

    def _epoch(self, trainer: Trainer, n_samples: int, advance: Callable[[float], None]) -> None:
        rng = np.random.default_rng([self.seed_, self.n_epochs_ + 1])
        for samples in np.split(rng.permutation(n_samples), range(self.batch_size, n_samples, self.batch_size)):
            trainer.learn(samples, rng)
            advance(len(samples))
        self.history_.append({"epoch": self.n_epochs_ + 1} | trainer.figures())


def _described(figures: dict[str, Any]) -> str:
    pairs = list(zip(np.atleast_1d(figures["loss"]), np.atleast_1d(figures["error"]), strict=True))
    names = [f"block {k} " for k in range(1, len(pairs) + 1)] if np.ndim(figures["loss"]) else [""]
    parts = [f"{name}loss {loss:.3f}, error {error:.1%}" for name, (loss, error) in zip(names, pairs, strict=True)]
    if "validation_score" in figures:
        parts.append(f"validation score {figures['validation_score']:.2%}")
    return f"epoch {figures['epoch']}: {'; '.join(parts)}"
