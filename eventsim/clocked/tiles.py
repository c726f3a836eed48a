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

from eventsim.jit import inlined
from eventsim.memory import aligned

_TILE_BYTES = 256


def tiled(matrix: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """``[tile, row, column]``, padded with zeros. One tile of all rows fits a cache that the matrix does not."""
    width = _TILE_BYTES // np.dtype(dtype).itemsize
    tiles = aligned((-(-matrix.shape[1] // width), len(matrix), width), dtype)
    tiles[-1] = 0
    for tile, first in zip(tiles, range(0, matrix.shape[1], width), strict=True):
        tile[:, : matrix.shape[1] - first] = matrix[:, first : first + width]
    return tiles


@intrinsic
def _add_tile(typing_context: Any, *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        *arrays, first = cgutils.unpack_tuple(builder, packed[0])
        units, values, matrix, total = (
            context.make_array(kind)(context, builder, array) for kind, array in zip(kinds, arrays, strict=False)
        )
        size = kinds[2].dtype.bitwidth // 8
        wide = ir.VectorType(context.get_data_type(kinds[2].dtype), _TILE_BYTES // size)
        lanes = ir.Constant(ir.VectorType(cgutils.int32_t, wide.count), None)

        def tile_at(array: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [index]), wide.as_pointer())

        result = tile_at(total, first)
        running = cgutils.alloca_once_value(builder, builder.load(result, align=size))
        with cgutils.for_range(builder, units.nitems) as loop:
            unit, value = (builder.load(builder.gep(array.data, [loop.index])) for array in (units, values))
            row = builder.mul(builder.zext(unit, cgutils.intp_t), builder.extract_value(matrix.shape, 1))
            value = builder.insert_element(ir.Constant(wide, None), value, cgutils.int32_t(0))
            weights = builder.load(tile_at(matrix, builder.add(row, first)), align=size)
            product = builder.fmul(builder.shuffle_vector(value, value, lanes), weights, flags=["contract"])
            builder.store(builder.fadd(builder.load(running), product, flags=["contract"]), running)
        builder.store(builder.load(running), result, align=size)

    return numba.void(numba.types.StarArgTuple(kinds)), generate


add_tile: Callable[[Any, Any, Any, Any, int], None] = _add_tile
"""``add_tile(units, values, matrix, total, first)`` is :func:`add_rows` for the one tile that starts at ``first``."""


@inlined
def add_rows(units: Any, values: Any, matrix: Any, total: Any) -> None:
    """``total += values @ matrix[units]``. All are contiguous, and the units are uint32."""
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
