"""Numbers that carry a unit, as those of Brian2, Neo, pint and astropy do. NumPy would drop it without a word."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from inspect import signature
from operator import is_
from typing import Any, TypeVar, cast

import numpy as np

from eventsim._base.errors import EventsimError

Function = TypeVar("Function", bound=Callable[..., Any])

_IN_SI = {
    "ms": (1e3, (0, 0, 1, 0)),
    "Hz": (1.0, (0, 0, -1, 0)),
    "mV": (1e3, (2, 1, -3, -1)),
    "mV/ms": (1.0, (2, 1, -4, -1)),
    "pA": (1e12, (0, 0, 0, 1)),
    "nS": (1e9, (-2, -1, 3, 2)),
    "pF": (1e12, (-2, -1, 4, 2)),
    "dimensionless": (1.0, (0, 0, 0, 0)),
}
"""How many of each of our units make up SI's, and the powers of m, kg, s and A in that."""

_PLAIN = {float, int, bool, str, np.float64, np.int64, type(None)}


def in_unit(name: str, value: Any, unit: str = "dimensionless") -> Any:
    """`value` as plain numbers of `unit`. One that has no unit is taken to be in it, and stays as it is."""
    if type(value) in _PLAIN or (type(value) is np.ndarray and value.dtype.kind not in "mO"):
        return value
    if isinstance(value, list | tuple):
        items = value if set(map(type, value)) <= _PLAIN else [in_unit(name, each, unit) for each in value]
        return value if items is value or all(map(is_, items, value)) else items
    try:
        converted = _converted(value, unit)
    except (TypeError, ValueError, AttributeError):
        wanted = "plain numbers" if unit == "dimensionless" else f"in {unit}, or in a unit that converts to it"
        raise EventsimError(f"{name} must be {wanted}, not {value!r:.80}") from None
    return value if converted is None else np.asarray(converted)[()]


def taking(**units: str) -> Callable[[Function], Function]:
    """Let a function take these arguments in any unit, and give them to it as plain numbers of these."""

    def decorate(function: Function) -> Function:
        names = list(signature(function).parameters)

        def plain(name: str, value: Any) -> Any:
            return in_unit(name, value, units[name]) if name in units else value

        @wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            in_order = [*map(plain, names, arguments), *arguments[len(names) :]]
            return function(*in_order, **{name: plain(name, value) for name, value in keywords.items()})

        return cast(Function, call)

    return decorate


def _converted(value: Any, unit: str) -> Any:
    if hasattr(getattr(value, "dim", None), "get_dimension"):  # Brian2 keeps its numbers in SI
        factor, powers = _IN_SI[unit]
        if tuple(map(value.dim.get_dimension, ("m", "kg", "s", "A"))) != powers:
            raise TypeError
        return np.asarray(value) if factor == 1 else np.asarray(value) * factor
    if isinstance(value, timedelta) or getattr(getattr(value, "dtype", None), "kind", None) == "m":
        if unit != "ms":
            raise TypeError
        return value / (timedelta(milliseconds=1) if isinstance(value, timedelta) else np.timedelta64(1, "ms"))
    if hasattr(value, "rescale"):  # quantities, on which Neo builds; in float32 it would round the product
        return np.asarray(value, np.float64) * float(value.units.rescale(unit).magnitude)
    if hasattr(value, "m_as"):  # pint
        return value.m_as(unit)
    if hasattr(value, "to_value"):  # astropy and unyt
        return value.to_value(unit.removeprefix("dimensionless"))
    if type(value) is np.ndarray:
        return in_unit("each value", value.tolist(), unit)
    if isinstance(value, np.ndarray) and any(
        not callable(getattr(value, mark, len)) for mark in ("units", "unit", "dim", "dimensions")
    ):
        raise TypeError
    return None
