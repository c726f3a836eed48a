"""NumPy's .npy layout, read and written a block at a time. Nothing is ever unpickled."""

import io
import math
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from eventsim._base.errors import EventsimError
from eventsim.data.outofcore.spool import block_slices

_LONGEST_HEADER = 2**14


class StoredArray:
    """An array in an open file. Only a flat one, or one of shape `(n, 1)`, gives `blocks`."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self.name = file, name
        head = io.BytesIO(file.read(_LONGEST_HEADER))  # NumPy would read whatever length the header claims
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
            self.shape, self.is_fortran, self.dtype = read_header(head)
        except Exception as error:  # the header is Python text, and its parser has errors of many kinds
            raise EventsimError(f"the header of {name} is cut off or corrupted") from error
        self.start = file.seek(head.tell())
        self.size = math.prod(self.shape)
        self.is_flat = self.size >= 0 and self.size in self.shape and not self.dtype.hasobject

    def blocks(self) -> Iterator[NDArray[Any]]:
        if not self.is_flat or self.dtype.itemsize > 1024:
            raise EventsimError(f"{self.name} must be a flat array, not {self.dtype} of shape {self.shape}")
        for rows in block_slices(self.size):
            size = (rows.stop - rows.start) * self.dtype.itemsize
            if len(data := self._file.read(size)) < size:
                raise EventsimError(f"{self.name} is cut off: it lacks some of its {self.size:,} values")
            yield np.frombuffer(data, self.dtype)


def write_header(file: IO[bytes], dtype: DTypeLike, length: int) -> None:
    """Start a flat array, whose bytes are to follow."""
    header = {"descr": npy.dtype_to_descr(np.dtype(dtype)), "fortran_order": False, "shape": (length,)}
    npy.write_array_header_1_0(file, header)
