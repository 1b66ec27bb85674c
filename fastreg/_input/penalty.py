"""The options that make up the penalty, several of which have a value for each column."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._model import Penalty, Problem
from .._runtime import Array
from .checks import flag, floats, number, require, require_length
from .frames import index_of, is_default_range, require_distinct
from .matrix import Names


def read_penalty(problem: Problem, options: Mapping[str, Any], l1_ratio: Any) -> Penalty:
    factor, bounds = options["penalty_factor"], options["bounds"]
    p, names, ones = problem.width, problem.names, problem.ones
    return Penalty(
        number("l1_ratio", l1_ratio, 0.0, 1.0),
        flag("standardize", options["standardize"]),
        None if factor is None else np.append(_factors(factor, p, names), [1.0] * ones),
        None if bounds is None else _bounds(bounds, p, names, ones),
    )


def read_penalties(problem: Problem, options: Mapping[str, Any]) -> list[Penalty]:
    """One penalty for each value of `l1_ratio`."""
    ratios = floats("l1_ratio", options["l1_ratio"]).ravel()
    if not ratios.size:
        raise ValueError("l1_ratio is empty. Pass at least one value from 0 to 1.")
    first = read_penalty(problem, options, ratios[0])
    return [first._replace(l1_ratio=number("l1_ratio", ratio, 0.0, 1.0)) for ratio in ratios]


def per_column(name: str, value: Any, p: int, names: Names, rest: float) -> Array:
    """One value for each column: from a scalar, a sequence, or a mapping that leaves the `rest`."""
    if names is not None and index_of(value) is not None and value.ndim == 1:
        value = _by_label(name, value, set(names))
    if isinstance(value, Mapping):
        values, places = np.full(p, rest), {label: k for k, label in enumerate(names or ())}
        for key, item in value.items():
            if key not in places and not (isinstance(key, numbers.Integral) and -p <= int(key) < p):
                raise _not_a_column(name, key)
            values[places.get(key, key)] = floats(name, item)
        return values
    values = floats(name, rest if value is None else value)
    if values.ndim > 1:
        raise ValueError(f"{name} has shape {values.shape}. Pass one value for each column.")
    if values.ndim:
        require_length(name, len(values), p, "columns")
    return values if values.ndim else np.full(p, values)


def _by_label(name: str, series: Any, names: set) -> Any:
    """A Series as a mapping from column names, unless its index only counts its entries."""
    labels = series.index.tolist()
    if unknown := [label for label in labels if label not in names]:
        if is_default_range(series.index):
            return series
        raise _not_a_column(name, unknown[0])
    require_distinct(name, labels, "entries")
    return dict(zip(labels, floats(name, series), strict=True))


def _not_a_column(name: str, key: Any) -> ValueError:
    return ValueError(f"{name} has the key {key!r}, which is not a column of X.")


def _factors(value: Any, p: int, names: Names) -> Array:
    factors = per_column("penalty_factor", value, p, names, 1.0)
    require("penalty_factor", factors, factors >= 0, "must be >= 0")
    return factors


def bound_pair(value: Any) -> Any:
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
        raise TypeError("bounds must be a pair (lower, upper), such as (0, numpy.inf).")
    return value


def _bounds(value: Any, p: int, names: Names, ones: bool) -> tuple[Array, Array] | None:
    lower, upper = bound_pair(value)
    lower = per_column("bounds' lower end", lower, p, names, -np.inf)
    upper = per_column("bounds' upper end", upper, p, names, np.inf)
    require("bounds' lower end", lower, lower <= 0, "must be <= 0, so that the bounds contain 0")
    require("bounds' upper end", upper, upper >= 0, "must be >= 0, so that the bounds contain 0")
    if lower.max() == -np.inf and upper.min() == np.inf:
        return None
    return np.append(lower, [-np.inf] * ones), np.append(upper, [np.inf] * ones)
