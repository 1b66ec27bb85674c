"""Classes and strata with labels of any type, as a code for each row."""

import numbers
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
lazy import narwhals

from .._runtime import Array
from .checks import require_length
from .frames import as_saved, index_of, is_frame, label_array

# An error lists this many labels.
SHOWN = 4


class Labels(NamedTuple):
    codes: Array  # floats: places among the classes, or a binomial's shares; NaN where missing
    classes: Array
    given: Array


def label_columns(name: str, value: Any, n: int) -> list[Any]:
    """One vector for each column. A frame's columns keep their own types."""
    if is_frame(value) and index_of(value) is not None:
        columns = [column for _, column in value.items()]
    elif is_frame(value):
        columns = [column.to_native() for column in narwhals.from_native(value).iter_columns()]
    elif len(getattr(value, "shape", ())) == 1:
        columns = [value]
    else:
        array = as_labels(value)
        if array.ndim not in (1, 2) or not array.size:
            raise ValueError(f"{name} has shape {array.shape}. Pass one label for each row of X.")
        columns = list(array.reshape(len(array), -1).T)
    require_length(name, len(columns[0]) if columns else 0, n, "rows")
    return columns


def read_labels(name: str, column: Any, live: Array, binary: bool, classes: Array | None) -> Labels:
    """Without known `classes`, they are the labels of the `live` rows."""
    given = as_labels(column)
    distinct, places = distinct_labels(name, given)
    present = places >= 0
    used = np.bincount(places[live & present], minlength=len(distinct)) > 0
    if binary and _are_shares(distinct[used]) and (classes is None or _are_shares(classes)):
        shares = np.where(used, distinct, 0).astype(float)
        classes = np.arange(2) if classes is None else classes
        return Labels(np.append(shares, np.nan)[places], classes, given)
    if classes is None:
        classes = _in_order(distinct[used], getattr(column, "dtype", None))
        _require_count(name, classes, binary)
    codes = _places(distinct, classes)
    if (unknown := distinct[used & (codes < 0)]).size:
        raise ValueError(f"{name} has {listed(unknown)}, but the classes are {listed(classes)}.")
    return Labels(np.append(np.maximum(codes, 0), np.nan)[places], classes, given)


def read_strata(value: Any, live: Array, known: Array | None = None) -> tuple[Array, Array | None]:
    """Each row's place among the labels: the `known` ones, or else those of the `live` rows."""
    if value is None:
        return np.zeros(len(live), np.int64), None
    is_known = isinstance(value, tuple) and known is not None and value in known.tolist()
    if is_known or isinstance(value, str | bytes) or not isinstance(value, Iterable):
        value = label_array([value]).repeat(len(live))
    columns = label_columns("strata", value, len(live))
    if len(columns) > 1:
        raise ValueError(f"strata has {len(columns):,} columns. Pass one label for each row.")
    distinct, places = distinct_labels("strata", columns[0])
    if (absent := live & (places < 0)).any():
        raise ValueError(f"strata has no label at row {absent.argmax()}. Give every row one.")
    used = np.bincount(places[live], minlength=len(distinct)) > 0
    labels = distinct[used] if known is None else known
    if (unknown := distinct[used & ((codes := _places(distinct, labels)) < 0)]).size:
        raise ValueError(f"strata has {listed(unknown)}, but the model's are {listed(labels)}.")
    return np.maximum(codes, 0)[places], labels


def _places(labels: Array, among: Array) -> Array:
    """-1 for a label that is not among them."""
    if among.dtype.kind in "mM":  # the text of a date depends on its type and unit
        with suppress(TypeError, ValueError):
            converted = labels.astype(among.dtype)
            labels = converted if (converted == labels).all() else labels
    ranks = {as_saved(label): k for k, label in enumerate(among)}
    return np.array([ranks.get(as_saved(label), -1) for label in labels])


def as_labels(value: Any) -> Array:
    """An array in which missing labels stay missing, and numbers stay numbers."""
    if np.ma.is_masked(value):
        return np.array(value.tolist(), object)  # with None where it is masked
    array = np.asarray(value)
    # NumPy would turn a number or a NaN beside text into text too.
    as_objects = array.dtype.kind == "T" or (array.dtype.kind in "US" and array is not value)
    return np.asarray(value, object) if as_objects else array


def distinct_labels(name: str, value: Any, mixed: bool = False) -> tuple[Array, Array]:
    """The sorted labels, and each row's place among them, or -1 if it has none.

    `mixed` labels may be numbers and text, in that order.
    """
    if (labels := as_labels(value)).dtype != object:
        distinct, places = np.unique(labels, return_inverse=True)
        present = distinct == distinct  # NaN and NaT sort last
        return distinct[present], np.where(present[places], places, -1)
    items = labels.tolist()
    try:
        found = [item for item in set(items) if not _is_missing(item)]
        found.sort(key=lambda item: (mixed and isinstance(item, str), item))
    except TypeError as error:
        raise TypeError(f"{name} has labels that cannot be sorted. Use one type.") from error
    ranks = {label: k for k, label in enumerate(found)}
    plain = all(isinstance(label, numbers.Real | np.bool_) for label in found)
    places = np.fromiter((ranks.get(item, -1) for item in items), np.int64, len(items))
    return np.array(found) if plain else label_array(found), places


def _is_missing(item: Any) -> bool:
    return item is None or type(item).__name__ == "NAType" or item != item


def _are_shares(labels: Array) -> bool:
    return labels.dtype.kind in "iuf" and bool(((labels >= 0) & (labels <= 1)).all())


def _in_order(classes: Array, dtype: Any) -> Array:
    """An ordered categorical of pandas, or an Enum of Polars, has an order of its own."""
    if not getattr(dtype, "ordered", type(dtype).__name__ == "Enum"):
        return classes
    ranks = {level: k for k, level in enumerate(dtype.categories)}
    return classes[np.argsort([ranks[label] for label in classes])]


def _require_count(name: str, classes: Array, binary: bool) -> None:
    if len(classes) < 2:
        raise ValueError(
            f"{name} has only one class with weight, {listed(classes)}, so there is no finite "
            "optimum. Pass rows of at least two classes."
        )
    if binary and len(classes) > 2:
        raise ValueError(
            f"{name} has {len(classes):,} classes ({listed(classes)}). family='binomial' takes "
            "two labels, or shares from 0 to 1. For more classes, use family='multinomial'."
        )


def listed(labels: Array) -> str:
    return ", ".join(map(repr, labels[:SHOWN].tolist())) + ", ..." * (len(labels) > SHOWN)
