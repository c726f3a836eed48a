"""Cross-validation with the choices that the command line makes."""

from contextlib import nullcontext
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import cross_val_score

from eventsim.data.shaping.holdout import fold_indices, fold_numbers


def cross_validated(
    classifier: Any, samples: Any, labels: NDArray[Any], folds: int, seed: int, client: Any = None
) -> NDArray[np.float64]:
    """The accuracy in each of `folds` shuffled folds, which run on a Dask `client` if one is given."""
    recordings = getattr(samples, "recordings", None)
    splits = fold_indices(fold_numbers(len(labels), labels, recordings, folds, seed))
    with nullcontext() if client is None else joblib.parallel_config("dask", client=client, n_jobs=-1):
        return cross_val_score(classifier, samples, labels, cv=splits, error_score="raise")
