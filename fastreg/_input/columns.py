"""Options that have a value for each column of X, given by position or by name."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._model import Encoding, Problem
from .._runtime import Array, Selection
from .checks import floats, require_length
from .frames import index_of, is_default_range, require_distinct


def caller_columns(
    names: Array | None, p: int, encoding: Encoding
) -> tuple[int, Array | None, Selection]:
    """X's columns before levels are expanded: their count, names, and each feature's source."""
    if categories := encoding.categories:
        return len(categories.names), categories.names, categories.sources
    return p, names, slice(None)


def per_column(name: str, value: Any, problem: Problem, rest: float) -> Array:
    """One value for each column: from a scalar, a sequence, or a mapping that leaves the `rest`."""
    p, names, sources = caller_columns(problem.names, problem.width, problem.encoding)
    value = by_label(name, value, names)
    if isinstance(value, Mapping):
        values = np.full(p, rest)
        for place, item in zip(find_features(value, names, p, name), value.values(), strict=True):
            values[place] = floats(name, item)
        return values[sources]
    values = floats(name, rest if value is None else value)
    if values.ndim > 1:
        raise ValueError(f"{name} has shape {values.shape}. Pass one value for each column.")
    if values.ndim:
        require_length(name, len(values), p, "columns")
    return values[sources] if values.ndim else np.full(problem.width, values)


def find_features(keys: Any, names: Array | None, p: int, name: str = "features") -> list[int]:
    """The places of some columns, given by name or else by index."""
    places = {} if names is None else {label: k for k, label in enumerate(names)}
    keys = [keys] if isinstance(keys, str | numbers.Integral) else list(keys)
    for key in keys:
        is_index = isinstance(key, numbers.Integral) and not isinstance(key, bool)
        if key not in places and not (is_index and -p <= key < p):
            raise _not_a_column(name, key)
    return [places[key] if key in places else int(key) % p for key in keys]


def by_label(name: str, value: Any, names: Array | None) -> Any:
    """A Series becomes a mapping from column names, unless its index only counts its entries."""
    if names is None or index_of(value) is None or value.ndim != 1:
        return value
    labels, known = value.index.tolist(), set(names)
    if unknown := [label for label in labels if label not in known]:
        if is_default_range(value.index):
            return value
        raise _not_a_column(name, unknown[0])
    require_distinct(name, labels, "entries")
    return dict(zip(labels, value.tolist(), strict=True))


def _not_a_column(name: str, key: Any) -> ValueError:
    return ValueError(f"{name} has the key {key!r}, which is not a column of X.")
