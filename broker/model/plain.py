"""Converts values from Python programs into the plain values that a job file would hold."""

import os
import sys
from collections.abc import Mapping
from enum import Enum
from typing import Any

MAX_VALUES = 3_000_000
"""In one job, with shared lists and maps counted each time. A matrix alone may hold a million."""

_PLAIN = frozenset({str, int, float, bool, type(None)})


def plain(value: Any) -> Any:
    """Converts NumPy's scalars and arrays, paths and enums, at any depth.

    Anything else is left for its field to validate.
    """
    if type(value) in _PLAIN:
        return value
    try:
        return _Conversion().of(value)
    except RecursionError:
        raise ValueError("lists and maps are nested too deep, or contain themselves") from None


class _Conversion:
    """Counts the values, since lists that share their items can stand for billions."""

    __slots__ = ("_values",)

    def __init__(self) -> None:
        self._values = 0

    def of(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is list or kind is tuple:
            self._count(len(value))
            return kind(map(self.of, value))
        if kind is dict or isinstance(value, Mapping):
            self._count(len(value))
            return {_key(key): self.of(each) for key, each in value.items()}
        return _from_object(value)

    def _count(self, values: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise ValueError(f"holds more than the limit of {MAX_VALUES:,} values")


def _from_object(value: Any) -> Any:
    if isinstance(value, Enum):
        meant = plain(value.value)
        return meant if type(meant) in (str, int, float) else value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # Whoever has a value of NumPy's has imported it.
    if numpy := sys.modules.get("numpy"):
        if type(value) is numpy.ndarray:
            return list(map(plain, value)) if value.ndim else plain(value[()])
        if isinstance(value, numpy.generic):
            return _from_numpy(value)
    return value


def _key(key: Any) -> Any:
    return key if type(key) is str or isinstance(key, Mapping) else plain(key)


def _from_numpy(scalar: Any) -> Any:
    match scalar.dtype.kind:
        case "f":
            # Through its shortest spelling, or float32(0.001) would be 0.0010000000474974513.
            return float(scalar if isinstance(scalar, float) else str(scalar))
        case "b" | "i" | "u" | "U":
            return scalar.item()
        case "m":
            # In microseconds it gives a timedelta. NaT gives None, which would mean "no limit".
            span = scalar.astype("timedelta64[us]").item()
            return float("nan") if span is None else span
    return scalar
