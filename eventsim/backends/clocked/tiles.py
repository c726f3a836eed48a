"""The inner loop of every sparse product on the CPU: a weighted sum of matrix rows, one tile of columns at a time.

numba's own vectoriser would load and store the sum for every row. Written with one wide LLVM vector, the sum stays in
registers, on any processor.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from eventsim._base.jit import inlined
from eventsim._base.memory import CACHE_LINE, aligned

_TILE_BYTES = 256


def tiled(matrix: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """`[tile, row, column]`, padded with zeros. One tile of all rows fits a cache that the matrix does not."""
    width = _TILE_BYTES // np.dtype(dtype).itemsize
    tiles = aligned((-(-matrix.shape[1] // width), len(matrix), width), dtype)
    tiles[-1] = 0
    for tile, first in zip(tiles, range(0, matrix.shape[1], width), strict=True):
        tile[:, : matrix.shape[1] - first] = matrix[:, first : first + width]
    return tiles


class _Vectors:
    """Writes the instructions for vectors of `n_bytes` that hold numbers like those of `matrix`."""

    def __init__(self, context: Any, builder: Any, matrix: Any, n_bytes: int) -> None:
        self._builder, self._size = builder, matrix.dtype.bitwidth // 8
        self._type = ir.VectorType(context.get_data_type(matrix.dtype), n_bytes // self._size)

    def item(self, array: Any, index: Any) -> Any:
        return self._builder.load(self._builder.gep(array.data, [index]))

    def place(self, array: Any, first: Any, row: Any = None) -> Any:
        """The address of `array[first:]`, or of `array[row, first:]`."""
        builder = self._builder
        if row is not None:
            width = builder.extract_value(array.shape, 1)
            first = builder.add(builder.mul(builder.zext(row, cgutils.intp_t), width), first)
        return builder.bitcast(builder.gep(array.data, [first]), self._type.as_pointer())

    def load(self, place: Any) -> Any:
        return self._builder.load(place, align=self._size)

    def store(self, vector: Any, place: Any) -> None:
        self._builder.store(vector, place, align=self._size)

    def add_product(self, total: Any, value: Any, place: Any) -> None:
        builder, lanes = self._builder, ir.Constant(ir.VectorType(cgutils.int32_t, self._type.count), None)
        value = builder.insert_element(ir.Constant(self._type, None), value, cgutils.int32_t(0))
        product = builder.fmul(builder.shuffle_vector(value, value, lanes), self.load(place), flags=["contract"])
        self.store(builder.fadd(self.load(total), product, flags=["contract"]), total)


def _unpacked(context: Any, builder: Any, kinds: Any, packed: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value) if isinstance(kind, numba.types.Array) else value
        for kind, value in zip(kinds, cgutils.unpack_tuple(builder, packed[0]), strict=True)
    ]


@intrinsic
def _add_tile(typing_context: Any, *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        units, values, matrix, total, first = _unpacked(context, builder, kinds, packed)
        vectors = _Vectors(context, builder, kinds[2], _TILE_BYTES)
        running = cgutils.alloca_once_value(builder, vectors.load(vectors.place(total, first)))
        with cgutils.for_range(builder, units.nitems) as loop:
            row = vectors.place(matrix, first, vectors.item(units, loop.index))
            vectors.add_product(running, vectors.item(values, loop.index), row)
        vectors.store(vectors.load(running), vectors.place(total, first))

    return numba.void(numba.types.StarArgTuple(kinds)), generate


@intrinsic
def _scatter_line(typing_context: Any, *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        value, matrix, rows, total, places, first = _unpacked(context, builder, kinds, packed)
        vectors = _Vectors(context, builder, kinds[1], CACHE_LINE)
        with cgutils.for_range(builder, rows.nitems) as loop:
            row, place = (vectors.item(indices, loop.index) for indices in (rows, places))
            vectors.add_product(vectors.place(total, first, place), value, vectors.place(matrix, first, row))

    return numba.void(numba.types.StarArgTuple(kinds)), generate


add_tile: Callable[[Any, Any, Any, Any, int], None] = _add_tile
"""`add_tile(units, values, matrix, total, first)` is `add_rows` for the one tile that starts at `first`."""

scatter_line: Callable[[float, Any, Any, Any, Any, int], None] = _scatter_line
"""`scatter_line(value, matrix, rows, total, places, first)` is `total[places] += value * matrix[rows]`, for the one
cache line of columns that starts at `first`."""


@inlined
def add_rows(units: Any, values: Any, matrix: Any, total: Any) -> None:
    """`total += values @ matrix[units]`. All are contiguous, and the units are uint32."""
    width = _TILE_BYTES // total.itemsize
    whole = len(total) - len(total) % width
    for first in range(0, whole, width):
        add_tile(units, values, matrix, total, first)
    if whole < len(total):
        rest = total[whole:]
        for e in range(len(units)):
            row, value = matrix[units[e], whole:], values[e]
            for j in range(len(rest)):
                rest[j] += value * row[j]
