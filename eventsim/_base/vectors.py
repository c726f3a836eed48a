"""Arrays that a record refers to, so that one compiled kernel serves any number of them.

A vector is a field of a record: an address and a length. It either refers to a NumPy array, which it only reads, or
owns memory that a kernel can grow. In a kernel, `view(record.field)` is indexed like an array.
"""

import ctypes
import mmap
import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, lower_builtin, models, register_model
from numpy.typing import DTypeLike, NDArray

from eventsim._base.jit import inlined, kernel
from eventsim._base.memory import CACHE_LINE
from eventsim._base.simd import LANES, lanes

lowest_bit = trailing_zeros
widened = cast(Callable[[Any], int], np.int64)  # a 32-bit index, so that sums of it need no conversions

_elements: dict[str, np.dtype[Any]] = {}  # by the name of a vector's address field
_allocate = types.ExternalFunction("PyMem_RawMalloc", types.intp(types.intp))
_release = types.ExternalFunction("PyMem_RawFree", types.void(types.intp))
_copy = types.ExternalFunction("memcpy", types.intp(types.intp, types.intp, types.intp))
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


def vector_of(element: DTypeLike, name: str) -> np.dtype[Any]:
    """The type of a vector of such elements. `block` is the memory that it owns, or 0."""
    _elements[name] = np.dtype(element)
    return record(**{name: np.intp}, length=np.intp, capacity=np.intp, block=np.intp)


FLOATS, INTEGERS = vector_of(np.float64, "floats"), vector_of(np.int64, "integers")
INDICES, UNITS = vector_of(np.int32, "indices"), vector_of(np.uint32, "units")
_ANY = vector_of(np.uint8, "address")


class _View(types.Type):
    def __init__(self, name: str) -> None:
        self.element = numba.from_dtype(_elements[name])
        super().__init__(f"view_of_{name}")


@register_model(_View)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("data", types.voidptr), ("capacity", types.intp)])


def _member(builder: Any, vector: Any, name: str) -> Any:
    return builder.load(cgutils.get_record_member(builder, vector, _ANY.fields[name][1], cgutils.intp_t))  # type: ignore[index]


def _name_of(vector: Any) -> str:
    return str(vector.members[0][0])


@intrinsic
def view(typing_context: Any, vector: Any) -> Any:
    """The elements of a vector. It holds until the vector grows. An index below 0 does not count from the end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.inttoptr(_member(builder, values[0], "address"), cgutils.voidptr_t)
        return cgutils.make_anonymous_struct(builder, [data, _member(builder, values[0], "capacity")])

    return _View(_name_of(vector))(vector), generate


def _place(context: Any, builder: Any, kinds: Any, values: Any, count: int = 1) -> Any:
    """The address of `view[index]`. Under NUMBA_BOUNDSCHECK, `count` elements from there must lie within it."""
    index = context.cast(builder, values[1], kinds[1], types.intp)
    if numba.config.BOUNDSCHECK and count:
        for each in (index, builder.add(index, index.type(count - 1))):
            cgutils.do_boundscheck(context, builder, each, builder.extract_value(values[0], 1))
    data = builder.bitcast(builder.extract_value(values[0], 0), context.get_data_type(kinds[0].element).as_pointer())
    return builder.gep(data, [index], inbounds=True)


@infer_global(operator.getitem)
class _Get(AbstractTemplate):
    def generic(self, kinds: Any, keywords: Any) -> Any:
        return kinds[0].element(kinds[0], types.intp) if isinstance(kinds[0], _View) else None


@infer_global(operator.setitem)
class _Set(AbstractTemplate):
    def generic(self, kinds: Any, keywords: Any) -> Any:
        return types.void(kinds[0], types.intp, kinds[0].element) if isinstance(kinds[0], _View) else None


@lower_builtin(operator.getitem, _View, types.Integer)
def _get(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.unpack_value(builder, signature.return_type, _place(context, builder, signature.args, values))


@lower_builtin(operator.setitem, _View, types.Integer, types.Any)
def _set(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    place, element = _place(context, builder, signature.args, values), signature.args[0].element
    if isinstance(element, types.Record):
        cgutils.raw_memcpy(builder, place, values[2], cgutils.intp_t(element.size), 1)
    else:
        builder.store(values[2], place)
    return context.get_dummy_value()


def _lanes_at(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = ir.VectorType(context.get_data_type(signature.args[0].element), LANES)
    return builder.bitcast(_place(context, builder, signature.args, values, LANES), kind.as_pointer()), kind


@intrinsic
def load(typing_context: Any, elements: Any, index: Any) -> Any:
    """Eight elements from `index` on, as lanes of floats."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place, kind = _lanes_at(context, builder, signature, values)
        loaded = builder.load(place, typ=kind, align=4)
        return loaded if elements.element == types.float64 else builder.sitofp(loaded, context.get_value_type(lanes))

    return lanes(elements, index), generate


@intrinsic
def store(typing_context: Any, elements: Any, index: Any, numbers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place, kind = _lanes_at(context, builder, signature, values)
        builder.store(
            values[2] if elements.element == types.float64 else builder.fptosi(values[2], kind), place, align=4
        )

    return types.void(elements, index, lanes), generate


@intrinsic
def prefetch(typing_context: Any, elements: Any, index: Any) -> Any:
    """Start fetching an element from memory. It never faults, whatever the index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_place(context, builder, signature.args, values, 0), cgutils.voidptr_t)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, into every cache, as data

    return types.void(elements, index), generate


@intrinsic
def _untyped(typing_context: Any, vector: Any) -> Any:
    """The same vector as one of bytes, and the size of its elements."""
    result = types.Tuple([numba.from_dtype(_ANY), types.intp])

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_tuple(builder, result, [values[0], cgutils.intp_t(_elements[_name_of(vector)].itemsize)])

    return result(vector), generate


@intrinsic
def _ask_for_large_pages(typing_context: Any, address: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if hasattr(mmap, "MADV_HUGEPAGE"):
            prototype = ir.FunctionType(cgutils.int32_t, [cgutils.intp_t, cgutils.intp_t, cgutils.int32_t])
            advise = cgutils.get_or_insert_function(builder.module, prototype, "madvise")
            builder.call(advise, [*values, cgutils.int32_t(mmap.MADV_HUGEPAGE)])

    return types.void(types.intp, types.intp), generate


@kernel
def _grow(vector: Any, itemsize: int, capacity: int) -> None:
    block = _allocate(capacity * itemsize + CACHE_LINE)
    if not block:
        raise MemoryError
    address = block + -block % CACHE_LINE
    if capacity * itemsize >= 2**22:  # as NumPy does; scattered reads are then twice as fast
        _ask_for_large_pages(block - block % mmap.PAGESIZE, capacity * itemsize)
    _copy(address, vector.address, vector.length * itemsize)
    _release(vector.block)
    vector.address, vector.capacity, vector.block = address, capacity, block


@inlined
def reserve(vector: Any, capacity: int) -> Any:
    """The view of a vector that has room for so many elements. Only the first `length` are kept if it grows."""
    if capacity > vector.capacity:
        untyped, itemsize = _untyped(vector)
        _grow(untyped, itemsize, max(capacity, 2 * vector.capacity))
    return view(vector)


@inlined
def appended(vector: Any) -> Any:
    """A new last element of a vector of records, to be filled in."""
    elements = reserve(vector, vector.length + 1)
    vector.length += 1
    return elements[vector.length - 1]


class Records:
    """Tables of records, with the memory of their vectors: it keeps what they refer to, and frees what they own."""

    def __init__(self, **tables: NDArray[Any]) -> None:
        self.tables = tables
        self._bound: dict[tuple[int, str], tuple[Any, int]] = {}  # each array and its address
        weakref.finalize(self, _free_all, list(tables.values()))

    def bind(self, owner: Any, **arrays: NDArray[Any]) -> None:
        """Make vectors of the one-record array `owner` refer to arrays."""
        place = _address(owner)
        for name, array in arrays.items():
            vector, (bound, address) = owner[name], self._bound.get((place, name), (None, 0))
            if array is not bound:
                if array.dtype != _elements[vector.dtype.names[0]] or not array.flags.c_contiguous:
                    raise TypeError(f"{name} cannot refer to an array of {array.dtype} with strides {array.strides}")
                self._bound[place, name] = array, (address := _address(array))
            vector[0] = (address, array.size, array.size, 0)

    @staticmethod
    def write(owner: Any, **numbers: Any) -> None:
        for name, number in numbers.items():
            owner[name] = number

    def snapshot(self) -> list[NDArray[Any]]:
        """All that kernels can change, as plain arrays."""
        saved = []
        for field, is_vector in _fields(self.tables.values()):
            if not is_vector:
                saved.append(field.copy())
            else:
                saved += [contents(vector).copy() for vector in field if vector["block"]]
                saved.append(field["capacity"] * (field["block"] != 0))
        return saved

    def restore(self, snapshot: list[NDArray[Any]]) -> None:
        saved = list(snapshot)
        for field, is_vector in reversed(list(_fields(self.tables.values()))):
            if not is_vector:
                field[...] = saved.pop()
                continue
            for row, capacity in reversed(list(enumerate(saved.pop()))):
                if capacity:
                    assign(field[row : row + 1], saved.pop(), int(capacity))
                elif field[row]["block"]:
                    field[row]["length"] = 0


def contents(vector: Any) -> NDArray[Any]:
    """The elements of a vector, without a copy. They hold only until a kernel runs again."""
    address, length, _, _ = vector.item()
    element = _elements[vector.dtype.names[0]]
    return np.frombuffer(
        (ctypes.c_char * (length * element.itemsize)).from_address(address) if length else b"", element
    )


def assign(vector: NDArray[Any], values: NDArray[Any], capacity: int = 1) -> None:
    """Give a vector, as a one-record array, its own copy of `values`."""
    if (capacity := max(capacity, len(values))) > vector["capacity"][0] or not vector["block"][0]:
        vector["length"] = 0
        _grow(vector.view(_ANY)[0], _elements[vector.dtype.names[0]].itemsize, capacity)  # type: ignore[index]
    vector["length"] = len(values)
    if len(values):
        contents(vector[0])[:] = values


def _address(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)


def _fields(tables: Any) -> Iterator[tuple[NDArray[Any], bool]]:
    for table in tables:
        for name in table.dtype.names:
            yield table[name], "capacity" in (table.dtype[name].names or ())


def _free_all(tables: list[NDArray[Any]]) -> None:
    for field, is_vector in _fields(tables):
        for block in field["block"].tolist() if is_vector else ():
            _free(block)
