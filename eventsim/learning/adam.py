"""Adam with torch's defaults (Kingma and Ba 2015), as one compiled pass over flat arrays."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from eventsim._base.jit import inlined, kernel

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8

_NEGLIGIBLE = 1e-30  # a moment that is left to decay further becomes a slow subnormal number


def corrected(rate: Any, steps: Any) -> tuple[Any, Any]:
    """The step size and epsilon, with both corrections for the moments' start at 0 folded in."""
    root = (1 - BETA_2**steps) ** 0.5
    return rate * root / (1 - BETA_1**steps), EPSILON * root


def constants_of(rate: float, steps: int, dtype: DTypeLike) -> NDArray[Any]:
    return np.array([1 - BETA_1, 1 - BETA_2, *corrected(rate, steps), _NEGLIGIBLE], dtype)


@inlined
def update(parameter: Any, mean: Any, square: Any, gradient: Any, constants: Any) -> None:
    forget_mean, forget_square, size, epsilon, negligible = constants
    zero = negligible - negligible  # in the parameters' own precision
    for j in range(len(parameter)):
        m = mean[j] + forget_mean * (gradient[j] - mean[j])
        v = square[j] + forget_square * (gradient[j] * gradient[j] - square[j])
        mean[j], square[j] = m if abs(m) > negligible else zero, v if v > negligible else zero
        parameter[j] -= size * m / (np.sqrt(v) + epsilon)


@kernel
def descend(parameter: Any, mean: Any, square: Any, gradient: Any, constants: Any) -> None:
    update(parameter, mean, square, gradient, constants)
