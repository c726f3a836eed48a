"""The variables of a MAT file. A struct is a group, and each field of a struct array is an array of cells.

Both kinds of file are first turned into one tree, whose nodes are arrays, dicts of fields, and cells of nodes.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np

from eventsim._base.errors import EventsimError
from eventsim.io.formats.arrays.array import Array
from eventsim.io.formats.arrays.hdf5 import array_of, text_attribute

Node: TypeAlias = "Array | dict[str, Node]"

_NUMERIC = "double single logical int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()  # noqa: SIM905
_LARGE = 2**22  # values of a variable that is loaded only if it is used
_WAY_OUT = "In MATLAB, save plain arrays, cells or structs; for a table, use writetable"


def arrays_in_old_file(path: Path) -> list[Array]:
    """Versions 4 to 7, which SciPy loads a variable at a time."""
    from scipy.io import matlab

    def called(function: Any, **options: Any) -> Any:
        try:
            with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
                return function(file, **options)
        except MemoryError:
            raise
        except Exception as error:  # SciPy answers damage with errors of many kinds
            raise EventsimError(f"it is no MAT file, or one that is cut off or corrupted: {error}") from error

    def put_off(name: str, shape: tuple[int, ...]) -> Array:
        loaded: Any = cache(lambda: _from_scipy(name, called(matlab.loadmat, variable_names=[name])[name]))
        return Array(name, shape, np.dtype(float), lambda box: loaded().read(box), is_fortran=True)

    try:
        found = called(matlab.whosmat)
    except EventsimError:  # it also fails on objects, which loadmat passes over
        found = []
    large = {name: shape for name, shape, kind in found if kind in _NUMERIC and math.prod(shape) > _LARGE}
    small = [name for name, *_ in found if name not in large] if large else None
    loaded = called(matlab.loadmat, variable_names=small)
    tree = {name: _from_scipy(name, value) for name, value in loaded.items() if not name.startswith("__")}
    return list(_flattened("", tree | {name: put_off(name, shape) for name, shape in large.items()}))


def arrays_in_hdf5_file(file: h5py.File) -> list[Array]:
    """Version 7.3."""
    return list(_flattened("", {name: _from_hdf5(name, file[name], file) for name in file if name[0] != "#"}))


def _from_scipy(name: str, value: Any) -> Node:
    if hasattr(value, "tocsc"):
        return _sparse(name, value.tocsc())
    if type(value) is not np.ndarray:
        return _object(name)
    if value.dtype.names:
        nodes = [{key: _from_scipy(f"{name}/{key}", each[key]) for key in value.dtype.names} for each in value.flat]
        return nodes[0] if len(nodes) == 1 else Array.of_cells(name, nodes, value.shape)
    if value.dtype.hasobject:
        return Array.of_cells(name, [_from_scipy(name, each) for each in value.flat], value.shape)
    return Array.of(name, np.char.rstrip(value) if value.dtype.kind == "U" else value)


def _from_hdf5(name: str, node: Any, file: h5py.File) -> Node:
    marks = set(node.attrs)
    if "MATLAB_object_decode" in marks:
        return _object(name)
    if isinstance(node, h5py.Group):
        if "MATLAB_sparse" in marks:
            from scipy.sparse import csc_array

            values, rows, starts = (
                array_of(node[key], name).whole() if key in node else np.zeros(0) for key in ("data", "ir", "jc")
            )
            shape = (int(node.attrs["MATLAB_sparse"]), len(starts) - 1)
            return _sparse(name, csc_array((values, np.array(rows, np.int64), np.array(starts, np.int64)), shape))
        return {key: _from_hdf5(f"{name}/{key}", node[key], file) for key in node}
    if "MATLAB_empty" in marks:  # its values are its shape
        return Array.of(name, np.zeros((0, 0)))
    if node.dtype.kind == "O":
        references = node[()].T
        return Array.of_cells(name, [_from_hdf5(name, file[each], file) for each in references.flat], references.shape)
    array = array_of(node, name, is_fortran=True)
    if array.dtype == np.uint16 and text_attribute(node, "MATLAB_class") == "char":
        lines = np.atleast_2d(array.whole()).astype("<u2")
        return Array.of(name, np.array([line.tobytes().decode("utf-16-le", "replace").rstrip() for line in lines]))
    return array


def _object(name: str) -> Array:
    return Array.unreadable(name, "a MATLAB object, such as a table or a string", _WAY_OUT)


def _sparse(name: str, matrix: Any) -> Array:
    matrix.check_format()
    return Array(name, matrix.shape, matrix.dtype, lambda box: matrix[box].toarray(), is_fortran=True)


def _flattened(name: str, node: Node) -> Iterator[Array]:
    if isinstance(node, dict):
        for key, member in node.items():
            yield from _flattened(f"{name}/{key}".lstrip("/"), member)
        return
    cells = list(node.whole().flat) if node.is_cells else []
    if any(isinstance(cell, dict) for cell in cells):
        empty = Array.of(name, np.zeros((0, 0)))
        if not all(isinstance(cell, dict) or not cell.size for cell in cells):
            yield Array.unreadable(name, "a mix of structs and arrays", _WAY_OUT)
            return
        structs = [cell if isinstance(cell, dict) else {} for cell in cells]
        for key in dict.fromkeys(key for struct in structs for key in struct):
            field = Array.of_cells(name, [struct.get(key, empty) for struct in structs], node.shape)
            yield from _flattened(f"{name}/{key}", field)
    elif cells and node.is_vector and all(c.is_cells and c.is_vector and c.size == cells[0].size for c in cells):
        inner = [each for cell in cells for each in cell.whole().flat]  # a{i}{j} is read as a{i, j}
        yield from _flattened(name, Array.of_cells(name, inner, (len(cells), cells[0].size)))
    elif cells and all(cell.dtype.kind == "U" and cell.size <= 1 for cell in cells):
        yield Array.of(name, np.array(["".join(cell.whole().flat) for cell in cells]).reshape(node.shape))
    else:
        yield replace(node, name=name)
