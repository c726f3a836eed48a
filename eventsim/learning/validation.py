"""Cross-validation with the choices that the command line makes."""

from contextlib import nullcontext
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score

from eventsim._base.errors import EventsimError
from eventsim.learning.base import Classifier


def cross_validated(
    classifier: Classifier, samples: Any, labels: NDArray[Any], folds: int, client: Any = None
) -> NDArray[np.float64]:
    """The accuracy in each of ``folds`` shuffled folds, which run on a Dask ``client`` if one is given.

    Folds have each class in proportion, unless some class has fewer samples than there are folds.
    """
    if folds > len(labels):
        raise EventsimError(f"{len(labels)} samples cannot be split into {folds} folds")
    kind = StratifiedKFold if np.unique(labels, return_counts=True)[1].min() >= folds else KFold
    splits = kind(folds, shuffle=True, random_state=classifier.random_state)
    with nullcontext() if client is None else joblib.parallel_config("dask", client=client, n_jobs=-1):
        return cross_val_score(classifier, samples, labels, cv=splits, error_score="raise")
