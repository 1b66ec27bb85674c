"""Data frames of any library, through Narwhals, and the labels of their rows and columns."""

import itertools
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import narwhals

from .._runtime import Array
from .checks import real_array


def is_frame(X: Any) -> bool:
    if isinstance(X, np.ndarray) or not hasattr(type(X), "columns"):
        return False
    if narwhals.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Call X.collect() first.")
    return narwhals.dependencies.is_into_dataframe(X)


def index_of(value: Any) -> Any:
    """The labels of a pandas Series or of a pandas frame's rows. None for anything else."""
    pandas = sys.modules.get("pandas")
    return value.index if pandas and isinstance(value, (pandas.Series, pandas.DataFrame)) else None


def is_default_range(index: Any) -> bool:
    return _same_labels(index, sys.modules["pandas"].RangeIndex(len(index)))


def _same_labels(first: Any, second: Any) -> bool:
    # To `equals`, the same labels can differ by their dtype or time zone alone.
    return first.equals(second) or first.astype(object).equals(second.astype(object))


def _labels_conflict(first: Any, second: Any) -> bool:
    if len(first) != len(second) or _same_labels(first, second):
        return False  # lengths have their own error
    if is_default_range(first) or is_default_range(second):
        # Such a range may only count the rows, unless the other index is a shuffle of it.
        return set(first) == set(second)
    return True


def require_same_rows(**inputs: Any) -> None:
    """Rows are paired by position, so refuse any two inputs whose labels say otherwise."""
    if isinstance(y := inputs.get("y"), tuple | list) and len(y) <= 3:  # such as (time, event)
        inputs |= {f"y[{k}]": vector for k, vector in enumerate(y)}
    indexes = {name: index for name in inputs if (index := index_of(inputs[name])) is not None}
    for first, second in itertools.combinations(indexes, 2):
        if _labels_conflict(indexes[first], indexes[second]):
            raise ValueError(
                f"The row labels of {second} differ from those of {first}, or are in another "
                f"order. Pass {second}.loc[{first}.index] to pair rows by label, or "
                f"{second}.to_numpy() to pair them by position."
            )


def require_distinct(name: str, labels: Sequence, what: str) -> None:
    if len(set(labels)) < len(labels):
        ((commonest, _),) = Counter(labels).most_common(1)
        raise ValueError(f"{name} has several {what} named {commonest!r}.")


def read_frame(X: Any, select: Array | None) -> tuple[Any, Array]:
    """The frame's values and column names. `select` names the columns to take, in order."""
    pandas = narwhals.dependencies.is_pandas_dataframe(X)
    names = column_labels(X)
    require_distinct("X", names, "columns")
    if select is not None and select.tolist() != names:
        names, chosen = select.tolist(), _find_columns(select.tolist(), names)
        X = X.iloc[:, chosen] if pandas else narwhals.from_native(X)[:, chosen].to_native()
    return _frame_values("X", X), label_array(names)


def column_labels(value: Any) -> list:
    """A frame's column names, or a Series' own name. Nothing else has any."""
    if index_of(value) is not None:
        return [value.name] if value.ndim == 1 else value.columns.tolist()
    if not is_frame(value):
        return []
    return narwhals.from_native(value, eager_only=True).columns


def label_array(labels: Sequence) -> Array:
    """One object for each label, also where the labels are tuples."""
    return np.fromiter(labels, object, len(labels))


def _find_columns(wanted: Sequence, names: Sequence) -> list[int]:
    require_distinct("The model", wanted, "columns")  # saving can give two names one text
    places = {name: k for k, name in enumerate(names)}
    if any(name not in places for name in wanted):
        places = {as_saved(name): k for k, name in enumerate(names)}
        wanted = list(map(as_saved, wanted))
    if missing := [name for name in wanted if name not in places]:
        shown = ", ".join(map(repr, missing[:5])) + (", ..." if missing[5:] else "")
        raise ValueError(f"X lacks {len(missing):,} of the model's columns: {shown}.")
    return [places[name] for name in wanted]


def as_saved(name: Any) -> Any:
    """A saved model holds dates and the like as text. NaN needs text too, to equal itself."""
    if isinstance(name, tuple):
        return tuple(map(as_saved, name))
    plain = isinstance(name, str | int | float | np.number | np.bool_) and name == name
    return name if plain else str(name)


def real_values(name: str, value: Any) -> Array:
    """`real_array`, which for a frame also checks the type of each column."""
    return real_array(name, _frame_values(name, value) if is_frame(value) else value)


def _not_numeric(name: str, column: Any, dtype: Any) -> TypeError:
    advice = "Encode it as numbers, or drop it."
    return TypeError(f"{name}'s column {column!r} holds {dtype} values. {advice}")


def _pandas_values(name: str, frame: Any) -> Any:
    """By pandas' own blocks: Narwhals visits each column, which on wide data outlasts the fit."""
    kinds = set(frame.dtypes.tolist())
    if any(kind.kind not in "biuf" for kind in kinds):
        frame = frame.infer_objects()
        for k, (column, dtype) in enumerate(frame.dtypes.items()):
            if isinstance(dtype, np.dtypes.ObjectDType):
                frame.isetitem(k, real_array(f"{name}'s column {column!r}", frame.iloc[:, k]))
            elif dtype.kind not in "biuf":
                raise _not_numeric(name, column, dtype)
    if kinds and all(getattr(kind, "fill_value", None) == 0 for kind in kinds):
        if len(kinds) > 1:  # pandas would hold booleans beside numbers as objects
            frame = frame.astype(sys.modules["pandas"].SparseDtype(float, 0.0))
        return frame.sparse.to_coo()
    if len(kinds) == 1 and isinstance(kinds.pop(), np.dtype):
        return frame.to_numpy()
    return frame.to_numpy(float, na_value=np.nan)


def _frame_values(name: str, frame: Any) -> Any:
    """Missing values become NaN, to be reported later."""
    if index_of(frame) is not None:
        return _pandas_values(name, frame)
    frame = narwhals.from_native(frame)
    # One column of each type: Narwhals takes longer to translate them all than a small fit does.
    types = getattr(frame.to_native(), "dtypes", range(frame.shape[1]))
    schema = frame[:, sorted({kind: k for k, kind in enumerate(types)}.values())].schema
    kinds = set(schema.values())
    for kind in kinds:
        if not (kind.is_numeric() or kind == narwhals.Boolean):
            raise _not_numeric(name, next(key for key in schema if schema[key] == kind), kind)
    native = all((k.is_float() or k.is_integer()) and "128" not in str(k) for k in kinds)
    if len(kinds) > 1 or not native:
        frame = frame.select(narwhals.all().cast(narwhals.Float64))
    return frame.to_numpy()
