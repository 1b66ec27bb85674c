"""Turning arguments into numbers, or into an error that names the cause."""

import numbers
from decimal import Decimal
from math import inf, isfinite
from typing import Any

import numpy as np
import scipy.sparse

from .._designs import LARGEST_VALUE
from .._runtime import Array

IF_Y_IS_MISSING = " Fit with nan_policy='omit', or give such rows weight 0."


def position(index: Any) -> str:
    return ", ".join(f"{word} {int(k)}" for word, k in zip(("row", "column"), index, strict=False))


def real_array(name: str, value: Any) -> Array:
    """An array of a real dtype, not copied if it already is one. Missing objects become NaN."""
    if type(value) is np.ndarray and value.dtype.kind in "biuf":
        return value
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        where = position(np.argwhere(np.atleast_1d(value.mask))[0])
        raise ValueError(f"{name} has a masked entry at {where}. Fill it, or drop the row.")
    if hasattr(getattr(value, "dtype", None), "categories"):
        raise TypeError(f"{name} is categorical. If its levels are amounts, convert it to floats.")
    try:
        array = np.asarray(value.toarray() if scipy.sparse.issparse(value) else value)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: its rows differ in length.") from error
    if array.dtype == object:
        return _from_objects(name, array)
    require_real(name, array.dtype)
    return array


def require_real(name: str, dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        kind = {"c": "complex numbers", "U": "text", "S": "text", "T": "text"}.get(dtype.kind)
        raise TypeError(f"{name} holds {kind or f'{dtype} values'}. Encode it as real numbers.")


def _from_objects(name: str, array: Array) -> Array:
    """Each type is checked once, not each entry. NumPy alone would read text such as "1.5"."""
    real = numbers.Real | Decimal | np.bool_ | None
    kinds = set(map(type, array.ravel("K")))
    if others := {kind for kind in kinds if not issubclass(kind, real) or kind is np.timedelta64}:
        array = array.copy()
        for index, item in np.ndenumerate(array):
            if type(item) in others:
                if type(item).__name__ != "NAType":  # pandas' missing value
                    where = f" at {position(index)}" if index else ""
                    raise TypeError(f"{name} holds {item!r}{where}. Encode it as real numbers.")
                array[index] = np.nan
    return array.astype(float)


def floats(name: str, value: Any) -> Array:
    """A float64 copy."""
    return np.array(real_array(name, value), float, order="C")


def require(name: str, values: Array, valid: Array, rule: str) -> None:
    if np.count_nonzero(valid) < valid.size:
        index = np.unravel_index(np.argmin(valid), valid.shape)
        found = f"{values[index]:g}".replace("inf", "infinity").replace("nan", "NaN")
        by_row = name in ("y", "Y", "sample_weight", "offset")
        where = position(index) if by_row else f"entry {sum(index)}"
        advice = IF_Y_IS_MISSING * (found == "NaN" and name in ("y", "Y"))
        raise ValueError(
            f"{name} {rule}, but has {found}{f' at {where}' if index else ''}.{advice}"
        )


def require_non_negative(name: str, values: Array) -> None:
    require(name, values, (values >= 0) & (values < np.inf), "must be finite and >= 0")


def require_length(name: str, length: int, expected: int, unit: str) -> None:
    if length != expected:
        raise ValueError(f"{name} has {length:,} entries, but X has {expected:,} {unit}.")


def without_dead_rows(values: Array, live: Array) -> Array:
    """A row of weight 0 may hold anything, so it gets the values of one that has weight."""
    if not live.all():
        values[~live] = values[live.argmax()]
    return values


def responses(name: str, value: Any, live: Array, allow_missing: bool = False) -> Array:
    """The columns of y or Y, one a row."""
    Y = np.array(real_array(name, value), float, order="F")
    if Y.ndim not in (1, 2) or Y.size == 0:
        raise ValueError(f"{name} has shape {Y.shape}. Pass one response for each row of X.")
    require_length(name, len(Y), n := len(live), "rows")
    Y = without_dead_rows(Y, live)
    known = np.where(np.isnan(Y), 0.0, Y) if allow_missing else Y
    if not (largest := max(known.max(), -known.min())) <= LARGEST_VALUE:
        valid = np.abs(known) <= LARGEST_VALUE
        require(name, Y, valid, f"must be finite and within {LARGEST_VALUE:g}")
    if 0 < largest < 1 / LARGEST_VALUE:
        raise ValueError(f"{name} is too small to square (at most {largest:g}). Rescale it.")
    return Y.T.reshape(-1, n)


def number(name: str, value: Any, low: float, high: float = inf, strict: bool = False) -> float:
    """A finite scalar from `low` to `high`; `strict` excludes both ends."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if not isinstance(value, (float, numbers.Real)):
        raise TypeError(f"{name} must be one number, not {type(value).__name__}.")
    value = float(value)
    if not (isfinite(value) and (low < value < high if strict else low <= value <= high)):
        least = f"{'above' if strict else 'at least'} {low:g}"
        most = "finite" if high == inf else f"{'below' if strict else 'at most'} {high:g}"
        raise ValueError(f"{name} must be {least} and {most}, not {value:g}.")
    return value


def integer(name: str, value: Any, least: float) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Integral)):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return min(int(value), 1 << 62)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (int, np.bool_)) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)
