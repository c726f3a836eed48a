"""Arrays laid out for vector instructions."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64


def aligned(shape: int | tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    spare = np.empty(size + CACHE_LINE, np.uint8)
    return spare[-spare.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)
